"""The `export` command."""

import argparse
from pathlib import Path

from textattack_defenses.errors import InputError
from textattack_defenses.reporting.formats import EXPORT_OUTCOMES

SUMMARY = "write a run's adversarial texts as a data set, or its summary without any text"
DESCRIPTION = (
    "Write the attacked texts whose success held on fresh seeds, with their true labels and "
    "originals, as a file that train and score read."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `export`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument("run", type=Path, metavar="RUN", help="a directory from evaluate or audit")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="a .csv or .jsonl file"
    )
    parser.add_argument(
        "--outcome",
        choices=EXPORT_OUTCOMES,
        help="the attack's result on most fresh seeds (default: successful)",
    )
    for name in ("defense", "attack"):
        parser.add_argument(
            f"--{name}",
            nargs="+",
            action="extend",
            metavar="NAME",
            help=f"only the rows of this {name} (default: all)",
        )
    parser.add_argument(
        "--summary",
        action="store_true",
        help="instead, write the rows and per-example outcomes as JSON, which compare reads",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def run_command(arguments: argparse.Namespace) -> None:
    """Write the texts or the summary.

    Args:
        arguments: The parsed command line.

    Raises:
        InputError: If `--summary` is combined with a selection of texts.
    """
    from textattack_defenses.reporting.export import export_examples, export_summary

    if arguments.summary:
        if arguments.outcome or arguments.defense or arguments.attack:
            raise InputError("--summary has every row. Omit --outcome, --defense and --attack.")
        export_summary(arguments.run, arguments.out, overwrite=arguments.overwrite)
        print(f"Wrote {arguments.out}.")
        return
    text_count = export_examples(
        arguments.run,
        arguments.out,
        outcome=arguments.outcome or "successful",
        defenses=arguments.defense,
        attacks=arguments.attack,
        overwrite=arguments.overwrite,
    )
    print(
        f"Wrote {text_count:,} text(s) to {arguments.out}. They are edits of evaluated examples, "
        "so evaluate a model that is trained on them with other examples."
    )
