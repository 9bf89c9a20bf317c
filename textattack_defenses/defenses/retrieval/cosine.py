"""CosineDefender (Abd El-Aziz et al.)."""

from collections.abc import Sequence
from pathlib import Path

from textattack_defenses.defenses.base import Setting
from textattack_defenses.defenses.retrieval import indexes
from textattack_defenses.defenses.retrieval.retriever import Retriever
from textattack_defenses.victims.loading import VictimSource


class CosineDefender(Retriever):
    """Replace a text with the reference that has the highest cosine similarity to it.

    Args:
        victim: The model to wrap.
        encoder: `"tfidf"`, or a Hugging Face encoder. The paper's is BERT.
        ngram: The length of the character n-grams that TF-IDF counts, or `None` for words.
        **options: The settings of `Retriever`.
    """

    key = "cosine"

    def __init__(
        self,
        victim: VictimSource,
        *,
        encoder: str = "tfidf",
        ngram: int | None = 3,
        **options: Setting,
    ) -> None:
        self._analyzer = indexes.Analyzer(ngram)
        super().__init__(victim, **options)
        self.encoder = str(encoder)
        self.ngram = ngram

    def _build_index(self, entries: Sequence[str], directory: Path | None) -> indexes.Index:
        if self.encoder == "tfidf":
            return indexes.TfidfIndex(entries, self._analyzer)
        return indexes.EmbeddingIndex(entries, self.encoder, directory)
