"""The English function words that attacks do not modify."""

from functools import cache
from importlib.resources import files


@cache
def load_stopwords() -> frozenset[str]:
    """Load the packaged stopword list.

    Returns:
        The lower-case stopwords.
    """
    return frozenset((files(__package__) / "stopwords.txt").read_text(encoding="utf-8").split())
