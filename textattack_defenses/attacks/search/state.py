"""The per-example state of a search over sets of substitutions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod

from textattack_defenses.attacks.goals.confirming_goal import ConfirmingGoal
from textattack_defenses.attacks.goals.criterion_goal import is_successful
from textattack_defenses.attacks.search.substitution_space import Substitutions, SubstitutionSpace
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import get_context
from textattack_defenses.victims.outputs import ModelOutputs


class SearchTerminated(Exception):
    """A success is confirmed, or the query budget is exhausted."""


class SubstitutionSearchState(ABC):
    """The search for one example. A subclass implements `_explore_space`, and sets `views`.

    Args:
        method: A search method that is bound to a `ConfirmingGoal`.
        initial_result: The result from which the search starts.

    Attributes:
        best_swaps: The candidate with the highest margin so far.
        result: The result of `best_swaps`, or of a confirmed success.
        views: Views of the model, by increasing cost and accuracy.
    """

    def __init__(self, method: SearchMethod, initial_result: GoalFunctionResult) -> None:
        self.method = method
        self.goal: ConfirmingGoal = method.goal_function
        self.criterion = self.goal.criterion
        self.space = SubstitutionSpace(method, self.goal.initial_attacked_text)
        self.max_changes = self.goal.threat_model.get_max_changes(self.space.original.num_words)
        self.generator = get_context().spawn_generator()
        self.result = initial_result
        self.best_swaps = self.space.to_substitutions(initial_result.attacked_text)
        self.views: Sequence[Victim] = ()
        self.cache: dict[tuple[Victim, Substitutions], ModelOutputs] = {}

    def run_search(self) -> GoalFunctionResult:
        """Search until a success is confirmed, the budget is exhausted or the algorithm ends.

        Returns:
            The best result.
        """
        if self.space.swaps:
            with suppress(SearchTerminated):
                self._explore_space()
        return self.result

    @abstractmethod
    def _explore_space(self) -> None:
        """Search a space that has at least one swap."""

    def _draw_seed(self) -> int:
        return int(self.generator.integers(2**31))

    def _update_best_candidate(self, swaps: Substitutions) -> None:
        """Keep `swaps` if it is the best so far, and test it if it succeeds on the last view."""
        outputs = self._query_candidates([swaps, self.best_swaps], self.views[-1])
        text, compute_margins = self.space.to_text(swaps), self.criterion.compute_search_margins
        if compute_margins(outputs[swaps]).max() >= compute_margins(outputs[self.best_swaps]).max():
            self.best_swaps, self.result = swaps, self.goal.build_result(text, [outputs[swaps]])
        is_success = self.criterion.is_success(outputs[swaps])[0]
        if is_success and is_successful(test_result := self.goal.confirm_text(text)):
            self.result = test_result
            raise SearchTerminated

    def _query_candidates(
        self, candidates: list[Substitutions], view: Victim
    ) -> dict[Substitutions, ModelOutputs]:
        """Return the outputs of the valid candidates, each queried at most once per view."""
        cache = self.cache
        uncached = (swaps for swaps in candidates if (view, swaps) not in cache)
        texts = self.space.filter_candidates(uncached)
        outputs = self.goal.query_view(list(texts.values()), view)
        if len(outputs) < len(texts):
            raise SearchTerminated
        cache.update(((view, swaps), outputs[row]) for row, swaps in enumerate(texts))
        return {swaps: cache[view, swaps] for swaps in candidates if (view, swaps) in cache}
