"""The genetic attack (Alzantot, Sharma, Elgohary, Ho, Srivastava and Chang, EMNLP 2018)."""

import numpy as np
from textattack.constraints import Constraint
from textattack.search_methods import AlzantotGeneticAlgorithm, PopulationMember
from textattack.shared import AttackedText

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.constraints.limits import build_recipe_constraints
from textattack_defenses.attacks.spliced_text import find_changed_positions
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.transformations.synonym_swap import SynonymSwap
from textattack_defenses.errors import check_count
from textattack_defenses.lexicon.neighbours import Neighbourhood
from textattack_defenses.neural.language_models import causal
from textattack_defenses.text.stopwords import load_stopwords
from textattack_defenses.victims.context import get_or_compute
from textattack_defenses.victims.loading import VictimSource

_NEIGHBOURHOOD = Neighbourhood(8, max_distance=0.5)
_TEMPERATURE = 0.3


def build_ga(
    model: VictimSource,
    threat_model: ThreatModel,
    *,
    population: int = 60,
    generations: int = 20,
    language_model: str = causal.SMALL_LANGUAGE_MODEL,
) -> BoundedAttack:
    """Build the genetic attack, which uses the 4 most fluent of each word's 8 nearest synonyms.

    A small causal model replaces the paper's billion-word model, and ranks synonyms once, in the
    original text. `max_perturbed` replaces the paper's 20%, and also applies to crossovers.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits.
        population: The number of texts per generation.
        generations: The maximum number of generations.
        language_model: The name or directory of the causal model that ranks synonyms.

    Returns:
        The attack.

    Raises:
        InputError: If `population` is less than 2 or `generations` is less than 1.
    """
    check_count("population", population, minimum=2)
    check_count("generations", generations)
    threat_model = threat_model.resolve_synonyms("counterfitted", _NEIGHBOURHOOD)
    swap = SynonymSwap(threat_model, max_candidates=_NEIGHBOURHOOD.count)
    constraints = [*build_recipe_constraints(), TopKFluency(swap, language_model)]
    # TextAttack weights parents by exp(-score / temp), which favors the worst if temp is positive.
    search = GeneticSearch(population, generations, temp=-_TEMPERATURE, post_crossover_check=True)
    return BoundedAttack(model, threat_model, swap, constraints, search)


class GeneticSearch(AlzantotGeneticAlgorithm):
    """TextAttack's genetic search. Its crossover uses the same draws, but skips equal words."""

    def _crossover_operation(
        self, first: PopulationMember, second: PopulationMember
    ) -> tuple[AttackedText, dict[str, object]]:
        from_second = np.random.uniform(size=first.num_words) < 0.5  # noqa: NPY002
        positions = [i for i in find_changed_positions(first.words, second.words) if from_second[i]]
        words = [second.words[position] for position in positions]
        child = first.attacked_text.replace_words_at_indices(positions, words)
        key = "num_candidate_transformations"
        return child, {key: np.where(from_second, second.attributes[key], first.attributes[key])}


class TopKFluency(Constraint):
    """Allows at each position only the synonyms with the highest language model probability.

    Args:
        swap: The transformation that supplies the synonyms.
        language_model: The name or directory of a causal model.
        keep: The number of synonyms to allow per position.
    """

    stored_name = "MostFluent"

    def __init__(self, swap: SynonymSwap, language_model: str, keep: int = 4) -> None:
        super().__init__(compare_against_original=True)
        self.swap = swap
        self.language_model = causal.load_language_model(str(language_model))
        self.keep = keep
        self._cached_text: str | None = None

    def _check_constraint(self, transformed_text: AttackedText, original: AttackedText) -> bool:
        if self._cached_text != original.text:
            self._excluded_synonyms = self._find_excluded_synonyms(original)
            self._cached_text = original.text
        return not any(
            transformed_text.words[position] in self._excluded_synonyms.get(position, ())
            for position in transformed_text.attack_attrs["newly_modified_indices"]
        )

    def _find_excluded_synonyms(self, original: AttackedText) -> dict[int, set[str]]:
        words = original.words
        candidates = {
            position: synonyms
            for position, word in enumerate(words)
            if word.lower() not in load_stopwords()
            and len(synonyms := self.swap.get_replacements_at(original, position)) > self.keep
        }
        # An example's attacks on every defense share one ranking.
        key = tuple(words), tuple((position, *row) for position, row in candidates.items())
        model = self.language_model
        [log_probabilities] = get_or_compute(
            model, [key], lambda _: [model.compute_log_probabilities(words, candidates)]
        )
        excluded_synonyms = {}
        for position, scores in log_probabilities.items():
            ranking = sorted(zip(scores, candidates[position], strict=True), reverse=True)
            excluded_synonyms[position] = {synonym for _, synonym in ranking[self.keep :]}
        return excluded_synonyms

    def extra_repr_keys(self) -> list[str]:
        return ["keep"]
