"""Word-level differences between two texts."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import NamedTuple

import regex
from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from textattack_defenses.reporting.characters import find_homoglyph_indices, is_invisible

# Chinese and Japanese have no spaces, so each of their characters is a token.
_TOKEN_PATTERN = regex.compile(r"(?V1s)[[\w\p{Cf}]--[\p{Han}\p{Hiragana}\p{Katakana}]]+|.")
_MIN_PADDING_LENGTH = 200
# The cost of approximate matching grows with the square of the pattern's length.
_MAX_PATTERN_LENGTH = 500
# Above this fraction of new words, interleaved deletions and insertions are unreadable.
_MAX_REPLACED_FRACTION = 0.4


class Edit(NamedTuple):
    """The replacement of one span of a text.

    Args:
        start: The index of the first replaced character in the old text.
        end: The index after the last replaced character.
        replacement: The inserted text.
    """

    start: int
    end: int
    replacement: str


def compute_edits(old_text: str, new_text: str) -> list[Edit]:
    """Compute the token edits that transform one text into another.

    Args:
        old_text: The text before the edits.
        new_text: The text after the edits.

    Returns:
        Non-overlapping edits in text order, with adjacent ones merged.
    """
    old_tokens, new_tokens = _TOKEN_PATTERN.findall(old_text), _TOKEN_PATTERN.findall(new_text)
    offsets = [0, *accumulate(map(len, old_tokens))]
    # With the hint, the time grows with the edit count instead of the square of the length.
    opcodes = Levenshtein.opcodes(old_tokens, new_tokens, score_hint=32)
    groups = groupby(opcodes, lambda opcode: opcode.tag != "equal")
    edits = []
    for group in (list(group) for is_changed, group in groups if is_changed):
        replacement = "".join(new_tokens[group[0].dest_start : group[-1].dest_end])
        edits.append(Edit(offsets[group[0].src_start], offsets[group[-1].src_end], replacement))
    return edits


def compute_padded_edits(old_text: str, new_text: str) -> list[Edit]:
    """Compute edits as `compute_edits` does, but keep long padding in one edit on each side.

    A minimal edit script would match the spaces and common words of `old_text` inside the padding.

    Args:
        old_text: The text before the edits.
        new_text: The text after the edits.

    Returns:
        Non-overlapping edits in text order.
    """
    if not old_text or len(new_text) < len(old_text) + _MIN_PADDING_LENGTH:
        return compute_edits(old_text, new_text)
    start, end = _find_message_span(old_text, new_text)
    edits = [
        Edit(0, 0, new_text[:start]),
        *compute_edits(old_text, new_text[start:end]),
        Edit(len(old_text), len(old_text), new_text[end:]),
    ]
    return [edit for edit in edits if edit.replacement or edit.start < edit.end]


def is_rewrite(new_text: str, edits: Iterable[Edit]) -> bool:
    """Check whether edits replace a text, rather than some of its words.

    Args:
        new_text: The text after the edits.
        edits: The result of `compute_edits`.

    Returns:
        True if the edits insert more than 40% of the words of `new_text`.
    """
    inserted_count = sum(_count_words(edit.replacement) for edit in edits)
    return inserted_count > _MAX_REPLACED_FRACTION * _count_words(new_text)


def _count_words(text: str) -> int:
    return sum(any(map(str.isalnum, token)) for token in _TOKEN_PATTERN.findall(text))


def _find_message_span(message: str, text: str) -> tuple[int, int]:
    """Find the words of `text` that best match `message`, or else return the whole span."""
    if (start := text.find(message)) >= 0:
        return start, start + len(message)
    if len(message) > _MAX_PATTERN_LENGTH:
        return 0, len(text)
    indices = [index for index, character in enumerate(text) if not is_invisible(character)]
    pattern, visible_text = (
        "".join(unicodedata.normalize("NFKD", character)[0].lower()[0] for character in characters)
        for characters in (message, [text[index] for index in indices])
    )
    match = fuzz.partial_ratio_alignment(pattern, visible_text)
    if match is None or match.dest_start >= match.dest_end:
        return 0, len(text)
    end = text.find(" ", indices[match.dest_end - 1])
    return text.rfind(" ", 0, indices[match.dest_start] + 1) + 1, len(text) if end < 0 else end


def find_inserted_homoglyphs(old_text: str, edits: Iterable[Edit]) -> Iterator[int]:
    """Find the homoglyphs that edits insert into a text.

    Args:
        old_text: The text before the edits.
        edits: The result of `compute_edits`.

    Yields:
        Indices into the edited text.
    """
    shift = 0
    for start, end, replacement in edits:
        original = old_text[start:end]
        # An edit that replaces no letter is compared with the surrounding words.
        if not any(map(str.isalpha, original)):
            original = old_text[max(0, start - 40) : end + 40]
        for index in find_homoglyph_indices(replacement, original):
            yield start + shift + index
        shift += len(replacement) - (end - start)
