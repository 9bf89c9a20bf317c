"""A corpus as one array of word ids."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched, chain, count

import numpy as np
from numpy.typing import NDArray

from textattack_defenses.text.pairs import Text, get_parts
from textattack_defenses.text.words import split_words

# Marks the end of a text. `str.lower` never returns an upper-case letter.
_BOUNDARY = "B"
_TEXTS_PER_BATCH = 256


def encode_corpus(
    texts: Sequence[Text], initial_words: Iterable[str] = ()
) -> tuple[list[str], NDArray[np.int64]]:
    """Convert texts to the ids of their lower-case words.

    No word contains whitespace, so each distinct whitespace-delimited chunk is tokenized once.

    Args:
        texts: Single texts or pairs.
        initial_words: The words with ids from 1. Other words follow, in order of occurrence.

    Returns:
        The vocabulary, whose entry 0 is `""`, and the concatenated ids, with 0 after each text.
    """
    chunk_ids = defaultdict(count(1).__next__, {_BOUNDARY: 0})
    arrays = [np.zeros(0, dtype=np.int32)]
    for batch in batched(texts, _TEXTS_PER_BATCH, strict=False):
        lines = [f"{' '.join(get_parts(text)).lower()} {_BOUNDARY} " for text in batch]
        chunks = "".join(lines).split()
        arrays.append(np.fromiter(map(chunk_ids.__getitem__, chunks), np.int32, len(chunks)))
    corpus = np.concatenate(arrays)

    chunk_words = [[""], *map(split_words, list(chunk_ids)[1:])]
    word_ids: dict[str, int] = defaultdict(count().__next__)
    for word in chain([""], initial_words):
        word_ids[word]
    flat_ids = np.fromiter(map(word_ids.__getitem__, chain.from_iterable(chunk_words)), np.int64)
    chunk_lengths = np.fromiter(map(len, chunk_words), np.int64)
    lengths = chunk_lengths[corpus]
    offsets = (chunk_lengths.cumsum()[corpus] - lengths.cumsum()).repeat(lengths)
    return list(word_ids), flat_ids[offsets + np.arange(len(offsets))]
