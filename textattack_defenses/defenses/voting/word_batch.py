"""The words of several texts as flat arrays, so that one NumPy call samples all of them."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from textattack_defenses.text.pairs import Text
from textattack_defenses.text.quantities import is_quantity_word
from textattack_defenses.text.word_cache import WordCache

type IndexArray = NDArray[np.intp]
type WordArray = NDArray[np.object_]

_AFTER_QUANTITY, _ALWAYS = 1, 2


def _classify_quantity(word: str) -> int:
    if is_quantity_word(word, follows_quantity=False):
        return _ALWAYS
    return _AFTER_QUANTITY * is_quantity_word(word, follows_quantity=True)


_QUANTITY_CLASSES = WordCache(_classify_quantity)


def select_candidates(
    candidates: Sequence[Sequence[str]], rows: IndexArray, indices: IndexArray
) -> WordArray:
    """Index ragged lists of words.

    Args:
        candidates: Lists of candidate words.
        rows: For each position, the index of its list.
        indices: Indices into each position's list, of shape (votes, positions).

    Returns:
        The selected words, with the shape of `indices`.
    """
    lengths = np.fromiter(map(len, candidates), int, len(candidates))
    all_words = np.fromiter(chain.from_iterable(candidates), object, lengths.sum())
    return all_words[indices + (lengths.cumsum() - lengths)[rows]]


class WordBatch:
    """The concatenated words of several texts. A position is an index into the concatenation.

    Args:
        word_lists: The words of each text. No list is empty.
        texts: The texts, if they are known.

    Attributes:
        distinct_words: The words without duplicates, for which a voter does its lookups.
        word_indices: For each position, the index of its word in `distinct_words`.
        lengths: The word count of each text.
        starts: The first position of each text.
        text_indices: For each position, the index of its text.
    """

    def __init__(self, word_lists: Sequence[Sequence[str]], texts: Sequence[Text] = ()) -> None:
        words = list(chain.from_iterable(word_lists))
        self.texts = texts
        self.distinct_words = list(dict.fromkeys(words))
        index_by_word = {word: index for index, word in enumerate(self.distinct_words)}
        self.word_indices = np.fromiter(map(index_by_word.__getitem__, words), np.intp, len(words))
        self.lengths = np.fromiter(map(len, word_lists), np.intp, len(word_lists))
        self.starts = self.lengths.cumsum() - self.lengths
        self.text_indices = np.arange(len(word_lists)).repeat(self.lengths)

    def get_words(self) -> WordArray:
        """Return the word at each position."""
        return np.array(self.distinct_words, dtype=object)[self.word_indices]

    def mark_quantities(self) -> NDArray[np.bool_]:
        """Return the concatenation of each text's `quantities.mark_quantities`."""
        classes = np.fromiter(map(_QUANTITY_CLASSES.__getitem__, self.distinct_words), np.int8)
        classes = classes[self.word_indices]
        is_quantity, is_unit = classes == _ALWAYS, classes == _AFTER_QUANTITY
        is_unit[self.starts] = False
        # A run of units takes the flag of the word that precedes it.
        return is_quantity[np.maximum.accumulate(np.arange(len(classes)) * ~is_unit)]

    def mark_smallest(self, keys: NDArray[np.float64], counts: IndexArray) -> NDArray[np.bool_]:
        """Mark the positions with the smallest keys in each text.

        Args:
            keys: Numbers from [0, 2), of shape (votes, positions).
            counts: For each text, the number of positions to mark.

        Returns:
            Flags with the shape of `keys`.
        """
        # The offset keeps each text's positions together in the sorted order.
        order = (keys + 2 * self.text_indices).argsort(axis=1)
        is_smallest = np.arange(keys.shape[1]) < (self.starts + counts)[self.text_indices]
        flags = np.zeros(keys.shape, dtype=bool)
        flags[np.arange(len(keys))[:, None], order[:, is_smallest]] = True
        return flags
