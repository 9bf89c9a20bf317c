"""Construction of a `NeighbourTable` from a sentence encoder, with a cache on disk."""

import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from textattack_defenses.errors import InputError
from textattack_defenses.lexicon.neighbour_table import NeighbourTable
from textattack_defenses.lexicon.vector_files import Matrix
from textattack_defenses.seeds import compute_digest
from textattack_defenses.storage import (
    create_directory_atomically,
    get_user_cache_directory,
    read_arrays,
)
from textattack_defenses.text.negation import is_negator

type Encoder = Callable[[Sequence[str]], Matrix]

ENCODER_PREFIX = "encoder:"
_SOURCE_PATTERN = re.compile(rf"{ENCODER_PREFIX}(?P<name>.+?)(@(?P<language>[a-z]{{2,3}}))?")
# Part of the cache key. Increment it when the construction changes.
_CACHE_VERSION = 1
_VOCABULARY_SIZE = 30_000
_FREQUENT_WORD_COUNT = 20_000
_NEIGHBOUR_COUNT = 24
_MIN_SIMILARITY = 0.3
_ROWS_PER_BLOCK = 256
# In standard deviations of the vocabulary's polarities. The clip keeps two strong words of the same
# sign close together.
_MAX_POLARITY_DIFFERENCE = 2.0
_MAX_POLARITY = 2.5
# A multilingual encoder maps these near their translations, so they serve every language.
_POSITIVE_WORDS = (
    "good great excellent wonderful beautiful happy love best pleasant brilliant enjoyable success "
    "delightful superb charming"
)
_NEGATIVE_WORDS = (
    "bad terrible awful horrible ugly sad hate worst unpleasant stupid boring failure dreadful "
    "poor annoying"
)
_NEGATIVE_PREFIXES = ("un", "non", "dis", "in", "im", "ir", "il", "ab", "anti", "mis")
_logger = logging.getLogger(__name__)


def list_vocabulary(language: str, size: int) -> list[str]:
    """List a language's most frequent alphabetic words of two or more letters.

    Args:
        language: A language code of `wordfreq`, such as `"id"`.
        size: The maximum number of words.

    Returns:
        The words, most frequent first.

    Raises:
        InputError: If `wordfreq` has no list for `language`.
    """
    import wordfreq

    languages = sorted(wordfreq.available_languages())
    if language not in languages:
        raise InputError(f'No word list for the language "{language}". Use {", ".join(languages)}.')
    words = wordfreq.top_n_list(language, 2 * size, ascii_only=language == "en")
    return [word for word in words if len(word) > 1 and word.isalpha()][:size]


def build_neighbour_table(
    words: Sequence[str],
    encoder: Encoder,
    name: str,
    is_antonym: Callable[[str, str], bool] = lambda *_: False,
) -> NeighbourTable:
    """Find each word's nearest frequent words, without those of opposite meaning.

    An encoder places antonyms close together. An entry is therefore removed if the two words differ
    in sentiment polarity or by a negative affix, or if one is a negator.

    Args:
        words: The vocabulary, most frequent first.
        encoder: A function from words to unit vectors.
        name: The source's name, for messages.
        is_antonym: A further test of whether to remove a pair of words.

    Returns:
        The table.
    """
    vectors = encoder(words)
    # Single words share a large component, which would make all similarities high.
    vectors = vectors - vectors.mean(axis=0)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    neighbours, similarities = _find_nearest_rows(vectors)

    positive, negative = encoder(_POSITIVE_WORDS.split()), encoder(_NEGATIVE_WORDS.split())
    polarities = vectors @ (positive.mean(axis=0) - negative.mean(axis=0))
    polarities = (polarities / max(polarities.std(), 1e-12)).clip(-_MAX_POLARITY, _MAX_POLARITY)
    differences = np.abs(polarities[neighbours] - polarities[:, None])
    is_negating = np.array(list(map(is_negator, words)))
    is_kept = differences <= _MAX_POLARITY_DIFFERENCE
    is_kept &= (similarities >= _MIN_SIMILARITY) & ~is_negating[neighbours] & ~is_negating[:, None]
    negations = [_list_negations(word) for word in words]
    for row, word in enumerate(words):
        is_kept[row] &= [
            not (word in negations[i] or words[i] in negations[row] or is_antonym(word, words[i]))
            for i in neighbours[row].tolist()
        ]
    percents = np.rint(100 * similarities * is_kept).astype(np.uint8)
    return NeighbourTable(words, (neighbours * is_kept).astype(np.uint16), percents, name)


def _find_nearest_rows(vectors: Matrix) -> tuple[np.ndarray, Matrix]:
    """Return each row's nearest other rows among the frequent ones, and the similarities."""
    frequent = vectors[:_FREQUENT_WORD_COUNT]
    count = min(_NEIGHBOUR_COUNT, len(frequent) - 1)
    index_blocks, similarity_blocks = [], []
    for start in range(0, len(vectors), _ROWS_PER_BLOCK):
        negated = -vectors[start : start + _ROWS_PER_BLOCK] @ frequent.T
        np.fill_diagonal(negated[:, start:], np.inf)
        nearest = negated.argpartition(count, axis=1)[:, :count]
        order = np.take_along_axis(negated, nearest, axis=1).argsort(axis=1)
        index_blocks.append(np.take_along_axis(nearest, order, axis=1))
        similarity_blocks.append(-np.take_along_axis(negated, index_blocks[-1], axis=1))
    return np.concatenate(index_blocks), np.concatenate(similarity_blocks)


def _list_negations(word: str) -> set[str]:
    return {*(prefix + word for prefix in _NEGATIVE_PREFIXES), word.removesuffix("ful") + "less"}


@lru_cache(maxsize=4)
def load_encoder_neighbours(source: str) -> NeighbourTable:
    """Load an encoder's table from the user's cache directory, or compute and cache it.

    Args:
        source: `encoder:NAME` or `encoder:NAME@LANGUAGE`, with a hub name or a model directory.

    Returns:
        The table.

    Raises:
        InputError: If the language is unknown, or the encoder cannot be loaded.
    """
    if not (match := _SOURCE_PATTERN.fullmatch(source)):
        raise InputError(f'synonyms "{source}" names no model. Write encoder:NAME[@LANGUAGE].')
    name, language = match["name"], match["language"] or "en"
    # A directory's model can be replaced, unlike a hub model's meaning.
    files = sorted(Path(name).resolve().glob("*"))
    versions = [(str(path), path.stat().st_mtime_ns, path.stat().st_size) for path in files]
    key = compute_digest(_CACHE_VERSION, _VOCABULARY_SIZE, name, language, versions)
    directory = get_user_cache_directory() / "neighbours" / key
    if directory.is_dir():
        return NeighbourTable.from_arrays(read_arrays(directory / "table.npz"), source)

    from textattack_defenses.neural.encoders.sentence_encoder import load_sentence_encoder

    words = list_vocabulary(language, _VOCABULARY_SIZE)
    encoder = load_sentence_encoder(name)
    _logger.info("Embedding %d words with %s. The result is cached.", len(words), name)
    table = build_neighbour_table(words, encoder, source)
    # The cache may be read-only, or another process may have filled it.
    with suppress(InputError, OSError), create_directory_atomically(directory) as temporary:
        table.save(temporary / "table")
    return table
