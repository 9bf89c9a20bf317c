"""Entry points that render completed runs as an HTML page or as tables."""

import os
from collections.abc import Iterable
from pathlib import Path

from textattack_defenses.errors import check_choice
from textattack_defenses.evaluation.results.report import Report
from textattack_defenses.reporting.formats import FORMATS, infer_format
from textattack_defenses.reporting.html.page import format_page
from textattack_defenses.reporting.output_files import check_output_file, write_output_file
from textattack_defenses.reporting.runs import RunSource, load_runs
from textattack_defenses.reporting.writers.latex import format_latex
from textattack_defenses.reporting.writers.markdown import format_markdown
from textattack_defenses.reporting.writers.spreadsheet import format_csv
from textattack_defenses.storage import PathLike

_WRITERS = {
    "html": format_page,
    "markdown": format_markdown,
    "latex": format_latex,
    "csv": format_csv,
}


def render_report(
    runs: RunSource | Iterable[RunSource], format: str = "html", *, title: str | None = None
) -> str:
    """Render a report of one or more runs.

    Args:
        runs: Run directories, or the reports that `evaluate` and `audit` return.
        format: `"html"`, `"markdown"`, `"latex"` or `"csv"`.
        title: Defaults to the names of the victim and the dataset.

    Returns:
        The text that `write_report` would write.

    Raises:
        InputError: If `format` is unknown, or `runs` is empty, unreadable or has a duplicate.
    """
    check_choice("format", format, FORMATS)
    loaded_runs = load_runs([runs] if isinstance(runs, Report | str | os.PathLike) else list(runs))
    run_titles = {run.title for run in loaded_runs}
    title = title or (run_titles.pop() if len(run_titles) == 1 else f"{len(loaded_runs)} runs")
    # A name from the command line can contain lone surrogates, which UTF-8 cannot encode.
    return _WRITERS[format](loaded_runs, title).encode(errors="backslashreplace").decode()


def write_report(
    runs: RunSource | Iterable[RunSource],
    out: PathLike = "report.html",
    *,
    format: str | None = None,
    title: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a report of one or more runs to a single file.

    Args:
        runs: Run directories, or the reports that `evaluate` and `audit` return.
        out: The output file. Missing parent directories are created.
        format: `"html"`, `"markdown"`, `"latex"` or `"csv"`. Inferred from `out` by default.
        title: Defaults to the names of the victim and the dataset.
        overwrite: Whether to replace `out` if it exists.

    Returns:
        The path of the output file.

    Raises:
        InputError: If `out` is not a regular file, or exists while `overwrite` is false, or if
            `runs` or `format` is invalid.
    """
    path = Path(out)
    check_output_file(path, overwrite)
    write_output_file(
        path, render_report(runs, format or infer_format(path), title=title), overwrite
    )
    return path
