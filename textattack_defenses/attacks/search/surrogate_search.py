"""A search that selects whole candidates by Thompson sampling from a linear surrogate."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np
import torch
from scipy.sparse import csr_matrix
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod

from textattack_defenses.attacks.gradients import MAX_TARGET_CLASSES, GradientPrior, has_gradients
from textattack_defenses.attacks.search.linear_surrogate import LinearSurrogate, stack_rows
from textattack_defenses.attacks.search.state import SubstitutionSearchState
from textattack_defenses.attacks.search.substitution_space import Substitutions

# The batch size relative to the probe count so far, which keeps the cost of refitting linear.
BATCH_GROWTH_RATE = 0.08
_MIN_BATCH_SIZE = 3
_PENALTY = 0.5
# The fraction of the surrogate's uncertainty that Thompson sampling adds to its estimates.
_EXPLORATION_SCALE = 0.6
# No swap is added once the predicted margin exceeds this multiple of `margin_scale`.
_SUFFICIENT_MARGIN = 2.0
# The search ends after this many probes without a higher margin, plus as many as preceded them.
_MIN_STALL_COUNT = 40


@dataclass(eq=False, repr=False)
class SurrogateSearch(SearchMethod):
    """A search for a deterministic model, which needs few queries. It requires a `ConfirmingGoal`.

    Each probe changes many words, and a regression on all probes so far estimates each word's
    weight. The search ends when the margin stops improving.

    Args:
        gradients: Whether the bare victim's gradients, if it has any, give the initial weights.
            Their forward and backward passes count as queries.
    """

    _: KW_ONLY
    gradients: bool = True

    is_black_box = supports_warm_start = True

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        return _DeterministicState(self, initial_result).run_search()


class ThompsonState(SubstitutionSearchState):
    """The state of a search with a surrogate. A subclass sets the attributes.

    Attributes:
        surrogate: The regression on the probes.
        effects: What each swap of the space adds to a bag of words.
        base_bag: The bag to which `effects` add.
    """

    surrogate: LinearSurrogate
    effects: csr_matrix
    base_bag: csr_matrix

    @property
    def margin_scale(self) -> float:
        """The standard deviation of the summed residual weights of a candidate's swaps."""
        return self.surrogate.weight_scale * math.sqrt(self.max_changes)

    def _build_prior(self) -> GradientPrior | None:
        """Compute the gradients if the search may, and if that leaves most of the budget."""
        victim = self.goal.model.bare
        is_affordable = self.goal.remaining_queries > 2 * (1 + MAX_TARGET_CLASSES)
        if not (self.method.gradients and is_affordable and has_gradients(victim)):
            return None
        try:
            prior = GradientPrior(victim, self.criterion, self.space.original.tokenizer_input)
        except torch.OutOfMemoryError, torch.AcceleratorError:
            raise
        # A quantized or frozen network can score texts without being differentiable.
        except AttributeError, RuntimeError:
            return None
        self.goal.num_queries += prior.pass_count
        return prior

    def _build_direct_effects(self) -> csr_matrix:
        """Return what each swap adds to a bag if no defense rewrites it."""
        words, build_bags = self.space.original.words, self.surrogate.build_bags
        old_bags = build_bags([words[position]] for position, _ in self.space.swaps)
        new_bags = build_bags([word] for _, word in self.space.swaps)
        return new_bags - stack_rows([old_bags, new_bags[:0]])

    def _sample_candidates(
        self, size: int, noise_scale: float = _EXPLORATION_SCALE
    ) -> Iterator[Substitutions]:
        """Yield the best swaps under each Thompson sample of their gains, by decreasing gain."""
        surrogate = self.surrogate
        class_gains = surrogate.predict_margins(self.effects).T
        base_margins = surrogate.predict_margins(self.base_bag)[0] + surrogate.intercepts
        min_margin = _SUFFICIENT_MARGIN * self.margin_scale
        for errors in noise_scale * surrogate.sample_errors(self.effects, size, self.generator).T:
            options = []
            for base_margin, gains in zip(base_margins, class_gains, strict=True):
                sampled_gains = gains + errors
                rows = self.space.select_best_rows(sampled_gains)[: self.max_changes]
                sampled_margin = base_margin + sampled_gains[rows].sum()
                options.append((sampled_margin, base_margin + gains[rows].cumsum(), rows))
            _, prefix_margins, rows = max(options, key=lambda option: option[0])
            swap_count = np.append(prefix_margins[:-1] > min_margin, True).argmax() + 1
            yield tuple(self.space.swaps[row] for row in rows[:swap_count])

    def _find_valid_prefix(self, swaps: Substitutions) -> Substitutions:
        """Return the longest prefix of `swaps` that satisfies the constraints, sorted."""
        prefixes = (tuple(sorted(swaps[:length])) for length in range(len(swaps), -1, -1))
        return next(prefix for prefix in prefixes if self.space.filter_candidates([prefix]))


class _DeterministicState(ThompsonState):
    def _explore_space(self) -> None:
        self.views = [self.goal.model]
        self.surrogate = surrogate = LinearSurrogate(_PENALTY, self._build_prior())
        self.base_bag = surrogate.build_bags([[self.space.original.tokenizer_input]])
        self.effects = self._build_direct_effects()
        self._run_probes([(), self.best_swaps])
        probe_count = improvement_count = 0
        while probe_count < min(self.space.max_probes, _MIN_STALL_COUNT + 2 * improvement_count):
            batch_size = max(_MIN_BATCH_SIZE, round(BATCH_GROWTH_RATE * probe_count))
            batch_size = int(max(1, min(batch_size, self.goal.remaining_queries)))
            samples = [*self._sample_candidates(1, 0), *self._sample_candidates(batch_size - 1)]
            previous_swaps = self.best_swaps
            self._run_probes(list(map(self._find_valid_prefix, samples)))
            probe_count += batch_size
            if self.best_swaps != previous_swaps:
                improvement_count = probe_count

    def _run_probes(self, candidates: list[Substitutions]) -> None:
        """Score the new candidates, keep the best, and refit the surrogate."""
        [view] = self.views
        candidates = [swaps for swaps in candidates if (view, swaps) not in self.cache]
        if not (outputs := self._query_candidates(candidates, view)):
            return
        margins = np.concatenate(list(map(self.criterion.compute_search_margins, outputs.values())))
        self._update_best_candidate(list(outputs)[margins.max(axis=1).argmax()])
        texts = ([self.space.to_text(swaps).tokenizer_input] for swaps in outputs)
        self.surrogate.partial_fit(self.surrogate.build_bags(texts), margins)
