"""Entry points that compare finished runs, and render the comparison."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.evaluation.comparison.comparison import Comparison, build_comparison
from textattack_defenses.evaluation.results.outcomes import RunOutcomes
from textattack_defenses.evaluation.results.records import SETTINGS
from textattack_defenses.evaluation.results.report import Report
from textattack_defenses.evaluation.storage.outcome_file import read_outcomes
from textattack_defenses.evaluation.storage.saved_run import load_run
from textattack_defenses.reporting.comparison import tables
from textattack_defenses.reporting.formats import (
    COMPARISON_FORMATS,
    COMPARISON_TABLES,
    infer_comparison_format,
)
from textattack_defenses.reporting.output_files import write_output_file
from textattack_defenses.reporting.redaction import redact_seeds
from textattack_defenses.reporting.runs import RunSource, derive_run_names
from textattack_defenses.reporting.writers.latex import format_latex_table
from textattack_defenses.reporting.writers.markdown import format_markdown_table
from textattack_defenses.reporting.writers.spreadsheet import format_csv_rows
from textattack_defenses.reporting.writers.terminal import format_terminal_table
from textattack_defenses.storage import PathLike

type RunSources = RunSource | Iterable[RunSource]


def compare(
    runs: RunSources | Mapping[str, RunSources],
    *,
    baseline: RunSource | None = None,
    settings: str | Sequence[str] | None = None,
) -> Comparison:
    """Compare defenses, or runs on the same examples, by paired differences.

    Args:
        runs: Run directories, summaries from `export_summary`, or reports. They must be comparable.
            A mapping from headings to runs tabulates several datasets or victims side by side, and
            compares only within a heading.
        baseline: A defense's name, or a run. By default every pair of defenses is compared, or the
            other runs with the first if they repeat a defense or have another victim.
        settings: The settings of the single attacks' columns. By default TAE, or else SAE.

    Returns:
        The conclusions, differences and scores.

    Raises:
        InputError: If a run is unreadable, runs are not comparable, or `baseline` is unknown.
    """
    settings = [settings] if isinstance(settings, str) else list(settings or ())
    for setting in settings:
        check_choice("setting", setting, SETTINGS)
    groups = runs if isinstance(runs, Mapping) else {"": runs}
    entries = [(heading, run) for heading, group in groups.items() for run in _list_sources(group)]
    if not entries:
        raise InputError("`runs` is empty. Pass at least one run.")
    secret_ids: dict[str, int] = {}
    outcomes = [_load_outcomes(source, secret_ids) for _, source in entries]
    baseline_index = None
    if baseline is not None and _is_run(baseline, outcomes):
        baseline_index = _find_source(baseline, [source for _, source in entries])
        if baseline_index is None:
            baseline_index = 0
            entries.insert(0, (entries[0][0], baseline))
            outcomes.insert(0, _load_outcomes(baseline, secret_ids))
    names = derive_run_names([_get_location(source) for _, source in entries])
    outcomes = [replace(run, name=name) for run, name in zip(outcomes, names, strict=True)]
    runs_by_heading = defaultdict(list)
    for (heading, _), run in zip(entries, outcomes, strict=True):
        runs_by_heading[heading].append(run)
    if baseline_index is not None and len(runs_by_heading) > 1:
        raise InputError("A run as `baseline` has one dataset. Pass the runs without headings.")
    baseline_name = str(baseline) if baseline_index is None and baseline else None
    return build_comparison(
        {heading or group[0].title: group for heading, group in runs_by_heading.items()},
        outcomes[baseline_index] if baseline_index is not None else baseline_name,
        settings,
    )


def _list_sources(runs: RunSources) -> list[RunSource]:
    return [runs] if isinstance(runs, Report | str | os.PathLike) else list(runs)


def _get_location(source: RunSource) -> Path | None:
    location = source.folder if isinstance(source, Report) else Path(source)
    return location and location.resolve()


def _load_outcomes(source: RunSource, secret_ids: dict[str, int]) -> RunOutcomes:
    if not isinstance(source, Report) and Path(source).is_file():
        return read_outcomes(Path(source))
    report = source if isinstance(source, Report) else load_run(source)
    return RunOutcomes.from_report(redact_seeds(report, secret_ids))


def _is_run(baseline: RunSource, runs: Sequence[RunOutcomes]) -> bool:
    """Read a string as a defense's name first, since a run is often named after its defense."""
    if not isinstance(baseline, str):
        return True
    defenses = {name for run in runs for name in run.defenses}
    is_defense = baseline in defenses or baseline in {name.partition(":")[0] for name in defenses}
    return not is_defense and Path(baseline).exists()


def _find_source(target: RunSource, sources: Sequence[RunSource]) -> int | None:
    location = _get_location(target)
    for index, source in enumerate(sources):
        if source is target or (location and location == _get_location(source)):
            return index
    return None


def format_comparison(
    comparison: Comparison, format: str = "text", *, table: str | None = None
) -> str:
    """Render a comparison.

    Args:
        comparison: The result of `compare`.
        format: `"text"` for a terminal, `"markdown"`, `"latex"` or `"csv"`.
        table: `"scores"`, which has defenses by datasets and attacks, or `"differences"`. By
            default the first, and both as text.

    Returns:
        The text, with a trailing newline.

    Raises:
        InputError: If `format` or `table` is unknown, or the table would be empty.
    """
    check_choice("format", format, COMPARISON_FORMATS)
    check_choice("table", table, (None, *COMPARISON_TABLES))
    is_differences = table == "differences"
    if is_differences and not comparison.differences:
        raise InputError("There are no differences to tabulate. Compare at least two models.")
    if format == "csv":
        list_rows = tables.list_difference_rows if is_differences else tables.list_score_rows
        text = format_csv_rows(list_rows(comparison))
    else:
        build_scores = partial(tables.build_score_table, has_bold=format != "text")
        build = tables.build_difference_table if is_differences else build_scores
        writers = {"markdown": format_markdown_table, "latex": format_latex_table}
        text = writers.get(format, format_terminal_table)(build(comparison)).rstrip("\n") + "\n"
    if format == "text" and table is None and comparison.differences:
        differences = replace(tables.build_difference_table(comparison), conclusions=())
        text += f"\n{format_terminal_table(differences)}\n"
    # A name from the command line can contain lone surrogates, which UTF-8 cannot encode.
    return text.encode(errors="backslashreplace").decode()


def write_comparison(
    comparison: Comparison,
    out: PathLike,
    *,
    format: str | None = None,
    table: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one table of a comparison to a file.

    Args:
        comparison: The result of `compare`.
        out: The output file. Missing parent directories are created.
        format: As for `format_comparison`. By default from the suffix: .tex, .md, .csv or .txt.
        table: As for `format_comparison`.
        overwrite: Whether to replace `out` if it exists.

    Returns:
        The path of the output file.

    Raises:
        InputError: If `out` exists while `overwrite` is false, or an argument is invalid.
    """
    path = Path(out)
    text = format_comparison(comparison, format or infer_comparison_format(path), table=table)
    write_output_file(path, text, overwrite)
    return path
