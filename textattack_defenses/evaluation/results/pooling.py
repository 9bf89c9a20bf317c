"""One report from the reports of several seeds on the same examples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from pathlib import Path
from statistics import fmean, variance
from typing import Any

from textattack_defenses.errors import InputError
from textattack_defenses.evaluation.results.intervals import Array, Interval
from textattack_defenses.evaluation.results.outcomes import RunOutcomes, drop_incomplete_examples
from textattack_defenses.evaluation.results.paired import SeedVariance, estimate_pooled_rate
from textattack_defenses.evaluation.results.report import ClassRow, Report, Row

# The range of each metric that is not a proportion.
_METRIC_RANGES = {
    "accuracy_shift": (-1.0, 1.0),
    "attack_success_rate": (-math.inf, 1.0),
    **dict.fromkeys(("queries", "victim_passes", "perturbed_share"), (0.0, math.inf)),
}


def pool_reports(reports: Sequence[Report], sample_seed: int, run_directory: Path | None) -> Report:
    """Average the rows over seeds, with intervals that include the variance between seeds.

    Args:
        reports: One report per seed.
        sample_seed: The seed that drew their common examples.
        run_directory: The directory that contains their run directories, if any.

    Returns:
        A report with the pooled rows, the first seed's records, and `reports` as `seed_reports`.

    Raises:
        InputError: If the reports have different examples or cells, or no example succeeded with
            every seed.
    """
    first = reports[0]
    layouts = {(str(run.config["indices"]), tuple(row.cell for row in run.rows)) for run in reports}
    if len(layouts) > 1:
        raise InputError(
            f"The seeds in {run_directory} differ in examples or rows. Repeat the run's command."
        )
    failures = {failure.index: failure for run in reversed(reports) for failure in run.errors}
    if not (example_count := len(first.config["indices"]) - len(failures)):
        raise InputError("Every example failed with some seed. Repeat the command to retry them.")
    seeds = [report.config["seed"] for report in reports]
    config = {**first.config, "seeds": seeds, "sample_seed": sample_seed}
    errors = tuple(failures.values())
    pooled = Report((), _pool_warnings(reports), config, first.records, run_directory, errors)
    pooled = replace(pooled, seed_reports=tuple(reports))
    outcomes = RunOutcomes.from_report(pooled)
    rows = []
    for seed_rows in zip(*(report.rows for report in reports), strict=True):
        row = replace(_average_rows(seed_rows), examples=example_count, errors=len(errors))
        row = _replace_rate(row, outcomes.clean[row.defense], "clean_accuracy", "clean_recall")
        row = _replace_rate(row, outcomes.attacked[row.cell], "accuracy_fresh", "attacked_recall")
        rows.append(row)
    return replace(pooled, rows=tuple(rows))


def _pool_warnings(reports: Sequence[Report]) -> tuple[str, ...]:
    messages = []
    for message in dict.fromkeys(message for report in reports for message in report.warnings):
        seeds = [str(report.config["seed"]) for report in reports if message in report.warnings]
        prefix = f"With seed {', '.join(seeds)}: " * (len(seeds) < len(reports))
        messages.append(prefix + message)
    return tuple(messages)


def _average_rows(rows: Sequence[Row]) -> Row:
    per_class = tuple(
        replace(group[0], **_average_metrics(group))
        for class_row in rows[0].per_class
        for group in [[c for row in rows for c in row.per_class if c.label == class_row.label]]
    )
    return replace(
        # A violation with any seed changes the name of the row's threat model.
        max(rows, key=attrgetter("violations")),
        attacked=round(fmean(row.attacked for row in rows)),
        fooled=round(fmean(row.fooled for row in rows)),
        per_class=per_class,
        **_average_metrics(rows),
    )


def _average_metrics(rows: Sequence[Row] | Sequence[ClassRow]) -> dict[str, Any]:
    """Average each float field over the seeds for which it is defined."""
    means: dict[str, Any] = {}
    intervals = {}
    for name in (field.name for field in fields(rows[0]) if field.type in (float, float | None)):
        defined_rows = [row for row in rows if getattr(row, name) is not None]
        values = [getattr(row, name) for row in defined_rows]
        means[name] = fmean(values) if values else None
        if values and name in defined_rows[0].intervals:
            seed_intervals = [row.intervals for row in defined_rows]
            intervals[name] = _average_intervals(name, values, seed_intervals)
    return means | {"intervals": intervals}


def _average_intervals(
    name: str, values: Sequence[float], intervals: Sequence[Mapping[str, Interval]]
) -> Interval:
    """Widen the mean interval. That is conservative, since it counts the residual twice."""
    low, high = (fmean(by_name[name][side] for by_name in intervals) for side in (0, 1))
    if len(values) > 1:
        seed_variance = SeedVariance(variance(values) / len(values), len(values) - 1)
        low, high = seed_variance.widen_interval(fmean(values), (low, high))
    minimum, maximum = _METRIC_RANGES.get(name, (0.0, 1.0))
    return max(minimum, low), min(maximum, high)


def _replace_rate(row: Row, outcomes: Array, *names: str) -> Row:
    """Estimate the fields `names` from their outcome matrix, where `row` defines them."""
    [outcomes] = drop_incomplete_examples(outcomes)
    if not outcomes.size:
        return row
    mean, interval = estimate_pooled_rate(outcomes)
    means: dict[str, Any] = {name: mean for name in names if getattr(row, name) is not None}
    return replace(row, **means, intervals={**row.intervals, **dict.fromkeys(means, interval)})
