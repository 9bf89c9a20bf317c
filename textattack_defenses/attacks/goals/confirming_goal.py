"""A goal that scores candidates on a view of the model, and confirms successes on fresh seeds."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from textattack.goal_function_results import (
    ClassificationGoalFunctionResult,
    GoalFunctionResult,
    GoalFunctionResultStatus,
)
from textattack.shared import AttackedText

from textattack_defenses.attacks.goals.criterion_goal import CriterionGoal, is_successful
from textattack_defenses.attacks.goals.sequential_test import run_sequential_test
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.views import reseed_model, stop_early
from textattack_defenses.errors import check_range
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import get_context, use_precision
from textattack_defenses.victims.loading import VictimSource, load_victim
from textattack_defenses.victims.outputs import ModelOutputs, to_probabilities

# Unconfirmed scores lie between 0 and 1.
_CONFIRMED_SCORE = 2.0

type _Predicate = Callable[[ModelOutputs], NDArray[np.bool_]]


class ConfirmingGoal(CriterionGoal):
    """A goal whose successes must hold on fresh seeds. It works with any TextAttack search.

    A candidate that succeeds on `view` is tested on fresh seeds of `model`, at one query per draw.
    If it passes, it outranks every other candidate. Otherwise the mean of the draws replaces its
    score and the search continues. If `view` is the bare victim, a failed test changes no score,
    and only the best candidate of each batch is tested.

    Args:
        model: The model to attack.
        threat_model: The source of the criterion and of the budget. Defaults to `ThreatModel()`.
        view: The model that scores candidates. Defaults to `model` under an attacker's seed.
        error_rate: An upper bound, over all tests of an example, on the probability of confirming
            a text that succeeds on at most half of all seeds.

    Attributes:
        example_seed: The seed from which the current example's seeds are derived.
        is_abandoned: Whether a search has judged the current example infeasible. `CheapFirst` then
            starts no further stage.

    Raises:
        InputError: If `error_rate` is not between 0.0001 and 0.5.
    """

    def __init__(
        self,
        model: VictimSource,
        threat_model: ThreatModel | None = None,
        *,
        view: VictimSource | None = None,
        error_rate: float = 0.05,
    ) -> None:
        check_range("error_rate", error_rate, 1e-4, 0.5)
        super().__init__(load_victim(model), threat_model or ThreatModel())
        self.view: Victim | None = None if view is None else load_victim(view)
        self.error_rate = error_rate
        self._stage_budget = math.inf
        self.is_abandoned = False

    def init_attack_example(
        self, attacked_text: AttackedText, ground_truth_output: int
    ) -> tuple[GoalFunctionResult, bool]:
        self.example_seed = int(get_context().spawn_generator().integers(2**62))
        self._default_view = reseed_model(self.model, self.example_seed, "search")
        self.is_abandoned = False
        self._test_results: dict[AttackedText, GoalFunctionResult] = {}
        return super().init_attack_example(attacked_text, ground_truth_output)

    @property
    def remaining_queries(self) -> float:
        """The unspent budget of the current stage, or of the example outside a stage."""
        return min(self.query_budget, self._stage_budget) - self.num_queries

    @contextmanager
    def use_stage(self, view: Victim | None, share: float = 1) -> Iterator[None]:
        """Override the view and restrict the budget within a `with` block.

        Args:
            view: The model that scores candidates, or `None` for the default view.
            share: The fraction of `remaining_queries` that the block may spend.
        """
        previous_state = self.view, self._stage_budget
        self.view = view
        if self.remaining_queries < math.inf:
            self._stage_budget = self.num_queries + math.ceil(share * self.remaining_queries)
        try:
            yield
        finally:
            self.view, self._stage_budget = previous_state

    def query_view(self, texts: Sequence[AttackedText], view: Victim | None = None) -> ModelOutputs:
        """Score texts without confirming any.

        Args:
            texts: The texts to score.
            view: The model to query. Defaults to the current view.

        Returns:
            The outputs for the longest prefix of `texts` that the budget covers.
        """
        view = view or self.view or self._default_view
        with use_precision(self.steer):
            return view.query(self.charge_queries(texts, view))

    def charge_queries(self, texts: Sequence[AttackedText], view: Victim) -> list[Text]:
        """Count the queries that scoring texts will cost.

        Args:
            texts: The texts to score.
            view: The model that will score them.

        Returns:
            The model inputs for the longest prefix of `texts` that the budget covers.
        """
        text_count = int(min(len(texts), max(0, self.remaining_queries) / view.queries_per_text))
        self.num_queries += text_count * view.queries_per_text
        return [text.tokenizer_input for text in texts[:text_count]]

    def confirm_text(self, text: AttackedText) -> GoalFunctionResult | None:
        """Test a text on fresh seeds, at most once per example.

        Args:
            text: The candidate.

        Returns:
            The result of the test, or `None` if the budget allows no draw.
        """
        if text not in self._test_results:
            # The rates sum to `error_rate`, so testing many borderline texts gains nothing.
            test_count = len(self._test_results) + 1
            error_rate = self.error_rate / (test_count * (test_count + 1))
            is_confirmed, draws = self._run_test(text, self.criterion.is_success, error_rate)
            if not draws:
                return None
            self._test_results[text] = self.build_result(text, draws, is_confirmed)
        return self._test_results[text]

    def _run_test(
        self, text: AttackedText, predicate: _Predicate, error_rate: float
    ) -> tuple[bool, list[ModelOutputs]]:
        """Return whether `predicate` holds on most seeds, and the outputs under each drawn seed."""
        draws: list[ModelOutputs] = []

        def draw_outcomes() -> Iterator[bool]:
            # The stage's budget does not truncate a test.
            while self.num_queries < self.query_budget:
                self.num_queries += 1
                model = reseed_model(self.model, self.example_seed, "confirm", self.num_queries)
                draws.append(stop_early(model).query([text.tokenizer_input]))
                yield bool(predicate(draws[-1])[0])

        if self.model.deterministic:
            return next(draw_outcomes(), False), draws
        return run_sequential_test(draw_outcomes(), error_rate), draws

    def build_result(
        self, text: AttackedText, draws: Sequence[ModelOutputs], is_confirmed: bool = False
    ) -> GoalFunctionResult:
        """Average outputs into a result.

        Args:
            text: The candidate.
            draws: The outputs for `text`, each a batch of one.
            is_confirmed: Whether `text` passed its test.

        Returns:
            The result, which is successful only if `is_confirmed`.
        """
        statuses = GoalFunctionResultStatus
        probabilities = to_probabilities(np.mean([draw.logits[0] for draw in draws], axis=0))
        margins = [self.criterion.compute_search_margins(draw)[0] for draw in draws]
        return ClassificationGoalFunctionResult(
            text,
            probabilities,
            int(probabilities.argmax()),
            statuses.SUCCEEDED if is_confirmed else statuses.SEARCHING,
            _CONFIRMED_SCORE if is_confirmed else float(expit(np.mean(margins, axis=0).max())),
            self.num_queries,
            self.ground_truth_output,
        )

    def get_results(
        self, attacked_text_list: Sequence[AttackedText], check_skip: bool = False
    ) -> tuple[list[GoalFunctionResult], bool]:
        if check_skip:
            results = [self._evaluate_original(attacked_text_list[0])]
        else:
            results = self._evaluate_candidates(attacked_text_list)
        return results, self.remaining_queries < (self.view or self.model).queries_per_text

    def _evaluate_original(self, text: AttackedText) -> GoalFunctionResult:
        # Skipping also requires a test, so that one misclassified draw does not skip an example.
        is_skipped, draws = self._run_test(text, self.criterion.should_skip, self.error_rate)
        if not is_skipped and self.view is not None and (view_outputs := self.query_view([text])):
            draws = [view_outputs]
        result = self.build_result(text, draws)
        if is_skipped:
            result.goal_status = GoalFunctionResultStatus.SKIPPED
        return result

    def _evaluate_candidates(self, texts: Sequence[AttackedText]) -> list[GoalFunctionResult]:
        if not (outputs := self.query_view(texts)):
            return []
        results = [self.build_result(texts[row], [outputs[row]]) for row in range(len(outputs))]
        success_rows = self.criterion.is_success(outputs).nonzero()[0].tolist()
        success_rows.sort(key=lambda row: -results[row].score)
        is_surrogate = self.view is self.model.bare and self.view is not self.model
        for row in success_rows[:1] if is_surrogate else success_rows:
            test_result = self.confirm_text(texts[row])
            if test_result is None:
                break
            if is_successful(test_result) or not is_surrogate:
                results[row] = test_result
            if is_successful(test_result):
                break
        return results

    def extra_repr_keys(self) -> list[str]:
        return [*super().extra_repr_keys(), "error_rate"]
