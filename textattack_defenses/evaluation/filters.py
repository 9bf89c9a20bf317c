"""Evaluation of a filter: attacks on positives, and thresholds and false positives on negatives."""

import copy
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.aggregation.threshold import Threshold
from textattack_defenses.defenses.base import Defense
from textattack_defenses.defenses.restoration.sanitizer import Sanitizer
from textattack_defenses.errors import InputError, VictimError, check_range
from textattack_defenses.evaluation.results.intervals import compute_proportion_interval
from textattack_defenses.evaluation.results.records import BARE_VICTIM
from textattack_defenses.evaluation.results.report import Row
from textattack_defenses.storage import JsonValue
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.context import QueryContext, use_seed
from textattack_defenses.victims.operating_point import (
    OperatingPoint,
    calibrate_operating_point,
    get_calibration_size,
    query_negatives,
    select_negatives,
)

_MAX_HALF_SIZE = 1000
_TIMED_TEXT_COUNT = 25


@dataclass(frozen=True)
class ModelMetrics:
    """A model's results on the held-out negatives.

    Args:
        false_positive_count: The number that it calls positive.
        negative_count: The number that it could score.
        threshold: Its threshold as a probability, if it has one.
        latency_ms: The median time for one text.
    """

    false_positive_count: int
    negative_count: int
    threshold: float | None
    latency_ms: float


@dataclass(frozen=True)
class FilterData:
    """The negatives of a test set, in two disjoint halves.

    Args:
        positive_index: The class that the filter must catch.
        false_positive_rate: The rate that each model is calibrated to, if any.
        calibration: The negatives that set thresholds.
        held_out: The negatives that measure the false-positive rate.
        seed: The run's seed.
    """

    positive_index: int
    false_positive_rate: float | None
    calibration: Examples
    held_out: Examples
    seed: int

    @classmethod
    def from_test_set(
        cls, test: Examples, train: Examples | None, index: int, rate: float | None, seed: int
    ) -> FilterData:
        """Split the distinct negatives of `test` that do not occur in `train`.

        Args:
            test: The test set, with the victim's class indices.
            train: The training set, if any.
            index: The positive class.
            rate: The target false-positive rate, if any.
            seed: The seed of the split.

        Returns:
            The halves.

        Raises:
            InputError: `test` lacks positives or negatives, or `rate` is invalid.
        """
        if rate is not None:
            check_range("false_positive_rate", rate, 1e-6, 1)
        max_count = 2 * get_calibration_size(rate, _MAX_HALF_SIZE)
        negatives = select_negatives(test, index).distinct()
        negatives = negatives.exclude_texts(train) if train else negatives
        if index not in test.labels or len(negatives) < 2:
            raise InputError(
                f"With `positive_label`, {test.source} needs positives to attack, and at least 2 "
                "negatives that are not in `train` to measure false positives on. It has "
                f"{test.labels.count(index)} and {len(negatives)}."
            )
        return cls(index, rate, *negatives.sample(max_count, seed).split(0.5, seed), seed)

    def to_manifest(self, victim: Victim) -> dict[str, JsonValue]:
        """Return the JSON by which a resumed run recognizes this data and `victim`'s threshold."""
        return {
            "positive_label": self.positive_index,
            "false_positive_rate": self.false_positive_rate,
            "threshold": None if self.false_positive_rate else _get_threshold(victim),
            "calibration_count": len(self.calibration),
            "held_out_count": len(self.held_out),
            "negatives": [self.calibration.digest, self.held_out.digest],
        }

    def calibrate_model(self, model: Victim, log_odds: float | None = None) -> Victim:
        """Give a model its own threshold, and make its rejections count as positives.

        Args:
            model: A bare victim, or a fitted defense. It is not modified.
            log_odds: The threshold that an interrupted run found, which a noisy model would not
                repeat. By default it is calibrated.

        Returns:
            A model whose top class is the filter's decision.

        Raises:
            InputError: No threshold gives the rate, or there are too few negatives for it.
        """
        rate = self.false_positive_rate
        if rate is None and not model.rejects:
            return model
        with use_seed(self.seed, "calibrate"):
            if isinstance(model, Classifier) and rate:
                model = model.with_operating_point(None)
                point = OperatingPoint(self.positive_index, log_odds)
                if log_odds is None:
                    _, outputs = query_negatives(model.query, self.calibration.texts)
                    point = calibrate_operating_point(self.positive_index, outputs, rate)
                return model.with_operating_point(point)
            if isinstance(model, Sanitizer) and rate:
                # A negative that only the evidence flags would raise the threshold for all texts.
                model = copy.copy(model)
                model.calibrate_allowance(self.calibration.texts)
            layer = Threshold(
                model, positive_label=self.positive_index, false_positive_rate=rate, seed=self.seed
            )
            if log_odds is None:
                layer.calibrate(self.calibration.texts)
            else:
                layer.set_log_odds(log_odds)
            return layer

    def add_filter_metrics(
        self, rows: Sequence[Row], metrics: Mapping[str, ModelMetrics]
    ) -> tuple[Row, ...]:
        """Add recall and each model's metrics to its rows.

        Args:
            rows: The rows of a run on positives.
            metrics: The result of `measure_model`, by model name.

        Returns:
            The rows with recall, false-positive rate, threshold and latency.
        """
        updated = []
        for row in rows:
            model_metrics = metrics[row.defense]
            count, total = model_metrics.false_positive_count, model_metrics.negative_count
            interval = compute_proportion_interval(count, total)
            aliases = {"clean_recall": "clean_accuracy", "attacked_recall": "accuracy_fresh"}
            intervals = {
                new: row.intervals[old] for new, old in aliases.items() if old in row.intervals
            }
            updated.append(
                replace(
                    row,
                    clean_recall=row.clean_accuracy,
                    attacked_recall=row.accuracy_fresh,
                    benign_false_positive_rate=count / total,
                    threshold=model_metrics.threshold,
                    latency_ms=model_metrics.latency_ms,
                    intervals={
                        **row.intervals,
                        **intervals,
                        "benign_false_positive_rate": interval,
                    },
                )
            )
        return tuple(updated)

    def measure_model(self, model: Victim) -> ModelMetrics:
        """Score the held-out negatives.

        Args:
            model: A calibrated model.

        Returns:
            The metrics, which exclude the few negatives on which `model` fails.

        Raises:
            VictimError: It fails on more than a few.
        """
        durations = []
        with use_seed(self.seed, "negatives"):
            # The timed texts come first, before a model can cache any part of their processing.
            for text in self.held_out.texts[:_TIMED_TEXT_COUNT]:
                start_time = time.perf_counter()
                with QueryContext().activate(), suppress(VictimError):
                    model.logits([text])
                durations.append(time.perf_counter() - start_time)
            texts, outputs = query_negatives(model.query, self.held_out.texts)
        count = int(np.sum(outputs.labels == self.positive_index))
        return ModelMetrics(count, len(texts), _get_threshold(model), 1000 * median(durations))


def get_calibrated_log_odds(model: Victim) -> float | None:
    """Get the threshold that `calibrate_model` gave a model.

    Args:
        model: A model of a run.

    Returns:
        The value for `calibrate_model`'s `log_odds`, or `None` if the model has no threshold.
    """
    point = model.operating_point if isinstance(model, Classifier | Threshold) else None
    return point.log_odds if point else None


def _get_threshold(model: Victim) -> float | None:
    """Sum the layers' thresholds as log-odds, since each shifts the scores that the next reads."""
    layers = model.layers if isinstance(model, Defense) else []
    sources = [layer for layer in layers if isinstance(layer, Threshold)]
    point = model.bare.operating_point
    values = [*(layer.log_odds for layer in sources), point.log_odds if point else None]
    log_odds = [value for value in values if value is not None]
    return OperatingPoint(0, sum(log_odds)).threshold if log_odds else None


def check_false_positive_rates(rows: Sequence[Row]) -> Iterator[str]:
    """Check that no defense owes its recall to flagging more negatives than the bare victim.

    Args:
        rows: The rows of a filter's run.

    Yields:
        One message per such defense.
    """
    by_defense = {row.defense: row for row in rows}
    bare = by_defense[BARE_VICTIM]
    for name, row in by_defense.items():
        rate, bare_rate = row.benign_false_positive_rate, bare.benign_false_positive_rate
        if (
            row.intervals["benign_false_positive_rate"][0]
            > bare.intervals["benign_false_positive_rate"][1]
        ):
            yield (
                f"{name} flags {rate:.1%} of the negatives and the bare victim {bare_rate:.1%}, so "
                "their recall is not comparable. Pass `false_positive_rate` to equalize them."
            )
