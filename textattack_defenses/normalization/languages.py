"""Detection of passages in other languages, which must not be corrected to English."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import regex

from textattack_defenses.normalization.vocabulary import load_english_words

# `wordfreq` lists words in buckets: bucket n has the frequency 10 ** (-n / 100).
_BUCKET_COUNT = 480
_MIN_FREQUENCY_RATIO = 20
CONTEXT_RADIUS = 6
# Shorter strings are no evidence, because a divided word consists of them.
_WORD = regex.compile(r"[\p{L}\p{M}]{3,}|\P{Latin}{2}")
_MIN_FOREIGN_FRACTION = 0.25


def find_languages(word: str) -> tuple[str, ...]:
    """Find the languages in which a word is common, and much more so than in English.

    Args:
        word: The word in lower case.

    Returns:
        The language codes.
    """
    return _load_foreign_words().get(word, ())


def is_foreign_context(words: Sequence[str], index: int) -> bool:
    """Test whether the words around an index are in one language other than English.

    The test is local, so that a foreign sentence does not exempt the rest of a text from repair.

    Args:
        words: The lower-case words of a text.
        index: The index of the word.

    Returns:
        True if at least two of the nearby words, and a quarter of them, are in one such language.
    """
    context = set(words[max(0, index - CONTEXT_RADIUS) : index + CONTEXT_RADIUS + 1]) - {""}
    counts = Counter(code for word in context for code in find_languages(word))
    required_count = max(min(2, len(context)), _MIN_FOREIGN_FRACTION * len(context))
    return max(counts.values(), default=-1) >= required_count


@cache
def _load_foreign_words() -> dict[str, tuple[str, ...]]:
    import wordfreq

    english_frequencies = load_english_words()
    languages: dict[str, tuple[str, ...]] = {}
    for code, path in sorted(wordfreq.available_languages("small").items()):
        # Unlike `get_frequency_dict`, this does not keep every list in memory.
        for index, bucket in enumerate(wordfreq.read_cBpack(path)[:_BUCKET_COUNT]):
            max_english_frequency = 10 ** (-index / 100) / _MIN_FREQUENCY_RATIO
            for word in bucket:
                if english_frequencies.get(word, 0) < max_english_frequency and _WORD.fullmatch(
                    word
                ):
                    languages[word] = (*languages.get(word, ()), code)
    return languages
