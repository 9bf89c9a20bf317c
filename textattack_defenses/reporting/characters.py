"""Detection and escaping of invisible characters and homoglyphs."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import regex

_INVISIBLE_CHARACTERS = r"\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800"
_INVISIBLE_IN_NAME = regex.compile(rf"(?! )[{_INVISIBLE_CHARACTERS}]")
_INVISIBLE_IN_TEXT = regex.compile(rf"(?![ \t\n]|\r\n)[{_INVISIBLE_CHARACTERS}]")
_WORD_PATTERN = regex.compile(r"\p{L}+")
_CONFUSABLE_SCRIPTS = ("LATIN", "CYRILLIC", "GREEK")


def format_code_point(character: str) -> str:
    """Format a character's code point.

    Args:
        character: A single character.

    Returns:
        The code point in Unicode notation, such as `U+200B`.
    """
    return f"U+{ord(character):04X}"


def escape_invisible_characters(name: str) -> str:
    """Replace each invisible character with its code point in brackets.

    Args:
        name: A name or message to display.

    Returns:
        A single line, since line breaks are escaped too.
    """
    return _INVISIBLE_IN_NAME.sub(lambda match: f"[{format_code_point(match[0])}]", name)


def is_invisible(character: str) -> bool:
    """Check whether a character has no glyph.

    Args:
        character: A single character.

    Returns:
        True for control, format and separator characters, except for the ASCII space.
    """
    return _INVISIBLE_IN_NAME.match(character) is not None


def find_suspicious_indices(text: str) -> Iterator[int]:
    """Find invisible characters, and foreign letters in words that mix confusable scripts.

    Args:
        text: The text to scan. Tabs and line breaks do not count as invisible.

    Yields:
        Indices into `text`, unsorted. In a mixed word, every confusable script is foreign except
        for the one that is most frequent in `text`.
    """
    if text.isascii() and text.isprintable():
        return
    yield from (match.start() for match in _INVISIBLE_IN_TEXT.finditer(text))
    script_counts = Counter(map(_get_script, text))
    for word in _WORD_PATTERN.finditer(text):
        scripts = dict(enumerate(map(_get_script, word[0]), word.start()))
        mixed_scripts = [script for script in _CONFUSABLE_SCRIPTS if script in scripts.values()]
        if len(mixed_scripts) > 1:
            mixed_scripts.remove(max(mixed_scripts, key=script_counts.__getitem__))
            yield from (index for index, script in scripts.items() if script in mixed_scripts)


def find_homoglyph_indices(replacement: str, original: str) -> Iterator[int]:
    """Find the characters of a replacement whose script does not occur in the original.

    Args:
        replacement: The inserted text.
        original: The text that it replaces.

    Yields:
        Indices into `replacement`.
    """
    if replacement.isascii() and original.isascii():
        return
    original_groups = set(map(_get_script_group, original))
    for index, character in enumerate(replacement):
        is_neutral = character.isascii() and not character.isalpha()
        # Chinese characters, kana and emoji are not confusable, and mix with any script.
        is_wide = unicodedata.east_asian_width(character) == "W"
        if not (is_neutral or is_wide or _get_script_group(character) in original_groups):
            yield index


@lru_cache(maxsize=4096)
def _get_script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]


def _get_script_group(character: str) -> str:
    """Return the script, with a separate group for a to z and their accented forms."""
    base, *accents = list(unicodedata.normalize("NFD", character))
    is_basic_latin = base.isascii() and base.isalpha() and (bool(accents) or base == character)
    return "BASIC LATIN" if is_basic_latin else _get_script(character)
