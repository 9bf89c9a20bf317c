"""A TextAttack `Attack` under a threat model."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from operator import attrgetter

from textattack import Attack
from textattack.attack_results import AttackResult
from textattack.constraints import Constraint, PreTransformationConstraint
from textattack.goal_function_results import GoalFunctionResultStatus
from textattack.search_methods import SearchMethod
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_defenses.attacks import results
from textattack_defenses.attacks.constraints import limits
from textattack_defenses.attacks.goals.criterion_goal import CriterionGoal, is_successful
from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import score_cache_scope
from textattack_defenses.victims.loading import VictimSource, load_victim


class BoundedAttack(Attack):
    """An attack that also enforces a threat model's query budget and constraints.

    Args:
        model: The model to attack, bare or defended.
        threat_model: The limits to enforce.
        transformation: The generator of candidate texts.
        constraints: The recipe's constraints, to which those of `threat_model` are added.
        search: The search method.
        goal: A factory for the goal function, such as `ConfirmingGoal`.
        swaps_synonyms: False exempts the attack from the perturbation set, for a `transformation`
            that does something else, such as inserting letters.
    """

    def __init__(
        self,
        model: VictimSource,
        threat_model: ThreatModel,
        transformation: Transformation,
        constraints: Sequence[Constraint | PreTransformationConstraint],
        search: SearchMethod,
        *,
        goal: Callable[[Victim, ThreatModel], CriterionGoal] = CriterionGoal,
        swaps_synonyms: bool = True,
    ) -> None:
        self.threat_model = threat_model
        self.swaps_synonyms = swaps_synonyms
        checks = list(constraints)
        # Constraints run in order, so they are sorted by increasing cost.
        if threat_model.max_perturbed is not None:
            checks[:0] = limits.ChangeBudget(threat_model), limits.MaxChangedWords(threat_model)
        if threat_model.perturbations and swaps_synonyms:
            checks.append(limits.WithinPerturbationSet(threat_model.perturbations))
        if threat_model.min_similarity is not None:
            checks.append(limits.MinSimilarity(threat_model))
        super().__init__(goal(load_victim(model), threat_model), checks, transformation, search)

    def filter_transformations(
        self,
        transformed_texts: Sequence[AttackedText],
        current_text: AttackedText,
        original_text: AttackedText | None = None,
    ) -> list[AttackedText]:
        """Apply the constraints without TextAttack's cache, which costs more than they do."""
        texts = [text for text in transformed_texts if text.text != current_text.text]
        for constraint in self.constraints:
            reference = original_text if constraint.compare_against_original else current_text
            texts = constraint.call_many(texts, reference) if texts else texts
        return sorted(texts, key=attrgetter("text"))

    def attack(
        self, example: str | OrderedDict[str, str] | AttackedText, ground_truth_output: int
    ) -> AttackResult:
        if isinstance(example, AttackedText):
            text = SplicedText(example._text_input, dict(example.attack_attrs))
        else:
            text = SplicedText(example)
        # Without this, TextAttack's population searches skip the constraints for its offspring.
        text.attack_attrs["last_transformation"] = self.transformation

        with score_cache_scope():
            return self._run_search(text, int(ground_truth_output))

    def _run_search(self, text: SplicedText, label: int) -> AttackResult:
        try:
            initial, is_exhausted = self.goal_function.init_attack_example(text, label)
            if initial.goal_status == GoalFunctionResultStatus.SKIPPED:
                return results.SkippedAttackResult(initial)
            # TextAttack's population searches crash with no words or no remaining queries.
            final = initial if is_exhausted or not text.words else self.search_method(initial)
            final = self.goal_function.finalize_result(final)
        finally:
            self.clear_cache()
        if is_successful(final):
            return results.SuccessfulAttackResult(initial, final)
        return results.FailedAttackResult(initial, final)
