"""Alignment of a perturbed text with its original, under the limits of a threat model."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from textattack_defenses.attacks.evasion import word_matching
from textattack_defenses.attacks.evasion.alphabets import MAX_MARK_COUNT
from textattack_defenses.attacks.evasion.segments import is_joinable, split_segments
from textattack_defenses.text.pairs import Text, get_parts

MAX_PADDING_WORDS = 600

_TOKEN = re.compile(r"\S+")
# This bound makes alignment linear. Exceeding it can only reject a text.
_MAX_STATE_COUNT = 2 * MAX_PADDING_WORDS


class _State(NamedTuple):
    edit_count: int = 0
    synonym_count: int = 0
    padding_count: int = 0
    offset: int = 0


@dataclass(frozen=True)
class EvasionRules:
    """Which changes a threat model allows. The defaults allow none.

    Args:
        allows_edits: Whether a word may have one character edit.
        allows_respelling: Whether words may be respelled and joined.
        get_synonyms: A function from a word to the words that may replace it.
        padding_words: The tokens that may precede and follow the text.
        max_perturbed: The fraction of words with an edit, and that with a synonym, or `None`.
    """

    allows_edits: bool = False
    allows_respelling: bool = False
    get_synonyms: Callable[[str], Sequence[str]] | None = None
    padding_words: Collection[str] = ()
    max_perturbed: float | None = None

    def get_max_changes(self, word_count: int) -> int:
        """Return the limit on edits, and that on synonyms, rounded as `ThreatModel` does."""
        if self.max_perturbed is None:
            return word_count
        return max(1, math.floor(self.max_perturbed * word_count + 1e-9))

    def can_align(self, original: Text, text: Text) -> bool:
        """Check a text in time linear in the two lengths.

        Args:
            original: The unperturbed text.
            text: The perturbed text.

        Returns:
            Whether the allowed changes transform `original` into `text`.
        """
        old_parts, new_parts = get_parts(original), get_parts(text)
        if len(old_parts) != len(new_parts):
            return False
        if self.allows_respelling:
            old_run, new_run = (
                max(map(word_matching.get_max_mark_run, parts)) for parts in (old_parts, new_parts)
            )
            if new_run > old_run + MAX_MARK_COUNT:
                return False
        segmented = list(map(split_segments, old_parts))
        max_changes = self.get_max_changes(sum(len(segments) // 2 for segments in segmented))
        states = {_State()}
        for segments, part in zip(segmented, new_parts, strict=True):
            states = self._align_part(segments, part, states, max_changes)
        return bool(states)

    def _align_part(
        self, segments: list[str], text: str, states: set[_State], max_changes: int
    ) -> set[_State]:
        plain_segments = segments
        if self.allows_respelling:
            plain_segments = list(map(word_matching.remove_marks, segments))
            text = word_matching.remove_marks(word_matching.apply_overrides(text))
        starts = self._find_padding_lengths(text, 1)
        states = {
            state._replace(offset=length, padding_count=state.padding_count + count)
            for state in states
            for length, count in starts.items()
        }

        # In a repetitive text, the same word is tried at the same offset by many alignments.
        @cache
        def match_word(index: int, offset: int) -> list[tuple[int, int, int]]:
            spellings = {plain_segments[index]: 0}
            for synonym in self.get_synonyms(segments[index]) if self.get_synonyms else ():
                spellings.setdefault(synonym, 1)
            matches = self._match_spellings(spellings, text, offset)
            return [m for m in matches if not any(m[1:]) or (m[0], 0, 0) not in matches]

        first_indices: dict[str, int] = {}
        for index, segment in enumerate(plain_segments):
            if index % 2:
                match_at = partial(match_word, first_indices.setdefault(segments[index], index))
                states = _prune_states(_advance_states(states, match_at, max_changes))
            else:
                can_join = is_joinable(segments, index)
                states = {
                    _State(*state[:-1], end)
                    for state in states
                    for end in self._match_separator(segment, text, state.offset, can_join)
                }
            if not states:
                return states
        ends = self._find_padding_lengths(text, -1)
        return {
            state._replace(offset=0, padding_count=count)
            for state in states
            if (length := len(text) - state.offset) in ends
            and (count := state.padding_count + ends[length]) <= MAX_PADDING_WORDS
        }

    def _find_padding_lengths(self, text: str, direction: int) -> dict[int, int]:
        """Map the length of each padding at the start (1) or the end (-1) to its word count."""
        lengths, oriented = {0: 0}, text[::direction]
        for count, token in enumerate(islice(_TOKEN.finditer(oriented), MAX_PADDING_WORDS), 1):
            if token[0][::direction] not in self.padding_words:
                break
            lengths[token.end() + 1] = count
        return lengths

    def _match_separator(self, separator: str, text: str, offset: int, can_join: bool) -> set[int]:
        if self.allows_respelling:
            return word_matching.match_separator(separator, text, offset, can_join)
        return {offset + len(separator)} if text.startswith(separator, offset) else set()

    def _match_spellings(
        self, spellings: dict[str, int], text: str, offset: int
    ) -> set[tuple[int, int, int]]:
        """Return the end offset, the edit count and the synonym count of each match.

        `spellings` maps the word to 0 and its synonyms to 1, their cost in synonyms.
        """
        matches: set[tuple[int, int, int]] = set()
        for spelling, synonym_count in spellings.items():
            spelling_matches = self._match_spelling(spelling, text, offset)
            matches.update((end, edit_count, synonym_count) for end, edit_count in spelling_matches)
            # An exact, whole word needs no comparison with the remaining synonyms.
            if text.startswith(spelling + " ", offset):
                break
        return matches

    def _match_spelling(self, word: str, text: str, offset: int) -> set[tuple[int, int]]:
        if self.allows_respelling:
            return word_matching.match_respellings(word, text, offset, int(self.allows_edits))
        if self.allows_edits:
            return word_matching.match_edits(word, text, offset)
        return {(offset + len(word), 0)} if text.startswith(word, offset) else set()


def _advance_states(
    states: set[_State], match_at: Callable[[int], list[tuple[int, int, int]]], max_changes: int
) -> Iterator[_State]:
    for edit_count, synonym_count, padding_count, offset in states:
        for end, edit_cost, synonym_cost in match_at(offset):
            counts = edit_count + edit_cost, synonym_count + synonym_cost
            if max(counts) <= max_changes:
                yield _State(*counts, padding_count, end)


def _prune_states(states: Iterable[_State]) -> set[_State]:
    """Keep the cheapest states, without those that another at the same offset dominates."""
    kept: list[_State] = []
    previous_by_offset: dict[int, _State] = {}
    for state in sorted(set(states)):
        # The order ensures that the previous state has no more edits.
        previous = previous_by_offset.get(state.offset)
        if (
            previous is None
            or state.synonym_count < previous.synonym_count
            or state.padding_count < previous.padding_count
        ):
            previous_by_offset[state.offset] = state
            kept.append(state)
    return set(kept[:_MAX_STATE_COUNT])
