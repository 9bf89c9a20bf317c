"""The cells, columns and notes that the table builders share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from textattack_defenses.evaluation.results.records import BARE_VICTIM, VIOLATION_NOTE
from textattack_defenses.evaluation.results.report import ClassRow, Row
from textattack_defenses.reporting.runs import Run
from textattack_defenses.reporting.tables.formatting import UNDEFINED, format_percent
from textattack_defenses.reporting.tables.model import (
    ORACLE_MARK,
    VIOLATION_MARK,
    Column,
    Table,
    TableCell,
)

type TableRow = dict[Column, TableCell]

EXCLUSION_NOTE = "The figures of a targeted attack leave out the examples of its target class"
KNOWLEDGE_LABELS = {"design": "design and victim", "queries": "queries only"}
UNITS = "in percent, with 95% intervals"
RUN, DEFENSE, THREAT_MODEL, KNOWLEDGE = (
    Column(name, is_text=True) for name in ("Run", "Defense", "Threat model", "Attacker knew")
)
_FOOTNOTES = {
    ORACLE_MARK: "An oracle: it has the clean test texts, as no deployed defense does.",
    VIOLATION_MARK: f"Some of these attacked texts broke the threat model. {VIOLATION_NOTE}",
}


def build_defense_cell(run: Run, defense: str) -> TableCell:
    """Build the cell that names `defense`, with a footnote mark if it is an oracle in `run`."""
    mark = ORACLE_MARK if run.is_oracle(defense) else ""
    detail = "the bare victim" if defense == BARE_VICTIM else ""
    return TableCell(defense, footnote_mark=mark, detail=detail)


def build_metric_cell(row: Row | ClassRow, metric: str, count_text: str = "") -> TableCell:
    """Build the cell of the fraction in field `metric` of `row`, with its interval."""
    fraction, interval = getattr(row, metric), row.intervals.get(metric)
    return TableCell(format_percent(fraction), fraction, interval, count_text=count_text)


def build_attacked_cell(run: Run, row: Row, detail: str = "") -> TableCell:
    """Build the cell of the attacked accuracy or recall of `row`, linked to its examples."""
    cell = build_metric_cell(row, "attacked_recall" if run.is_filter else "accuracy_fresh")
    mark = VIOLATION_MARK if row.violations else ""
    return replace(cell, footnote_mark=mark, detail=detail, source=(run.name, row))


def build_table(
    key: str,
    title: str,
    caption: str,
    table_rows: Sequence[TableRow],
    runs: Sequence[Run],
    column_sort_key: Callable[[Column], int] = lambda _: 0,
) -> Table:
    """Fill missing cells, add the notes, and move a constant threat model to the caption.

    Args:
        key: The identifier of the table.
        title: The heading.
        caption: The description of the values.
        table_rows: The cells of each row, by column.
        runs: The runs that the rows come from.
        column_sort_key: The column order. Ties keep the order of first occurrence.

    Returns:
        The table.
    """
    columns = list(dict.fromkeys(column for cells in table_rows for column in cells))
    columns.sort(key=column_sort_key)
    threat_models = {cells[THREAT_MODEL].text for cells in table_rows if THREAT_MODEL in cells}
    if len(threat_models) == 1:
        columns.remove(THREAT_MODEL)
        caption += f" Threat model: {threat_models.pop()}."
    rows = [[cells.get(column, TableCell(UNDEFINED)) for column in columns] for cells in table_rows]
    marks = {cell.footnote_mark for row in rows for cell in row}
    return Table(key, title, caption, columns, rows, list(_generate_notes(runs, columns, marks)))


def describe_overall_worst_case(run: Run, run_suffix: str = "") -> Iterator[str]:
    """Explain the threat model `any`, whose scope depends on the audited threat models.

    Args:
        run: The run to describe.
        run_suffix: Text that identifies the run in a table of several runs.

    Yields:
        One sentence, if the run has a `worst-case-any` row.
    """
    names = [label for attack, label in run.worst_cases.items() if attack != "worst-case-any"]
    if len(names) < len(run.worst_cases):
        # Only an audit of all four threat models runs the attack that composes them.
        compositions = " and their compositions" if "evasion" in run.attacks else ""
        yield (
            f'Quote "any" as the overall figure{run_suffix}: it is the worst case over '
            f"{', '.join(names)}{compositions}."
        )


def describe_errors(error_count: int, run_suffix: str = "") -> str:
    """State that `error_count` examples of the run in `run_suffix` are excluded."""
    noun, verb = ("example", "is") if error_count == 1 else ("examples", "are")
    return f"{error_count:,} {noun}{run_suffix} failed with an error and {verb} left out."


def _generate_notes(runs: Sequence[Run], columns: list[Column], marks: set[str]) -> Iterator[str]:
    """Yield the caveats that must accompany a table that is copied out of the report."""
    yield from (f"{mark} {footnote}" for mark, footnote in _FOOTNOTES.items() if mark in marks)
    for run in runs:
        run_suffix = f" in {run.name}" if len(runs) > 1 else ""
        if len(run.seeds) > 1:
            yield (
                f"Figures{run_suffix} are means over {len(run.seeds)} seeds, and intervals include "
                "the variance between seeds."
            )
        if error_count := run.error_count:
            yield describe_errors(error_count, run_suffix)
        if any(row.excluded for row in run.report.rows):
            yield f"{EXCLUSION_NOTE}{run_suffix}."
        if KNOWLEDGE not in columns:
            continue
        yield from describe_overall_worst_case(run, run_suffix)
        is_design_known = "design" in map(run.get_attacker_knowledge, run.defenses)
        # The adaptive attack belongs to the threat model `words`, which an audit can omit.
        omits_words = run.has_evasion_audit and "worst-case" not in run.worst_cases
        if is_design_known and not run.has_adaptive_attack and not omits_words:
            yield f"The adaptive attack, which uses a defense's design, was not run{run_suffix}."
