"""A report as terminal text, with legends that explain its columns."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, product

from textattack_defenses.evaluation.comparison.conclusions import summarize_conclusions
from textattack_defenses.evaluation.results.records import BARE_VICTIM
from textattack_defenses.evaluation.results.report import Report, Row
from textattack_defenses.reporting.characters import escape_invisible_characters
from textattack_defenses.reporting.runs import Run, get_stage
from textattack_defenses.reporting.tables.assembly import (
    EXCLUSION_NOTE,
    describe_overall_worst_case,
)
from textattack_defenses.reporting.tables.builders import build_class_table
from textattack_defenses.reporting.tables.formatting import (
    format_estimate,
    format_integer,
    format_metric,
    format_percent,
    format_table,
)
from textattack_defenses.reporting.tables.model import Table, TableCell
from textattack_defenses.reporting.tables.recall import WORST_CASE_GROUP, build_recall_table

_LINE_WIDTH = 100
_MAX_TABLE_WIDTH = 120
_STAGE_TITLES = {
    "SAE": "SAE: the attacker does not know of the defense, and attacks the bare victim",
    "TAE": "TAE: the attacker queries the defended model",
}
_ACCURACY_LEGEND = (
    "Clean and Attacked are accuracy in percent, before and after the attack, averaged over fresh "
    "random seeds. Brackets hold 95% intervals. As run is the attacked accuracy with the run's own "
    "seed, which the attacker may have got lucky against. Queries, and Passes through the victim, "
    'are what the attack spent per example. Defense "none" is the bare victim.'
)
_AUDIT_LEGEND = (
    "Quote the audit's Attacked. Retried is the accuracy against an attacker who may send each "
    "text {} times to a defense that reseeds. No attacker knew the deployed seed."
)
_KNOWLEDGE_LABELS = {"design": "the design and the bare victim", "queries": "queries only"}


def format_report(report: Report) -> str:
    """Format a report for the terminal.

    Args:
        report: The results of one run.

    Returns:
        Tables, legends and warnings, without a trailing newline.
    """
    # Names and warnings can contain lone surrogates, which standard output cannot encode.
    return "\n\n".join(_format_sections(report)).encode(errors="backslashreplace").decode()


def _format_sections(report: Report) -> Iterator[str]:
    run, config = Run("", report), report.config
    yield (
        f"Victim:   {config['sources']['victim']}\n"
        f"Examples: {report.rows[0].examples} from {config['sources']['dataset']} "
        f"({_describe_seeds(run)}, {config['resources']} resources)"
    )
    yield from map(_wrap_paragraph, summarize_conclusions(run.conclusions))
    yield from _format_recall_sections(run) if run.is_filter else _format_accuracy_sections(run)
    for warning in report.warnings:
        yield textwrap.fill(f"Warning: {warning}", _LINE_WIDTH, break_long_words=False)
    if report.folder:
        yield f"Every text, TextAttack's logs and summary.json are in {report.folder}"


def _describe_seeds(run: Run) -> str:
    seeds = ", ".join(map(str, run.seeds))
    return f"means over seeds {seeds}" if len(run.seeds) > 1 else f"seed {seeds}"


def format_terminal_table(table: Table) -> str:
    """Format a table for the terminal, split by columns where it would be too wide.

    Args:
        table: The table. Each part repeats its leading text columns.

    Returns:
        The conclusions, the caption, the parts and the notes, without a trailing newline.
    """
    blocks = list(map(_wrap_paragraph, [*table.conclusions, table.caption]))
    for group, _ in table.column_groups or [("", 0)]:
        indices = [
            index
            for index, column in enumerate(table.columns)
            if column.group == group and not column.is_text
        ]
        if indices:
            blocks += [_wrap_paragraph(group)] * bool(group)
            blocks += _format_columns(table, indices, [column.name for column in table.columns])
    return "\n\n".join(filter(None, [*blocks, "\n".join(map(_wrap_paragraph, table.notes))]))


def _wrap_paragraph(text: str) -> str:
    text = escape_invisible_characters(text)
    return textwrap.fill(text, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


def _format_columns(table: Table, indices: Sequence[int], names: Sequence[str]) -> Iterator[str]:
    """Yield the fewest tables within the maximum width that show the columns `indices`."""
    text_indices = [index for index, column in enumerate(table.columns) if column.is_text]

    def format_part(part: Sequence[int]) -> str:
        selected = [*text_indices, *part]
        header = [escape_invisible_characters(names[index]) for index in selected]
        rows = [
            [_format_cell(row[index]).rstrip() + row[index].footnote_mark for index in selected]
            for row in table.rows
        ]
        return format_table(header, rows, len(text_indices))

    part: list[int] = []
    for index in indices:
        if part and format_part([*part, index]).index("\n") > _MAX_TABLE_WIDTH:
            yield format_part(part)
            part = []
        part.append(index)
    yield format_part(part)


def _format_recall_sections(run: Run) -> Iterator[str]:
    table = build_recall_table([run])
    header = [
        column.name if column.group in ("", WORST_CASE_GROUP) else f"{column.group} {column.name}"
        for column in table.columns
    ]
    yield textwrap.fill(table.caption, _LINE_WIDTH)
    # Only the columns of attacks have a group.
    for is_attacked in (False, True):
        indices = [
            index
            for index, column in enumerate(table.columns)
            if bool(column.group) == is_attacked and not column.is_text
        ]
        if is_attacked:
            yield "Worst-case recall, by threat model" if run.worst_cases else "Attacked recall"
        yield from _format_columns(table, indices, header)
    notes = [*table.notes, 'Defense "none" is the bare victim.']
    yield "\n".join(textwrap.fill(note, _LINE_WIDTH) for note in notes)


def _format_accuracy_sections(run: Run) -> Iterator[str]:
    report, config = run.report, run.report.config
    for (stage, title), threat_model in product(_STAGE_TITLES.items(), run.threat_models):
        stage_rows = [row for row in report.rows if get_stage(row) == stage]
        if rows := [row for row in stage_rows if row.threat_model == threat_model]:
            yield f"{title}\nThreat model: {threat_model}"
            yield _format_rows([_format_accuracy_cells(row) for row in rows])
    for attack, threat_model in run.worst_cases.items():
        audit_rows = [row for row in report.rows if row.attack == attack]
        yield (
            "Audit: each example's worst text, picked on some seeds and scored on others\n"
            f"Threat model: {threat_model}"
        )
        yield _format_rows([_format_audit_cells(row, config["knowledge"]) for row in audit_rows])
    yield from (textwrap.fill(note, _LINE_WIDTH) for note in describe_overall_worst_case(run))
    yield from _format_class_tables(run)
    if any(row.excluded for row in report.rows):
        yield f"{EXCLUSION_NOTE}."
    yield textwrap.fill(_ACCURACY_LEGEND, _LINE_WIDTH)
    if run.worst_cases:
        yield textwrap.fill(_AUDIT_LEGEND.format(config["fresh_seeds"]), _LINE_WIDTH)
    certified_accuracies = {
        (row.defense, row.threat_model): format_metric(row, "certified_accuracy")
        for row in report.rows
        if row.certified_accuracy is not None
    }
    for (defense, threat_model), accuracy in certified_accuracies.items():
        yield f"Certified accuracy of {defense}, within the threat model {threat_model}: {accuracy}"
    for row in report.rows:
        if row.defense == BARE_VICTIM and row.queries is None and row.attacked:
            yield (
                f"Of the {row.examples} texts from {row.attack}, {row.fooled} fool this victim. "
                f"It gets {row.attacked} of their originals right."
            )
    if detection_rows := [row for row in report.rows if row.detection_f1 is not None]:
        yield "Detection: are the texts that fool the bare victim flagged, and their originals not?"
        for threat_model in run.threat_models:
            if rows := [row for row in detection_rows if row.threat_model == threat_model]:
                yield f"Threat model: {threat_model}"
                yield _format_rows([_format_detection_cells(row) for row in rows])


def _format_class_tables(run: Run) -> Iterator[str]:
    """Yield one table per defense and threat model, with one line per class."""
    table = build_class_table(run)
    yield textwrap.fill(table.caption, _LINE_WIDTH)
    header = [column.name for column in table.columns]
    class_index = header.index("Class") if table.rows else 0
    for key, rows in groupby(table.rows, lambda row: [cell.text for cell in row[:class_index]]):
        yield ", ".join(f"{name}: {value}" for name, value in zip(header, key, strict=False))
        body = [list(map(_format_cell, row[class_index:])) for row in rows]
        yield format_table(header[class_index:], body)


def _format_cell(cell: TableCell) -> str:
    if cell.fraction is None:
        return escape_invisible_characters(cell.text)
    return f"{format_estimate(cell.fraction, cell.interval)} {cell.count_text}"


def _format_rows(rows: Sequence[Mapping[str, str]]) -> str:
    """Format rows that map column names to cells, of which the first two are text."""
    return format_table(list(rows[0]), [list(row.values()) for row in rows], text_column_count=2)


def _format_accuracy_cells(row: Row) -> dict[str, str]:
    return {
        "Attack": row.attack,
        "Defense": row.defense,
        "Clean": format_metric(row, "clean_accuracy"),
        "Attacked": format_metric(row, "accuracy_fresh"),
        "As run": format_percent(row.accuracy_as_run),
        "Queries": format_integer(row.queries),
        "Passes": format_integer(row.victim_passes),
    }


def _format_audit_cells(row: Row, knowledge_by_defense: Mapping[str, str]) -> dict[str, str]:
    return {
        "Defense": row.defense,
        "The attacker had": _KNOWLEDGE_LABELS[knowledge_by_defense[row.defense]],
        "Clean": format_metric(row, "clean_accuracy"),
        "Attacked": format_metric(row, "accuracy_fresh"),
        "Retried": format_metric(row, "accuracy_retried"),
    }


def _format_detection_cells(row: Row) -> dict[str, str]:
    return {
        "Attack": row.attack,
        "Defense": row.defense,
        "Texts": str(row.fooled),
        "F1": format_metric(row, "detection_f1"),
        "False alarms": format_metric(row, "false_positive_rate"),
        "AUROC": format_metric(row, "auroc"),
    }
