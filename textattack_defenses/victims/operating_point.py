"""A filter's decision rule: a positive class and a threshold on its probability.

The rule is folded into the logits, so the top class is the decision wherever logits are read.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.data.labels import normalize_label, parse_label
from textattack_defenses.errors import InputError, ResultWarning, VictimError, check_range
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.outputs import ModelOutputs, Scores

# A probability that equals a given threshold is positive, despite rounding.
TIE_MARGIN = 1e-9
# A calibrated threshold clears the score below it by more than batching can change that score.
_CALIBRATION_MARGIN = 1e-4
# Above this, a probability is 1 in double precision.
_CERTAIN_LOG_ODDS = 40
_MIN_EXPECTED_FALSE_POSITIVES = 20
# More failures than this count plus this fraction of the attempts indicate a fault of the model.
_MAX_UNSCORABLE_COUNT = 2
_MAX_UNSCORABLE_FRACTION = 0.05


@dataclass(frozen=True)
class OperatingPoint:
    """Decides whether a text is positive.

    Args:
        positive_index: The class that the filter must catch.
        log_odds: The threshold, as log-odds. `None` makes a text positive if that is its top class.
    """

    positive_index: int
    log_odds: float | None = None

    @property
    def threshold(self) -> float | None:
        """The threshold as a probability."""
        # SciPy is imported in functions, because scoring with a saved filter does not need it.
        from scipy.special import expit

        return None if self.log_odds is None else float(expit(self.log_odds))

    def compute_margins(self, outputs: ModelOutputs) -> Scores:
        """Compute how far each text is above the threshold.

        Args:
            outputs: A model's outputs. A rejected text is caught, so it counts as positive.

        Returns:
            One value per text, in logits, that is above 0 for a positive text.
        """
        others = np.delete(outputs.logits, self.positive_index, axis=1)
        if self.log_odds is None:
            boundary = others.max(axis=1)
        else:
            boundary = np.asarray(np.logaddexp.reduce(others, axis=1)) + self.log_odds - TIE_MARGIN
        margins = outputs.logits[:, self.positive_index] - boundary
        if outputs.rejection_margins is None:
            return margins
        return np.where(outputs.rejected, np.maximum(margins, outputs.rejection_margins), margins)

    def apply_margins(self, logits: Scores, margins: Scores) -> Scores:
        """Set the lead of the positive class over the best other class.

        Args:
            logits: One row per text.
            margins: The lead for each text.

        Returns:
            A copy of `logits` with a new positive column.
        """
        result = logits.copy()
        others = np.delete(logits, self.positive_index, axis=1)
        result[:, self.positive_index] = others.max(axis=1) + margins
        return result

    def shift_logits(self, outputs: ModelOutputs) -> Scores:
        """Fold the decision into the logits.

        Args:
            outputs: A model's outputs.

        Returns:
            Logits whose top class is the positive one exactly where the text is positive.
        """
        return self.apply_margins(outputs.logits, self.compute_margins(outputs))


def build_operating_point(
    positive_label: str | int,
    threshold: float | None,
    class_count: int,
    label_names: Sequence[str] | None,
) -> OperatingPoint:
    """Check a positive label and a threshold against a model's classes.

    Args:
        positive_label: A class index, or a string: a class name in any case, or else an index.
        threshold: The probability from which a text is positive, or `None` for the top class.
        class_count: The model's number of classes.
        label_names: The model's class names, if any.

    Returns:
        The operating point.

    Raises:
        InputError: The model has no such class, or `threshold` is not between 0 and 1.
    """
    index, names = parse_label(positive_label), list(map(normalize_label, label_names or ()))
    if isinstance(positive_label, str) and normalize_label(index) in names:
        index = names.index(normalize_label(index))
    if not isinstance(index, int) or not 0 <= index < class_count:
        choices = f"one of {', '.join(label_names)}, or " if label_names else ""
        raise InputError(
            f"`positive_label` must be {choices}a class index from 0 to {class_count - 1}, "
            f"not {positive_label!r}."
        )
    if threshold is None:
        return OperatingPoint(index)
    from scipy.special import logit

    check_threshold(threshold)
    return OperatingPoint(index, float(logit(threshold)))


def check_threshold(threshold: float) -> None:
    """Check that a threshold has finite log-odds.

    Args:
        threshold: A probability.

    Raises:
        InputError: `threshold` is not strictly between 0 and 1.
    """
    check_range("threshold", threshold)
    if threshold in (0, 1):
        raise InputError(f"`threshold` must lie strictly between 0 and 1, not {threshold}.")


def select_negatives(examples: Examples, positive_index: int) -> Examples:
    """Select the examples of every class but the positive one.

    Args:
        examples: Examples with the victim's class indices.
        positive_index: The class that the filter must catch.

    Returns:
        The negatives, in order.
    """
    return examples.select(examples.find_indices(positive_index, invert=True))


def query_negatives(
    query: Callable[[Sequence[Text]], ModelOutputs], texts: Sequence[Text]
) -> tuple[list[Text], ModelOutputs]:
    """Score negative texts, and skip with a warning the few on which a model fails.

    Args:
        query: The model's `query` method.
        texts: The negatives.

    Returns:
        The scorable texts and their outputs.

    Raises:
        VictimError: The model fails on all texts, or on more than 2 plus 5% of those tried.
    """
    try:
        return list(texts), query(texts)
    except VictimError as batch_error:
        last_error = batch_error
    scorable_texts: list[Text] = []
    for count, text in enumerate(texts, start=1):
        try:
            query([text])
        except VictimError as error:
            last_error = error
            max_count = _MAX_UNSCORABLE_COUNT + _MAX_UNSCORABLE_FRACTION * count
            if count - len(scorable_texts) > max_count:
                raise
        else:
            scorable_texts.append(text)
    if not scorable_texts:
        raise last_error
    if skipped_count := len(texts) - len(scorable_texts):
        warnings.warn(
            f"{skipped_count} of {len(texts)} negative texts could not be scored, and are excluded "
            f"from the threshold or the false-positive rate. The last error: {last_error}",
            ResultWarning,
            stacklevel=3,
        )
    return scorable_texts, query(scorable_texts)


def get_calibration_size(false_positive_rate: float | None, default: int) -> int:
    """Choose the maximum number of calibration texts.

    Args:
        false_positive_rate: The target rate, if any.
        default: The size for ordinary rates.

    Returns:
        `default`, or more for a rate so low that few of those texts would exceed the threshold.
    """
    return max(default, round(_MIN_EXPECTED_FALSE_POSITIVES / (false_positive_rate or 1)))


def count_required_negatives(false_positive_rate: float) -> int:
    """Count the calibration texts that the split-conformal rule needs.

    Args:
        false_positive_rate: The target rate, above 0.

    Returns:
        The minimum count.
    """
    return math.ceil(1 / false_positive_rate - 1 - 1e-9)


def count_allowed_false_positives(negative_count: int, false_positive_rate: float) -> int:
    """Count the negatives that may exceed a threshold, by the split-conformal rule.

    A new negative then exceeds it with a probability of at most `false_positive_rate`.

    Args:
        negative_count: The number of calibration negatives.
        false_positive_rate: The target rate.

    Returns:
        The count.

    Raises:
        InputError: There are too few negatives for the rate.
    """
    rank = math.floor(false_positive_rate * (negative_count + 1) + 1e-9)
    if rank < 1:
        required_count = count_required_negatives(false_positive_rate)
        raise InputError(
            f"A `false_positive_rate` of {false_positive_rate} needs at least {required_count} "
            f"negative texts for calibration, and there are {negative_count}."
        )
    return rank - 1


def find_threshold(negative_scores: Scores, allowed_count: int) -> float:
    """Find the lowest threshold that at most `allowed_count` scores exceed.

    Args:
        negative_scores: The scores of the calibration negatives.
        allowed_count: How many may exceed it.

    Returns:
        The threshold.
    """
    descending = np.sort(negative_scores)[::-1]
    return float(descending[min(allowed_count, len(descending) - 1)]) + _CALIBRATION_MARGIN


def calibrate_operating_point(
    positive_index: int, negatives: ModelOutputs, false_positive_rate: float
) -> OperatingPoint:
    """Set the threshold for a false-positive rate.

    Args:
        positive_index: The class that the filter must catch.
        negatives: The model's outputs for negatives that it was not trained on.
        false_positive_rate: The target rate. Rejected negatives count against it first.

    Returns:
        The operating point.

    Raises:
        InputError: There are too few negatives, or the model rejects more than the rate allows.
    """
    allowed_count = count_allowed_false_positives(len(negatives), false_positive_rate)
    rejected_count = int(negatives.rejected.sum())
    if rejected_count > allowed_count:
        raise InputError(
            f"The defense rejects {rejected_count} of {len(negatives)} negative texts, so no "
            f"threshold gives a `false_positive_rate` of {false_positive_rate}. Lower the "
            "defense's own `false_positive_rate`, or build it with `reject=False`."
        )
    log_odds = OperatingPoint(positive_index, 0).compute_margins(negatives)[~negatives.rejected]
    threshold = find_threshold(log_odds, allowed_count - rejected_count)
    if threshold > _CERTAIN_LOG_ODDS and np.isclose(threshold, log_odds.max(), atol=1e-3):
        raise InputError(
            f"The model gives {np.sum(log_odds > _CERTAIN_LOG_ODDS)} of {len(negatives)} negative "
            "texts a probability of 1, as one that returns only labels does. No threshold gives a "
            f"`false_positive_rate` of {false_positive_rate}: omit it."
        )
    return OperatingPoint(positive_index, threshold)
