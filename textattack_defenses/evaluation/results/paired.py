"""Inference on outcome matrices, which have one row per seed and one column per example.

Seeds and examples are crossed random effects. The variance of the grand mean is the variance of the
per-example means, plus that of the per-seed means, minus the residual variance that both contain.
Each term gets the t quantile of its own degrees of freedom, because one Satterthwaite quantile for
the sum rejects too often with three seeds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from textattack_defenses.evaluation.results.intervals import Array, Interval, compute_mean_interval

SIGNIFICANCE_LEVEL = 0.05
_MIN_P_VALUE = 1e-12
_BISECTION_STEP_COUNT = 40


@dataclass(frozen=True)
class SeedVariance:
    """The contribution of the seeds to the variance of a grand mean. It is zero for one seed.

    Args:
        total: The squared standard error of the per-seed means.
        degrees_of_freedom: The degrees of freedom of `total`.
        residual: The part of `total` that the variance over examples contains too.
    """

    total: float = 0.0
    degrees_of_freedom: float = 1.0
    residual: float = 0.0

    @classmethod
    def from_outcomes(cls, outcomes: Array) -> Self:
        """Estimate the components by a two-way analysis of variance of the matrix `outcomes`."""
        seed_count, example_count = outcomes.shape
        if seed_count == 1:
            return cls()
        seed_means = outcomes.mean(axis=1)
        residuals = outcomes - outcomes.mean(axis=0) - seed_means[:, None] + outcomes.mean()
        mean_square = (residuals**2).sum() / ((seed_count - 1) * max(1, example_count - 1))
        total = seed_means.var(ddof=1) / seed_count
        return cls(float(total), seed_count - 1, float(mean_square / outcomes.size))

    def widen_margin(self, margin: float, quantile: float, alpha: float) -> float:
        """Add the seed variance to a margin of error over examples.

        Args:
            margin: The margin over examples.
            quantile: The number of standard errors in `margin`.
            alpha: The two-sided error probability.

        Returns:
            A margin of at least `margin`.
        """
        seed_term = _compute_t_quantile(self.degrees_of_freedom, alpha) ** 2 * self.total
        shared_term = min(quantile**2 * self.residual, margin**2)
        return math.sqrt(margin**2 + max(0.0, seed_term - shared_term))

    def widen_interval(self, estimate: float, interval: Interval) -> Interval:
        """Add the seed variance to both sides of a 95% interval around `estimate`, unclipped."""
        quantile = _compute_t_quantile(math.inf, SIGNIFICANCE_LEVEL)
        below, above = (
            self.widen_margin(abs(bound - estimate), quantile, SIGNIFICANCE_LEVEL)
            for bound in interval
        )
        return estimate - below, estimate + above


def estimate_pooled_rate(outcomes: Array) -> tuple[float, Interval]:
    """Estimate a proportion over seeds and examples.

    Args:
        outcomes: A matrix of values from 0 to 1.

    Returns:
        The mean and its 95% interval.
    """
    mean, interval = float(outcomes.mean()), compute_mean_interval(outcomes.mean(axis=0))
    low, high = SeedVariance.from_outcomes(outcomes).widen_interval(mean, interval)
    return mean, (max(0.0, low), min(1.0, high))


class PairedTest:
    """A two-sided test of `mean(first) - mean(second)`, and the intervals that invert it.

    Two pseudo-examples, with differences of 1 and -1, keep the variance positive when few examples
    are discordant. For binary outcomes and one seed, that is the Bonett-Price adjustment.

    Args:
        first: A matrix of values from 0 to 1.
        second: A matrix for the same examples. Its seeds may differ.

    Attributes:
        difference: The unadjusted difference of the means.
    """

    def __init__(self, first: Array, second: Array) -> None:
        differences = first.mean(axis=0) - second.mean(axis=0)
        adjusted = np.append(differences, (1.0, -1.0))
        self.difference = float(differences.mean())
        self._center = float(adjusted.mean())
        self._standard_error = math.sqrt(adjusted.var(ddof=1) / len(adjusted))
        self._degrees_of_freedom = max(1, len(differences) - 1)
        self._seed_variance = _estimate_difference_variance(first, second)

    def compute_interval(self, alpha: float = SIGNIFICANCE_LEVEL) -> Interval:
        """Compute the interval of the difference at the confidence level `1 - alpha`."""
        margin = self._compute_margin(alpha)
        return max(-1.0, self._center - margin), min(1.0, self._center + margin)

    def compute_p_value(self) -> float:
        """Compute the smallest `alpha` whose interval excludes 0."""
        statistic = abs(self._center) / self._standard_error
        low, high = max(_MIN_P_VALUE, 2 * float(stdtr(self._degrees_of_freedom, -statistic))), 1.0
        if not self._seed_variance.total:
            return low
        for _ in range(_BISECTION_STEP_COUNT):
            alpha = math.sqrt(low * high)
            is_excluded = self._compute_margin(alpha) < abs(self._center)
            low, high = (low, alpha) if is_excluded else (alpha, high)
        return high

    def _compute_margin(self, alpha: float) -> float:
        quantile = _compute_t_quantile(self._degrees_of_freedom, alpha)
        return self._seed_variance.widen_margin(quantile * self._standard_error, quantile, alpha)


def _estimate_difference_variance(first: Array, second: Array) -> SeedVariance:
    """Pair the seeds if that halves the residual variance, and else apply Welch's approximation.

    Pairing halves the degrees of freedom, so it pays only for correlated noise. The choice reads
    the residuals, which are uncorrelated with the per-seed means that the test uses.
    """
    parts = [SeedVariance.from_outcomes(outcomes) for outcomes in (first, second)]
    total, residual = sum(part.total for part in parts), sum(part.residual for part in parts)
    if len(first) == len(second):
        paired = SeedVariance.from_outcomes(first - second)
        if paired.residual <= residual / 2:
            return paired
    denominator = sum(part.total**2 / part.degrees_of_freedom for part in parts)
    return SeedVariance(total, total**2 / denominator, residual) if denominator else SeedVariance()


def _compute_t_quantile(degrees_of_freedom: float, alpha: float) -> float:
    return -float(stdtrit(degrees_of_freedom, alpha / 2))


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's step-down correction, which bounds the family-wise error rate.

    Args:
        p_values: The p-values of one family of tests.

    Returns:
        The adjusted p-values, in the same order.
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(1.0, np.maximum.accumulate(scaled))
    return list(map(float, adjusted))
