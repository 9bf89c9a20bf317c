"""Aggregation of a cell's records into its row."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, groupby
from operator import attrgetter
from typing import Any

import numpy as np

from textattack_defenses.evaluation.results import intervals
from textattack_defenses.evaluation.results.intervals import Array, Interval
from textattack_defenses.evaluation.results.records import Record
from textattack_defenses.evaluation.results.report import ClassRow, Row
from textattack_defenses.seeds import create_generator

#: A metric with its interval, or `None` where it is undefined.
type Estimate = tuple[float, Interval] | None

_RESAMPLE_COUNT = 2000
_MAX_DRAWS_PER_BATCH = 1_000_000
_DETECTION_FIELDS = ("detection_f1", "detection_f1_against_failed", "false_positive_rate", "auroc")


def summarize_cell(records: Sequence[Record], seed: int, error_count: int = 0) -> Row:
    """Compute the metrics of one cell.

    Args:
        records: The cell's records, at least one.
        seed: The seed of the bootstrap intervals.
        error_count: The number of examples that failed with an error.

    Returns:
        The cell's row.
    """
    eligible = [record for record in records if not record.excluded]
    attacked = [record for record in records if record.outcome != "skipped"]
    perturbed_rates = (record.words_changed / max(1, record.words) for record in attacked)
    estimates = _to_fields(
        clean_accuracy=_estimate_rate(record.clean_accuracy for record in records),
        accuracy_as_run=_estimate_rate(record.is_robust_as_run for record in eligible),
        accuracy_fresh=_estimate_rate(record.accuracy_fresh for record in eligible),
        accuracy_retried=_estimate_rate(record.accuracy_fresh == 1 for record in eligible),
        certified_accuracy=_estimate_rate(record.certified for record in eligible),
        **_estimate_accuracy_loss(eligible),
        **_estimate_detection(attacked),
        queries=_estimate_cost((record.queries for record in attacked), seed),
        victim_passes=_estimate_cost((record.victim_passes for record in attacked), seed),
        perturbed_share=_estimate_rate(perturbed_rates),
    )
    return Row(
        *records[0].cell,
        examples=len(records),
        attacked=len(attacked),
        fooled=sum(record.outcome == "successful" for record in records),
        violations=sum(bool(record.violations) for record in records),
        errors=error_count,
        excluded=len(records) - len(eligible),
        per_class=tuple(_summarize_classes(records)),
        **estimates,
    )


def _summarize_classes(records: Sequence[Record]) -> Iterator[ClassRow]:
    get_label = attrgetter("label")
    for label, group in groupby(sorted(records, key=get_label), get_label):
        class_records = list(group)
        clean = [record.clean_accuracy for record in class_records]
        fresh = [record.accuracy_fresh for record in class_records if not record.excluded]
        excluded_count = len(clean) - len(fresh)
        rates = {"clean_accuracy": _estimate_rate(clean), "accuracy_fresh": _estimate_rate(fresh)}
        fields = _to_fields(**rates)
        yield ClassRow(label, len(clean), excluded_count, sum(clean), sum(fresh), **fields)


def _to_fields(**estimates: Estimate) -> dict[str, Any]:
    values = {name: estimate[0] if estimate else None for name, estimate in estimates.items()}
    return values | {"intervals": {name: pair[1] for name, pair in estimates.items() if pair}}


def _to_array(values: Iterable[float | None]) -> Array:
    """Convert to floats, with NaN for `None`."""
    return np.array(list(values), dtype=float)


def _is_defined(column: Array) -> bool:
    return bool(column.size) and not np.isnan(column).any()


def _estimate_rate(values: Iterable[float | None]) -> Estimate:
    if not _is_defined(column := _to_array(values)):
        return None
    return float(column.mean()), intervals.compute_mean_interval(column)


def _estimate_cost(values: Iterable[int | None], seed: int) -> Estimate:
    """Estimate a mean count. It has no upper bound, so it gets a percentile bootstrap interval."""
    if not _is_defined(column := _to_array(values)):
        return None
    generator = create_generator(seed, "bootstrap")
    batch_size = max(1, _MAX_DRAWS_PER_BATCH // len(column))
    batches = batched(range(_RESAMPLE_COUNT), batch_size, strict=False)
    means = [generator.choice(column, (len(batch), len(column))).mean(axis=1) for batch in batches]
    low, high = np.quantile(np.concatenate(means), [0.025, 0.975]).tolist()
    return float(column.mean()), (low, high)


def _estimate_accuracy_loss(records: Sequence[Record]) -> dict[str, Estimate]:
    clean = _to_array(record.clean_accuracy for record in records)
    fresh = _to_array(record.accuracy_fresh for record in records)
    estimates: dict[str, Estimate] = dict.fromkeys(("accuracy_shift", "attack_success_rate"))
    if records:
        shift = float(clean.mean() - fresh.mean())
        estimates["accuracy_shift"] = shift, intervals.compute_difference_interval(clean, fresh)
        if clean.any():
            interval = intervals.compute_success_rate_interval(clean, fresh)
            estimates["attack_success_rate"] = shift / float(clean.mean()), interval
    return estimates


def _estimate_detection(attacked: Sequence[Record]) -> dict[str, Estimate]:
    successes = [record for record in attacked if record.outcome == "successful"]
    estimates: dict[str, Estimate] = dict.fromkeys(_DETECTION_FIELDS)
    if _is_defined(detections := _to_array(record.on_perturbed.flagged for record in successes)):
        false_positives = _to_array(record.on_original.flagged for record in successes)
        true_positive_count = float(detections.sum())
        failures = [record for record in attacked if record.outcome == "failed"]
        flagged_failure_count = sum(bool(record.on_perturbed.flagged) for record in failures)
        estimates["false_positive_rate"] = _estimate_rate(false_positives)
        estimates["detection_f1"] = (
            2
            * true_positive_count
            / (true_positive_count + len(successes) + float(false_positives.sum())),
            intervals.compute_paired_f1_interval(detections, false_positives),
        )
        estimates["detection_f1_against_failed"] = (
            2
            * true_positive_count
            / (true_positive_count + len(successes) + flagged_failure_count),
            intervals.compute_f1_interval(
                true_positive_count, len(successes) - true_positive_count + flagged_failure_count
            ),
        )
    if _is_defined(positives := _to_array(record.on_perturbed.suspicion for record in successes)):
        negatives = _to_array(record.on_original.suspicion for record in successes)
        estimates["auroc"] = intervals.estimate_auroc(positives, negatives)
    return estimates
