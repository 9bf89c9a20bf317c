"""The base class of restorers that match a text against reference texts."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, product
from pathlib import Path

import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import JsonDict, Setting
from textattack_defenses.defenses.restoration.restorer import (
    CLEAN_WEIGHT,
    VALIDATION_FRACTION,
    Restorer,
)
from textattack_defenses.defenses.retrieval.indexes import Index
from textattack_defenses.defenses.verdict import Verdict
from textattack_defenses.errors import InputError, check_choice, check_range
from textattack_defenses.lexicon.wordnet import load_wordnet_synonyms
from textattack_defenses.seeds import create_generator
from textattack_defenses.storage import read_json, write_json
from textattack_defenses.text.negation import is_contradiction
from textattack_defenses.text.pairs import Text, get_parts, to_texts
from textattack_defenses.text.quantities import extract_quantities
from textattack_defenses.text.typos import delete_words, insert_letters, substitute_words
from textattack_defenses.text.words import TokenizedText, split_words
from textattack_defenses.victims.context import get_or_compute, score_cache_scope
from textattack_defenses.victims.loading import VictimSource
from textattack_defenses.victims.outputs import Scores

# The strictest values come first, and so win ties.
_THRESHOLDS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05)
_CONFIDENCES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_MAX_GATE_TUNING_TEXT_COUNT = 300


@dataclass(frozen=True)
class Match:
    """A text and its nearest reference.

    Args:
        text: The query.
        reference: The nearest reference.
        similarity: Their similarity.
    """

    text: Text
    reference: Text
    similarity: float

    def restore_text(self, threshold: float) -> Text:
        """Apply the match if it is similar enough.

        Args:
            threshold: The minimum similarity.

        Returns:
            The restored text, or else the query.
        """
        return self.reference if self.similarity >= threshold else self.text

    @cached_property
    def preserves_quantities(self) -> bool:
        """Whether `restore_text` keeps every quantity, unit and code of the text."""
        return extract_quantities(self.text) == extract_quantities(self.reference)


class Retriever(Restorer):
    """A restorer whose references are the training texts. A subclass implements `_build_index`.

    Substituting a reference can change a text's meaning. So a text is unchanged if it fails a gate,
    if it and its reference contradict each other, or if their quantities, units or codes differ.
    By default `fit` tunes both gates on clean and corrupted held-out training texts.

    Args:
        victim: The model to wrap.
        threshold: The minimum similarity of a reference that is substituted.
        confidence: A text is unchanged if the victim's top probability is at least this.
        oracle: Whether to disable the gates, and have `evaluate` use the clean test texts as the
            references. No deployment has those: this is for comparison with the paper's tables.
        **options: The settings of `Restorer`.

    Attributes:
        references: The distinct training texts that contain a word.
        gates: The `threshold` and `confidence` in effect after `fit`.
    """

    needs_training = True

    def __init__(
        self,
        victim: VictimSource,
        *,
        threshold: float | None = None,
        confidence: float | None = None,
        oracle: bool = False,
        **options: Setting,
    ) -> None:
        for name, value in (("threshold", threshold), ("confidence", confidence)):
            if value is not None:
                check_range(name, value)
        check_choice("oracle", oracle, (True, False))
        super().__init__(victim, **options)
        self.threshold = threshold
        self.confidence = confidence
        self.oracle = oracle
        self.references: list[Text] = []
        if oracle:
            self.name += "-oracle"

    @abstractmethod
    def _build_index(self, entries: Sequence[str], directory: Path | None) -> Index:
        """Index `entries`, reusing the data that `Index.save` wrote to `directory`, if any."""

    def _to_entries(self, texts: Sequence[Text]) -> list[str]:
        """Convert texts to the strings that the index stores."""
        return [" ".join(get_parts(text)) for text in texts]

    def _search_index(self, queries: list[str]) -> list[tuple[int, float]]:
        return get_or_compute(self._index, queries, self._index.find_nearest)

    def _find_matches(self, texts: list[Text]) -> list[Match]:
        results = zip(texts, self._search_index(self._to_entries(texts)), strict=True)
        return [Match(text, self.references[index], score) for text, (index, score) in results]

    def _apply_match(self, match: Match, threshold: float) -> Text:
        """Return the restored text if it preserves the meaning, and otherwise the query."""
        text, restored = match.text, match.restore_text(threshold)
        has_same_parts = len(get_parts(text)) == len(get_parts(restored))
        if restored == text or not has_same_parts or not split_words(text):
            return text
        if self.oracle or (match.preserves_quantities and not is_contradiction(text, restored)):
            return restored
        return text

    def logits(self, texts: Iterable[Text]) -> Scores:
        # The confidence gate has already scored most of the texts.
        with score_cache_scope():
            return super().logits(texts)

    def _restore(self, texts: list[Text]) -> list[Text]:
        threshold, confidence = self.gates
        queries = texts
        # Querying the victim first avoids the search for most clean texts.
        if not self.oracle:
            queries = list(compress(texts, self.victim(texts).max(axis=1) < confidence))
        matches = self._find_matches(queries)
        restored = {match.text: self._apply_match(match, threshold) for match in matches}
        return [restored.get(text, text) for text in texts]

    def _inspect(self, texts: list[Text]) -> list[Verdict]:
        """Report the nearest reference, whether or not it passes the gates."""
        with score_cache_scope():
            verdicts, matches = super()._inspect(texts), self._find_matches(texts)
        return [
            replace(verdict, reference=match.reference, similarity=match.similarity)
            for verdict, match in zip(verdicts, matches, strict=True)
        ]

    def _fit(self, train: Examples, validation: Examples | None, attacked: Examples | None) -> None:
        if not any(map(split_words, train.texts)):
            raise InputError(f"{self.name} has no reference texts: {train.source} has no words.")
        if self.oracle:
            self._set_references(train.texts)
            self.gates = -1.0, 1.0
            return
        if validation is None:
            train, validation = train.split(VALIDATION_FRACTION, self.seed)
        self._set_references(train.texts)
        with score_cache_scope():
            self.gates = self._select_gates(validation.sample(_MAX_GATE_TUNING_TEXT_COUNT, seed=0))
            super()._fit(train, validation, attacked)

    def _set_references(self, references: Sequence[Text], directory: Path | None = None) -> None:
        self.references = [text for text in dict.fromkeys(references) if split_words(text)]
        self._index = self._build_index(self._to_entries(self.references), directory)

    def _select_gates(self, validation: Examples) -> tuple[float, float]:
        """Return the gates that maximize the utility on clean and corrupted held-out texts."""
        generator = create_generator(self.seed, "damage")
        edits = [(insert_letters, 0.1), (insert_letters, 0.25), (delete_words, 0.4)]
        edits.append((partial(substitute_words, load_wordnet_synonyms()), 0.3))
        texts = validation.texts + [
            words.join_words(edit(words.words, rate, generator))
            for edit, rate in edits
            for words in map(TokenizedText, validation.texts)
        ]
        scores = self.victim(texts)
        clean_utility = _compute_utility(scores[: len(validation)], validation.labels)
        utility = np.tile(clean_utility, (1 + len(edits), 1))
        utility[: len(validation)] *= CLEAN_WEIGHT * len(edits)

        thresholds = _THRESHOLDS if self.threshold is None else [self.threshold]
        confidences = _CONFIDENCES if self.confidence is None else [self.confidence]
        rows = np.flatnonzero(scores.max(axis=1) < max(confidences))
        matches = self._find_matches([texts[row] for row in rows])
        restored = [self._apply_match(match, value) for value in thresholds for match in matches]
        labels = np.array(self.victim.predict(restored), dtype=int).reshape(len(thresholds), -1)
        deltas = utility[rows, labels] - utility[rows, scores[rows].argmax(axis=1)]
        gains, top_scores = dict(zip(thresholds, deltas, strict=True)), scores[rows].max(axis=1)
        candidates = product(thresholds, confidences)
        return max(candidates, key=lambda gates: gains[gates[0]][top_scores < gates[1]].sum())

    def _save_learned(self, directory: Path) -> JsonDict:
        write_json(directory / "references.json", self.references)
        self._index.save(directory)
        return super()._save_learned(directory) | {"gates": self.gates}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        super()._load_learned(directory, learned)
        self._set_references(to_texts(read_json(directory / "references.json")), directory)
        self.gates = tuple(learned["gates"])


def _compute_utility(scores: Scores, labels: list[int]) -> Scores:
    """Return each prediction's utility on a clean text: its probability, plus 1 if it is correct.

    So changing a low-confidence prediction costs little, and changing a confident, correct one
    costs much. Labels are ignored if the victim mostly disagrees with them, since they are then not
    its classes, and for plain texts, which have none.
    """
    is_correct = np.equal.outer(labels, range(scores.shape[1]))
    has_labels = len(set(labels)) > 1 and np.equal(scores.argmax(axis=1), labels).mean() > 0.5
    return scores + is_correct * has_labels
