"""Paired differences between scores, corrected for multiple comparisons."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

from textattack_defenses.evaluation.comparison.measures import Measure, Score
from textattack_defenses.evaluation.results.intervals import Interval
from textattack_defenses.evaluation.results.outcomes import drop_incomplete_examples
from textattack_defenses.evaluation.results.paired import (
    SIGNIFICANCE_LEVEL,
    PairedTest,
    adjust_p_values,
)

type ScorePair = tuple[Score, Score]


@dataclass(frozen=True)
class Difference:
    """One model's score minus another's, on the same examples.

    Args:
        candidate: The first score.
        baseline: The score that is subtracted.
        value: The mean paired difference, from -1 to 1.
        interval: Its 95% interval.
        simultaneous_interval: Its Bonferroni interval. With probability 95%, those of the whole
            family cover their differences.
        p_value: The two-sided p-value, after Holm's correction over the family.
        raw_p_value: The p-value before the correction.
        family_size: The number of differences that were corrected together.
        example_count: The number of examples that both models have an outcome for.
        seed_count: The smaller of the two seed counts.
    """

    candidate: Score
    baseline: Score
    value: float
    interval: Interval
    simultaneous_interval: Interval
    p_value: float
    raw_p_value: float
    family_size: int
    example_count: int
    seed_count: int

    @property
    def measure(self) -> Measure:
        """What the two models are compared on."""
        return self.candidate.measure

    @property
    def is_significant(self) -> bool:
        """Whether the corrected p-value is below 0.05."""
        return self.p_value < SIGNIFICANCE_LEVEL


def compute_differences(pairs: Iterable[ScorePair]) -> tuple[Difference, ...]:
    """Test one family of comparisons.

    Args:
        pairs: Each candidate with its baseline.

    Returns:
        One difference per pair that has a common example.
    """
    tests = []
    for pair in pairs:
        first, second = drop_incomplete_examples(*(score.outcomes for score in pair))
        if first.size:
            counts = first.shape[1], min(len(first), len(second))
            tests.append((pair, PairedTest(first, second), counts))
    raw_p_values = [test.compute_p_value() for _, test, _ in tests]
    return tuple(
        Difference(
            *pair,
            test.difference,
            test.compute_interval(),
            test.compute_interval(SIGNIFICANCE_LEVEL / len(tests)),
            p_value,
            raw_p_value,
            len(tests),
            *counts,
        )
        for (pair, test, counts), p_value, raw_p_value in zip(
            tests, adjust_p_values(raw_p_values), raw_p_values, strict=True
        )
    )


def rank_scores(scores: Iterable[Score]) -> dict[Measure, list[Score]]:
    """Group `scores` by measure, from the highest to the lowest, without oracles."""
    groups = defaultdict(list)
    for score in scores:
        if not score.is_oracle:
            groups[score.measure].append(score)
    return {key: sorted(group, key=lambda score: -score.value) for key, group in groups.items()}


def generate_all_pairs(scores: Iterable[Score]) -> Iterator[ScorePair]:
    """Yield every pair of `scores` on the same measure, with the higher score first."""
    for ranking in rank_scores(scores).values():
        yield from combinations(ranking, 2)
