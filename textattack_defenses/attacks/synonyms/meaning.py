"""A filter for the replacements that would change a word's meaning. Its word lists are English."""

import lzma
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from textattack_defenses.neural.encoders.sentence_encoder import SentenceEncoder, Vectors
from textattack_defenses.neural.host_kernels import HostKernels
from textattack_defenses.text.negation import is_contradiction, is_negator
from textattack_defenses.text.stopwords import load_stopwords

#: Pairs of WordNet 3.0 antonyms with their inflections. See `lexicon/WORDNET_LICENSE`.
ANTONYM_PATH = Path(__file__).with_name("antonyms.txt.xz")

_MIN_SIMILARITY = 0.45
# The polarity axis is the mean difference of these pairs, whose mean polarities are 1 and -1.
_POLARITY_PAIRS = (
    *(("good", "bad"), ("excellent", "terrible"), ("wonderful", "awful"), ("love", "hate")),
    *(("best", "worst"), ("beautiful", "ugly"), ("fascinating", "boring"), ("happy", "sad")),
    *(("smart", "stupid"), ("success", "failure"), ("strong", "weak"), ("praise", "blame")),
    *(("charming", "annoying"), ("vivid", "dull"), ("improves", "worsens"), ("gain", "loss")),
)
# The maximum difference of polarity, and that between words of opposite signs.
_MAX_POLARITY_CHANGE, _MAX_OPPOSITE_POLARITY_CHANGE = 1.0, 0.6
_MAX_CACHED_WORD_COUNT = 50_000


@cache
def _load_antonyms() -> frozenset[tuple[str, ...]]:
    lines = lzma.decompress(ANTONYM_PATH.read_bytes()).decode().splitlines()
    pairs = [tuple(line.split()) for line in lines]
    return frozenset([*pairs, *(pair[::-1] for pair in pairs)])


def is_opposite(word: str, replacement: str) -> bool:
    """Check whether a replacement negates a word.

    Args:
        word: A lower-case word.
        replacement: Another.

    Returns:
        True for WordNet antonyms, for a negative affix, and if either word is a negator.
    """
    return (
        (word, replacement) in _load_antonyms()
        or is_negator(word)
        or is_negator(replacement)
        or is_contradiction(word, replacement)
    )


class MeaningFilter:
    """Keeps the content words that are similar to a word, have its polarity, and do not negate it.

    Args:
        encoder: The encoder of single words.
    """

    def __init__(self, encoder: SentenceEncoder) -> None:
        self._encoder = encoder
        self._vectors: dict[str, Vectors] = {}
        positive, negative = (
            encoder(words).mean(0) for words in zip(*_POLARITY_PAIRS, strict=True)
        )
        difference = positive - negative
        self._origin = (positive + negative) / 2
        self._axis = 2 * difference / max(float(difference @ difference), 1e-12)

    def filter_candidates(
        self, words: Sequence[str], candidates: Sequence[Sequence[str]]
    ) -> list[list[str]]:
        """Filter the replacements of several words.

        Args:
            words: The original words.
            candidates: The replacements of each.

        Returns:
            For each word, the distinct lower-case replacements that pass, in their original order.
        """
        rows, stopwords = [], load_stopwords()
        for word, replacements in zip(map(str.lower, words), candidates, strict=True):
            distinct = dict.fromkeys(map(str.lower, replacements))
            distinct.pop(word, None)
            rows.append([word, *(other for other in distinct if other not in stopwords)])
        if len(self._vectors) > _MAX_CACHED_WORD_COUNT:
            self._vectors = {}
        vectors = self._vectors
        if missing := sorted({word for row in rows for word in row} - vectors.keys()):
            with HostKernels():
                vectors.update(zip(missing, self._encoder(missing), strict=True))
        return [self._filter_row(row, np.array([vectors[word] for word in row])) for row in rows]

    def _filter_row(self, row: list[str], vectors: Vectors) -> list[str]:
        """Compare the words of `row` with its first."""
        polarities = (vectors - self._origin) @ self._axis
        has_same_sign = polarities * polarities[0] >= 0
        limits = np.where(has_same_sign, _MAX_POLARITY_CHANGE, _MAX_OPPOSITE_POLARITY_CHANGE)
        is_kept = (vectors @ vectors[0] >= _MIN_SIMILARITY) & (
            np.abs(polarities - polarities[0]) <= limits
        )
        pairs = zip(row[1:], is_kept[1:], strict=True)
        return [word for word, is_similar in pairs if is_similar and not is_opposite(row[0], word)]
