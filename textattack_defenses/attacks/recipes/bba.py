"""The Blockwise Bayesian Attack (Lee, Moon, Lee and Song, ICML 2022)."""

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.constraints.limits import build_recipe_constraints
from textattack_defenses.attacks.search.bayesian_search import BayesianSearch
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.transformations.synonym_swap import SynonymSwap
from textattack_defenses.errors import check_count
from textattack_defenses.victims.loading import VictimSource


def build_bba(
    model: VictimSource,
    threat_model: ThreatModel,
    *,
    block_size: int = 40,
    batch_size: int = 4,
    rounds: int = 4,
    stall_queries: int = 20,
    reduction_queries: int = 50,
) -> BoundedAttack:
    """Build the attack that selects its queries with a Gaussian process.

    `block_size` and `batch_size` are the paper's. Unlike in the paper, every query obeys
    `max_perturbed`, the process models the score's log-odds, and it is fitted on the best and the
    latest observations instead of a farthest-point subset.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits.
        block_size: The number of replaceable words per block.
        batch_size: The number of candidates that are queried between two fits.
        rounds: The maximum number of passes over the blocks.
        stall_queries: The number of queries without a better score that ends a block.
        reduction_queries: The number of queries after which reducing a successful edit ends.

    Returns:
        The attack.

    Raises:
        InputError: If `reduction_queries` is negative, or another count is less than 1.
    """
    check_count("block_size", block_size)
    check_count("batch_size", batch_size)
    check_count("rounds", rounds)
    check_count("stall_queries", stall_queries)
    check_count("reduction_queries", reduction_queries, minimum=0)
    threat_model = threat_model.resolve_synonyms("wordnet")
    search = BayesianSearch(block_size, batch_size, rounds, stall_queries, reduction_queries)
    swap = SynonymSwap(threat_model)
    return BoundedAttack(model, threat_model, swap, build_recipe_constraints(), search)
