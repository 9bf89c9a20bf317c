"""A filter's calibration negatives, from a validation set instead of the test set."""

from textattack_defenses.data.examples import Examples
from textattack_defenses.errors import InputError, check_range
from textattack_defenses.evaluation.filters import FilterData
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.operating_point import select_negatives


def build_filter_data(
    victim: Victim,
    validation: Examples | None,
    train: Examples | None,
    false_positive_rate: float | None,
    seed: int,
) -> FilterData | None:
    """Select the distinct negatives of `validation` that do not occur in `train`.

    Args:
        victim: The victim, whose operating point names the positive class.
        validation: Examples with the victim's class indices.
        train: The training set, if any.
        false_positive_rate: The target rate, if any.
        seed: The seed of the calibration.

    Returns:
        The data, without held-out negatives, or `None` if `victim` has no positive label.

    Raises:
        InputError: If the rate is invalid, or has no positive label or no negatives.
    """
    if (point := victim.bare.operating_point) is None:
        if false_positive_rate is not None:
            raise InputError("`false_positive_rate` needs `positive_label`.")
        return None
    examples = validation or Examples(())
    negatives = select_negatives(examples, point.positive_index).distinct()
    negatives = negatives.exclude_texts(train) if train else negatives
    if false_positive_rate is not None:
        check_range("false_positive_rate", false_positive_rate, 1e-6, 1)
        if not negatives:
            raise InputError(
                "`false_positive_rate` needs `validation` with negative texts that are neither in "
                "`train` nor scored."
            )
    return FilterData(point.positive_index, false_positive_rate, negatives, Examples(()), seed)
