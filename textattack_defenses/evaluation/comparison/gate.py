"""Pass or fail decisions for continuous integration."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from textattack_defenses.errors import InputError, check_choice, check_range
from textattack_defenses.evaluation.comparison.comparison import Comparison
from textattack_defenses.evaluation.comparison.differences import Difference
from textattack_defenses.evaluation.comparison.measures import Score
from textattack_defenses.evaluation.results.intervals import (
    Array,
    Interval,
    compute_independent_difference_interval,
    compute_proportion_interval,
)
from textattack_defenses.evaluation.results.outcomes import RunOutcomes, drop_incomplete_examples
from textattack_defenses.evaluation.results.paired import PairedTest, estimate_pooled_rate

_FALSE_POSITIVE_FIELD = "benign_false_positive_rate"
_DEFAULT_MAX_FALSE_POSITIVE_RATE = 0.05
# A filter that flags this many negatives fails at any sample size, unless the caller allows it.
_DEGENERATE_FALSE_POSITIVE_RATE = 0.5
# Keeps a difference such as 0.8 - 0.75 within a limit of 0.05.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Gate:
    """The limits that a run must meet. Each is a fraction, or `None` for no limit.

    Args:
        fail_under: The minimum attacked accuracy or recall, under each threat model.
        max_regression: The maximum loss of clean or attacked accuracy or recall against the
            baseline, and the maximum increase of a filter's false-positive rate.
        max_false_positive_rate: The maximum for a filter. With `fail_under`, the default is 5% or
            twice the run's target rate, whichever is higher.
        if_undecided: The result of a check whose 95% interval contains its limit: that of the
            `"estimate"`, or always `"pass"` or `"fail"`.

    Raises:
        InputError: If a limit is not from 0 to 1, or `if_undecided` is unknown.
    """

    fail_under: float | None = None
    max_regression: float | None = None
    max_false_positive_rate: float | None = None
    if_undecided: str = "estimate"

    def __post_init__(self) -> None:
        check_choice("`if_undecided`", self.if_undecided, ("estimate", "pass", "fail"))
        for name in ("fail_under", "max_regression", "max_false_positive_rate"):
            if (limit := getattr(self, name)) is not None:
                check_range(f"`{name}`, a fraction,", limit)

    @property
    def has_limits(self) -> bool:
        """Whether any limit is set."""
        return replace(self, if_undecided="estimate") != Gate()


@dataclass(frozen=True)
class Check:
    """One limit, applied to one model.

    Args:
        model: The model's display name.
        name: The checked quantity.
        value: Its estimate.
        interval: Its 95% interval.
        limit: The bound on it.
        is_minimum: Whether `limit` is a lower bound.
        sample_size: The number of examples behind the estimate.
        has_passed: The result.
    """

    model: str
    name: str
    value: float
    interval: Interval
    limit: float
    is_minimum: bool
    sample_size: int
    has_passed: bool = False

    @property
    def is_decided(self) -> bool:
        """Whether the whole interval is on one side of the limit."""
        return self.meets_limit(self.interval[0]) == self.meets_limit(self.interval[1])

    @property
    def message(self) -> str:
        """The estimate and the limit, and the remedy if the sample is too small to decide."""
        (low, high), relation = self.interval, "at least" if self.is_minimum else "at most"
        text = (
            f"{self.model}: {self.name} is {self.value:z.1%} (95% interval {low:z.1%} to "
            f"{high:z.1%}), and must be {relation} {self.limit:.1%}."
        )
        if self.is_decided:
            return text
        text += (
            f" The sample of {self.sample_size:,} is too small to decide, because the interval "
            "contains the limit."
        )
        gap = abs(self.limit - self.value)
        if gap <= _TOLERANCE:
            return text
        margin = high - self.value if self.limit > self.value else self.value - low
        # A margin shrinks with the square root of the sample size, or faster near 0 and 1.
        required_size = math.ceil(self.sample_size * (margin / gap) ** 2)
        return f"{text} At this estimate, up to about {required_size:,} examples are needed."

    def meets_limit(self, value: float) -> bool:
        """Check whether `value` is on the allowed side of the limit, or equals it."""
        return (value - self.limit if self.is_minimum else self.limit - value) >= -_TOLERANCE


def run_gate(comparison: Comparison, gate: Gate) -> tuple[Check, ...]:
    """Check every defense, or the bare victim of a run without defenses.

    An example that failed with an error counts as misclassified, so that a model cannot pass by
    crashing on the hard examples.

    Args:
        comparison: The compared runs. A baseline run is not checked itself.
        gate: The limits.

    Returns:
        The checks. The gate passes if all of them have.

    Raises:
        InputError: If a limit applies to nothing, since the gate would then pass any model.
    """
    if not gate.has_limits:
        raise InputError("`gate` has no limit. Set `fail_under` or `max_regression`.")
    runs = {run.name: run for group in comparison.runs.values() for run in group}
    checks: list[Check] = []
    # `compare` may have made the first run a baseline only to pair the runs.
    is_baseline_intended = comparison.has_explicit_baseline or gate.max_regression is not None
    scores = [
        score
        for score in comparison.scores
        if not (is_baseline_intended and score.run in comparison.baseline_runs)
        and score.row.defense in runs[score.run].deployed_defenses
    ]
    if gate.fail_under is not None:
        if not scores:
            raise InputError("`fail_under` has nothing to check: no example was attacked.")
        checks += [_check_score(score, runs[score.run], gate.fail_under) for score in scores]
    if gate.max_regression is not None:
        if not (regressions := list(_check_regressions(comparison, runs, gate.max_regression))):
            raise InputError(
                "`max_regression` has nothing to check. Pass another run or defense as `baseline`."
            )
        checks += regressions
    checks = [_decide_check(check, gate.if_undecided) for check in checks]
    filters = {score.model: score for score in scores if runs[score.run].config.get("filter")}
    if gate.max_false_positive_rate is not None and not filters:
        raise InputError("`max_false_positive_rate` needs a run with `positive_label`.")
    checks += [_check_false_positives(score, runs[score.run], gate) for score in filters.values()]
    return tuple(checks)


def _decide_check(check: Check, if_undecided: str) -> Check:
    if check.is_decided or if_undecided == "estimate":
        return replace(check, has_passed=check.meets_limit(check.value))
    return replace(check, has_passed=if_undecided == "pass")


def _fill_errors(score: Score, run: RunOutcomes) -> Array:
    """Replace the NaN of a failed example with 0, and keep that of an excluded one."""
    return np.where(np.isnan(run.clean[score.row.defense]), 0.0, score.outcomes)


def _check_score(score: Score, run: RunOutcomes, minimum: float) -> Check:
    [outcomes] = drop_incomplete_examples(_fill_errors(score, run))
    name = f"{score.measure.metric} {score.measure.describe_conditions()}"
    name += ", with failed examples as errors," * bool(score.row.errors)
    value, interval = estimate_pooled_rate(outcomes)
    return Check(score.model, name, value, interval, minimum, True, outcomes.shape[1])


def _check_regressions(
    comparison: Comparison, runs: Mapping[str, RunOutcomes], maximum: float
) -> Iterator[Check]:
    if comparison.baseline is None:
        return
    clean = [item for item in comparison.secondary_differences if item.measure.attack is None]
    for difference in [*comparison.differences, *clean]:
        candidate, baseline, measure = difference.candidate, difference.baseline, difference.measure
        run = runs[candidate.run]
        # Against a baseline defense, the bare victim is a reference and not a candidate.
        if not comparison.baseline_runs and candidate.row.defense not in run.deployed_defenses:
            continue
        old, new = drop_incomplete_examples(baseline.outcomes, _fill_errors(candidate, run))
        test = PairedTest(old, new)
        name = f"the loss of {measure.metric} {measure.describe_conditions()}"
        name += f" against {baseline.model}"
        interval = test.compute_interval()
        yield Check(candidate.model, name, test.difference, interval, maximum, False, old.shape[1])
        if measure.attack is None and run.config.get("filter"):
            yield _check_false_positive_increase(difference, run, maximum)


def _get_false_positive_rate(score: Score) -> tuple[float, Interval]:
    return getattr(score.row, _FALSE_POSITIVE_FIELD), score.row.intervals[_FALSE_POSITIVE_FIELD]


def _check_false_positive_increase(
    difference: Difference, run: RunOutcomes, maximum: float
) -> Check:
    new, old = map(_get_false_positive_rate, (difference.candidate, difference.baseline))
    return Check(
        difference.candidate.model,
        f"the increase of the false-positive rate against {difference.baseline.model}",
        new[0] - old[0],
        compute_independent_difference_interval(new, old),
        maximum,
        False,
        run.config["filter"]["held_out_count"],
    )


def _check_false_positives(score: Score, run: RunOutcomes, gate: Gate) -> Check:
    """Bound the false-positive rate, because a filter that flags everything has full recall."""
    config, limit = run.config["filter"], gate.max_false_positive_rate
    rate, interval = _get_false_positive_rate(score)
    name, count = "the false-positive rate", config["held_out_count"]
    if_undecided = gate.if_undecided
    if limit is None:
        limit = _DEGENERATE_FALSE_POSITIVE_RATE
        if gate.fail_under is not None:
            target_rate = config["false_positive_rate"] or 0
            limit = min(limit, max(_DEFAULT_MAX_FALSE_POSITIVE_RATE, 2 * target_rate))
        # The variance between a few seeds would leave any rate below 50% undecided.
        interval = compute_proportion_interval(rate * count, count)
        # Sampling noise alone must not fail a limit that the caller did not choose.
        if_undecided = "pass" if rate <= _DEGENERATE_FALSE_POSITIVE_RATE else "fail"
    return _decide_check(
        Check(score.model, name, rate, interval, limit, False, count), if_undecided
    )
