"""A cache of logits on disk, which runs and workers share. It stores hashes, and no text."""

import hashlib
import json
import sqlite3
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from textattack_defenses.errors import InputError, ResultWarning
from textattack_defenses.storage import PathLike
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.outputs import Scores

#: The size of the database at which its oldest entries are deleted.
MAX_BYTE_COUNT = 2**30

_FILE_NAME = "scores-1.sqlite"
_LOCK_TIMEOUT_SECONDS = 60
_EVICTED_FRACTION = 0.25


class _Model(Protocol):
    name: str

    def get_weights_version(self) -> Hashable: ...

    def compute_digest(self) -> str | None: ...


class ScoreCache:
    """An SQLite database. Its transactions make it safe under several processes and a kill.

    Args:
        directory: The directory of the database, which is created if necessary.
        max_byte_count: The bound on its size.

    Raises:
        InputError: If the database cannot be opened.
    """

    def __init__(self, directory: Path, max_byte_count: int = MAX_BYTE_COUNT) -> None:
        self._path, self._max_byte_count = directory / _FILE_NAME, max_byte_count
        self._digests = WeakKeyDictionary[_Model, tuple[Hashable, str | None]]()
        self._has_failed = False
        try:
            directory.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self._path, timeout=_LOCK_TIMEOUT_SECONDS)
            try:
                self._connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    "CREATE TABLE IF NOT EXISTS scores (key BLOB UNIQUE, logits BLOB);"
                )
            except sqlite3.Error:
                self.close()
                raise
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot open the score cache {self._path} ({error}). Delete that file, or pass "
                "another directory as `cache`."
            ) from error

    def activate(self) -> AbstractContextManager[object]:
        """Use this cache in the current thread.

        Returns:
            The scope of that use.
        """
        return _ACTIVE_CACHE.set(self)

    def close(self) -> None:
        """Close the database."""
        self._connection.close()

    def get_or_compute(
        self,
        model: _Model,
        precision: str | None,
        texts: list[Text],
        compute: Callable[[list[Text]], Scores],
    ) -> Scores:
        """Read logits, and compute and store the missing ones.

        Args:
            model: The classifier. Without a digest, it is not cached.
            precision: The reduced precision of `compute`, or `None`.
            texts: Distinct texts.
            compute: A function from texts to their logits.

        Returns:
            One row per text.
        """
        if self._has_failed or (digest := self._get_digest(model)) is None:
            return compute(texts)
        keys = [
            hashlib.blake2b(json.dumps([digest, precision, text]).encode(), digest_size=16).digest()
            for text in texts
        ]
        rows: dict[bytes, bytes] = {}
        with self._tolerate_failure():
            query = "SELECT key, logits FROM scores WHERE key = ?"
            rows.update(row for key in keys for row in self._connection.execute(query, [key]))
        if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in rows}:
            logits = compute(list(missing.values())).astype("<f8")
            new_rows = dict(zip(missing, map(np.ndarray.tobytes, logits), strict=True))
            rows |= new_rows
            if np.isfinite(logits).all():
                self._store_rows(new_rows)
        return np.array([np.frombuffer(rows[key], "<f8") for key in keys])

    def _get_digest(self, model: _Model) -> str | None:
        version = model.get_weights_version()
        if model not in self._digests or self._digests[model][0] != version:
            self._digests[model] = version, model.compute_digest()
            if self._digests[model][1] is None:
                warnings.warn(
                    f"`cache` has no effect on {model.name}. It stores the scores of unmodified "
                    "Hugging Face classifiers, whose weights and tokenizer identify them.",
                    ResultWarning,
                    stacklevel=2,
                )
        return self._digests[model][1]

    def _store_rows(self, rows: dict[bytes, bytes]) -> None:
        with self._tolerate_failure(), self._connection as connection:
            connection.executemany("INSERT OR IGNORE INTO scores VALUES (?, ?)", rows.items())
            [[byte_count]] = connection.execute(
                "SELECT (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
            if byte_count > self._max_byte_count:
                connection.execute(
                    "DELETE FROM scores WHERE rowid <="
                    " (SELECT min(rowid) + (max(rowid) - min(rowid)) * ? FROM scores)",
                    [1 - (1 - _EVICTED_FRACTION) * self._max_byte_count / byte_count],
                )

    @contextmanager
    def _tolerate_failure(self) -> Iterator[None]:
        """Continue without the cache if its disk is full or its file is corrupt."""
        try:
            yield
        except sqlite3.Error as error:
            self._has_failed = True
            message = f"The score cache {self._path} failed ({error}), and is no longer used."
            warnings.warn(message, ResultWarning, stacklevel=2)


_ACTIVE_CACHE: ContextVar[ScoreCache | None] = ContextVar("score_cache", default=None)


def get_score_cache() -> ScoreCache | None:
    """Get the cache of the current thread.

    Returns:
        The cache of the enclosing `use_score_cache`, if any.
    """
    return _ACTIVE_CACHE.get()


@contextmanager
def use_score_cache(directory: PathLike | None) -> Iterator[None]:
    """Read and store the scores of a block's Hugging Face victims on disk.

    Args:
        directory: The directory of the cache. `None` leaves the active cache unchanged.

    Raises:
        InputError: If the cache cannot be opened.
    """
    if directory is None:
        yield
        return
    with closing(ScoreCache(Path(directory))) as cache, cache.activate():
        yield
