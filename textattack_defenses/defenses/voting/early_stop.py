"""The stopping rule for a vote whose first samples already determine the majority class."""

from functools import lru_cache

import numpy as np

# Most votes are unanimous, so that case is allocated this fraction of the error rate.
_UNANIMOUS_FRACTION = 0.8


@lru_cache(maxsize=2**12)
def get_required_vote_count(votes: int, error_rate: float, minority_count: int) -> int:
    """Compute how many samples must be scored before a vote can stop.

    The scored samples are drawn without replacement from all `votes`. The vote stops once a class
    with only half of the votes would be unlikely to score as high. Each `minority_count` is
    allocated a fraction of `error_rate`, and the fractions sum to 1.

    Args:
        votes: The total number of samples.
        error_rate: Upper bound on the probability that a class without a majority stops the vote.
        minority_count: How many scored samples disagree with the top class.

    Returns:
        The required number of scored samples, at most `votes`.
    """
    # Deferred, because it takes a second to import and early stopping is optional.
    from scipy.stats import hypergeom

    fraction = _UNANIMOUS_FRACTION
    if minority_count:
        fraction = (1 - _UNANIMOUS_FRACTION) / (minority_count * (minority_count + 1))
    counts = np.arange(minority_count + 1, votes)
    p_values = hypergeom.sf(counts - minority_count - 1, votes, votes // 2, counts)
    return int(counts[p_values <= fraction * error_rate].min(initial=votes))
