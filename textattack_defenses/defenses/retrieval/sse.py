"""Synonym Substitution Embedding (Abd El-Aziz et al.)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import JsonDict, Setting
from textattack_defenses.defenses.retrieval import indexes
from textattack_defenses.defenses.retrieval.retriever import Match, Retriever
from textattack_defenses.errors import check_choice
from textattack_defenses.neural.encoders.token_encoder import SMALL_ENCODER
from textattack_defenses.text.negation import is_contradiction, is_negator
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.quantities import mark_quantities
from textattack_defenses.text.words import TokenizedText, split_lowercase_words
from textattack_defenses.victims.loading import VictimSource


class SSE(Retriever):
    """Match by the Euclidean distance of TF-IDF vectors fused with sentence embeddings.

    The paper has two interpretations. With `unit="text"`, the nearest reference replaces the whole
    text. With `unit="word"`, each salient word, meaning one that occurs in no reference, is
    replaced by the nearest word that does. That can help if no reference is similar to the text.
    Outside the paper's settings, `ngram=None` and `oracle`, a near-identical spelling matches too.

    Args:
        victim: The model to wrap.
        unit: `"word"` or `"text"`.
        encoder: The sentence encoder's name or directory.
        ngram: The length of the character n-grams that TF-IDF counts, or `None` for words.
        **options: The settings of `Retriever`.
    """

    key = "sse"

    def __init__(
        self,
        victim: VictimSource,
        *,
        unit: str = "word",
        encoder: str = SMALL_ENCODER,
        ngram: int | None = 2,
        **options: Setting,
    ) -> None:
        check_choice("unit", unit, ("word", "text"))
        self._analyzer = indexes.Analyzer(ngram)
        super().__init__(victim, **options)
        self.unit = unit
        self.encoder = str(encoder)
        self.ngram = ngram
        self._matches_spelling = False

    def _fit(self, train: Examples, validation: Examples | None, attacked: Examples | None) -> None:
        self._matches_spelling = self.unit == "word" and self.ngram is not None and not self.oracle
        super()._fit(train, validation, attacked)

    def _save_learned(self, directory: Path) -> JsonDict:
        return super()._save_learned(directory) | {"matches_spelling": self._matches_spelling}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        # Version 0.1.0 stored no such key, and tuned its gates without spelling.
        self._matches_spelling = learned.get("matches_spelling", False)
        super()._load_learned(directory, learned)

    def _build_index(self, entries: Sequence[str], directory: Path | None) -> indexes.Index:
        self._vocabulary = list(entries) if self.unit == "word" else []
        self._known_words = frozenset(self._vocabulary)
        embeddings = indexes.EmbeddingIndex(entries, self.encoder, directory)
        index = indexes.FusedIndex(indexes.TfidfIndex(entries, self._analyzer), embeddings)
        return indexes.SpellingIndex(entries, index) if self._matches_spelling else index

    def _to_entries(self, texts: Sequence[Text]) -> list[str]:
        if self.unit == "text":
            return super()._to_entries(texts)
        return list(dict.fromkeys(chain.from_iterable(map(split_lowercase_words, texts))))

    def _find_matches(self, texts: list[Text]) -> list[Match]:
        if self.unit == "text":
            return super()._find_matches(texts)
        salient_words = list(map(self._find_salient_words, texts))
        queries = sorted({word for words in salient_words for word in words.values()})
        nearest = {
            word: (self._vocabulary[index], similarity)
            for word, (index, similarity) in zip(queries, self._search_index(queries), strict=True)
            if not is_contradiction(word, self._vocabulary[index])
        }
        matches: list[Match] = []
        for text, words in zip(texts, salient_words, strict=True):
            replacements = {i: nearest[word] for i, word in words.items() if word in nearest}
            reference = " ".join(word for word, _ in replacements.values())
            scores = [similarity for _, similarity in replacements.values()] or [1.0]
            matches.append(_WordMatch(text, reference, sum(scores) / len(scores), replacements))
        return matches

    def _find_salient_words(self, text: Text) -> dict[int, str]:
        """Return the unknown words in lowercase by position, except quantities and negators."""
        words = TokenizedText(text).words
        is_quantity = mark_quantities(words)
        return {
            position: word
            for position, word in enumerate(map(str.lower, words))
            if word not in self._known_words and not is_quantity[position] and not is_negator(word)
        }


@dataclass(frozen=True)
class _WordMatch(Match):
    """A match whose threshold applies per word. `reference` and `similarity` aggregate all words.

    Args:
        replacements: The nearest known word and its similarity, by position.
    """

    replacements: Mapping[int, tuple[str, float]]

    def restore_text(self, threshold: float) -> Text:
        accepted = {i: word for i, (word, score) in self.replacements.items() if score >= threshold}
        return TokenizedText(self.text).replace(accepted)

    @property
    def preserves_quantities(self) -> bool:
        """Always true, because `replacements` excludes the positions of quantities."""
        return True
