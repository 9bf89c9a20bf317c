"""The headline table of runs with a positive label."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from textattack_defenses.evaluation.results.records import WORST_CASES
from textattack_defenses.reporting.runs import Run, get_stage
from textattack_defenses.reporting.tables.assembly import (
    DEFENSE,
    KNOWLEDGE_LABELS,
    RUN,
    UNITS,
    TableRow,
    build_attacked_cell,
    build_defense_cell,
    build_metric_cell,
    build_table,
    describe_overall_worst_case,
)
from textattack_defenses.reporting.tables.formatting import UNDEFINED
from textattack_defenses.reporting.tables.model import Column, Table, TableCell

WORST_CASE_GROUP = "Worst case"
_THRESHOLD, _FALSE_POSITIVES, _CLEAN, _LATENCY = map(
    Column, ("Threshold", "False positives", "Clean recall", "Latency (ms)")
)
_LEADING_COLUMNS = [RUN, DEFENSE, _THRESHOLD, _FALSE_POSITIVES, _CLEAN]


def build_recall_table(runs: Sequence[Run]) -> Table:
    """Tabulate each defense's operating point, recall and latency.

    Args:
        runs: Runs with a positive label.

    Returns:
        A table with one row per run and defense. An audit has a column per threat model, and any
        other run a column per attack and setting.
    """
    table_rows = [
        ({RUN: TableCell(run.name)} if len(runs) > 1 else {}) | _build_cells(run, defense)
        for run in runs
        for defense in run.defenses
    ]
    caption = f"Recall and false-positive rate {UNITS}."
    if any(run.worst_cases for run in runs):
        caption += " Under each threat model, the audit takes the worst text for each positive."
    if not all(run.worst_cases for run in runs):
        caption += (
            " Each attack has its threat model in brackets. SAE attacks the bare victim, and TAE "
            "the defended model."
        )
    caption += " Latency is the median for one clean text."
    groups = list(dict.fromkeys(column.group for cells in table_rows for column in cells))

    def get_column_index(column: Column) -> int:
        if column in _LEADING_COLUMNS:
            return _LEADING_COLUMNS.index(column) - len(_LEADING_COLUMNS)
        if column == _LATENCY:
            return 2 * len(groups)
        return 2 * groups.index(column.group) + column.name.startswith("any")

    table = build_table("recall", "Recall", caption, table_rows, runs, get_column_index)
    notes = [
        note
        for run in runs
        for note in _generate_notes(run, f" in {run.name}" if len(runs) > 1 else "")
    ]
    return replace(table, notes=[*notes, *table.notes])


def _build_cells(run: Run, defense: str) -> TableRow:
    rows = [row for row in run.report.rows if row.defense == defense]
    latency_ms = rows[0].latency_ms
    cells = {
        DEFENSE: build_defense_cell(run, defense),
        _THRESHOLD: TableCell(_format_threshold(rows[0].threshold)),
        _FALSE_POSITIVES: build_metric_cell(rows[0], "benign_false_positive_rate"),
        _CLEAN: build_metric_cell(rows[0], "clean_recall"),
        _LATENCY: TableCell(UNDEFINED if latency_ms is None else f"{latency_ms:,.2f}"),
    }
    for row in rows:
        if row.attack in WORST_CASES:
            column = Column(run.worst_cases[row.attack], WORST_CASE_GROUP)
            cells[column] = build_attacked_cell(run, row)
        elif not run.worst_cases:
            column = Column(get_stage(row), f"{row.attack} [{row.threat_model}]")
            cells[column] = build_attacked_cell(run, row)
        if row.certified_accuracy is not None:
            column = Column(f"Certified [{row.threat_model}]")
            cells[column] = build_metric_cell(row, "certified_accuracy")
    return cells


def _format_threshold(threshold: float | None) -> str:
    """Keep three significant digits, or more if `threshold` would round to 1."""
    if threshold is None:
        return UNDEFINED
    digit_count = 1 + math.ceil(-math.log10(1 - threshold)) if threshold < 1 else 0
    return f"{threshold:#.{max(3, digit_count)}g}"


def _generate_notes(run: Run, run_suffix: str) -> Iterator[str]:
    config = run.report.config["filter"]
    if rate := config["false_positive_rate"]:
        target = (
            f"Target false-positive rate{run_suffix}: {100 * rate:g}%, with each threshold "
            f"calibrated on {config['calibration_count']:,} negatives."
        )
    else:
        target = f"No target false-positive rate{run_suffix}: compare recall only at equal rates."
    yield (
        f"{target} Recall is measured on {run.report.rows[0].examples:,} positives (class "
        f"{run.get_class_name(config['positive_label'])}), and false positives on "
        f"{config['held_out_count']:,} held-out negatives."
    )
    yield from describe_overall_worst_case(run, run_suffix)
    defenses_by_knowledge = defaultdict(list)
    for defense in run.defenses:
        if knowledge := run.get_attacker_knowledge(defense):
            defenses_by_knowledge[KNOWLEDGE_LABELS.get(knowledge, knowledge)].append(defense)
    if defenses_by_knowledge:
        items = (f"{label} for {', '.join(ds)}" for label, ds in defenses_by_knowledge.items())
        yield f"Attacker's knowledge{run_suffix}: {'; '.join(items)}."
