"""Builders that turn the results of runs into tables."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from textattack_defenses.evaluation.comparison.conclusions import summarize_conclusions
from textattack_defenses.evaluation.results.records import WORST_CASE, WORST_CASES
from textattack_defenses.evaluation.results.report import Row
from textattack_defenses.reporting.record_results import classify_record
from textattack_defenses.reporting.runs import AUDIT_STAGE, STAGES, Run, get_stage
from textattack_defenses.reporting.tables.assembly import (
    DEFENSE,
    KNOWLEDGE,
    KNOWLEDGE_LABELS,
    RUN,
    THREAT_MODEL,
    UNITS,
    TableRow,
    build_attacked_cell,
    build_defense_cell,
    build_metric_cell,
    build_table,
)
from textattack_defenses.reporting.tables.formatting import format_integer, format_percent
from textattack_defenses.reporting.tables.model import Column, Table, TableCell
from textattack_defenses.reporting.tables.recall import build_recall_table

_ATTACK, _SETTING, _CLASS = (Column(name, is_text=True) for name in ("Attack", "Setting", "Class"))
_ACCURACY_COLUMNS = [Column(name) for name in ("Clean", *STAGES, "Certified")]
_COLUMN_ORDER = [RUN, DEFENSE, THREAT_MODEL, _CLASS, *_ACCURACY_COLUMNS, KNOWLEDGE]


def build_run_tables(run: Run) -> list[Table]:
    """Build all tables of a run.

    Args:
        run: The run to describe.

    Returns:
        The tables that have at least one row, in display order.
    """
    tables = [
        *build_overview_tables([run]),
        # A filter is attacked on one class only.
        *([] if run.is_filter else [build_class_table(run)]),
        _build_attack_table(run),
        _build_origin_table(run),
        _build_detection_table(run),
        _build_cost_table(run),
    ]
    return [table for table in tables if table.rows]


def build_overview_tables(runs: Sequence[Run]) -> list[Table]:
    """Build the headline tables, which never combine recall with accuracy.

    Args:
        runs: The runs to compare.

    Returns:
        A recall table of the runs with a positive label and an accuracy table of the others, each
        only if it has a run.
    """
    tables = []
    for is_filter, build_overview in ((True, build_recall_table), (False, _build_accuracy_table)):
        if selected_runs := [run for run in runs if run.is_filter == is_filter]:
            table = build_overview(selected_runs)
            # A table of one run has no Run column.
            if len(selected_runs) == 1 < len(runs):
                table = replace(table, caption=f"{table.caption} Run: {selected_runs[0].name}.")
            conclusions = [
                f"{run.name}: " * (len(runs) > 1) + paragraph
                for run in selected_runs
                for paragraph in summarize_conclusions(run.conclusions)
            ]
            tables.append(replace(table, conclusions=conclusions))
    return tables


def _build_accuracy_table(runs: Sequence[Run]) -> Table:
    """Tabulate each stage's minimum accuracy, per run, defense and threat model."""
    table_rows = []
    for run in runs:
        has_single_attack = len(run.attacks) == len(runs) == 1
        for (defense, threat_model), rows in _group_rows(run).items():
            cells = {RUN: TableCell(run.name)} if len(runs) > 1 else {}
            cells |= _build_leading_cells(run, defense) | {THREAT_MODEL: TableCell(threat_model)}
            for stage in STAGES:
                if stage_rows := [row for row in rows if get_stage(row) == stage]:
                    min_row = min(stage_rows, key=_get_accuracy_sort_key)
                    detail = "" if stage == AUDIT_STAGE or has_single_attack else min_row.attack
                    cells[Column(stage)] = build_attacked_cell(run, min_row, detail)
            if certified_rows := [row for row in rows if row.certified_accuracy is not None]:
                certified_cell = build_metric_cell(certified_rows[-1], "certified_accuracy")
                cells[Column("Certified")] = certified_cell
            if knowledge := run.get_attacker_knowledge(defense):
                cells[KNOWLEDGE] = TableCell(KNOWLEDGE_LABELS.get(knowledge, knowledge))
            table_rows.append(cells)
    attacks = list(dict.fromkeys(attack for run in runs for attack in run.attacks))
    caption = f"Accuracy {UNITS}."
    if len(attacks) > 1 and len(runs) > 1:
        caption += " Each setting shows the strongest of that run's attacks."
    elif len(attacks) > 1:
        caption += f" Each setting shows its strongest attack, among {', '.join(attacks)}."
    elif attacks:
        caption += f" The attack is {attacks[0]}."
    if any(Column(AUDIT_STAGE) in cells for cells in table_rows):
        caption += " The audit takes the worst text for each example."
    return build_table("accuracy", "Accuracy", caption, table_rows, runs, _COLUMN_ORDER.index)


def build_class_table(run: Run) -> Table:
    """Tabulate the clean accuracy and the minimum attacked accuracy of each stage, by class.

    Args:
        run: The run to describe.

    Returns:
        A table with one row per defense, threat model and class.
    """
    table_rows = []
    for (defense, threat_model), rows in _group_rows(run).items():
        for class_rows in zip(*(row.per_class for row in rows), strict=True):
            first_row = class_rows[0]
            counts = _format_counts(first_row.clean_correct, first_row.examples)
            cells = {
                DEFENSE: build_defense_cell(run, defense),
                THREAT_MODEL: TableCell(threat_model),
                _CLASS: TableCell(run.get_class_name(first_row.label)),
                Column("Clean"): build_metric_cell(first_row, "clean_accuracy", counts),
            }
            for stage in STAGES:
                if candidates := [
                    (class_row, row.attack)
                    for class_row, row in zip(class_rows, rows, strict=True)
                    if get_stage(row) == stage and class_row.accuracy_fresh is not None
                ]:
                    min_row, attack = min(candidates, key=lambda pair: pair[0].accuracy_fresh or 0)
                    included_count = min_row.examples - min_row.excluded
                    counts = _format_counts(min_row.attacked_correct, included_count)
                    cell = build_metric_cell(min_row, "accuracy_fresh", counts)
                    detail = attack if stage != AUDIT_STAGE and len(run.attacks) > 1 else ""
                    cells[Column(stage)] = replace(cell, detail=detail)
            table_rows.append(cells)
    caption = f"Accuracy on each class {UNITS}, and correct examples out of all."
    if len(run.attacks) > 1:
        caption += " Each setting shows the attack that is strongest on that class."
    title = "Accuracy by class"
    return build_table("classes", title, caption, table_rows, [run], _COLUMN_ORDER.index)


def _build_attack_table(run: Run) -> Table:
    rows_by_defense = {defense: _build_leading_cells(run, defense) for defense in run.defenses}
    for row in run.report.rows:
        if run.is_filter and row.attack in WORST_CASES:
            continue
        group = "" if row.attack == WORST_CASE and not run.has_evasion_audit else row.attack
        if len(run.threat_models) > 1:
            group = f"{group} [{row.threat_model}]".lstrip()
        rows_by_defense[row.defense][Column(get_stage(row), group)] = build_attacked_cell(run, row)
    threat_model = run.threat_models[0] if len(run.threat_models) == 1 else "in brackets"
    caption = f"{run.metric_name.title()} under each attack {UNITS}. Threat model: {threat_model}."
    # The overview has each attack's figure if there is one attack, or a filter without an audit.
    is_duplicate = not run.worst_cases if run.is_filter else len(run.attacks) <= 1
    table_rows = [] if is_duplicate else list(rows_by_defense.values())
    table = build_table("attacks", "Defense by attack", caption, table_rows, [run])
    return replace(table, conclusions=summarize_conclusions(run.conclusions))


def _build_origin_table(run: Run) -> Table:
    origin_counts = {
        (defense, run.worst_cases[attack]): Counter(
            record.found_by for record in records if classify_record(record) == "adversarial"
        )
        for (defense, attack, _), records in run.records_by_cell.items()
        if attack in run.worst_cases
    }
    origins = [name for name, _ in sum(origin_counts.values(), Counter()).most_common() if name]
    table_rows = [
        {DEFENSE: build_defense_cell(run, defense)}
        | ({THREAT_MODEL: TableCell(threat_model)} if run.has_evasion_audit else {})
        | {Column(origin): TableCell(format_integer(counts[origin])) for origin in origins}
        for (defense, threat_model), counts in origin_counts.items()
        if origins
    ]
    caption = (
        "Examples that the audit broke on every fresh seed, by the attack whose text it kept. It "
        "keeps the first text that fools every selection seed, so later attacks count only where "
        "earlier ones fell short."
    )
    return build_table("origins", "What found the worst case", caption, table_rows, [run])


def _build_detection_table(run: Run) -> Table:
    table_rows = [
        {
            _ATTACK: TableCell(row.attack),
            DEFENSE: build_defense_cell(run, row.defense),
            THREAT_MODEL: TableCell(row.threat_model),
            Column("Texts"): TableCell(format_integer(row.fooled)),
            Column("F1"): build_metric_cell(row, "detection_f1"),
            Column("False alarms"): build_metric_cell(row, "false_positive_rate"),
            Column("AUROC"): build_metric_cell(row, "auroc"),
        }
        for row in run.report.rows
        if row.detection_f1 is not None
    ]
    caption = (
        f"Flagging the texts that fool the bare victim, against their clean originals, {UNITS}. "
        "These texts come from SAE, so none was made to evade the detector."
    )
    if run.is_filter:
        caption += " False alarms are counted on unattacked positives, not on negatives."
    return build_table("detection", "Detection", caption, table_rows, [run])


def _build_cost_table(run: Run) -> Table:
    table_rows = [
        {
            _ATTACK: TableCell(row.attack),
            _SETTING: TableCell(get_stage(row)),
            DEFENSE: build_defense_cell(run, row.defense),
            THREAT_MODEL: TableCell(row.threat_model),
            Column("Success rate"): build_metric_cell(row, "attack_success_rate"),
            Column("As run"): TableCell(format_percent(row.accuracy_as_run)),
            Column("Retried"): TableCell(format_percent(row.accuracy_retried)),
            Column("Words changed"): TableCell(format_percent(row.perturbed_share)),
            Column("Queries"): TableCell(format_integer(row.queries)),
            Column("Passes"): TableCell(format_integer(row.victim_passes)),
        }
        for row in run.report.rows
    ]
    if any(row.violations for row in run.report.rows):
        for cells, row in zip(table_rows, run.report.rows, strict=True):
            cells[Column("Violations")] = TableCell(format_integer(row.violations))
    caption = (
        f"Success rate is the percentage of the clean {run.metric_name} that is lost. As run is "
        f"the {run.metric_name} "
        "with the run's own seed, and Retried the percentage of examples that hold on every fresh "
        "seed. Words changed (percent), queries and victim passes are means per attacked example."
    )
    return build_table("costs", "What each attack achieved and spent", caption, table_rows, [run])


def _group_rows(run: Run) -> dict[tuple[str, str], list[Row]]:
    """Group comparable rows by defense and threat model, keeping a defense's groups adjacent."""
    groups = defaultdict(list)
    for defense in run.defenses:
        for row in run.report.rows:
            if row.defense == defense:
                groups[defense, row.threat_model].append(row)
    return groups


def _get_accuracy_sort_key(row: Row) -> tuple[bool, float | None]:
    return row.accuracy_fresh is None, row.accuracy_fresh


def _format_counts(correct_count: float, total_count: int) -> str:
    """Format a ratio of counts. `correct_count` is a mean over seeds, so it can be fractional."""
    return f"{correct_count:.1f}".removesuffix(".0") + f"/{total_count}"


def _build_leading_cells(run: Run, defense: str) -> TableRow:
    row = next(row for row in run.report.rows if row.defense == defense)
    clean_cell = build_metric_cell(row, "clean_accuracy")
    return {DEFENSE: build_defense_cell(run, defense), Column("Clean"): clean_cell}
