"""Particle swarm optimization (Zang, Qi, Yang, Liu, Zhang, Liu and Sun, ACL 2020)."""

from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import ParticleSwarmOptimization, PopulationMember
from textattack.shared import AttackedText

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.constraints.limits import build_recipe_constraints
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.transformations.synonym_swap import SynonymSwap
from textattack_defenses.errors import check_count
from textattack_defenses.victims.loading import VictimSource
from textattack_defenses.victims.outputs import Scores


def build_pso(
    model: VictimSource, threat_model: ThreatModel, *, population: int = 60, iterations: int = 20
) -> BoundedAttack:
    """Build the attack that moves each particle towards its local best and the global best text.

    The paper uses HowNet's words for the tagged part of speech. This recipe has no tagger, and
    uses those of every part of speech.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits.
        population: The number of particles.
        iterations: The maximum number of iterations.

    Returns:
        The attack.

    Raises:
        InputError: If `population` or `iterations` is less than 1.
    """
    check_count("population", population)
    check_count("iterations", iterations)
    threat_model = threat_model.resolve_synonyms("hownet")
    swap, search = SynonymSwap(threat_model), ParticleSwarmSearch(population, iterations)
    return BoundedAttack(model, threat_model, swap, build_recipe_constraints(), search)


class ParticleSwarmSearch(ParticleSwarmOptimization):
    """TextAttack's search, with the paper's direction of movement and a neighbourhood cache."""

    stored_name = "Swarm"

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        self._neighbour_cache: dict[str, object] = {}
        return super().perform_search(initial_result)

    def _turn(
        self,
        elite: PopulationMember,
        particle: PopulationMember,
        probabilities: Scores,
        original: AttackedText,
    ) -> PopulationMember:
        """Move the particle towards the elite, as in the paper. TextAttack does the reverse."""
        return super()._turn(particle, elite, probabilities, original)

    def _get_best_neighbors(
        self, result: GoalFunctionResult, initial: GoalFunctionResult
    ) -> object:
        """Cache by text, because TextAttack requeries the neighbourhood on each visit."""
        text = result.attacked_text.text
        if text not in self._neighbour_cache:
            self._neighbour_cache[text] = super()._get_best_neighbors(result, initial)
        return self._neighbour_cache[text]
