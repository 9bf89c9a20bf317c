"""The base class of synonym sources, and the two simplest: a table and a union."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path

from textattack_defenses.errors import InputError
from textattack_defenses.seeds import compute_digest
from textattack_defenses.storage import read_json, write_json
from textattack_defenses.text.words import is_word


class Synonyms(ABC):
    """A synonym source, called with a word.

    Args:
        name: The source's name, for messages.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        # Only words with synonyms are cached, so the size of the source bounds the cache.
        self._cache: dict[str, tuple[str, ...]] = {}

    def __call__(self, word: str) -> tuple[str, ...]:
        """Look up a word's synonyms.

        Args:
            word: The word, in any case.

        Returns:
            Distinct lower-case single words other than `word`, the closest first.
        """
        word = word.lower()
        synonyms = self._cache.get(word)
        if synonyms is None:
            candidates = dict.fromkeys(map(str.lower, map(str.strip, self._get_candidates(word))))
            # `is_word` also drops phrases such as `run_of_the_mill`.
            synonyms = tuple(other for other in candidates if other != word and is_word(other))
            if synonyms:
                self._cache[word] = synonyms
        return synonyms

    @property
    def members(self) -> tuple[Synonyms, ...]:
        """The sources of a union, or else this source."""
        return (self,)

    def contains_itself(self, word: str) -> bool:
        """Test whether the source lists a word among its synonyms, as a synset does.

        Args:
            word: The word, in any case.

        Returns:
            True if it does. Calling the source never returns the word itself.
        """
        return False

    def get_headwords(self, word: str) -> Iterable[str]:
        """Look up the inverse relation. By default, synonymy is assumed to be symmetric.

        Args:
            word: The word, in any case.

        Returns:
            The words that list `word` as a synonym.
        """
        return self(word)

    @abstractmethod
    def _get_candidates(self, word: str) -> Iterable[str]: ...

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of the source's contents."""

    @abstractmethod
    def save(self, stem: Path) -> list[Path]:
        """Save the source in a form that `load_synonyms` reads.

        Args:
            stem: The common prefix of the files' paths.

        Returns:
            The paths of the files.
        """

    def __repr__(self) -> str:
        return self.name


class SynonymTable(Synonyms):
    """Synonyms from a mapping.

    Args:
        table: Each word's synonyms, the closest first.
        name: The source's name, for messages.

    Raises:
        InputError: If an entry is not a list of strings.
    """

    def __init__(self, table: Mapping[str, Sequence[str]], name: str = "a synonym table") -> None:
        super().__init__(name)
        self._table: dict[str, list[str]] = {}
        for word, synonyms in table.items():
            is_list = isinstance(synonyms, list | tuple)
            if not (is_list and all(isinstance(item, str) for item in (word, *synonyms))):
                raise InputError(f'{name}: the entry for "{word}" must be a list of words.')
            self._table.setdefault(word.strip().lower(), []).extend(synonyms)

    @classmethod
    def from_json(cls, path: Path) -> SynonymTable:
        """Load a table from a JSON object.

        Args:
            path: The file.

        Returns:
            The source.

        Raises:
            InputError: If the file does not map words to lists of words.
        """
        table = read_json(path)
        if not isinstance(table, dict):
            raise InputError(f'{path} must map words to lists, as in {{"film": ["movie"]}}.')
        return cls(table, str(path))

    def _get_candidates(self, word: str) -> Iterable[str]:
        return self._table.get(word, ())

    def contains_itself(self, word: str) -> bool:
        return word.lower() in self._get_candidates(word.lower())

    def get_headwords(self, word: str) -> Iterable[str]:
        return self._headwords.get(word.lower(), ())

    @cached_property
    def _headwords(self) -> dict[str, list[str]]:
        headwords: dict[str, list[str]] = {}
        for word, synonyms in self._table.items():
            for synonym in synonyms:
                headwords.setdefault(synonym.strip().lower(), []).append(word)
        return headwords

    @cached_property
    def digest(self) -> str:
        return compute_digest(sorted(self._table.items()))

    def save(self, stem: Path) -> list[Path]:
        path = stem.with_suffix(".json")
        write_json(path, self._table)
        return [path]


class SynonymUnion(Synonyms):
    """The union of several sources, interleaved so that a candidate limit truncates each equally.

    Args:
        sources: The sources. Nested unions are flattened.
    """

    def __init__(self, sources: Sequence[Synonyms]) -> None:
        super().__init__(" + ".join(source.name for source in sources))
        self.sources = tuple(member for source in sources for member in source.members)

    @property
    def members(self) -> tuple[Synonyms, ...]:
        return self.sources

    def _get_candidates(self, word: str) -> Iterable[str]:
        return filter(None, chain(*zip_longest(*(source(word) for source in self.sources))))

    def contains_itself(self, word: str) -> bool:
        return any(source.contains_itself(word) for source in self.sources)

    def get_headwords(self, word: str) -> Iterable[str]:
        return chain.from_iterable(source.get_headwords(word) for source in self.sources)

    @cached_property
    def digest(self) -> str:
        return compute_digest([source.digest for source in self.sources])

    def save(self, stem: Path) -> list[Path]:
        paths = []
        for index, source in enumerate(self.sources):
            paths += source.save(stem.with_name(f"{stem.name}-{index}"))
        return paths
