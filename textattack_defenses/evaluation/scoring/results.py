"""The result of `score`, and its computation from per-example outcomes."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from textattack_defenses.errors import InputError
from textattack_defenses.evaluation.results.intervals import (
    Array,
    Interval,
    compute_difference_interval,
    compute_mean_interval,
)
from textattack_defenses.evaluation.results.records import BARE_VICTIM

_Z = float(ndtri(0.975))


@dataclass(frozen=True)
class ScoreRow:
    """The metrics of one model on one group. Each is a fraction, or `None` if it is undefined.

    Args:
        defense: The model's name. `"none"` is the bare victim.
        group: The value of the `group_by` column, or `None` for all rows.
        examples: The number of scored rows.
        positives: How many have the positive label.
        accuracy: The texts that are classified correctly and not rejected.
        recall: The positives that are caught.
        benign_false_positive_rate: The negatives that are classified as positive.
        original_accuracy: `accuracy` on the originals of a paired file.
        original_recall: `recall` on the originals.
        original_benign_false_positive_rate: `benign_false_positive_rate` on the originals.
        gain: `accuracy`, or with a positive label `recall`, minus the bare victim's.
        recovered: `gain` divided by the bare victim's loss from the originals to the texts.
        intervals: The 95% interval of each metric, by field name. `recovered` has none if the
            bare victim's loss is not significant.
    """

    defense: str
    group: str | None
    examples: int
    positives: int | None
    accuracy: float | None = None
    recall: float | None = None
    benign_false_positive_rate: float | None = None
    original_accuracy: float | None = None
    original_recall: float | None = None
    original_benign_false_positive_rate: float | None = None
    gain: float | None = None
    recovered: float | None = None
    intervals: Mapping[str, Interval] = field(default_factory=dict)


@dataclass(frozen=True)
class ScoreReport:
    """The result of `score`.

    Args:
        rows: One row per group and model. Those for the whole data set come first.
        victim: The victim's name.
        dataset: The origin of the examples.
        calibration_count: The number of negatives that `false_positive_rate` was calibrated on.
    """

    rows: tuple[ScoreRow, ...]
    victim: str
    dataset: str
    calibration_count: int = 0

    def get_row(self, defense: str, group: str | None = None) -> ScoreRow:
        """Look up a row.

        Args:
            defense: The model's name.
            group: A value of the `group_by` column. By default all rows.

        Returns:
            The row.

        Raises:
            InputError: If there is no such row.
        """
        for row in self.rows:
            if (row.defense, row.group) == (defense, group):
                return row
        raise InputError(f"The report has no row with `defense={defense!r}` and `group={group!r}`.")


class Outcomes(NamedTuple):
    """One model's predicted class for each row, which is -1 for a rejected text."""

    on_texts: NDArray[np.intp]
    on_originals: NDArray[np.intp] | None


def summarize_outcomes(
    outcomes: Mapping[str, Outcomes],
    labels: Sequence[int],
    groups: Sequence[str] | None,
    positive_index: int | None,
) -> tuple[ScoreRow, ...]:
    """Compute the metrics of every model, on all rows and then on each group.

    Args:
        outcomes: The predictions by model name, including the bare victim's.
        labels: The true class of each row.
        groups: The group of each row, if any.
        positive_index: The class that a filter must catch.

    Returns:
        The rows, with the groups in order of first occurrence.
    """
    indices_by_group: dict[str | None, list[int]] = defaultdict(list)
    indices_by_group[None] = list(range(len(labels)))
    for index, group_name in enumerate(groups or ()):
        indices_by_group[group_name].append(index)
    all_labels, rows = np.array(labels), []
    for group, indices in indices_by_group.items():
        group_labels = all_labels[indices]
        samples = {
            name: _collect_samples(model_outcomes, indices, group_labels, positive_index)
            for name, model_outcomes in outcomes.items()
        }
        rows += [_build_row(name, group, samples) for name in samples]
    return tuple(rows)


def _collect_samples(
    outcomes: Outcomes, indices: list[int], labels: NDArray[np.intp], positive_index: int | None
) -> dict[str, Array]:
    """Return the binary observations whose mean is each metric."""
    samples = {}
    for prefix, all_predictions in zip(("", "original_"), outcomes, strict=True):
        if all_predictions is None:
            continue
        predictions = all_predictions[indices]
        samples[f"{prefix}accuracy"] = (predictions == labels).astype(float)
        if positive_index is not None:
            is_caught = (predictions == positive_index).astype(float)
            samples[f"{prefix}recall"] = is_caught[labels == positive_index]
            samples[f"{prefix}benign_false_positive_rate"] = is_caught[labels != positive_index]
    return samples


def _compute_ratio_interval(gains: Array, losses: Array) -> Interval | None:
    """Invert the test that `gains - ratio * losses` has mean 0, as in Fieller's method.

    The variance is taken under that hypothesis. Half an observation each of an unrecovered loss
    and of a gain without a loss keeps the interval wide where the sample has neither.
    """
    pairs = np.stack([gains, losses])
    sums = pairs.sum(axis=1)
    form = np.outer(sums, sums) - _Z**2 * (pairs @ pairs.T + 0.5 * np.eye(2))
    if form[1, 1] <= 0:
        return None
    radius = math.sqrt(-np.linalg.det(form))
    return float((form[0, 1] - radius) / form[1, 1]), float((form[0, 1] + radius) / form[1, 1])


def _build_row(name: str, group: str | None, samples: Mapping[str, dict[str, Array]]) -> ScoreRow:
    own, bare = samples[name], samples[BARE_VICTIM]
    metrics = {key: float(values.mean()) for key, values in own.items() if values.size}
    intervals = {key: compute_mean_interval(own[key]) for key in metrics}
    key = "recall" if "recall" in own else "accuracy"
    if name != BARE_VICTIM and key in metrics:
        gain_count = float(own[key].sum() - bare[key].sum())
        metrics["gain"] = gain_count / own[key].size
        intervals["gain"] = compute_difference_interval(own[key], bare[key])
        losses = bare.get(f"original_{key}", bare[key]) - bare[key]
        if losses.sum() > 0:
            metrics["recovered"] = gain_count / float(losses.sum())
            if interval := _compute_ratio_interval(own[key] - bare[key], losses):
                intervals["recovered"] = interval
    positive_count = own["recall"].size if "recall" in own else None
    count = own["accuracy"].size
    return ScoreRow(name, group, count, positive_count, **metrics, intervals=intervals)
