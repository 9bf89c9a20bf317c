"""`import textattack` fails without NLTK's English stop words, which are a separate download.

NLTK rejects data files that are linked or group-writable, as installed package data often is. So
the packaged list is supplied from memory, or as a private copy.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from textattack_defenses.text.stopwords import load_stopwords

if TYPE_CHECKING:
    from nltk.corpus.reader import WordListCorpusReader

_RESOURCE_PATH = Path("corpora", "stopwords", "english")


class _StopwordsCorpus:
    """NLTK's corpus, with the packaged list where NLTK cannot read an English one."""

    def __init__(self, corpus: WordListCorpusReader) -> None:
        self._corpus = corpus

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_corpus"), name)

    def words(self, fileids: str | list[str] | None = None, **options: object) -> list[str]:
        try:
            return self._corpus.words(fileids, **options)
        except LookupError, OSError:
            if fileids != "english":
                raise
            return sorted(load_stopwords())


@contextmanager
def provide_fallback_stopwords() -> Iterator[None]:
    """Make `nltk.corpus.stopwords.words("english")` succeed. A downloaded list has priority."""
    import nltk.corpus

    nltk.corpus.stopwords = _StopwordsCorpus(nltk.corpus.stopwords)
    yield


def install_stopwords() -> Path | None:
    """Copy the packaged list to NLTK's search path, for programs that import TextAttack first.

    Returns:
        The path of the copy, or `None` if NLTK already finds an English list.
    """
    import nltk

    try:
        nltk.data.find(_RESOURCE_PATH.as_posix())
    except LookupError:
        root = Path(sys.prefix) if os.access(sys.prefix, os.W_OK) else Path.home()
        path = root / "nltk_data" / _RESOURCE_PATH
        for directory in reversed(path.parents[: len(_RESOURCE_PATH.parts)]):
            directory.mkdir(mode=0o755, exist_ok=True)
        path.write_text("\n".join(sorted(load_stopwords())) + "\n", encoding="utf-8")
        path.chmod(0o644)
        return path
    return None
