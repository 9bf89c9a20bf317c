"""Homoglyphs and leetspeak: characters that resemble Latin letters."""

import unicodedata

import regex

_CYRILLIC_HOMOGLYPHS = "\u0430\u0441\u0435\u0456\u0458\u043e\u0440\u0455\u0445\u0443"
#: The closest homoglyph of each Latin letter that has one.
HOMOGLYPHS = dict(zip("aceijopsxy", _CYRILLIC_HOMOGLYPHS, strict=True))

# More Cyrillic, then Greek, then phonetic letters. Some resemble Latin only in upper case.
_OTHER_HOMOGLYPHS = (
    "\u0432\u0501\u04bb\u043d\u043a\u04cf\u043c\u051b\u0442\u051d"
    "\u03b1\u03b2\u03f2\u03b5\u03b9\u03ba\u03bf\u03c1\u03c4\u03c5\u03bd\u03c7"
    "\u0251\u0261\u0131"
)
_OTHER_LATIN = "bdhhklmqtw" + "abceikoptuvx" + "agi"
_TO_LATIN = str.maketrans(_CYRILLIC_HOMOGLYPHS + _OTHER_HOMOGLYPHS, "aceijopsxy" + _OTHER_LATIN)
_NONSPACING = regex.compile(r"[\p{M}\p{Cf}]")
_LEETSPEAK_TABLES = [str.maketrans("01345789", f"o{letter}eastbg") for letter in "il"]


def decode_leetspeak(word: str) -> list[str]:
    """Replace digits with the letters that they resemble.

    Args:
        word: The word.

    Returns:
        Two decodings: with 1 as i, and with 1 as l.
    """
    return [word.translate(table) for table in _LEETSPEAK_TABLES]


def normalize_homoglyphs(word: str) -> str:
    """Convert a word to the plain Latin word that it resembles.

    Args:
        word: The word.

    Returns:
        The word in lower case, without accents and invisible characters, and with Latin letters for
        homoglyphs.
    """
    return _NONSPACING.sub("", unicodedata.normalize("NFKD", word)).lower().translate(_TO_LATIN)
