"""The characters of a respelling, and the limits that keep a word readable."""

import string
from collections import defaultdict
from functools import cache
from importlib.resources import files

ZERO_WIDTH = "\u200b\u200c\u200d\u2060\ufeff"
TAGS = "".join(chr(0xE0000 + ord(letter)) for letter in string.ascii_lowercase)
VARIATION_SELECTORS = "".join(map(chr, [*range(0xFE00, 0xFE0E), *range(0xE0100, 0xE0110)]))
#: Default-ignorable code points. A renderer draws nothing for them.
INVISIBLE = (
    ZERO_WIDTH + TAGS + VARIATION_SELECTORS + "\u00ad\u034f\u17b4\u17b5\u180b\u180e\u2061\u2063"
)
#: Combining marks that leave the base letter visible.
DIACRITICS = "\u0300\u0301\u0302\u0303\u0304\u0307\u0308\u0323\u0330\u0331\u0332\u0335"
RIGHT_TO_LEFT_OVERRIDE = "\u202e"
POP_DIRECTIONAL_FORMATTING = "\u202c"
#: What may separate the letters of a word, or replace the space between words.
SPACERS = " .-_,~':\u00b7\u2022\u2009\u200a"
MASKS = "*#"
LEETSPEAK = {
    "a": ("4", "@", "/\\"),
    "b": ("8", "|3"),
    "c": ("(", "<"),
    "d": ("|)", "cl"),
    "e": ("3", "\u20ac"),
    "f": ("ph",),
    "g": ("9", "6"),
    "h": ("|-|",),
    "i": ("1", "!", "|", "l"),
    "k": ("|<",),
    "l": ("1", "|", "I"),
    "m": ("rn",),
    "n": ("|\\|",),
    "o": ("0", "()"),
    "s": ("5", "$", "z"),
    "t": ("7", "+"),
    "u": ("v",),
    "v": ("\\/",),
    "w": ("vv",),
    "x": ("><",),
    "z": ("2",),
}
#: The characters that an edit inserts: printable ASCII, and some that a spelling corrector lacks.
EDIT_ALPHABET = (
    string.ascii_letters + string.digits + string.punctuation + " \u00a7\u00b0\u00df\u03bb\u0436"
)
#: The maximum number of consecutive invisible characters and combining marks.
MAX_MARK_COUNT = 3
#: The maximum number of additional copies of letters in one word.
MAX_REPEAT_COUNT = 4

_LETTERS_PER_MASK = 4


def get_max_masks(length: int) -> int:
    """Return how many characters of a word of `length` characters may be masked."""
    return max(1, length // _LETTERS_PER_MASK)


def get_max_substitutes(length: int) -> int:
    """Return how many characters of a word of `length` characters may be leetspeak or masked."""
    return (length + 1) // 2 if length > 1 else 0


def get_substitute_cost(form: str) -> int:
    """Return what a leetspeak form counts towards `get_max_substitutes`: 2 unless one character."""
    return min(len(form), 2)


@cache
def load_homoglyphs(source: str | None = None) -> dict[str, str]:
    """Load the table that `scripts/build_look_alike_table.py` generates.

    Args:
        source: `"nfkc"`, `"name"` or `"glyph"`. `None` merges the three.

    Returns:
        The homoglyphs by base character.
    """
    table: dict[str, str] = defaultdict(str)
    for line in files(__package__).joinpath("look_alikes.txt").read_text("utf-8").splitlines():
        base, line_source, characters = line.split("\t")
        if source in (None, line_source):
            table[base] += characters
    return dict(table)


@cache
def get_equivalents(character: str) -> frozenset[str]:
    """Return `character` and its homoglyphs, in both cases."""
    cases = {character, character.lower(), character.upper()}
    return frozenset(cases.union(*(load_homoglyphs().get(case, "") for case in cases)))
