"""The channel model: the letters that characters may stand for, and the cost of each operation.

A cost is a negative log probability, in nats.
"""

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import regex

from textattack_defenses.normalization.homoglyphs import find_latin_forms

#: The length from which a span is treated as joined text, which may have an unknown word anywhere.
MIN_JOINED_LENGTH = 18


class Context(Enum):
    """The kind of text around a span, which determines the prior probability of a repair."""

    CLEAN = auto()
    NOISY = auto()
    FOREIGN = auto()


class Operation(NamedTuple):
    """One kind of change to a word.

    Attributes:
        flag: The bit that records the operation in a set of flags.
        first_cost: The cost of its first use in a span.
        next_cost: The cost of each later use, which is lower because writers repeat a technique.
    """

    flag: int
    first_cost: float
    next_cost: float

    def get_cost(self, flags: int) -> float:
        """Return the cost of one use.

        Args:
            flags: The operations that the span has used so far.

        Returns:
            The cost.
        """
        return self.next_cost if flags & self.flag else self.first_cost


IDENTITY = Operation(0, 0.0, 0.0)
HOMOGLYPH = Operation(1, 3.0, 0.2)
LEETSPEAK = Operation(2, 3.0, 0.8)
MASK = Operation(4, 3.5, 2.0)
SEPARATOR = Operation(8, 5.5, 0.4)
JOIN = Operation(16, 6.0, 1.0)
REPEAT = Operation(32, 4.0, 1.0)
INSERTION = Operation(64, 9.0, 4.5)
EDIT = Operation(128, 9.5, 7.5)
ALL_FLAGS = 255
#: The operations that also occur in honest misspellings.
TYPO_FLAGS = JOIN.flag | REPEAT.flag | INSERTION.flag | EDIT.flag
#: The operations after which the characters do not determine the word.
GUESS_FLAGS = MASK.flag | INSERTION.flag | EDIT.flag
LOSSY_FLAGS = GUESS_FLAGS | REPEAT.flag


class Reading(NamedTuple):
    """One interpretation of the characters at an index.

    Attributes:
        letters: The lower-case letters that they stand for.
        length: The number of characters.
        operation: The operation that produces them from `letters`.
        extra_cost: The cost in addition to that of `operation`.
    """

    letters: str
    length: int
    operation: Operation
    extra_cost: float


# The spellings of each letter, separated by spaces.
_LEETSPEAK_ALPHABET = {
    "a": r"4 @ ^ /\ /-\ /_\ ",
    "b": r"8 |3 13 !3 |8",
    "c": r"( < [ {",
    "d": r"|) |] [) |> <|",
    "e": r"3 & [-",
    "f": r"|= /=",
    "g": r"6 9 (_+",
    "h": r"# |-| ]-[ }{ [-] )-( (-) /-/ |~|",
    "i": r"1 ! | ] / ;",
    "j": r"_| _/",
    "k": r"|< |{ 1< |(",
    "l": r"|_ 1_",
    "m": r"|\/| /\/\ |v| ^^ (v) [v] /v\ ",
    "n": r"|\| /\/ [\] /|/ ^/",
    "o": r"0 () [] {} <>",
    "p": r"|o |* |^",
    "q": r"(_,) 0_",
    "r": r"|2 12 /2 |?",
    "s": r"5 $",
    "t": r"7 + '][' -|-",
    "u": r"|_| (_) \_/",
    "v": r"\/",
    "w": r"\/\/ \^/ \|/ |/\| \v/",
    "x": r"% >< )(",
    "y": r"`/ '/",
    "z": r"2 7_ -/_",
}
_SECOND_READINGS = dict(zip("124679@!|&/;", "lrhblqollalj", strict=True))
# For each spelling, its letters in descending order of probability.
_LEETSPEAK = {
    spelling: letter + _SECOND_READINGS.get(spelling, "")
    for letter, spellings in _LEETSPEAK_ALPHABET.items()
    for spelling in spellings.split()
}
_SIMILAR_LETTERS = {"l": "i", "i": "ly", "v": "u", "z": "s", "k": "c", "y": "i", "q": "g"}
_LETTER_PAIRS = {"rn": "m", "vv": "w", "uu": "w", "cl": "d", "ph": "f"}
_LETTER_SUBSTITUTION_COST = 3.5
_ALTERNATIVE_COST = 0.5
_SPELLINGS = _LEETSPEAK | _SIMILAR_LETTERS | _LETTER_PAIRS
_SEQUENCES = {
    first: [spelling for spelling in _SPELLINGS if spelling[0] == first and len(spelling) > 1]
    for first in {spelling[0] for spelling in _SPELLINGS}
}
_SYMBOL = regex.compile(r"[\p{S}\p{Co}\p{Cn}\u2022\u00b7#%&@?_]")
_MASK_CHARACTERS = "*\u2217\u204e\u2731\uff0a"


def find_readings(span: str, index: int) -> tuple[Reading, ...]:
    """Find the readings that start at an index.

    Args:
        span: The text.
        index: The index of the first character.

    Returns:
        The readings, with the most likely one-character reading first.
    """
    readings = _find_character_readings(span[index])
    for spelling in _SEQUENCES.get(span[index].lower(), ()):
        if span[index : index + len(spelling)].lower() == spelling:
            readings += _read_spelling(spelling)
    return readings


@lru_cache(2**14)
def get_mask_cost(character: str) -> float | None:
    """Return the cost, in addition to that of `MASK`, of reading a character as any letter.

    Args:
        character: The character.

    Returns:
        The cost, or None for whitespace and ASCII letters.
    """
    if character.isspace() or (character.isascii() and character.isalpha()):
        return None
    if character in _MASK_CHARACTERS:
        return 0.0
    if character.isalpha():
        return 3.5 if find_latin_forms(character) else 1.5
    return 2.0 if _SYMBOL.match(character) else 4.0


def get_symbol_cost(character: str) -> float:
    """Return the cost of copying a character that is neither a letter nor a digit.

    Args:
        character: The character.

    Returns:
        The cost, which is lowest for punctuation and highest for a symbol that depicts a letter.
    """
    if character.isspace() or character in ".,!?'\"-:;()_":
        return 0.3
    return 2.0 if character.isascii() or not find_latin_forms(character) else 4.5


def _read_spelling(spelling: str) -> tuple[Reading, ...]:
    base_cost = _LETTER_SUBSTITUTION_COST if spelling.isalpha() else 0.0
    return tuple(
        Reading(letter, len(spelling), LEETSPEAK, base_cost + rank * _ALTERNATIVE_COST)
        for rank, letter in enumerate(_SPELLINGS.get(spelling, ""))
    )


@lru_cache(2**14)
def _find_character_readings(character: str) -> tuple[Reading, ...]:
    if character in "'\u2019":
        return (Reading("'", 1, IDENTITY, 0.0),)
    lower = character.lower()
    identity = (Reading(lower, 1, IDENTITY, 0.0),) if character.isalpha() else ()
    if character == "I":
        return (*identity, Reading("l", 1, HOMOGLYPH, 0.5))
    if character.isascii():
        return identity + _read_spelling(lower)
    forms = [
        _LEETSPEAK.get(form, form)[0] if form.isdigit() else form
        for form in find_latin_forms(character)
    ]
    homoglyphs = (
        Reading(form, 1, HOMOGLYPH, rank * _ALTERNATIVE_COST) for rank, form in enumerate(forms)
    )
    return (*homoglyphs, *identity)
