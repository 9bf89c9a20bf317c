"""Charmer: Abad Rocamora et al. 2024, "Revisiting Character-level Adversarial Attacks"."""

from contextlib import suppress

import numpy as np
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod

from textattack_defenses.attacks.evasion.respellings import list_edits
from textattack_defenses.attacks.evasion.segments import Candidate, Replacement
from textattack_defenses.attacks.evasion.state import EvasionSearchState
from textattack_defenses.attacks.search.state import SearchTerminated
from textattack_defenses.text.words import split_lowercase_words


class CharmerSearch(SearchMethod):
    """Ranks positions by the margin of a space there, and greedily applies the best edit.

    Departures from the paper, which has no query budget:

    - A word gets one edit, and separators get none. The threat model sets the number of rounds.
    - Each round has an equal fraction of the remaining budget. If that is too small for all
      positions and characters, it samples them.
    - The alphabet is `EDIT_ALPHABET`, not the characters of the dataset.
    - Edits that a known defense repairs are tried last.
    - While budget remains, it restarts with new samples.

    Args:
        position_count: The number of top positions at which a round tries edits.
    """

    def __init__(self, position_count: int) -> None:
        self.position_count = position_count

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        state, previous_queries = EvasionSearchState(self, initial_result), None
        round_count = min(state.max_changes, len(state.text.word_indices))
        with suppress(SearchTerminated):
            while state.remaining_queries != previous_queries:
                candidate, previous_queries = Candidate(), state.remaining_queries
                for remaining_rounds in range(round_count, 0, -1):
                    budget = max(2, state.remaining_queries // remaining_rounds)
                    candidate = self._apply_best_edit(state, candidate, budget)
        return state.get_result()

    def _rank_positions(
        self, state: EvasionSearchState, candidate: Candidate, max_queries: int
    ) -> list[tuple[int, int]]:
        """Return the best (segment index, position in the word) pairs of the unedited words."""
        segments = state.text.segments
        # Sorting by a random rank within the word samples all words evenly.
        ranked = sorted(
            (rank, state.generator.random(), index, position)
            for index in state.text.word_indices
            if index not in candidate.replacements
            for rank, position in enumerate(_shuffle_positions(segments[index], state.generator))
        )
        positions = [(index, position) for *_, index, position in ranked[:max_queries]]
        probes = [
            candidate.with_replacements({index: Replacement(edit, is_edit=True)})
            for index, position in positions
            for edit in list_edits(segments[index], position, " ")[-1:]
        ]
        order = np.argsort(-state.score_candidates(probes), kind="stable")
        return [positions[row] for row in order[: self.position_count]]

    def _apply_best_edit(
        self, state: EvasionSearchState, candidate: Candidate, budget: int
    ) -> Candidate:
        segments, initial_queries = state.text.segments, state.remaining_queries
        positions = self._rank_positions(state, candidate, budget // 2)
        edits = [
            (rank, index, edit)
            for rank, (index, position) in enumerate(positions)
            for edit in list_edits(segments[index], position)
        ]
        repairs = state.repair_words([edit for *_, edit in edits])
        is_repaired = [
            segments[index].lower() in split_lowercase_words(repair)
            for (_, index, _), repair in zip(edits, repairs, strict=True)
        ]
        # A sample favours the best positions.
        priorities = state.generator.random(len(edits)) * [rank + 1 for rank, *_ in edits]
        count = max(1, budget - (initial_queries - state.remaining_queries))
        moves = [edits[row][1:] for row in np.lexsort([priorities, is_repaired])[:count]]
        index, position = positions[0]
        moves.append((index, list_edits(segments[index], position, " ")[-1]))
        candidates = [
            candidate.with_replacements({index: Replacement(edit, is_edit=True)})
            for index, edit in moves
        ]
        return state.select_best(candidates)

    @property
    def is_black_box(self) -> bool:
        return True

    def extra_repr_keys(self) -> list[str]:
        return ["position_count"]


def _shuffle_positions(word: str, generator: np.random.Generator) -> list[int]:
    """Put the outer gaps last, because a space there changes no token."""
    interior = generator.permutation(np.arange(1, 2 * len(word))).tolist() if word[1:] else []
    return [*interior, 0, 2 * len(word)]
