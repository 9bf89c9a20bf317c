"""The attacker that runs a TextAttack attack: built-in, stock or user-defined."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import override

import numpy as np
import textattack
from textattack import Attack
from textattack.goal_function_results import GoalFunctionResultStatus
from textattack.shared.utils import ReprMixin

from textattack_defenses.attacks.goals.confirming_goal import ConfirmingGoal
from textattack_defenses.attacks.goals.criterion_goal import CriterionGoal, silence_textattack
from textattack_defenses.attacks.goals.rejection_adapter import RejectionAdapter
from textattack_defenses.attacks.registry import build_attack
from textattack_defenses.attacks.search.hard_label_search import HardLabelSearch
from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.errors import Error, InputError, MissingResourceError, summarize_exception
from textattack_defenses.evaluation.attackers.base import Attacker, AttackOutcome
from textattack_defenses.evaluation.tasks import ExampleTask
from textattack_defenses.text.pairs import format_excerpt
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import count_passes, use_seed
from textattack_defenses.victims.outputs import ModelOutputs, to_log_probabilities

_STATUSES = {
    GoalFunctionResultStatus.SUCCEEDED: "successful",
    GoalFunctionResultStatus.SEARCHING: "failed",
    GoalFunctionResultStatus.SKIPPED: "skipped",
}


class SearchAttacker(Attacker):
    """Runs a TextAttack attack, which it builds for each target.

    Args:
        name: The name of its rows.
        build: A function from a target to the attack.
        victim: The run's bare victim.
        checked_limits: The threat model that final texts are checked against.
        origin: The attack's name with its options, or a hash of its file.
    """

    def __init__(
        self,
        name: str,
        build: Callable[[Victim], object],
        victim: Victim,
        checked_limits: ThreatModel,
        origin: str | None,
    ) -> None:
        self.name = name
        self.checked_limits = checked_limits
        self._build, self._victim, self._origin = build, victim, origin
        self._idle_attacks: dict[Victim, list[Attack]] = defaultdict(list)
        with self._acquire_attack(victim) as attack:
            self.threat_model = getattr(attack, "threat_model", checked_limits)
            self.swaps_synonyms = getattr(attack, "swaps_synonyms", True)
            self.reads_labels_only = isinstance(attack.search_method, HardLabelSearch)
            self.steer = getattr(attack.goal_function, "steer", None)
        self.is_reentrant = getattr(build, "func", None) is build_attack

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_idle_attacks": defaultdict(list)}

    @contextmanager
    def _acquire_attack(self, target: Victim) -> Iterator[Attack]:
        """Lease an `Attack`. It holds per-example state, so concurrent examples cannot share it."""
        idle_attacks = self._idle_attacks[target]
        attack = idle_attacks.pop() if idle_attacks else self._build_attack(target)
        try:
            yield attack
        finally:
            idle_attacks.append(attack)

    def _build_attack(self, target: Victim) -> Attack:
        try:
            with silence_textattack():
                attack = self._build(target)
        except Error:
            raise
        except Exception as error:
            raise _wrap_build_error(self.name, error) from error
        if not isinstance(attack, Attack):
            raise InputError(f"The attack {self.name} must return a textattack.Attack.")
        goal = attack.goal_function
        if not isinstance(goal, CriterionGoal) and getattr(goal.model, "rejects", False):
            goal.model = RejectionAdapter(goal)
        return attack

    @override
    def attack_example(self, target: Victim, task: ExampleTask, seed: int) -> AttackOutcome:
        text, label = task.example
        original = SplicedText.from_text(text, task.columns)
        # An opaque wrapper's passes are known only if it calls the run's victim.
        classifier = (target if target.exposes_design else self._victim).bare
        with self._acquire_attack(target) as attack:
            goal = attack.goal_function
            is_target_class = bool(getattr(goal, "target_class", None) == label)
            is_adapted = not isinstance(goal, CriterionGoal) and target.rejects
            # Some stock searches crash on a text with no words.
            if is_target_class or is_adapted or not original.words:
                with use_seed(seed, "attack", task.index), count_passes() as passes:
                    outcome = self._evaluate_text(target, task, text)
                outcome = replace(outcome, queries=1, victim_passes=passes[classifier])
                if is_target_class:
                    return replace(outcome, status="skipped", excluded=True)
                if outcome.status == "skipped" or not original.words:
                    return outcome
            attack.clear_cache()
            try:
                with use_seed(seed, "attack", task.index), count_passes() as passes:
                    result = attack.attack(original, label)
            except Error:
                raise
            except Exception as error:
                raise InputError(
                    f"The attack {self.name} failed against {target.name} on "
                    f"{format_excerpt(original.tokenizer_input)} with {summarize_exception(error)}"
                ) from error

        initial, final = result.original_result, result.perturbed_result
        perturbed = final.attacked_text.tokenizer_input
        if is_adapted:
            # The goal's scores for a rejected text are the adapter's, not the model's.
            with use_seed(seed, "attack", task.index):
                outcome = self._evaluate_text(target, task, perturbed)
        else:
            scores = np.array([initial.raw_output, final.raw_output], dtype=float)
            outputs = ModelOutputs(to_log_probabilities(scores))
            outcome = self._classify_outputs(task, perturbed, outputs, scores)
        if isinstance(goal, CriterionGoal) and not outcome.excluded:
            is_exact = not (self.steer or isinstance(goal, ConfirmingGoal))
            probabilities = outcome.probabilities if is_exact else None
            outcome = AttackOutcome(perturbed, _STATUSES[final.goal_status], probabilities)
        elif _STATUSES.get(initial.goal_status) == "skipped" and outcome.status != "skipped":
            outcome = replace(outcome, status="skipped", excluded=True)
        limits = self.checked_limits
        final_text = original if outcome.status == "skipped" else final.attacked_text
        violations = limits.find_violations(original, final_text, result.num_queries)
        exempt_limit = None if self.swaps_synonyms else limits.perturbation_limit
        return replace(
            outcome,
            queries=int(result.num_queries),
            victim_passes=passes[classifier] or None,
            violations=tuple(limit for limit in violations if limit != exempt_limit),
        )

    @override
    def to_manifest(self) -> dict[str, object]:
        with self._acquire_attack(self._victim) as attack:
            parts = [attack.search_method, attack.goal_function, attack.transformation]
            parts += [*attack.constraints, *attack.pre_transformation_constraints]
        return {
            "parts": list(map(_describe_part, parts)),
            "origin": self._origin,
            "threat_model": self.threat_model.describe(),
        }


def _describe_part(part: ReprMixin) -> dict[str, str]:
    """List the class and its scalar settings. The repr of other values may include an address."""
    values = ((key, getattr(part, key, None)) for key in part.extra_repr_keys())
    scalars = {key: str(value) for key, value in values if isinstance(value, str | int | float)}
    return {"class": vars(type(part)).get("stored_name", type(part).__name__), **scalars}


def _wrap_build_error(name: str, error: Exception) -> InputError:
    if isinstance(error, FileNotFoundError) and isinstance(error.filename, str):
        path, package = Path(error.filename), Path(textattack.__file__).parent
        if path.is_relative_to(package):
            return MissingResourceError(
                f"The attack {name} needs {path.relative_to(package.parent).as_posix()}, which "
                "TextAttack's wheel does not include. Copy that file from TextAttack's source "
                f"repository to {path.parent}."
            )
    return InputError(f"The attack {name} could not be built ({summarize_exception(error)}).")
