"""The hard-label attack (Maheshwary, Maheshwary and Pudi, AAAI 2021)."""

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.constraints.limits import build_recipe_constraints
from textattack_defenses.attacks.search.hard_label_search import HardLabelSearch
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.transformations.synonym_swap import SynonymSwap
from textattack_defenses.errors import check_count
from textattack_defenses.victims.loading import VictimSource


def build_hla(
    model: VictimSource,
    threat_model: ThreatModel,
    *,
    population: int = 30,
    generations: int = 100,
    mutations: int = 25,
    tries: int = 2500,
) -> BoundedAttack:
    """Build the attack that flips the label with random synonyms, then maximizes similarity.

    Unlike in the authors' code, every query obeys the threat model, including the random
    initialization, and similarity is the mean over short passages, not that of the whole text.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits.
        population: The maximum number of texts per generation.
        generations: The maximum number of generations.
        mutations: The maximum number of mutations per position.
        tries: The maximum number of random texts to sample for the initialization.

    Returns:
        The attack.

    Raises:
        InputError: If `population` is less than 1, or another count is negative.
    """
    check_count("population", population)
    check_count("generations", generations, minimum=0)
    check_count("mutations", mutations, minimum=0)
    check_count("tries", tries, minimum=0)
    threat_model = threat_model.resolve_synonyms("counterfitted")
    search = HardLabelSearch(threat_model, population, generations, mutations, tries)
    swap = SynonymSwap(threat_model)
    return BoundedAttack(model, threat_model, swap, build_recipe_constraints(), search)
