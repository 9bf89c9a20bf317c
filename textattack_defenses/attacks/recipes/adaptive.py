"""The attack that selects its searches from the properties of the defense."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from textattack.goal_function_results import GoalFunctionResult

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.constraints.limits import LeftAlone, content_words_once
from textattack_defenses.attacks.goals.confirming_goal import ConfirmingGoal
from textattack_defenses.attacks.search.ballot_search import BallotSearch
from textattack_defenses.attacks.search.probing_search import ProbingSearch
from textattack_defenses.attacks.search.racing_search import RacingSearch, ViewFactory
from textattack_defenses.attacks.search.staged_search import CheapFirst, Stage
from textattack_defenses.attacks.search.surrogate_search import SurrogateSearch
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.transformations.synonym_swap import SynonymSwap
from textattack_defenses.attacks.views import Averaged, Softened, shared_draws
from textattack_defenses.errors import check_choice
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.loading import VictimSource

_NOISE_PROBE_COUNT = 3
# An upper bound on a probability of zero after its conversion to logits and back.
_ZERO_PROBABILITY = 1e-29
_REPEAT_COUNTS = (1, 3)
_VOTE_COUNTS = (3, 8, 24)


def build_adaptive(
    model: VictimSource,
    threat_model: ThreatModel,
    *,
    gradients: bool = True,
    early_stop: bool = False,
) -> BoundedAttack:
    """Build the attack that runs suitable searches by increasing cost, and confirms each success.

    Against a `Defense` the attacker has its design and the bare victim, but not the deployed seed.
    Against any other wrapper it has queries only.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits.
        gradients: Whether to use the gradients of a Word-CNN or a Hugging Face model.
        early_stop: Whether to abandon an example whose best margin stays far below zero. It is
            faster, and misses some successes.

    Returns:
        The attack.

    Raises:
        InputError: If `gradients` or `early_stop` is not a boolean.
    """
    check_choice("gradients", gradients, (True, False))
    check_choice("early_stop", early_stop, (True, False))
    threat_model = threat_model.resolve_synonyms("counterfitted")
    swap, constraints = SynonymSwap(threat_model), content_words_once()
    search = AdaptiveSearch(gradients, early_stop)
    return BoundedAttack(model, threat_model, swap, constraints, search, goal=ConfirmingGoal)


def build_typos(model: VictimSource, threat_model: ThreatModel) -> BoundedAttack:
    """Build the adaptive attack with one typo per changed word instead of a synonym.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits, whose `synonyms` and `perturbations` are ignored.

    Returns:
        The attack.
    """
    return build_adaptive(model, replace(threat_model, synonyms="typos", perturbations=None))


class AdaptiveSearch(CheapFirst):
    """A staged search whose stages depend on the model. Each is built only if it is reached.

    Args:
        gradients: Whether the searches may use the bare victim's gradients.
        early_stop: Whether the searches may abandon an example.
    """

    def __init__(self, gradients: bool = True, early_stop: bool = False) -> None:
        super().__init__()
        self.gradients, self.early_stop = gradients, early_stop

    def get_stages(self, initial_result: GoalFunctionResult) -> Iterator[Stage]:
        model, seed = self.goal_function.model, self.goal_function.example_seed
        gradients, early_stop = self.gradients, self.early_stop
        if model.deterministic:
            share = 0.15 if model.exposes_design else 0.7
            yield Stage(SurrogateSearch(gradients=gradients), share=share)
        if model.samples_inputs:
            yield Stage(BallotSearch(gradients=gradients, early_stop=early_stop), share=0.55)
            # Racing finds substitutions that work only jointly, which a linear surrogate misses.
            yield Stage(RacingSearch(self._build_shared_views, sweeps=2, restarts=3))
        elif model.exposes_design:
            # A text that the bare victim misclassifies confidently may pass a restorer's gates.
            search = RacingSearch(lambda _: [model.bare], soft_constraint=LeftAlone(model))
            yield Stage(search, share=0.3)
            build_views = self._select_view_factory(Softened(model.reseeded(seed)))
            yield Stage(RacingSearch(build_views, sweeps=3, restarts=3))
        elif model.deterministic:
            search = RacingSearch(lambda _: [model], sweeps=3, restarts=3, early_stop=early_stop)
            yield Stage(search)
        else:
            # A black box's scores get a part of the budget, unless they are one-hot.
            if np.sort(initial_result.raw_output)[-2] > _ZERO_PROBABILITY:
                build_views = self._select_view_factory(Averaged(model, 1, seed))
                yield Stage(RacingSearch(build_views, sweeps=3), share=0.4)
            yield Stage(ProbingSearch())

    def _build_shared_views(self, seed: int) -> list[Victim]:
        return [shared_draws(self.goal_function.model, votes, seed) for votes in _VOTE_COUNTS]

    def _select_view_factory(self, noiseless_view: Victim) -> ViewFactory:
        """Return a factory of averaged views if the model is noisy, or else of `noiseless_view`."""
        model = self.goal_function.model
        if model.deterministic or not self._is_noisy():
            return lambda _: [noiseless_view]
        return lambda seed: [Averaged(model, repeats, seed) for repeats in _REPEAT_COUNTS]

    def _is_noisy(self) -> bool:
        goal, texts = self.goal_function, [self.goal_function.initial_attacked_text]
        views = [Averaged(goal.model, 1, goal.example_seed + i) for i in range(_NOISE_PROBE_COUNT)]
        logits = np.concatenate([goal.query_view(texts, view).logits for view in views])
        return not np.allclose(logits, logits[:1], atol=1e-4)
