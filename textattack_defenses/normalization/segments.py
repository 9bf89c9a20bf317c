"""A decoded word in a span, and the constraints that every decoding must satisfy."""

import math
from itertools import groupby
from typing import NamedTuple

import regex

from textattack_defenses.normalization import channel
from textattack_defenses.normalization.channel import Context
from textattack_defenses.normalization.homoglyphs import find_latin_forms
from textattack_defenses.normalization.spelling import get_repair_cost
from textattack_defenses.normalization.vocabulary import Vocabulary
from textattack_defenses.text.quantities import is_quantity_word

_CONTENT_WORD_COST = 8.0
_ABBREVIATION_COST = 3.0
_MAX_SHORT_WORD_COST = 11.5
_MAX_LENGTH_RATIO = 1.7
_MAX_SHORT_WORD_LENGTH = 4
# "a 5 k run", "b = c" and "a + b" are notation, but "a + b + c" has the form of a spaced word.
_NOTATION = regex.compile(r"[aA] \d [a-z]|.* [=<>] [\w].*|\w [^\w\s] \w")
_DETACHED_CHARACTER = regex.compile(r"[\s.,;:?\"\u2026\p{ExtPict}\p{EMod}\ufe0f]")


class Segment(NamedTuple):
    """A word in a span.

    Attributes:
        start: The index of its first character.
        end: The index after its last character.
        word: The decoded word in lower case, or "" for a number or unknown word that is copied.
        flags: The operations that were reversed.
    """

    start: int
    end: int
    word: str
    flags: int


def get_segment_cost(
    span: str, segment: Segment, vocabulary: Vocabulary, context: Context
) -> float:
    """Return the source model's cost of a decoded word.

    Args:
        span: The text that `segment` indexes.
        segment: A word of the vocabulary's trie.
        vocabulary: The source model.
        context: The kind of text around the span.

    Returns:
        The cost, which is infinite if the characters must not be read as this word.
    """
    start, end, word, flags = segment
    cost = vocabulary.trie.word_costs[word]
    source = span[start:end]
    is_abbreviation = (
        word not in ("a", "i") if len(word) == 1 else len(word) == 2 and cost > _CONTENT_WORD_COST
    )
    if not flags:
        return cost + _ABBREVIATION_COST * (is_abbreviation and not source.isupper())
    is_bracketed = source.startswith("(") and span.startswith(")", end)
    is_number = source.replace(" ", "").isdecimal() and (
        " " in source or len(span) < channel.MIN_JOINED_LENGTH
    )
    if is_bracketed or is_number or _drops_edge(source, word):
        return math.inf
    if len(word) < _MAX_SHORT_WORD_LENGTH and _NOTATION.fullmatch(source):
        return math.inf
    if context is not Context.NOISY and _requires_noisy_context(source, segment, cost):
        return math.inf
    if flags & channel.GUESS_FLAGS and not _is_supported_guess(source, segment, vocabulary):
        return math.inf
    if flags & channel.LOSSY_FLAGS:
        cost = get_repair_cost(word, vocabulary)
    return cost + _ABBREVIATION_COST * is_abbreviation


def _drops_edge(source: str, word: str) -> bool:
    """Test whether a repair deletes a neighbouring number, emoji or punctuation mark."""
    if source[-1].isdecimal():
        return source[:-1].lower() == word
    edges = (edge for edge in (source[0], source[-1]) if _DETACHED_CHARACTER.match(edge))
    return any(edge.isascii() or not find_latin_forms(edge) for edge in edges)


def _requires_noisy_context(source: str, segment: Segment, word_cost: float) -> bool:
    """Test whether the source is an abbreviation or a code, unless nearby words are obfuscated."""
    _, _, word, flags = segment
    if len(word) == 1 or (len(word) == 2 and flags & channel.SEPARATOR.flag):
        return True
    digit_count = sum(map(str.isdecimal, source))
    if not digit_count:
        return False
    letter_count = sum(map(str.isalpha, source))
    is_short = len(word) <= _MAX_SHORT_WORD_LENGTH
    if is_short and word_cost > _MAX_SHORT_WORD_COST:
        return True
    if flags & channel.GUESS_FLAGS:
        return digit_count > 1 and (is_short or digit_count >= letter_count)
    return bool(flags & channel.REPEAT.flag) and not letter_count


def _is_supported_guess(source: str, segment: Segment, vocabulary: Vocabulary) -> bool:
    """Test whether enough of the word remains in the source to reverse masks and edits."""
    _, _, word, flags = segment
    if word in vocabulary.negative_words:
        return False
    if len(word) <= _MAX_SHORT_WORD_LENGTH and word != "one" and is_quantity_word(word, False):
        # A guess between "mg" and "mcg" could change a dose.
        return False
    if flags & channel.MASK.flag and 2 * source.count("*") > len(word):
        # Frequency alone would read "f***" as "from".
        return word in vocabulary.saliences and any(map(str.isalpha, source))
    letters = list(filter(str.isalpha, source))
    is_spaced = " " in source and "*" not in source
    if len(letters) < (_MAX_SHORT_WORD_LENGTH if is_spaced else 1):
        return False
    unreadable_count = sum(
        not letter.isascii() and not find_latin_forms(letter) for letter in letters
    )
    if 2 * unreadable_count > len(word):
        return False
    if not flags & channel.INSERTION.flag:
        return True
    run_count = sum(character.isalnum() for character, _ in groupby(source.lower()))
    return run_count <= _MAX_LENGTH_RATIO * len(word)
