"""Regenerate the documentation's tables from the summaries that `export --summary` wrote.

python scripts/update_docs_tables.py

A generated table stands between `<!-- compare ARGUMENTS -->` and `<!-- /compare -->`. ARGUMENTS are
those of the `compare` command, with paths relative to the page.
"""

import argparse
import re
import shlex
from contextlib import chdir
from pathlib import Path

from textattack_defenses.cli.analysis.compare import compare_runs
from textattack_defenses.cli.main import build_parser
from textattack_defenses.reporting.comparison.api import format_comparison

_GENERATED_TABLE = re.compile(
    r"^(<!-- compare (.*?) -->\n).*?^(<!-- /compare -->)$", re.DOTALL | re.MULTILINE
)


def render_page(page: Path) -> str:
    """Return the text of `page`, with each generated table up to date."""

    def render_table(match: re.Match[str]) -> str:
        arguments = build_parser().parse_args(["compare", *shlex.split(match[2])])
        with chdir(page.parent):
            table = format_comparison(compare_runs(arguments), "markdown", table=arguments.table)
        return f"{match[1]}\n{table}\n{match[3]}"

    return _GENERATED_TABLE.sub(render_table, page.read_text("utf-8"))


def main() -> None:
    """Rewrite each page whose tables are out of date."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, help="default: README.md and docs/")
    root = Path(__file__).parents[1]
    for page in parser.parse_args().pages or [root / "README.md", *root.glob("docs/**/*.md")]:
        if (text := render_page(page)) != page.read_text("utf-8"):
            page.write_text(text, "utf-8")
            print(f"Updated {page}.")


if __name__ == "__main__":
    main()
