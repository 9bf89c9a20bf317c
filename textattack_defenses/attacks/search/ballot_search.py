"""A search against Voters that fits a surrogate on single samples, and so needs few votes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import batched, chain, combinations, compress, islice

import numpy as np
from scipy.sparse import csr_matrix
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod

from textattack_defenses.attacks.search.linear_surrogate import LinearSurrogate, stack_rows
from textattack_defenses.attacks.search.substitution_space import (
    Substitutions,
    add_substitution,
    remove_substitution,
)
from textattack_defenses.attacks.search.surrogate_search import BATCH_GROWTH_RATE, ThompsonState
from textattack_defenses.attacks.views import shared_draws
from textattack_defenses.seeds import derive_seed
from textattack_defenses.victims.base import SamplingOptions, Victim
from textattack_defenses.victims.context import use_precision

_MIN_BATCH_SIZE = 12
_EFFECT_VOTE_COUNT = 12
# A swap's effect is estimated within a passage of at most this length, so the cost stays linear.
_MAX_PASSAGE_LENGTH = 100
# Effects are reestimated after this many probes, and whenever the count grows by this factor.
_FIRST_REFRESH, _REFRESH_FACTOR = 36, 3.5
_VALIDATION_VOTES = (3, 8)
# The queries that probing leaves for the validation of the final candidate.
_RESERVED_QUERY_COUNT = 3
# A candidate is validated if its predicted margin is within this many standard deviations of 0.
_VALIDATION_RANGE = 2.0
# A coverage is the number of probes that can try each swap once. After n coverages, the margin is
# assumed to rise by at most this many standard deviations divided by the square root of n.
_MAX_REMAINING_GAIN = 9.0
_MIN_COVERAGE_COUNT, _MIN_PROBE_COUNT = 4, 60
# The search for joint swaps: the maximum distance in words, and the pairs sampled per round.
_MAX_PAIR_DISTANCE, _PAIR_COUNT, _MAX_PAIR_ROUNDS = 2, 24, 3
_TEXTS_PER_BATCH = 128
# Without gradients, at most this fraction of the budget goes to probes of the bare victim.
_BARE_SHARE = 0.05


@dataclass(eq=False, repr=False)
class BallotSearch(SearchMethod):
    """A search for a Voter, or a stack with one, of known design. It requires a `ConfirmingGoal`.

    A probe is a whole candidate under a single vote, so it costs one victim pass. The attacker
    observes the sampled text, and a regression on all samples so far estimates each word's weight.
    A swap's effect is the change that it causes in the sampled words, which the defense's
    randomizer gives without the victim. Thompson sampling selects the next probes, and the best
    candidate under the estimates is validated with more votes.

    A defense that weighs context can revert each of two swaps alone, and keep both together. So
    effects are estimated within the best set of swaps, and pairs of nearby swaps are tried jointly.

    Args:
        gradients: Whether the bare victim's gradients, if it has any, give the initial weights.
            Their forward and backward passes count as queries.
        early_stop: Whether to abandon the example if the best predicted margin stays far below 0.
    """

    _: KW_ONLY
    gradients: bool = True
    early_stop: bool = False

    is_black_box = supports_warm_start = True

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        return _BallotSearchState(self, initial_result).run_search()


class _BallotSearchState(ThompsonState):
    method: BallotSearch

    def __init__(self, method: BallotSearch, initial_result: GoalFunctionResult) -> None:
        super().__init__(method, initial_result)
        length = self.space.original.num_words
        self.word_passages = np.arange(length) * math.ceil(length / _MAX_PASSAGE_LENGTH) // length
        self.views = [self._build_view(votes) for votes in _VALIDATION_VOTES]

    def _build_view(self, votes: int) -> Victim:
        return shared_draws(self.goal.model, votes, self._draw_seed())

    def _explore_space(self) -> None:
        self.surrogate = LinearSurrogate(prior=(prior := self._build_prior()))
        if prior is None:
            self._probe_bare_victim()
        swaps, probe_count, next_refresh = self.best_swaps, 0, 0.0
        if self.goal.remaining_queries > _RESERVED_QUERY_COUNT:
            self._run_probes([swaps])
        self.direct_effects = self._build_direct_effects()
        while probe_count < self.space.max_probes:
            batch_size = max(_MIN_BATCH_SIZE, round(BATCH_GROWTH_RATE * probe_count))
            batch_size = int(min(batch_size, self.goal.remaining_queries - _RESERVED_QUERY_COUNT))
            if batch_size < 1:
                break
            if probe_count >= next_refresh:
                self._estimate_effects(self._select_context(swaps))
                next_refresh = max(_FIRST_REFRESH, _REFRESH_FACTOR * probe_count)
            self._run_probes(list(self._sample_candidates(batch_size)))
            probe_count += batch_size
            swaps = self._find_valid_prefix(next(self._sample_candidates(1, 0)))
            deficit = self._predict_deficit(swaps)
            if deficit < _VALIDATION_RANGE:
                outputs = self._query_candidates([swaps], self.views[0])[swaps]
                if self.criterion.is_success(outputs)[0]:
                    self._update_best_candidate(swaps)
            if self.method.early_stop and self._is_infeasible(deficit, probe_count):
                self.goal.is_abandoned = True
                break
        self._update_best_candidate(swaps)

    def _predict_deficit(self, swaps: Substitutions) -> float:
        """Return the predicted margin's distance below 0, in units of `margin_scale`."""
        surrogate, rows = self.surrogate, list(map(self.space.swaps.index, swaps))
        gains = surrogate.predict_margins(self.effects)[rows].sum(axis=0)
        margins = surrogate.predict_margins(self.base_bag)[0] + gains + surrogate.intercepts
        return float(-margins.max() / self.margin_scale)

    def _is_infeasible(self, deficit: float, probe_count: int) -> bool:
        swaps_per_probe = min(self.max_changes, len(self.space.replacements))
        coverage_count = probe_count * swaps_per_probe / len(self.space.swaps)
        is_explored = coverage_count >= _MIN_COVERAGE_COUNT and probe_count >= _MIN_PROBE_COUNT
        # Constant margins, such as those of one-hot scores, do not reveal their distance from 0.
        is_explored &= self.surrogate.has_variance
        return is_explored and deficit > _MAX_REMAINING_GAIN / math.sqrt(coverage_count)

    def _sample_bags(self, candidates: Iterable[Substitutions], view: Victim) -> csr_matrix:
        """Return each candidate's mean bag of sampled words, which costs no victim pass."""
        texts = (self.space.to_text(swaps).tokenizer_input for swaps in candidates)
        batches = batched(texts, _TEXTS_PER_BATCH, strict=False)
        return self.surrogate.build_bags(chain.from_iterable(map(view.get_victim_inputs, batches)))

    def _select_context(self, swaps: Substitutions) -> Substitutions:
        """Add swaps that the defense keeps only jointly, where the surrogate predicts a gain."""
        view, surrogate = self._build_view(_EFFECT_VOTE_COUNT), self.surrogate

        def select_best(candidates: list[Substitutions]) -> tuple[Substitutions, int]:
            margins = surrogate.predict_margins(self._sample_bags(candidates, view))
            row, column = divmod(int((margins + surrogate.intercepts).argmax()), margins.shape[1])
            return candidates[row], column

        # The best swaps for the bare victim all favour one class, so they support each other.
        class_gains = surrogate.predict_margins(self.direct_effects).T
        selections = (self.space.select_best_rows(row)[: self.max_changes] for row in class_gains)
        direct = [tuple(sorted(self.space.swaps[row] for row in rows)) for rows in selections]
        swaps, column = select_best([swaps, *direct])
        gains = dict(zip(self.space.swaps, class_gains[column].tolist(), strict=True))
        pairs = _list_nearby_pairs(gains)
        for _ in range(_MAX_PAIR_ROUNDS if self.max_changes > 1 else 0):
            ranking = sorted(swaps, key=lambda swap: -gains.get(swap, 0))
            candidates = [swaps]
            for pair in islice((pair for pair in pairs if set(pair) - set(swaps)), _PAIR_COUNT):
                others = [swap for swap in ranking if swap[0] not in dict(pair)]
                candidates.append(tuple(sorted([*pair, *others][: self.max_changes])))
            previous_swaps, (swaps, _) = swaps, select_best(candidates)
            if swaps == previous_swaps:
                break
        return swaps

    def _estimate_effects(self, context: Substitutions) -> None:
        """Estimate what each swap adds to the mean sampled bag, given the swaps of `context`.

        A context-sensitive defense treats a swap differently next to other swaps. This sets
        `effects`, with one row per swap of the space, and `base_bag`, to which they add.
        """
        view = self._build_view(_EFFECT_VOTE_COUNT)
        context_bag, effects = self._sample_bags([context], view), []
        swap_passages = self.word_passages[self.space.positions]
        for passage in np.unique(swap_passages):
            swaps = list(compress(self.space.swaps, swap_passages == passage))
            deleted_positions = np.flatnonzero(self.word_passages != passage).tolist()
            excerpt = tuple((dict(context) | dict.fromkeys(deleted_positions, "")).items())
            positions = list(dict.fromkeys(position for position, _ in swaps))
            variants = (add_substitution(excerpt, *swap) for swap in swaps)
            baselines = (remove_substitution(excerpt, position) for position in positions)
            bags = self._sample_bags(chain(variants, baselines), view)
            baseline_rows = [len(swaps) + positions.index(position) for position, _ in swaps]
            effects.append(bags[: len(swaps)] - bags[baseline_rows])
        self.effects = stack_rows(effects)[swap_passages.argsort(kind="stable").argsort()]
        is_applied = csr_matrix([[float(swap in context) for swap in self.space.swaps]])
        self.base_bag = stack_rows([context_bag, -is_applied @ self.effects]).sum(axis=0).A

    def _probe_bare_victim(self) -> None:
        """Estimate the weights of the words that the defense rarely keeps, from random swaps."""
        swap_count = len(self.space.swaps)
        probe_count = max(_MIN_BATCH_SIZE, swap_count // self.max_changes)
        probe_count = int(min(probe_count, _BARE_SHARE * self.goal.remaining_queries))
        selections = map(
            self.space.select_best_rows, self.generator.random((probe_count, swap_count))
        )
        probes = [
            tuple(self.space.swaps[i] for i in rows[: self.max_changes]) for rows in selections
        ]
        if probes:
            self._run_probes(probes, self.goal.model.bare)

    def _run_probes(self, candidates: list[Substitutions], model: Victim | None = None) -> None:
        """Score each candidate under one vote, and refit the surrogate on the sampled texts."""
        model = (model or self.goal.model).reseeded(derive_seed(self._draw_seed(), "single"))
        view = model.with_sampling(SamplingOptions(votes=1, pool="logits"))
        texts = self.goal.charge_queries(list(map(self.space.to_text, candidates)), view)
        with use_precision(self.goal.steer):
            samples, outputs = view.sample_and_score(texts)
        margins = self.criterion.compute_search_margins(outputs)
        self.surrogate.partial_fit(self.surrogate.build_bags(samples), margins)


def _list_nearby_pairs(gains: Mapping[tuple[int, str], float]) -> list[Substitutions]:
    """List the pairs of swaps at nearby positions, by decreasing sum of their gains."""
    best_swaps = sorted(gains, key=gains.__getitem__, reverse=True)[: 4 * _PAIR_COUNT]
    pairs = [
        (first, second)
        for first, second in combinations(best_swaps, 2)
        if 0 < abs(first[0] - second[0]) <= _MAX_PAIR_DISTANCE
    ]
    return sorted(pairs, key=lambda pair: -sum(map(gains.__getitem__, pair)))
