"""Word tokenization, and word replacement that preserves every other character."""

import re
from collections.abc import Mapping, Sequence

import regex

from textattack_defenses.text.pairs import Text, get_parts, join_parts

# Letters, digits and accents, joined across an apostrophe, a hyphen or an invisible character.
_WORD = regex.compile(r"([\p{L}\p{N}\p{M}]+(?:[-'\u2019\p{Cf}][\p{L}\p{N}\p{M}]+)*)")
# The same for ASCII text, at three times the speed.
_ASCII_WORD = re.compile(r"([A-Za-z0-9]+(?:[-'][A-Za-z0-9]+)*)")


def _get_word_pattern(text: str) -> re.Pattern[str] | regex.Pattern[str]:
    return _ASCII_WORD if text.isascii() else _WORD


def split_words(text: Text) -> list[str]:
    """Split a text into words.

    Args:
        text: A single text or a pair.

    Returns:
        The words of all parts, in order.
    """
    joined = text if isinstance(text, str) else " ".join(text)
    return _get_word_pattern(joined).findall(joined)


def split_lowercase_words(text: Text) -> list[str]:
    """Convert a text to lower case and split it into words.

    Args:
        text: A single text or a pair.

    Returns:
        The words of all parts, in order.
    """
    return split_words(" ".join(get_parts(text)).lower())


def is_word(text: str) -> bool:
    """Test whether a string is exactly one word.

    Args:
        text: The string.

    Returns:
        True if tokenization would return it unchanged.
    """
    return _WORD.fullmatch(text) is not None


def match_case(replacement: str, word: str) -> str:
    """Apply a word's capitalization to its replacement.

    Args:
        replacement: The new word.
        word: The word that it replaces.

    Returns:
        `replacement` in upper case, capitalized or unchanged.
    """
    if not word[:1].isupper():
        return replacement
    if len(word) > 1 and word.isupper():
        return replacement.upper()
    return replacement[:1].upper() + replacement[1:]


class TokenizedText:
    """A text split into words and separators. Word indices continue across the parts of a pair.

    Args:
        text: A single text or a pair.
    """

    def __init__(self, text: Text) -> None:
        self.text = text
        self._pieces = [_get_word_pattern(part).split(part) for part in get_parts(text)]
        self.words: list[str] = [word for pieces in self._pieces for word in pieces[1::2]]

    def __len__(self) -> int:
        return len(self.words)

    def join_words(self, words: Sequence[str]) -> Text:
        """Rebuild the text from new words and the original separators.

        Args:
            words: One string per original word.

        Returns:
            The new text.
        """
        parts, start = [], 0
        for pieces in self._pieces:
            end = start + len(pieces) // 2
            new_pieces = pieces.copy()
            new_pieces[1::2] = words[start:end]
            parts.append("".join(new_pieces))
            start = end
        return join_parts(parts)

    def replace(self, replacements: Mapping[int, str]) -> Text:
        """Replace some words, keeping the capitalization of each original.

        Args:
            replacements: The new words by word index.

        Returns:
            The new text.
        """
        words = self.words.copy()
        for index, replacement in replacements.items():
            words[index] = match_case(replacement, words[index])
        return self.join_words(words)
