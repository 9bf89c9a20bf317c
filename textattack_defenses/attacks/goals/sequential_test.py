"""A sequential test of whether an outcome holds on most seeds."""

import math
from collections.abc import Iterable
from itertools import islice

_NULL_RATE, _ALTERNATIVE_RATE = 0.5, 0.95
_MIN_LIKELIHOOD_RATIO = 0.15
# The number of outcomes allowed beyond the shortest passing sequence.
_MAX_EXTRA_OUTCOMES = 15


def run_sequential_test(outcomes: Iterable[bool], error_rate: float) -> bool:
    """Test success probability 0.5 against 0.95 with Wald's sequential test.

    At `error_rate=0.05`, five consecutive successes pass, and an initial failure ends the test.

    Args:
        outcomes: One result per seed, consumed lazily.
        error_rate: An upper bound on the probability of passing at a success rate of at most 0.5.

    Returns:
        True if the likelihood ratio reaches `1 / error_rate`.
    """
    min_outcome_count = math.ceil(math.log(1 / error_rate, _ALTERNATIVE_RATE / _NULL_RATE))
    likelihood_ratio = 1.0
    for outcome in islice(outcomes, min_outcome_count + _MAX_EXTRA_OUTCOMES):
        likelihood_ratio *= (_ALTERNATIVE_RATE if outcome else 1 - _ALTERNATIVE_RATE) / _NULL_RATE
        if likelihood_ratio * error_rate >= 1:
            return True
        if likelihood_ratio < _MIN_LIKELIHOOD_RATIO:
            break
    return False
