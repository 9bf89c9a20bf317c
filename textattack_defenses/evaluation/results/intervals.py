"""Nominal 95% confidence intervals that keep at least 90% coverage for small samples.

Each example is one observation. Its value may be fractional, such as a mean over fresh seeds.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri

Array = NDArray[np.float64]
Interval = tuple[float, float]

_Z = float(ndtri(0.975))
_EXACT_TAIL_PROBABILITY = 0.05
# Keeps an odds ratio finite, since JSON has no infinity.
_MIN_PROPORTION = 1e-9
# A sample with few misranked pairs cannot estimate its own design effect, which is at most 2.
_PRIOR_DESIGN_EFFECT = 1.5
_PRIOR_WEIGHT = 2.0


def compute_proportion_interval(successes: float, trials: float) -> Interval:
    """Compute the Wilson interval, extended to contain the 90% Clopper-Pearson interval.

    Wilson's coverage alone falls to 84% near 0 and 1.

    Args:
        successes: The success count, or the sum of fractional observations in [0, 1], which have at
            most the variance of binary ones with the same mean.
        trials: The number of observations.

    Returns:
        The lower and upper bound.
    """
    failures = trials - successes
    return _compute_lower_bound(successes, failures), 1 - _compute_lower_bound(failures, successes)


def _compute_lower_bound(successes: float, failures: float) -> float:
    if successes <= 0:
        return 0.0
    trials = successes + failures
    radius = _Z * math.sqrt(successes * failures / trials + _Z**2 / 4)
    wilson = (successes + _Z**2 / 2 - radius) / (trials + _Z**2)
    return min(wilson, float(betaincinv(successes, failures + 1, _EXACT_TAIL_PROBABILITY)))


def compute_mean_interval(values: Sequence[float] | Array) -> Interval:
    """Compute the interval for a mean of per-example proportions.

    Args:
        values: The proportions. Insertions can raise a perturbed proportion above 1.

    Returns:
        The lower and upper bound.
    """
    scale = max(1.0, float(np.max(values)))
    low, high = compute_proportion_interval(float(np.sum(values)) / scale, len(values))
    return scale * low, scale * high


def compute_difference_interval(first: Array, second: Array) -> Interval:
    """Compute the interval for `mean(first - second)`, as the mean loss minus the mean gain.

    Args:
        first: One proportion per example.
        second: The paired proportions.

    Returns:
        The lower and upper bound.
    """
    losses, gains = np.maximum(first - second, 0), np.maximum(second - first, 0)
    return _subtract_intervals(
        (losses.mean(), compute_mean_interval(losses)),
        (gains.mean(), compute_mean_interval(gains)),
        _compute_correlation(losses, gains),
    )


def compute_independent_difference_interval(
    first: tuple[float, Interval], second: tuple[float, Interval]
) -> Interval:
    """Compute the interval for `first - second` from each one's estimate and interval."""
    return _subtract_intervals(first, second, correlation=0.0)


def compute_success_rate_interval(clean: Array, attacked: Array) -> Interval:
    """Compute the interval for `1 - sum(attacked) / sum(clean)`.

    That is the proportion of `clean` that is lost, minus the odds of a gain against `clean`. Where
    most pairs differ, the odds of `attacked` against `clean` give the tighter bounds.

    Args:
        clean: Each example's clean accuracy. The sum must be positive.
        attacked: Each example's attacked accuracy.

    Returns:
        The lower and upper bound.
    """
    is_informative = (clean > 0) | (attacked > 0)
    differences = (clean - attacked)[is_informative]
    losses, gains = np.maximum(differences, 0), np.maximum(-differences, 0)
    total, total_loss, total_gain = float(clean.sum()), float(losses.sum()), float(gains.sum())
    low, high = _subtract_intervals(
        (total_loss / total, compute_proportion_interval(total_loss, total)),
        (total_gain / total, _compute_odds_interval(total_gain, total)),
        _compute_correlation(losses, gains),
    )
    ratio_low, ratio_high = _compute_odds_interval(float(attacked.sum()), total)
    return max(low, 1 - ratio_high), min(high, 1 - ratio_low)


def _compute_odds_interval(numerator: float, denominator: float) -> Interval:
    low, high = compute_proportion_interval(denominator, denominator + numerator)
    return 1 / high - 1, 1 / max(low, _MIN_PROPORTION) - 1


def compute_paired_f1_interval(true_positives: Array, false_positives: Array) -> Interval:
    """Compute the F1 interval of a detector with one positive and one negative text per example.

    Args:
        true_positives: Whether each positive text is flagged.
        false_positives: Whether each negative text is flagged.

    Returns:
        The lower and upper bound.
    """
    recall_low, recall_high = compute_mean_interval(true_positives)
    rate_low, rate_high = compute_mean_interval(false_positives)
    # The extreme corners of the two intervals hold under any correlation within a pair.
    return (
        2 * recall_low / (1 + recall_low + rate_high),
        2 * recall_high / (1 + recall_high + rate_low),
    )


def compute_f1_interval(true_positive_count: float, error_count: float) -> Interval:
    """Compute the F1 interval for independent texts, as `2 * J / (1 + J)` of the Jaccard index.

    Args:
        true_positive_count: The number of flagged positives.
        error_count: The number of false positives and false negatives.

    Returns:
        The lower and upper bound.
    """
    low, high = compute_proportion_interval(true_positive_count, true_positive_count + error_count)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def estimate_auroc(positives: Array, negatives: Array) -> tuple[float, Interval]:
    """Estimate the AUROC of paired scores, with ties counting half.

    Args:
        positives: The score of each example's positive text.
        negatives: The score of each example's negative text.

    Returns:
        The AUROC, and the interval of a proportion at the effective sample size that DeLong's
        variance gives.
    """
    count = len(positives)
    placements = _compute_placements(positives, negatives)
    auroc = float(placements.mean())
    influences = placements - _compute_placements(negatives, positives)
    design_effect = (count * float(influences.var()) + _PRIOR_WEIGHT * _PRIOR_DESIGN_EFFECT) / (
        count * auroc * (1 - auroc) + _PRIOR_WEIGHT
    )
    trials = count / design_effect
    return auroc, compute_proportion_interval(auroc * trials, trials)


def _compute_placements(scores: Array, others: Array) -> Array:
    """Compute the proportion of `others` below each score, with ties counting half."""
    sorted_scores = np.sort(others)
    ranks = np.searchsorted(sorted_scores, scores, "left") + np.searchsorted(
        sorted_scores, scores, "right"
    )
    return ranks / (2 * len(others))


def _compute_correlation(first: Array, second: Array) -> float:
    """Compute Pearson's r, biased towards -1 so that noise never narrows a difference's interval.

    Two discordant pseudo-observations represent the pairs that a small sample may have missed.
    """
    return min(0.0, float(np.corrcoef(np.append(first, (0, 1)), np.append(second, (1, 0)))[0, 1]))


def _subtract_intervals(
    first: tuple[float, Interval], second: tuple[float, Interval], correlation: float
) -> Interval:
    """Apply the method of variance estimates recovery (MOVER) to two (estimate, interval) pairs."""

    def combine_margins(x_margin: float, y_margin: float) -> float:
        return math.sqrt(x_margin**2 + y_margin**2 - 2 * correlation * x_margin * y_margin)

    (x, (x_low, x_high)), (y, (y_low, y_high)) = first, second
    difference = float(x - y)
    return (
        difference - combine_margins(x - x_low, y_high - y),
        difference + combine_margins(x_high - x, y - y_low),
    )
