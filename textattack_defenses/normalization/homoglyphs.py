"""The Latin letters that a non-ASCII character resembles, from Unicode's names and TR39 data."""

import unicodedata
from contextlib import suppress
from functools import lru_cache

import disarm
import regex

_CACHE_SIZE = 2**14
_STYLE_TAGS = ("<font>", "<wide>", "<circle>")
# "LATIN LETTER SMALL CAPITAL A", "NEGATIVE SQUARED LATIN CAPITAL LETTER A", "... TURNED A".
_LATIN_NAME = regex.compile(
    r"(?:LATIN|MODIFIER LETTER|REGIONAL INDICATOR|TURNED|REVERSED|SCRIPT|DOUBLE-STRUCK)\b"
    r".*?\b([A-Z])(?: WITH .*| BAR| ROTUNDA)?$"
)
_ENCLOSED_NAME = regex.compile(r"(?:PARENTHESIZED|CIRCLED|SQUARED) LATIN \w+ LETTER ([A-Z])$")
# Mathematical Greek letters are styled too, but their plain form is not ASCII.
_STYLED_CANDIDATE = regex.compile(r"[\u2100-\u24ff\uff10-\uff5a\U0001d400-\U0001fbff]")
_EMOJI = regex.compile(r"\p{ExtPict}")
_SUPERFLUOUS_MARKS = regex.compile(
    r"(?<=[\p{Latin}\p{Cyrillic}\p{Greek}\p{ASCII}])[\p{Mn}\p{Me}]+|^\p{Mn}+"
)
_EXCESS_MARKS = regex.compile(r"(\p{M}{8})\p{M}+")
_GENERIC_MARKS = regex.compile(
    r"[\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20f0]+"
)
# TR39 lists only glyphs that are nearly identical. Decorative alphabets use looser ones.
_LOOSE_HOMOGLYPHS = {
    "a": "\u0434\u0414\u03bb\u0394\u5342\uff91\u0e04\u15e9\u20b3\u00aa",
    "b": "\u0431\u044a\u00df\u4e43\u0e52\u0e3f\u15f7\u10ea",
    "c": "\u00a9\u531a\u1455\u20b5\u03da\u0547",
    "d": "\u2202\u00f0\u0e54\u15ea",
    "e": "\u044d\u042d\u0437\u03be\u03a3\u03f5\u00a3\u4e47\u15f4\u2211\u0259",
    "f": "\u5343\u0493\u20a3\u15b4\u03dd\u0166",
    "g": "\u20b2\u13b6\u0581\ufeee",
    "h": "\u5344\u3093\u0452\u157c\u0266",
    "i": "\u00a1\u4e28\uff89\u0e40\u00a6",
    "j": "\uff8c\u05df\u148d",
    "k": "\u049c\u30ba",
    "l": "\u3125\uff9a\u14aa\u00a3\u0285\u00a6",
    "m": "\u722a\u0e53\u15f0\u028d\u0d60",
    "n": "\u0438\u0418\u0439\u043b\u041f\u51e0\u5200\u0e20\u144e\u20a6\u03a0\u0e01",
    "o": "\u0444\u0424\u03c6\u03a6\u03a9\u3116\u306e\u0e4f\u00b0\u00ba\u25cb\u25cf\u2b55\u00a4",
    "p": "\u5369\uff71\u146d\u20b1\u05e7\u00b6",
    "q": "\u146b\u03d9",
    "r": "\u044f\u042f\u0413\u00ae\u5c3a\u1587",
    "s": "\u00a7\u4e02\u0e23\u1515\u20b4\u222b",
    "t": "\u2020\u3112\uff72\u0547\u271d",
    "u": "\u0446\u0426\u3129\u0e22\u144c\u00b5",
    "v": "\u221a\u142f\u05e9",
    "w": "\u0428\u0429\u03c8\u5c71\u0e2c\u15ef",
    "x": "\u0436\u0416\u4e42\uff92\u05d0\u00d7\u274c",
    "y": "\u0447\u0427\u03c8\u311a\uff98\u05e5\u028e",
    "z": "\u4e59\u03b6\u1614",
}


def fold_styled_characters(text: str) -> str:
    """Convert styled, full-width and enclosed letters and digits to ASCII.

    Superscripts, fractions and unit symbols are unchanged, because their form has a meaning.

    Args:
        text: The text.

    Returns:
        A text of the same length.
    """
    return _STYLED_CANDIDATE.sub(lambda match: _fold_styled_character(match[0]), text)


def remove_marks(text: str) -> str:
    """Compose accented letters, and remove the combining marks that then remain on them.

    Args:
        text: The text.

    Returns:
        The text in NFC. The vowel signs of other scripts are kept on their own letters.
    """
    # Unicode normalization is quadratic in the length of a run of marks.
    composed = unicodedata.normalize("NFC", _EXCESS_MARKS.sub(r"\1", text))
    return _GENERIC_MARKS.sub("", _SUPERFLUOUS_MARKS.sub("", composed))


@lru_cache(_CACHE_SIZE)
def find_latin_forms(character: str) -> tuple[str, ...]:
    """Find the ASCII strings that a character resembles.

    Args:
        character: One non-ASCII character.

    Returns:
        Lower-case letters or digits, the most likely first. Empty if there are none.
    """
    name = unicodedata.name(character, "")
    base = "".join(c for c in unicodedata.normalize("NFKD", character) if c.isalnum())
    forms = [base, match[1] if (match := _LATIN_NAME.search(name)) else ""]
    variants = [character, base]
    with suppress(KeyError):
        variants.append(unicodedata.lookup(name.partition(" WITH ")[0]))
    for variant in filter(None, [*variants, *(variant.swapcase() for variant in variants)]):
        # The TR39 prototypes of "m" and "I" are "rn" and "l".
        prototype = disarm.normalize_confusables(variant).replace("rn", "m")
        forms += [prototype, {"l": "i", "I": "l"}.get(prototype, "")]
        forms += [letter for letter, glyphs in _LOOSE_HOMOGLYPHS.items() if variant in glyphs]
    if name.partition("LETTER ")[2] in ("AE", "SHARP S") or "LIGATURE OE" in name:
        forms += ["ss"] if "SHARP" in name else [name[-2:], name[-2], "e"]
    return tuple(dict.fromkeys(form.lower() for form in forms if form.isascii() and form.isalnum()))


@lru_cache(_CACHE_SIZE)
def _fold_styled_character(character: str) -> str:
    if _EMOJI.match(character):
        return character
    plain = unicodedata.normalize("NFKC", character)
    if unicodedata.decomposition(character).startswith(_STYLE_TAGS):
        return plain if len(plain) == 1 and plain.isascii() and plain.isalnum() else character
    match = _ENCLOSED_NAME.search(unicodedata.name(character, ""))
    return match[1].lower() if match else character
