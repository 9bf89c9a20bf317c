"""Blockwise Bayesian optimization over one categorical variable per word."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched

import numpy as np
from scipy.special import logit
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod
from textattack.shared.validators import transformation_consists_of_word_swaps

from textattack_defenses.attacks.goals.criterion_goal import is_successful
from textattack_defenses.attacks.search.gaussian_process import Assignments, CategoricalProcess
from textattack_defenses.attacks.search.state import SearchTerminated
from textattack_defenses.attacks.search.substitution_space import (
    Substitutions,
    SubstitutionSpace,
    add_substitution,
    remove_substitution,
)
from textattack_defenses.victims.context import get_context

_SHORTLIST_SIZE = 100
# Fitting is cubic in the number of observations, so only the best and the latest are kept.
_MAX_OBSERVATION_COUNT = 96
_MIN_SCORE, _MAX_SCORE = 1e-30, 1 - 1e-15


@dataclass(eq=False, repr=False)
class BayesianSearch(SearchMethod):
    """Optimizes one block of words at a time with a Gaussian process, then reduces the edit.

    Args:
        block_size: The number of replaceable words per block.
        batch_size: The number of candidates that are queried between two fits.
        rounds: The maximum number of passes over the blocks.
        stall_queries: The number of queries without a better score that ends a block.
        reduction_queries: The maximum number of queries for reducing a successful edit.
    """

    block_size: int
    batch_size: int
    rounds: int
    stall_queries: int
    reduction_queries: int

    is_black_box = True

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        return _BayesianState(self, initial_result).run_search()

    def check_transformation_compatibility(self, transformation: object) -> bool:
        return transformation_consists_of_word_swaps(transformation)

    def extra_repr_keys(self) -> list[str]:
        return ["block_size", "batch_size", "rounds", "stall_queries", "reduction_queries"]


class _BayesianState:
    """The search for one example. No candidate is queried twice."""

    def __init__(self, method: BayesianSearch, initial_result: GoalFunctionResult) -> None:
        self.method, self.goal = method, method.goal_function
        self.generator = get_context().spawn_generator()
        self.space = SubstitutionSpace(method, initial_result.attacked_text)
        self.max_changes = self.goal.threat_model.get_max_changes(self.space.original.num_words)
        self.categories = {swap: index for index, swap in enumerate(self.space.swaps, 1)}
        self.results: dict[Substitutions, GoalFunctionResult] = {(): initial_result}
        self.visited: set[Substitutions] = {()}
        self.best: Substitutions = ()

    def run_search(self) -> GoalFunctionResult:
        """Return the smallest successful edit, or else the edit with the highest score."""
        with suppress(SearchTerminated):
            if self._optimize_blocks():
                self._reduce_edit()
        return self.results[self.best]

    def _get_rank(self, swaps: Substitutions) -> tuple[bool, int, float]:
        result = self.results[swaps]
        return is_successful(result), -len(swaps) * is_successful(result), result.score

    def _query_candidates(self, candidates: Iterable[Substitutions]) -> None:
        unvisited = [swaps for swaps in dict.fromkeys(candidates) if swaps not in self.visited]
        self.visited.update(unvisited)
        texts = self.space.filter_candidates(unvisited)
        results, is_exhausted = self.method.get_goal_results(list(texts.values()))
        new_results = dict(zip(texts, results, strict=False))
        self.results |= new_results
        self.best = max([self.best, *new_results], key=self._get_rank)
        if is_exhausted:
            raise SearchTerminated

    def _optimize_blocks(self) -> bool:
        """Return whether a success was found."""
        positions = sorted(self.space.replacements)
        blocks = self._sort_blocks(list(batched(positions, self.method.block_size, strict=False)))
        processes = {block: CategoricalProcess(len(block)) for block in blocks}
        for _ in range(self.method.rounds):
            for block in blocks:
                self._optimize_block(block, processes[block])
                if is_successful(self.results[self.best]):
                    return True
            blocks.sort(key=lambda block: -np.exp(processes[block].log_weights).sum())
        return False

    def _sort_blocks(self, blocks: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """Sort blocks by the effect of deleting their words."""
        if len(blocks) < 2:
            return blocks
        texts = [self.space.to_text(tuple((position, "") for position in b)) for b in blocks]
        results, is_exhausted = self.method.get_goal_results(texts)
        if is_exhausted:
            raise SearchTerminated
        return [blocks[row] for row in np.argsort([-result.score for result in results])]

    def _optimize_block(self, block: tuple[int, ...], process: CategoricalProcess) -> None:
        outside = {swap for swap in self.best if swap[0] not in block}
        for size in batched(range(len(block)), self.method.batch_size, strict=False):
            self._query_candidates(self._sample_assignment(block, outside) for _ in size)
            if is_successful(self.results[self.best]):
                return
        last_improvement = len(self.visited)
        while len(self.visited) - last_improvement < self.method.stall_queries:
            previous_best = self.best
            if not self._acquire_batch(self._list_neighbours(block), block, process):
                return
            if is_successful(self.results[self.best]):
                return
            if self.best != previous_best:
                last_improvement = len(self.visited)

    def _sample_assignment(
        self, block: Sequence[int], outside: set[tuple[int, str]]
    ) -> Substitutions:
        """Swap random words of a block, at the cost of random swaps of other blocks if need be."""
        share = -(-self.max_changes * len(block) // len(self.space.replacements))
        count = max(share, self.max_changes - len(outside))
        positions = self.generator.permutation(block)[:count].tolist()
        words = [self.space.replacements[position] for position in positions]
        swaps = [row[self.generator.integers(len(row))] for row in words]
        others = sorted(outside)
        kept = self.generator.permutation(len(others))[: self.max_changes - len(positions)]
        return tuple(sorted([*zip(positions, swaps, strict=True), *(others[i] for i in kept)]))

    def _list_neighbours(self, block: Sequence[int]) -> Iterator[Substitutions]:
        """Change one word of the best text. At the word limit, a random other swap is undone."""
        for position in block:
            base = remove_substitution(self.best, position)
            yield base
            for word in self.space.replacements[position]:
                rest = base
                if len(base) == self.max_changes:
                    rest = remove_substitution(base, base[self.generator.integers(len(base))][0])
                yield add_substitution(rest, position, word)

    def _encode_candidates(
        self, candidates: Sequence[Substitutions], positions: Sequence[int]
    ) -> Assignments:
        points = np.zeros((len(candidates), self.space.original.num_words), dtype=np.intp)
        for point, swaps in zip(points, candidates, strict=True):
            for swap in swaps:
                point[swap[0]] = self.categories[swap]
        return points[:, positions]

    def _acquire_batch(
        self,
        candidates: Iterable[Substitutions],
        positions: Sequence[int],
        process: CategoricalProcess,
    ) -> bool:
        """Query the most promising candidates, and return whether any was unvisited."""
        unvisited = [swaps for swaps in dict.fromkeys(candidates) if swaps not in self.visited]
        if not unvisited:
            return False
        half = _MAX_OBSERVATION_COUNT // 2
        ranking = sorted(self.results, key=lambda swaps: -self.results[swaps].score)
        observed = list(dict.fromkeys([self.best, *ranking[:half], *list(self.results)[-half:]]))
        scores = [self.results[swaps].score for swaps in observed]
        targets = logit(np.clip(scores, _MIN_SCORE, _MAX_SCORE))
        process.fit(self._encode_candidates(observed, positions), targets)
        points = self._encode_candidates(unvisited, positions)
        rows = process.select_batch(points, targets[0], self.method.batch_size, _SHORTLIST_SIZE)
        self._query_candidates(unvisited[row] for row in rows)
        return True

    def _reduce_edit(self) -> None:
        """Search the texts that undo one swap of the best success, and may change another."""
        positions = [position for position, _ in self.best]
        process, limit = CategoricalProcess(len(positions)), len(self.visited)
        limit += self.method.reduction_queries
        while len(self.best) > 1 and len(self.visited) < limit:
            subsets = [remove_substitution(self.best, position) for position, _ in self.best]
            variants = (
                add_substitution(subset, position, word)
                for subset in subsets
                for position, _ in subset
                for word in self.space.replacements[position]
            )
            has_unvisited_subset = not self.visited.issuperset(subsets)
            if not self._acquire_batch(
                subsets if has_unvisited_subset else variants, positions, process
            ):
                return
