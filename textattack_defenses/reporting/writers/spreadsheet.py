"""The rows of all runs as one CSV table, with unrounded values."""

import csv
import io
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import asdict

from textattack_defenses.evaluation.results.report import ClassRow, Row
from textattack_defenses.reporting.runs import Run
from textattack_defenses.text.spreadsheet import escape_formula

_FILTER_FIELDS = (
    "clean_recall",
    "attacked_recall",
    "benign_false_positive_rate",
    "threshold",
    "latency_ms",
)


def format_csv(runs: Sequence[Run], title: str) -> str:
    """Format the result rows of runs as CSV.

    Args:
        runs: The runs to report.
        title: Ignored, since a CSV file has no title.

    Returns:
        A header line, and one line per run and row.
    """
    interval_metrics = {name for run in runs for row in run.report.rows for name in row.intervals}
    rows = [_build_csv_row(run, row, interval_metrics) for run in runs for row in run.report.rows]
    return format_csv_rows(rows)


def format_csv_rows(rows: Sequence[Mapping[str, object]]) -> str:
    """Format rows as CSV in which no cell or header is a formula.

    Args:
        rows: The cells of each row, by column name.

    Returns:
        A header line with every column name, and one line per row.
    """
    rows = [
        {
            escape_formula(name): escape_formula(value) if isinstance(value, str) else value
            for name, value in row.items()
        }
        for row in rows
    ]
    field_names = list(dict.fromkeys(name for row in rows for name in row))
    buffer = io.StringIO()
    # Quoting all text also keeps it intact in a spreadsheet that splits at semicolons.
    writer = csv.DictWriter(buffer, field_names, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()


def _build_csv_row(run: Run, row: Row, interval_metrics: Container[str]) -> dict[str, object]:
    sources = run.report.config["sources"]
    fields = {"run": run.name, "victim": sources["victim"], "dataset": sources["dataset"]}
    fields.update(_flatten_row(row, interval_metrics))
    fields["knowledge"] = run.get_attacker_knowledge(row.defense)
    fields["oracle"] = run.is_oracle(row.defense)
    if run.report.seed_reports:
        fields["seed_count"] = len(run.seeds)
    if run.is_filter:
        config = run.report.config["filter"]
        fields["positive_label"] = run.get_class_name(config["positive_label"])
        fields["target_false_positive_rate"] = config["false_positive_rate"]
        fields["held_out_negatives"] = config["held_out_count"]
    else:
        fields = {name: value for name, value in fields.items() if name not in _FILTER_FIELDS}
    for class_row in () if run.is_filter else row.per_class:
        fields[f"class_{class_row.label}_name"] = run.get_class_name(class_row.label)
        for name, value in _flatten_row(class_row, ("clean_accuracy", "accuracy_fresh")):
            fields[f"class_{class_row.label}_{name}"] = value
    return fields


def _flatten_row(row: Row | ClassRow, metrics: Container[str]) -> Iterator[tuple[str, object]]:
    """Yield the scalar fields, with the interval bounds after each field that is in `metrics`."""
    for name, value in asdict(row).items():
        if name not in ("label", "intervals", "per_class"):
            yield name, value
        if name in metrics:
            low, high = row.intervals.get(name, (None, None))
            yield from ((f"{name}_low", low), (f"{name}_high", high))
