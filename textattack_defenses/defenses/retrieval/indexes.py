"""Exact nearest-neighbour search among reference texts, by sparse and dense matrix products."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist
from scipy.sparse import csc_matrix, csr_matrix
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms

from textattack_defenses.errors import check_count
from textattack_defenses.neural.encoders.sentence_encoder import load_sentence_encoder
from textattack_defenses.storage import read_arrays
from textattack_defenses.text.words import split_lowercase_words

_QUERY_BATCH_SIZE = 64
_ENCODER_BATCH_SIZE = 4096
_EMBEDDINGS_FILE = "embeddings.npz"
# Just below 0.8, which is the similarity of a word of four letters after two insertions.
_MIN_SPELLING_SIMILARITY = 0.79


@dataclass(frozen=True)
class Analyzer:
    """A function from a text to its lowercase words, or to their character n-grams.

    Args:
        ngram: The n-gram length, or `None` for words.
    """

    ngram: int | None

    def __post_init__(self) -> None:
        if self.ngram is not None:
            check_count("ngram", self.ngram)

    def __call__(self, text: str) -> list[str]:
        words = split_lowercase_words(text)
        if self.ngram is None:
            return words
        padded = f" {' '.join(words)} "
        return [padded[start : start + self.ngram] for start in range(len(padded) - self.ngram + 1)]


class Index(ABC):
    """A searchable set of references. A subclass implements `compute_similarities`."""

    @abstractmethod
    def compute_similarities(self, queries: Sequence[str]) -> NDArray[np.float32]:
        """Compare every reference with every query.

        Args:
            queries: The query texts.

        Returns:
            One row per reference and one column per query. Equal texts have the maximum, 1.
        """

    def find_nearest(self, queries: Sequence[str]) -> list[tuple[int, float]]:
        """Find the nearest reference of each query.

        Args:
            queries: The query texts.

        Returns:
            For each query, the reference's index and its similarity.
        """
        results: list[tuple[int, float]] = []
        for batch in batched(queries, _QUERY_BATCH_SIZE, strict=False):
            matrix = self.compute_similarities(batch)
            best = matrix.argmax(axis=0)
            results += zip(best.tolist(), matrix[best, range(len(best))].tolist(), strict=True)
        return results

    def save(self, directory: Path) -> None:  # noqa: B027
        """Write any data that is expensive to recompute.

        Args:
            directory: An existing directory.
        """


def _compute_dot_products(postings: csc_matrix, queries: csr_matrix) -> np.ndarray:
    """Multiply references by queries, reading only the postings of features that a query has."""
    columns = np.unique(queries.indices)
    dense_queries = np.ascontiguousarray(queries[:, columns].toarray().T, postings.dtype)
    return postings[:, columns] @ dense_queries


class JaccardIndex(Index):
    """An index by the Jaccard similarity of feature sets.

    Args:
        references: The reference texts.
        analyzer: The function from a text to its features.
    """

    def __init__(self, references: Sequence[str], analyzer: Analyzer) -> None:
        self._vectorizer = CountVectorizer(analyzer=analyzer, binary=True, dtype=np.int32)
        indicators = self._vectorizer.fit_transform(references)
        sizes = np.diff(indicators.indptr)
        self._sizes = sizes.astype(np.float32)[:, None]
        # The product is fastest in the narrowest type that can represent an intersection's size.
        self._postings = indicators.astype(np.min_scalar_type(sizes.max())).tocsc()

    def compute_similarities(self, queries: Sequence[str]) -> NDArray[np.float32]:
        indicators = self._vectorizer.transform(queries)
        intersection = _compute_dot_products(self._postings, indicators).astype(np.float32)
        # Features that no reference has still count towards the union.
        sizes = [max(1, len(set(self._vectorizer.analyzer(query)))) for query in queries]
        union = self._sizes + np.array(sizes, np.float32)
        union -= intersection
        return np.divide(intersection, union, out=intersection)


class TfidfIndex(Index):
    """An index by the cosine similarity of TF-IDF vectors.

    Args:
        references: The reference texts.
        analyzer: The function from a text to its features.
    """

    def __init__(self, references: Sequence[str], analyzer: Analyzer) -> None:
        self._vectorizer = TfidfVectorizer(analyzer=analyzer, dtype=np.float32, norm=None)
        self._postings = normalize(self._vectorizer.fit_transform(references)).tocsc()
        self._unseen_idf = np.log(1 + len(references)) + 1

    def compute_similarities(self, queries: Sequence[str]) -> NDArray[np.float32]:
        vectors = self._vectorizer.transform(queries)
        # scikit-learn drops the features that no reference has, which would make a text with one
        # known word a perfect match for that word.
        analyzer, vocabulary = self._vectorizer.analyzer, self._vectorizer.vocabulary_
        unseen_counts = [sum(term not in vocabulary for term in analyzer(text)) for text in queries]
        squares = row_norms(vectors, squared=True) + np.array(unseen_counts) * self._unseen_idf**2
        norms = np.sqrt(np.maximum(squares, 1e-12), dtype=np.float32)
        return _compute_dot_products(self._postings, vectors) / norms


class EmbeddingIndex(Index):
    """An index by the cosine similarity of sentence embeddings.

    Args:
        references: The reference texts.
        encoder: The sentence encoder's name or directory.
        directory: Where `save` wrote the references' embeddings, or `None` to compute them.
    """

    def __init__(self, references: Sequence[str], encoder: str, directory: Path | None) -> None:
        self._encoder = load_sentence_encoder(encoder)
        if directory:
            self._vectors = read_arrays(directory / _EMBEDDINGS_FILE, ["vectors"])["vectors"]
        else:
            batches = batched(references, _ENCODER_BATCH_SIZE, strict=False)
            self._vectors = np.concatenate(list(map(self._encoder, batches)))

    def compute_similarities(self, queries: Sequence[str]) -> NDArray[np.float32]:
        return self._vectors @ self._encoder(queries).T

    def save(self, directory: Path) -> None:
        np.savez(directory / _EMBEDDINGS_FILE, vectors=self._vectors)


class SpellingIndex(Index):
    """An index of words, in which a near-identical spelling overrides a lower similarity.

    An inserted letter changes a word's n-grams and subword tokens far more than its spelling.

    Args:
        words: The reference words.
        index: Another index of the same words.
    """

    def __init__(self, words: Sequence[str], index: Index) -> None:
        self._words = words
        self._index = index

    def compute_similarities(self, queries: Sequence[str]) -> NDArray[np.float32]:
        scorer, cutoff = Indel.normalized_similarity, _MIN_SPELLING_SIMILARITY
        spelling = cdist(self._words, queries, scorer=scorer, score_cutoff=cutoff, dtype=np.float32)
        return np.maximum(spelling, self._index.compute_similarities(queries))

    def save(self, directory: Path) -> None:
        self._index.save(directory)


class FusedIndex(Index):
    """An index of concatenated unit vectors: minimum Euclidean distance is maximum mean cosine.

    Args:
        *parts: Cosine indexes of the same references.
    """

    def __init__(self, *parts: Index) -> None:
        self._parts = parts

    def compute_similarities(self, queries: Sequence[str]) -> NDArray[np.float32]:
        return np.mean([part.compute_similarities(queries) for part in self._parts], axis=0)

    def save(self, directory: Path) -> None:
        for part in self._parts:
            part.save(directory)
