"""A precomputed table of each word's nearest words under an encoder, with their similarities."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from textattack_defenses.errors import InputError
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.storage import read_arrays

TABLE_PATH = Path(__file__).with_name("neighbours.npz")
_ARRAY_NAMES = ("words", "neighbours", "similarities")
_MAX_SYNONYM_COUNT = 30


class NeighbourTable(Synonyms):
    """Synonyms from a nearest-neighbour graph.

    A word's row lists the nearest *frequent* words, which are the likely originals of a
    substitution. Its synonyms are the nearest among its row and the words whose rows list it.

    Args:
        words: The vocabulary.
        neighbours: Indices into `words`, with one row per word.
        similarities: The cosine similarity of each entry in percent, or 0 for an unused entry.
        name: The source's name, for messages.
    """

    def __init__(
        self,
        words: Sequence[str],
        neighbours: NDArray[np.uint16],
        similarities: NDArray[np.uint8],
        name: str,
    ) -> None:
        super().__init__(name)
        self.words = list(words)
        self.neighbours = neighbours
        self.similarities = similarities
        self._rows = dict(zip(self.words, range(len(self.words)), strict=True))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], name: str) -> NeighbourTable:
        """Load a table from the arrays that `save` wrote.

        Args:
            arrays: The contents of the npz file.
            name: The source's name, for messages.

        Returns:
            The table.

        Raises:
            InputError: If an array is missing, or the arrays are inconsistent.
        """
        if arrays.keys() >= set(_ARRAY_NAMES):
            encoded_words, neighbours, similarities = (arrays[key] for key in _ARRAY_NAMES)
            words = encoded_words.tobytes().decode(errors="replace").split("\n")
            if (
                neighbours.dtype == np.uint16
                and similarities.dtype == np.uint8
                and neighbours.shape == similarities.shape
                and neighbours.shape[:-1] == (len(words),)
                and neighbours.max(initial=0) < len(words)
            ):
                return cls(words, neighbours, similarities, name)
        raise InputError(
            f"{name} is not a valid neighbour table: it needs `words`, and `neighbours` and "
            "`similarities` with one row per word. Copy or save it again."
        )

    def get_similarities(self, word: str) -> dict[str, float]:
        """Look up a word's row.

        Args:
            word: The word, in any case.

        Returns:
            The cosine similarity of each nearest frequent word. It is empty for an unknown word.
        """
        row = self._rows.get(word.lower())
        if row is None:
            return {}
        entries = zip(self.neighbours[row].tolist(), self.similarities[row].tolist(), strict=True)
        return {self.words[index]: percent / 100 for index, percent in entries if percent}

    def get_headwords(self, word: str) -> Iterable[str]:
        return self.get_similarities(word).keys()

    def _get_candidates(self, word: str) -> Iterable[str]:
        row = self._rows.get(word)
        if row is None:
            return ()
        order, offsets = self._inverse_index
        entries = order[offsets[row] : offsets[row + 1]]
        indices = np.append(self.neighbours[row], entries // self.neighbours.shape[1])
        percents = np.append(self.similarities[row], self.similarities.ravel()[entries])
        nearest = indices[np.argsort(~percents, kind="stable")[: np.count_nonzero(percents)]]
        # A mutual neighbour occurs twice.
        distinct = list(dict.fromkeys(nearest[: 2 * _MAX_SYNONYM_COUNT].tolist()))
        return [self.words[index] for index in distinct[:_MAX_SYNONYM_COUNT]]

    @cached_property
    def _inverse_index(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The flat entry indices sorted by neighbour, and the offset of each neighbour in them."""
        counts = np.bincount(self.neighbours.ravel(), minlength=len(self.words))
        return self.neighbours.argsort(axis=None, kind="stable"), np.append(0, counts.cumsum())

    def _to_arrays(self) -> dict[str, np.ndarray]:
        words = np.frombuffer("\n".join(self.words).encode(), dtype=np.uint8)
        return dict(zip(_ARRAY_NAMES, (words, self.neighbours, self.similarities), strict=True))

    @cached_property
    def digest(self) -> str:
        content = b"".join(array.tobytes() for array in self._to_arrays().values())
        return hashlib.blake2b(content, digest_size=16).hexdigest()

    def save(self, stem: Path) -> list[Path]:
        path = stem.with_suffix(".npz")
        np.savez_compressed(path, allow_pickle=False, **self._to_arrays())
        return [path]


@cache
def load_packaged_neighbours() -> NeighbourTable:
    """Load the packaged English table, which `scripts/build_neighbour_table.py` builds.

    Returns:
        The source `neighbours`.
    """
    return NeighbourTable.from_arrays(read_arrays(TABLE_PATH), "neighbours")
