"""Nearest neighbours among word vectors, as synonyms."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from textattack_defenses.errors import InputError, check_count, check_range
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.lexicon.vector_files import Matrix
from textattack_defenses.seeds import compute_digest


@dataclass(frozen=True)
class Neighbourhood:
    """The limits on a word's neighbours in a vector space. Synonym tables ignore them.

    Args:
        count: The maximum number of neighbours.
        max_distance: The maximum squared distance between unit vectors, or None for no limit. 1 is
            a cosine of 0.5, and 0.5 is a cosine of 0.75.

    Raises:
        InputError: If `count` is not a positive integer, or `max_distance` is outside [0, 4].
    """

    count: int = 50
    max_distance: float | None = None

    def __post_init__(self) -> None:
        check_count("neighbours", self.count)
        if self.max_distance is not None:
            check_range("max_distance", self.max_distance, 0, 4)

    @property
    def radius(self) -> float:
        """`max_distance`, or infinity if there is no limit."""
        return np.inf if self.max_distance is None else self.max_distance


class VectorNeighbours(Synonyms):
    """Nearest neighbours by cosine similarity.

    A lookup is one matrix-vector product, so no all-pairs matrix is built.

    Args:
        words: The vocabulary.
        vectors: One row per word.
        neighbourhood: The limits on each word's neighbours.
        name: The source's name, for messages.
    """

    def __init__(
        self, words: Sequence[str], vectors: Matrix, neighbourhood: Neighbourhood, name: str
    ) -> None:
        super().__init__(name)
        self.words = list(words)
        self.vectors = vectors
        self.neighbourhood = neighbourhood
        self._norms = np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-12)
        self._rows = {word: row for row, word in enumerate(self.words)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], path: Path) -> VectorNeighbours:
        """Load a source that `save` wrote.

        Args:
            arrays: The contents of the npz file.
            path: The file, for messages.

        Returns:
            The source, with its saved neighbourhood.

        Raises:
            InputError: If an array is missing.
        """
        if not arrays.keys() >= {"words", "vectors", "count", "max_distance"}:
            raise InputError(f"{path} is not from a saved defense. Pass a text file of vectors.")
        radius = float(arrays["max_distance"])
        neighbourhood = Neighbourhood(int(arrays["count"]), None if np.isinf(radius) else radius)
        words = arrays["words"].tobytes().decode().split("\n")
        return cls(words, arrays["vectors"], neighbourhood, str(path))

    def _get_candidates(self, word: str) -> Iterable[str]:
        row = self._rows.get(word)
        if row is None:
            return ()
        distances = 2 - 2 * (self.vectors @ self.vectors[row]) / (self._norms * self._norms[row])
        distances[row] = np.inf
        count = min(self.neighbourhood.count, len(self.words) - 1)
        nearest = np.argpartition(distances, count)[:count]
        nearest = nearest[np.lexsort((nearest, distances[nearest]))]
        return [self.words[row] for row in nearest if distances[row] <= self.neighbourhood.radius]

    @cached_property
    def digest(self) -> str:
        vector_hash = hashlib.blake2b(np.ascontiguousarray(self.vectors).data).hexdigest()
        return compute_digest(self.words, vector_hash, *astuple(self.neighbourhood))

    def save(self, stem: Path) -> list[Path]:
        path = stem.with_suffix(".npz")
        words = np.frombuffer("\n".join(self.words).encode(), dtype=np.uint8)
        count, radius = self.neighbourhood.count, self.neighbourhood.radius
        np.savez(path, words=words, vectors=self.vectors, count=count, max_distance=radius)
        return [path]
