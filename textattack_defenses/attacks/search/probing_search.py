"""A label-only search that estimates each substitution's effect from texts with deleted words."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, vstack
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod

from textattack_defenses.attacks.goals.confirming_goal import ConfirmingGoal
from textattack_defenses.attacks.goals.criterion_goal import is_successful
from textattack_defenses.attacks.search.substitution_space import Substitutions, SubstitutionSpace
from textattack_defenses.victims.context import get_context

_ROUND_COUNT = 40
_MIN_BATCH_SIZE = 8
# One probe in this many is intact: a candidate with no deleted words.
_INTACT_INTERVAL = 6
_TARGET_FLIP_RATE = 0.4
_PRIOR_VARIANCE = 4.0
# The Fisher information of one label about a logit near the decision boundary.
_LABEL_INFORMATION = 0.15


class ProbingSearch(SearchMethod):
    """A search for models with rounded, noisy or misleading scores. It requires a `ConfirmingGoal`.

    Far from the decision boundary no swap changes the label, so each probe also deletes other
    words, at a rate that flips about half of the probes. A logistic regression on the flips
    estimates each swap's effect, and Thompson sampling selects the next probes. The deletion rate
    falls as the swaps improve.
    """

    is_black_box = supports_warm_start = True

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        goal: ConfirmingGoal = self.goal_function
        space = SubstitutionSpace(self, goal.initial_attacked_text)
        word_count = space.original.num_words
        probe_count = int(min(goal.remaining_queries, space.max_probes)) if space.swaps else 0
        batch_size = max(_MIN_BATCH_SIZE, probe_count // _ROUND_COUNT)
        surrogate = _LogisticSurrogate(space, goal.threat_model.get_max_changes(word_count))
        deletion_rate = 0.5
        for _ in range(0, probe_count, batch_size):
            samples = [surrogate.sample_swaps(0.3) for _ in range(batch_size // _INTACT_INTERVAL)]
            intact = space.filter_candidates(samples)
            samples = [surrogate.sample_swaps(1) for _ in range(batch_size - len(intact))]
            probes = [*intact, *filter(space.filter_candidates(samples).__contains__, samples)]
            is_deleted = surrogate.generator.random((len(probes), word_count)) < deletion_rate
            is_deleted[: len(intact)] = False
            texts = [
                space.to_text(tuple((dict.fromkeys(mask.nonzero()[0], "") | dict(swaps)).items()))
                for swaps, mask in zip(probes, is_deleted, strict=True)
            ]
            if not (outputs := goal.query_view(texts)):
                continue
            flips = goal.criterion.is_success(outputs)
            for text, is_flipped in zip(intact.values(), flips, strict=False):
                if is_flipped and is_successful(test_result := goal.confirm_text(text)):
                    return test_result
            surrogate.partial_fit(probes[: len(flips)], is_deleted, flips)
            deletion_rate += 0.3 * (_TARGET_FLIP_RATE - flips.mean())
            deletion_rate = np.clip(deletion_rate, 0.02, 0.95)
        return initial_result


class _LogisticSurrogate:
    """Models a swap's effect as the deletion of the old word plus the insertion of the new one.

    It has one feature per position, which deletions also set, followed by one per swap.
    """

    def __init__(self, space: SubstitutionSpace, max_changes: int) -> None:
        self.space, self.max_changes = space, max_changes
        self.generator = get_context().spawn_generator()
        self.word_count = space.original.num_words
        self.columns = {swap: column for column, swap in enumerate(space.swaps, self.word_count)}
        self.weights = np.zeros(self.word_count + len(space.swaps))
        self.deviations = np.full(len(self.weights), np.sqrt(_PRIOR_VARIANCE))
        self.features = csr_matrix((0, len(self.weights)))
        self.flips: list[bool] = []
        self.model = LogisticRegression(alpha=1 / _PRIOR_VARIANCE, warm_start=True, max_iter=30)

    def sample_swaps(self, exploration_scale: float) -> Substitutions:
        """Select the best swaps under weights from the posterior, with scaled deviations."""
        weights = self.generator.normal(self.weights, exploration_scale * self.deviations)
        gains = weights[self.space.positions] + weights[self.word_count :]
        rows = self.space.select_best_rows(gains)[: self.max_changes]
        return tuple(sorted(self.space.swaps[row] for row in rows))

    def partial_fit(
        self, probes: Sequence[Substitutions], masks: NDArray[np.bool_], flips: NDArray[np.bool_]
    ) -> None:
        """Add probes with their deletion masks and outcomes, and refit on all probes so far."""
        features = np.pad(masks[: len(probes)], ((0, 0), (0, len(self.columns)))).astype(float)
        for row, swaps in zip(features, probes, strict=True):
            row[[column for swap in swaps for column in (swap[0], self.columns[swap])]] = 1
        self.features = vstack([self.features, csr_matrix(features)])
        self.flips += flips.tolist()
        information = _LABEL_INFORMATION * self.features.getnnz(axis=0)
        self.deviations = (1 / _PRIOR_VARIANCE + information) ** -0.5
        if len(set(self.flips)) == 2:
            # Each fit is warm-started from the previous one, so none needs to converge.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                self.weights = self.model.fit(self.features, self.flips).coef_[0]
