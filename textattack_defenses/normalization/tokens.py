"""Classification of the whitespace-delimited tokens of a text."""

from typing import NamedTuple

import regex

from textattack_defenses.normalization.channel import SEPARATOR
from textattack_defenses.normalization.homoglyphs import fold_styled_characters, remove_marks
from textattack_defenses.normalization.invisible import remove_invisible_characters
from textattack_defenses.normalization.protection import is_protected_token
from textattack_defenses.normalization.spelling import read_letters
from textattack_defenses.normalization.vocabulary import MAX_WORD_LENGTH, Vocabulary
from textattack_defenses.text.quantities import is_quantity_word
from textattack_defenses.text.words import split_lowercase_words

_MAX_PARSED_LENGTH = 80
_MAX_LETTER_SPELLING_LENGTH = 4
_MAX_COMMON_COST = 13.0
_MIN_SUSPICIOUS_COST = 16.0
# Other punctuation may be leetspeak, as in "$ale", and so may "!" and "(" next to a short word.
_CORE = regex.compile(
    r"[\"'\u201c\u2018]*+(?|\(([\p{L}\p{N}]+)\)|(?:\((?=\p{Lu}|\p{L}{5}))?(.*?)(?:(?<=\p{L}{3})[!)]++)?)"
    r"[\"'.,:;?\u201d\u2019]*"
)
_ALTERNATING_CASE = regex.compile(
    r"\p{Ll}\p{Lu}(?:\p{Ll}\p{Lu})+\p{Ll}?|\p{Lu}(?:\p{Ll}\p{Lu}){2,}\p{Ll}"
)


class Token(NamedTuple):
    """A run of characters without whitespace.

    Attributes:
        text: The characters, without invisible ones and with styled letters in ASCII.
        core: `text` in lower case, without the surrounding punctuation.
        letters: The most likely letters of `core`, or "" if it cannot be a part of a word.
        is_folded: Whether `text` differs from the original.
        needs_repair: Whether it is neither a known word nor protected.
        is_suspicious: Whether it indicates that its neighbours are obfuscated too.
        is_letter: Whether it may be one letter of a spaced word.
    """

    text: str
    core: str
    letters: str
    is_folded: bool
    needs_repair: bool
    is_suspicious: bool
    is_letter: bool


def parse_token(original: str, vocabulary: Vocabulary) -> Token:
    """Apply the repairs that need no search to a token, and classify it.

    Args:
        original: A run of characters without whitespace.
        vocabulary: The known words.

    Returns:
        The token.
    """
    text = original
    if not (text.isascii() and text.isprintable()):
        text = fold_styled_characters(remove_invisible_characters(text))
    match = _CORE.fullmatch(text) if len(text) <= _MAX_PARSED_LENGTH else None
    word = match[1] if match else text
    core = word.lower().replace("\u2019", "'")
    is_known = vocabulary.is_known(core) or vocabulary.is_known(core.removesuffix("'s"))
    if vocabulary.get_english_cost(core) < _MAX_COMMON_COST and _ALTERNATING_CASE.fullmatch(word):
        text = text.lower()
    needs_repair = not (
        is_known
        or (len(core) < 2 and core.isascii())
        or is_protected_token(text)
        or (word.isalpha() and is_quantity_word(word, follows_quantity=False))
    )
    is_folded = text != original
    is_suspicious = is_folded or (needs_repair and _is_suspicious(word, vocabulary))
    letters = _read_fragment(core) if needs_repair or core.isalpha() else ""
    return Token(
        text, core, letters, is_folded, needs_repair, is_suspicious, _is_letter(text, word)
    )


def _read_fragment(core: str) -> str:
    if len(core) > MAX_WORD_LENGTH or core.endswith(("!", ")")) or not any(map(str.isalpha, core)):
        return ""
    letters, _, flags = read_letters(remove_marks(core))
    return "" if flags & SEPARATOR.flag else letters


def _is_suspicious(word: str, vocabulary: Vocabulary) -> bool:
    may_be_name = word.isascii() and word.isalpha() and not word.islower()
    if may_be_name or vocabulary.get_english_cost(word.lower()) < _MIN_SUSPICIOUS_COST:
        return False
    parts = split_lowercase_words(word.replace("-", " "))
    is_spaced = len(parts) > 2 and max(map(len, parts)) == 1
    return is_spaced or not all(part.isdecimal() or vocabulary.is_known(part) for part in parts)


def _is_letter(text: str, word: str) -> bool:
    if len(word[:1] + word[1:].rstrip("!)")) == 1:
        # Tokenized text has clitics such as "'s".
        return not text.startswith("'")
    if word.isascii() and (word.isalnum() or len(word) > _MAX_LETTER_SPELLING_LENGTH):
        return word in ("vv", "ph", "rn")
    return len(read_letters(remove_marks(word))[0]) <= 1
