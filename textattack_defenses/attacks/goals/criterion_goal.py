"""The goal of the built-in recipes: a success by the threat model's criterion, within budget."""

import copy
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from textattack.goal_function_results import GoalFunctionResult, GoalFunctionResultStatus
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText, logger

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.views import shared_draws, stop_early
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import get_context, use_precision
from textattack_defenses.victims.outputs import ModelOutputs, Scores


@contextmanager
def silence_textattack() -> Iterator[None]:
    """Suppress TextAttack's log messages about opened files and unknown model classes."""
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(previous_level)


def is_successful(result: GoalFunctionResult | None) -> bool:
    """Check the status of a goal function's result.

    Args:
        result: The result, or `None` for a text that the query budget did not cover.

    Returns:
        Whether the result reached the goal.
    """
    return result is not None and result.goal_status == GoalFunctionResultStatus.SUCCEEDED


class _CacheEntry(NamedTuple):
    """The evaluation of the text in `row` of the batch that produced `outputs`."""

    outputs: ModelOutputs
    row: int
    is_success: bool
    score: float


class CriterionGoal(UntargetedClassification):
    """TextAttack's untargeted goal, generalized to any `Criterion`.

    It operates on NumPy rows, because TextAttack's torch scalars cost more than a small victim.

    Args:
        victim: The model to attack.
        threat_model: The source of the criterion and of the query budget.

    Attributes:
        steer: The precision at which candidates are scored, or `None` for the exact victim.
        votes: The number of shared draws on which a Voter scores candidates, or `None` for the
            deployed vote. The deployed vote decides each success in either case.
    """

    #: The class name that `run.json` stores, and that a resumed run compares.
    stored_name = "Misclassification"

    def __init__(self, victim: Victim, threat_model: ThreatModel) -> None:
        self.threat_model = threat_model
        self.steer: str | None = None
        self.votes: int | None = None
        self._vote_view: Victim | None = None
        self._example_budget = math.inf
        with silence_textattack():
            super().__init__(victim)

    @property
    def query_budget(self) -> float:
        """The threat model's budget for this example, unless TextAttack's `Attacker` sets one."""
        return self._example_budget if self._budget_override == math.inf else self._budget_override

    @query_budget.setter
    def query_budget(self, budget: float) -> None:
        self._budget_override = budget

    def init_attack_example(
        self, attacked_text: AttackedText, ground_truth_output: int
    ) -> tuple[GoalFunctionResult, bool]:
        self.clear_cache()
        self.criterion = self.threat_model.criterion(ground_truth_output)
        self._example_budget = self.threat_model.get_max_queries(attacked_text.num_words)
        self._vote_view = None
        if self.votes and self.model.samples_inputs:
            seed = int(get_context().spawn_generator().integers(2**31))
            self._vote_view = shared_draws(self.model, self.votes, seed)
        return super().init_attack_example(attacked_text, ground_truth_output)

    def _call_model(self, attacked_text_list: Sequence[AttackedText]) -> list[Scores]:
        """Cache by the text alone, because TextAttack's cache compares whole edit histories."""
        cache = self._call_model_cache
        texts = [text.tokenizer_input for text in attacked_text_list]
        if uncached_texts := list(dict.fromkeys(text for text in texts if text not in cache)):
            outputs, scores = self._score_texts(uncached_texts)
            is_success = self.criterion.is_success(outputs).tolist()
            for row, text in enumerate(uncached_texts):
                cache[text] = _CacheEntry(outputs, row, is_success[row], scores[row])
        entries = (cache[text] for text in texts)
        return [entry.outputs.probabilities[entry.row] for entry in entries]

    def _score_texts(self, texts: list[Text]) -> tuple[ModelOutputs, list[float]]:
        """Return the outputs that decide success, and the scores that rank the candidates."""
        if self._vote_view is None:
            outputs = self._query_model(texts)
            return outputs, self.criterion.compute_score(outputs).tolist()
        with use_precision(self.steer):
            outputs = self._vote_view.query(texts)
        scores = self.criterion.compute_score(outputs)
        if self.num_queries <= 1:
            return self.model.query(texts), scores.tolist()
        # The sequential vote scores a prefix of the deployed vote's samples, which are then cached.
        outputs = self._rescore_successes(texts, outputs, stop_early(self.model))
        outputs = self._rescore_successes(texts, outputs, self.model)
        return outputs, (scores + self.criterion.is_success(outputs)).tolist()

    def _rescore_successes(
        self, texts: list[Text], outputs: ModelOutputs, model: Victim
    ) -> ModelOutputs:
        rows = np.flatnonzero(self.criterion.is_success(outputs))
        if not rows.size:
            return outputs
        return outputs.replace_rows(rows, model.query([texts[row] for row in rows.tolist()]))

    def finalize_result(self, result: GoalFunctionResult) -> GoalFunctionResult:
        """Replace a final result that has the outputs of a few votes with the deployed vote's.

        Args:
            result: The result of the search.

        Returns:
            The result for the same text and query count.
        """
        if self._vote_view is None or is_successful(result):
            return result
        outputs = self.model.query([result.attacked_text.tokenizer_input])
        result = copy.copy(result)
        result.raw_output, result.output = outputs.probabilities[0], int(outputs.labels[0])
        if self.criterion.is_success(outputs)[0]:
            result.goal_status = GoalFunctionResultStatus.SUCCEEDED
        return result

    def _query_model(self, texts: list[Text]) -> ModelOutputs:
        # The exact victim decides whether to skip an example, and confirms each success.
        if self.steer is None or self.num_queries <= 1:
            return self.model.query(texts)
        with use_precision(self.steer):
            outputs = self.model.query(texts)
        return self._rescore_successes(texts, outputs, self.model)

    def _should_skip(self, model_output: Scores, text: AttackedText) -> bool:
        entry = self._call_model_cache[text.tokenizer_input]
        return bool(self.criterion.should_skip(entry.outputs)[entry.row])

    def _is_goal_complete(self, model_output: Scores, text: AttackedText) -> bool:
        return self._call_model_cache[text.tokenizer_input].is_success

    def _get_score(self, model_output: Scores, text: AttackedText) -> float:
        return self._call_model_cache[text.tokenizer_input].score

    def extra_repr_keys(self) -> list[str]:
        options = [name for name in ("steer", "votes") if getattr(self, name)]
        return super().extra_repr_keys() + options
