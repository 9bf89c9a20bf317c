"""A sequence of searches, in which an expensive one runs only if the cheaper ones have failed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod

from textattack_defenses.attacks.goals.confirming_goal import ConfirmingGoal
from textattack_defenses.attacks.goals.criterion_goal import is_successful
from textattack_defenses.victims.base import Victim

# The attributes that `Attack` sets on its search method.
_BOUND_ATTRIBUTES = (
    "goal_function",
    "get_goal_results",
    "get_transformations",
    "get_indices_to_order",
    "filter_transformations",
)


@dataclass(frozen=True)
class Stage:
    """One search of a `CheapFirst`.

    Args:
        search: Any TextAttack search method.
        view: The model that scores its candidates. Defaults to the attacked model.
        share: The maximum fraction of the remaining queries that it may spend.
    """

    search: SearchMethod
    view: Victim | None = None
    share: float = 1


class CheapFirst(SearchMethod):
    """Runs TextAttack searches in sequence, until a `ConfirmingGoal` confirms a success.

    A search with `supports_warm_start = True` starts from the previous stage's final text, and any
    other from the original. A failed attack returns the last stage's text.

    Args:
        stages: The stages, in order.
    """

    is_black_box = True

    def __init__(self, stages: Sequence[Stage] = ()) -> None:
        self._stages = stages

    def get_stages(self, initial_result: GoalFunctionResult) -> Iterable[Stage]:
        """Select the stages for one example. A subclass may generate them lazily.

        Args:
            initial_result: The result for the original text.

        Returns:
            The stages, in order.
        """
        return self._stages

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        goal: ConfirmingGoal = self.goal_function
        result = initial_result
        for stage in self.get_stages(initial_result):
            for name in _BOUND_ATTRIBUTES:
                setattr(stage.search, name, getattr(self, name))
            with goal.use_stage(stage.view, stage.share):
                if getattr(stage.search, "supports_warm_start", False):
                    result = stage.search(result)
                else:
                    view_result, is_exhausted = goal.get_result(initial_result.attacked_text)
                    result = result if is_exhausted else stage.search(view_result)
            if is_successful(result) or goal.is_abandoned or goal.remaining_queries < 1:
                break
        return result
