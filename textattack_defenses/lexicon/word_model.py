"""An unsupervised word model with unigram, bigram and topic statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from textattack_defenses.lexicon.corpus import encode_corpus
from textattack_defenses.lexicon.frequencies import load_english_frequencies
from textattack_defenses.lexicon.topics import estimate_topics
from textattack_defenses.storage import read_arrays, read_json, write_json
from textattack_defenses.text.pairs import Text

IdArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]

#: The id of any word outside the vocabulary, and of a text boundary.
UNKNOWN_ID = 0

_UNKNOWN_PROBABILITY = 1e-10
# The general English prior has the weight of this many training words.
_PRIOR_WEIGHT = 100_000
# The count of a word at which its bigram estimates and the unigram prior have equal weight.
_PAIR_SMOOTHING = 50
_FULL_WEIGHT_CORPUS_SIZE = 1_000_000
# At most one in this many absent bigrams passes the hash filter.
_FILTER_SLOTS_PER_PAIR = 8
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ARRAY_NAMES = ("shares", "counts", "pairs", "pair_counts", "topic_lifts")


@dataclass(frozen=True, eq=False)
class WordModel:
    """Word probabilities and lifts.

    A lift is the ratio of a word's probability in a context to its unigram probability.

    Args:
        words: The vocabulary by id. The first entry is a placeholder for `UNKNOWN_ID`.
        shares: Each word's unigram probability.
        counts: Each word's count in the training texts.
        pairs: The sorted keys of the observed bigrams, `first_id * len(words) + second_id`.
        pair_counts: The count of each bigram in `pairs`.
        topic_lifts: The lifts, with shape (words, topics).
        topic_words: For a topical task, ids sampled from each topic, with one row per topic.
    """

    words: list[str]
    shares: FloatArray
    counts: FloatArray
    pairs: IdArray
    pair_counts: FloatArray
    topic_lifts: NDArray[np.float32]
    topic_words: IdArray | None = None

    @classmethod
    def from_texts(
        cls, texts: Sequence[Text], labels: Sequence[int] | None = None, seed: int = 0
    ) -> WordModel:
        """Estimate a model from a corpus, with general English as the prior.

        Args:
            texts: The training texts.
            labels: Their classes, if known.
            seed: The seed of the topic clustering.

        Returns:
            The model.
        """
        english_counts = load_english_frequencies().counts
        words, ids = encode_corpus(texts, english_counts)
        counts = np.bincount(ids[ids != UNKNOWN_ID], minlength=len(words)).astype(float)
        prior = np.array([english_counts.get(word, 0) for word in words]) / sum(
            english_counts.values()
        )
        shares = (counts + _PRIOR_WEIGHT * prior) / (counts.sum() + _PRIOR_WEIGHT)
        shares[UNKNOWN_ID] = _UNKNOWN_PROBABILITY

        is_bigram = (ids[:-1] != UNKNOWN_ID) & (ids[1:] != UNKNOWN_ID)
        keys = (ids[:-1] * len(words) + ids[1:])[is_bigram]
        # Key 0, a pair of two boundaries, is a sentinel that keeps the searched array non-empty.
        pairs, pair_counts = np.unique(np.append(keys, 0), return_counts=True)
        topics = estimate_topics(words, ids, shares, labels, seed)
        return cls(words, shares, counts, pairs, pair_counts.astype(float), *topics)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        """The id of each word in the vocabulary."""
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def context_weight(self) -> float:
        """The weight of context, from 0.1 to 1. It grows as the square root of the corpus size."""
        return float(np.clip(np.sqrt(self.counts.sum() / _FULL_WEIGHT_CORPUS_SIZE), 0.1, 1))

    def compute_pair_lifts(self, first: IdArray, second: IdArray) -> FloatArray:
        """Compute the smoothed lifts of bigrams.

        Args:
            first: The id of each bigram's first word.
            second: The id of each bigram's second word. The two arrays are broadcast.

        Returns:
            The lift of each second word after its first word.
        """
        keys = first * len(self.words) + second
        # The absence of a bigram with a low expected count is not evidence against it.
        lifts = 1 / (1 + self.counts[first] * self.shares[second])
        # Most bigrams are absent, and the filter costs a tenth of a binary search.
        candidates = np.flatnonzero(self._pair_filter[self._hash_keys(keys)])
        keys = keys.ravel()[candidates]
        indices = np.minimum(self.pairs.searchsorted(keys), len(self.pairs) - 1)
        is_seen = (self.pairs[indices] == keys) & (keys > 0)
        first, second = np.divmod(keys[is_seen], len(self.words))
        expected_counts = self.pair_counts[indices[is_seen]] / self.shares[second] + _PAIR_SMOOTHING
        lifts.put(candidates[is_seen], expected_counts / (self.counts[first] + _PAIR_SMOOTHING))
        return lifts

    @cached_property
    def _hash_bit_count(self) -> int:
        return (_FILTER_SLOTS_PER_PAIR * len(self.pairs)).bit_length()

    def _hash_keys(self, keys: IdArray) -> IdArray:
        hashes = keys.view(np.uint64) * _HASH_MULTIPLIER >> np.uint64(64 - self._hash_bit_count)
        return hashes.view(np.int64)

    @cached_property
    def _pair_filter(self) -> NDArray[np.bool_]:
        """For each hash value, whether an observed bigram has it."""
        is_used = np.zeros(2**self._hash_bit_count, dtype=bool)
        is_used[self._hash_keys(self.pairs)] = True
        return is_used

    def save(self, directory: Path) -> None:
        """Save the model.

        Args:
            directory: An existing directory.
        """
        write_json(directory / "words.json", self.words)
        arrays = {name: getattr(self, name) for name in _ARRAY_NAMES}
        if self.topic_words is not None:
            arrays["topic_words"] = self.topic_words
        np.savez_compressed(directory / "word_model.npz", **arrays)

    @classmethod
    def load(cls, directory: Path) -> WordModel:
        """Load a model that `save` wrote.

        Args:
            directory: The directory.

        Returns:
            The model.

        Raises:
            InputError: If a file is corrupt.
        """
        arrays = read_arrays(directory / "word_model.npz", _ARRAY_NAMES)
        return cls(read_json(directory / "words.json"), **arrays)


@cache
def load_english_word_model() -> WordModel:
    """Load the model of general English.

    Returns:
        A model with no bigrams and one topic.
    """
    return WordModel.from_texts([])
