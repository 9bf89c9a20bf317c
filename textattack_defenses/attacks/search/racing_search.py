"""A local search over sets of substitutions that allocates votes by successive halving."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from textattack.constraints import Constraint
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod

from textattack_defenses.attacks.search.saliency import rank_positions
from textattack_defenses.attacks.search.state import SubstitutionSearchState
from textattack_defenses.attacks.search.substitution_space import (
    Substitutions,
    add_substitution,
    remove_substitution,
)
from textattack_defenses.errors import check_count
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.outputs import Scores

type ViewFactory = Callable[[int], Sequence[Victim]]

# Each view divides the number of candidates by this factor.
_REDUCTION_FACTOR = 3
# Far above the rounding differences between batches.
_MIN_IMPROVEMENT = 1e-4
# With `early_stop`, restarts must be able to succeed by adding this fraction of the gain so far.
_MAX_RESTART_GAIN = 0.2
# Below this number of queries, restarts are too cheap to omit.
_MIN_QUERY_COUNT = 300


@dataclass(eq=False, repr=False)
class RacingSearch(SearchMethod):
    """Sweeps over the words, and selects each word's substitution by successive halving.

    The top third of the candidates on each view is rescored on the next. At the maximum number of
    changes, a better swap replaces the weakest. Each sweep uses new draws, so the search cannot
    overfit one set. It requires a `ConfirmingGoal`, and starts from the text that it receives.

    Args:
        ladder: A function from a seed to views of the model, by increasing cost.
        sweeps: The maximum number of sweeps per start. A sweep with no change is the last.
        restarts: The number of further starts from the original, each with another target class.
        soft_constraint: A constraint on a word's swaps, which is ignored if none satisfies it.
        early_stop: Whether to omit the restarts if the best margin is still far below zero.

    Raises:
        InputError: If `sweeps` is less than 1 or `restarts` is negative.
    """

    ladder: ViewFactory
    _: KW_ONLY
    sweeps: int = 1
    restarts: int = 0
    soft_constraint: Constraint | None = None
    early_stop: bool = False

    is_black_box = supports_warm_start = True

    def __post_init__(self) -> None:
        check_count("sweeps", self.sweeps)
        check_count("restarts", self.restarts, minimum=0)

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        return _RacingState(self, initial_result).run_search()

    def extra_repr_keys(self) -> list[str]:
        return ["sweeps", "restarts"]


class _RacingState(SubstitutionSearchState):
    method: RacingSearch
    #: The search margins to maximize: all columns, or that of one target class.
    margin_index: int | slice = slice(None)

    def _explore_space(self) -> None:
        # A truncated comparison selects nothing, so one word's swaps get at most half the budget.
        self.max_replacements = int(min(self.goal.remaining_queries / 2, sys.maxsize))
        positions = rank_positions(self.goal, sorted(self.space.replacements))
        self._run_sweeps(self.best_swaps, positions)
        original_margins = self._query_margins(())
        columns = np.argsort(-original_margins).tolist()
        for restart in range(self.method.restarts):
            if self.method.early_stop and self.goal.num_queries >= _MIN_QUERY_COUNT:
                margin = self._query_margins(self.best_swaps).max()
                if margin + _MAX_RESTART_GAIN * (margin - original_margins.max()) < 0:
                    return
            self.margin_index = columns[restart % len(columns)]
            # A weighted shuffle, in which salient words tend to stay first.
            noise = self.generator.exponential(size=len(positions))
            ranks = np.arange(1, len(positions) + 1) * noise
            self._run_sweeps((), [positions[index] for index in ranks.argsort()])

    def _query_margins(self, swaps: Substitutions) -> Scores:
        outputs = self._query_candidates([swaps], self.views[-1])[swaps]
        return self.criterion.compute_search_margins(outputs)[0]

    def _run_sweeps(self, swaps: Substitutions, positions: list[int]) -> None:
        for _ in range(self.method.sweeps):
            self.views = self.method.ladder(self._draw_seed())
            self.cache = {key: value for key, value in self.cache.items() if key[0] in self.views}
            initial_swaps = swaps
            for position in positions:
                if (improved_swaps := self._optimize_position(swaps, position)) != swaps:
                    swaps = improved_swaps
                    self._update_best_candidate(swaps)
            if swaps == initial_swaps:
                return

    def _optimize_position(self, swaps: Substitutions, position: int) -> Substitutions:
        """Return the best candidate with another word at `position`, or `swaps` if it is better."""
        base, last_views = remove_substitution(swaps, position), self.views[-2:]
        is_at_limit = len(base) == self.max_changes
        if is_at_limit:
            subsets = [remove_substitution(base, index) for index, _ in base]
            if not (margins := self._compute_margins(subsets, last_views[0])):
                return swaps
            base = max(margins, key=margins.__getitem__)
        words = self.space.replacements[position][: self.max_replacements]
        candidates = [add_substitution(base, position, word) for word in words]
        candidates = self._apply_soft_constraint(candidates)
        if not is_at_limit:
            candidates.append(base)
        for view in self.views:
            margins = self._compute_margins([swaps, *candidates], view)
            threshold = margins.pop(swaps) + _MIN_IMPROVEMENT
            ranking = sorted(margins, key=lambda candidate: -margins[candidate])
            if not ranking or (margins[ranking[0]] < threshold and view in last_views):
                return swaps
            candidates = ranking[: math.ceil(len(ranking) / _REDUCTION_FACTOR)]
        return candidates[0]

    def _apply_soft_constraint(self, candidates: list[Substitutions]) -> list[Substitutions]:
        if self.method.soft_constraint is None:
            return candidates
        swaps_by_text = {self.space.to_text(swaps): swaps for swaps in candidates}
        texts = self.method.soft_constraint.call_many(list(swaps_by_text), self.space.original)
        return [swaps_by_text[text] for text in texts] or candidates

    def _compute_margins(
        self, candidates: list[Substitutions], view: Victim
    ) -> dict[Substitutions, float]:
        return {
            swaps: float(self.criterion.compute_search_margins(outputs)[0, self.margin_index].max())
            for swaps, outputs in self._query_candidates(candidates, view).items()
        }
