"""Recognition of a respelled or edited word at the start of a text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import OSA

from textattack_defenses.attacks.evasion import alphabets

_MARKS = re.compile(f"[{alphabets.INVISIBLE}{alphabets.DIACRITICS}]+")
_REVERSED_WORD = re.compile(
    f"{alphabets.RIGHT_TO_LEFT_OVERRIDE}([A-Za-z]+){alphabets.POP_DIRECTIONAL_FORMATTING}"
)
# The longest leetspeak form and a spacer.
_MAX_CELL_LENGTH = 4
# This bound makes matching linear. Exceeding it can only reject a text.
_MAX_STATE_COUNT = 128


class _State(NamedTuple):
    edit_count: int = 0
    repeat_count: int = 0
    substitute_count: int = 0
    mask_count: int = 0
    is_spaced: bool = False
    offset: int = 0

    def is_readable(self) -> bool:
        """Spacers exclude masks, and the combination of leetspeak and repeated letters."""
        is_distorted = self.mask_count or (self.substitute_count and self.repeat_count)
        return not (self.is_spaced and is_distorted)


def remove_marks(text: str) -> str:
    """Return `text` without invisible characters and diacritics."""
    return _MARKS.sub("", text)


def get_max_mark_run(text: str) -> int:
    """Return the length of the longest run of invisible characters and diacritics."""
    return max(map(len, _MARKS.findall(text)), default=0)


def apply_overrides(text: str) -> str:
    """Return `text` with each word under a right-to-left override in its display order."""
    return _REVERSED_WORD.sub(lambda match: match[1][::-1], text)


def is_single_edit(word: str, replacement: str) -> bool:
    """Check for one insertion, substitution, deletion or transposition of printable characters."""
    return (
        OSA.distance(word, replacement, score_cutoff=1) == 1
        and (len(word) > 1 or word in replacement)
        and all(map(str.isprintable, set(replacement) - set(word)))
    )


def match_edits(word: str, text: str, offset: int) -> set[tuple[int, int]]:
    """Match `word`, with at most one edit, at `offset`. Return each (end offset, edit count)."""
    end = offset + len(word)
    ends = range(end - 1, min(end + 1, len(text)) + 1)
    matches = {(end, 1) for end in ends if is_single_edit(word, text[offset:end])}
    return matches | {(end, 0)} if text.startswith(word, offset) else matches


def match_respellings(word: str, text: str, offset: int, max_edits: int) -> set[tuple[int, int]]:
    """Match a respelling of a word.

    Args:
        word: The word, without marks.
        text: The text, without marks.
        offset: Where the respelling starts in `text`.
        max_edits: 1 to allow a character edit in place of leetspeak and masks, or else 0.

    Returns:
        The end offset and the edit count of each match.
    """
    max_length = _MAX_CELL_LENGTH * (len(word) + alphabets.MAX_REPEAT_COUNT)
    matches = _match_prefix(word, text[offset : offset + max_length], max_edits)
    return {(offset + length, edit_count) for length, edit_count in matches}


@lru_cache(maxsize=2**12)
def _match_prefix(word: str, text: str, max_edits: int) -> frozenset[tuple[int, int]]:
    """Simulate a nondeterministic automaton, with one step per character of `word`."""
    states = {_State()}
    for index in range(len(word) + 1):
        editable = [s for s in states if s.edit_count < max_edits and not s.substitute_count]
        with_character = [
            state._replace(edit_count=1, offset=state.offset + 1)
            for state in editable
            if state.offset < len(text) and text[state.offset].isprintable()
        ]
        states.update(with_character)
        if index == len(word) or not states:
            break
        if index:
            states |= {
                state._replace(offset=state.offset + 1, is_spaced=True)
                for state in states
                if state.offset < len(text) and text[state.offset] in alphabets.SPACERS
            }
        states = {new for state in states for new in _consume_character(word, index, text, state)}
        if len(word) > 1:
            states.update(with_character, (state._replace(edit_count=1) for state in editable))
        states = set(filter(_State.is_readable, states))
        if len(states) > _MAX_STATE_COUNT:
            states = set(sorted(states)[:_MAX_STATE_COUNT])
    return frozenset((state.offset, state.edit_count) for state in states)


def _consume_character(word: str, index: int, text: str, state: _State) -> Iterator[_State]:
    character, offset = word[index], state.offset
    equivalents = alphabets.get_equivalents(character)
    # A repeated digit would change a number.
    max_repeats = alphabets.MAX_REPEAT_COUNT - state.repeat_count if character.isalpha() else 0
    for repeats, text_character in enumerate(text[offset : offset + max_repeats + 1]):
        if text_character not in equivalents:
            break
        yield state._replace(offset=offset + repeats + 1, repeat_count=state.repeat_count + repeats)
    max_count = alphabets.get_max_substitutes(len(word))
    if state.edit_count or state.substitute_count >= max_count:
        return
    for form in alphabets.LEETSPEAK.get(character.lower(), ()):
        count = state.substitute_count + alphabets.get_substitute_cost(form)
        if count <= max_count and text.startswith(form, offset):
            yield state._replace(offset=offset + len(form), substitute_count=count)
    if (
        0 < index < len(word) - 1
        and character.isalpha()
        and state.mask_count < alphabets.get_max_masks(len(word))
        and text.startswith(tuple(alphabets.MASKS), offset)
    ):
        count, masks = state.substitute_count + 1, state.mask_count + 1
        yield state._replace(offset=offset + 1, substitute_count=count, mask_count=masks)


def match_separator(separator: str, text: str, offset: int, can_join: bool) -> set[int]:
    """Match the characters between two words.

    Args:
        separator: The original characters, without marks.
        text: The text, without marks.
        offset: Where the separator starts in `text`.
        can_join: Whether a separator that is one space may be removed or replaced by a spacer.

    Returns:
        The end offset of each match.
    """
    actual_separator = text[offset : offset + len(separator)]
    if separator == " " and can_join:
        return (
            {offset, offset + 1}
            if actual_separator and actual_separator in alphabets.SPACERS
            else {offset}
        )
    is_match = len(actual_separator) == len(separator) and all(
        new in alphabets.get_equivalents(old)
        for old, new in zip(separator, actual_separator, strict=True)
    )
    return {offset + len(separator)} if is_match else set()
