"""JaccardDefender (Abd El-Aziz et al.)."""

from collections.abc import Sequence
from pathlib import Path

from textattack_defenses.defenses.base import Setting
from textattack_defenses.defenses.retrieval import indexes
from textattack_defenses.defenses.retrieval.retriever import Retriever
from textattack_defenses.victims.loading import VictimSource


class JaccardDefender(Retriever):
    """Replace a text with the reference that has the highest Jaccard similarity to it.

    Args:
        victim: The model to wrap.
        ngram: The length of the character n-grams to compare, or `None` for words, as in the paper.
        **options: The settings of `Retriever`.
    """

    key = "jaccard"

    def __init__(self, victim: VictimSource, *, ngram: int | None = 3, **options: Setting) -> None:
        self._analyzer = indexes.Analyzer(ngram)
        super().__init__(victim, **options)
        self.ngram = ngram

    def _build_index(self, entries: Sequence[str], directory: Path | None) -> indexes.Index:
        return indexes.JaccardIndex(entries, self._analyzer)
