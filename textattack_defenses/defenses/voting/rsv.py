"""Randomized Substitution and Vote (Wang, Xiong and He, UAI 2022)."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import JsonDict, Setting
from textattack_defenses.defenses.fitted_state import will_load_fitted_state
from textattack_defenses.defenses.voting.batch_voter import BatchVoter
from textattack_defenses.defenses.voting.voter import Draws
from textattack_defenses.defenses.voting.word_batch import WordArray, WordBatch, select_candidates
from textattack_defenses.errors import check_choice, check_count, check_range
from textattack_defenses.lexicon.frequencies import Frequencies, load_english_frequencies
from textattack_defenses.lexicon.neighbours import Neighbourhood
from textattack_defenses.lexicon.sources import SynonymSource, load_synonyms
from textattack_defenses.text.word_cache import WordCache
from textattack_defenses.text.words import match_case
from textattack_defenses.victims.loading import VictimSource


class RSV(BatchVoter):
    """Replace a random fraction of the words in each sample by synonyms, and pool the logits.

    The defaults follow the paper's Algorithm 1, except for the synonyms: the paper's are
    `["wordnet", "counterfitted"]`. Most samples replace every unprotected word, so all of WordNet
    would corrupt short texts. A word that its source lists as its own synonym may be drawn too.
    Before `fit`, word frequencies come from `wordfreq`.

    The authors' code differs from their paper. To follow it, set `pool="probabilities"`,
    `positions="all"`, `vocabulary=50_000`, `replacement_vocabulary=20_000` and `max_distance=0.5`.

    Args:
        victim: The model to wrap.
        rate: The fraction of a text's words to replace (p).
        protected: The most frequent fraction of the vocabulary, which is never replaced (s).
        synonyms: The synonym source.
        neighbours: The maximum number of synonyms from word vectors.
        max_distance: The maximum distance of a synonym from word vectors.
        positions: Sample among the `"unprotected"` words, or among `"all"` and skip the protected.
        vocabulary: A fixed vocabulary size for `protected` to be a fraction of.
        replacement_vocabulary: Restricts replacements to this many of the most frequent words.
        **options: The settings of `Voter`, including `votes` (k).
    """

    key = "rsv"
    draws_per_word = 2

    def __init__(
        self,
        victim: VictimSource,
        *,
        rate: float = 0.6,
        protected: float = 0.02,
        synonyms: SynonymSource = "wordnet-common",
        neighbours: int = 6,
        max_distance: float | None = None,
        positions: str = "unprotected",
        vocabulary: int | None = None,
        replacement_vocabulary: int | None = None,
        **options: Setting,
    ) -> None:
        check_range("rate", rate)
        check_range("protected", protected)
        check_choice("positions", positions, ("unprotected", "all"))
        if vocabulary is not None:
            check_count("vocabulary", vocabulary)
        if replacement_vocabulary is not None:
            check_count("replacement_vocabulary", replacement_vocabulary)
        super().__init__(victim, **options)
        self.rate = rate
        self.protected = protected
        self.synonyms = load_synonyms(synonyms, Neighbourhood(neighbours, max_distance))
        self.neighbours = neighbours
        self.max_distance = max_distance
        self.positions = positions
        self.vocabulary = vocabulary
        self.replacement_vocabulary = replacement_vocabulary
        if not will_load_fitted_state(self):
            self._rank_words(load_english_frequencies())

    def _fit(self, train: Examples, validation: Examples | None, attacked: Examples | None) -> None:
        self._rank_words(Frequencies.from_texts(train.texts))

    def _rank_words(self, frequencies: Frequencies) -> None:
        protected_count = round(self.protected * (self.vocabulary or len(frequencies)))
        allowed_count = self.replacement_vocabulary
        allowed_words = frequencies.get_most_frequent(allowed_count) if allowed_count else None
        self._set_word_lists(frequencies.get_most_frequent(protected_count), allowed_words)

    def _set_word_lists(self, protected_words: list[str], allowed_words: list[str] | None) -> None:
        self.protected_words = frozenset(protected_words)
        self._allowed_words = None if allowed_words is None else frozenset(allowed_words)
        # Bound to a copy, so that a later `fit` does not affect existing `reseeded` copies.
        self._candidates: WordCache[Sequence[str]] = WordCache(copy.copy(self)._list_candidates)

    def _randomize_batch(self, batch: WordBatch, draws: Draws) -> WordArray:
        words, rows = batch.distinct_words, batch.word_indices
        is_protected = np.array([word.lower() in self.protected_words for word in words])[rows]
        # Each vote takes the n * p eligible words with the smallest draws: a uniform sample.
        priority = draws[..., 0] + (is_protected if self.positions == "unprotected" else 0)
        is_sampled = batch.mark_smallest(priority, (batch.lengths * self.rate).round().astype(int))

        candidates = [self._candidates[word] for word in words]
        counts = np.array([len(word_candidates) - 1 for word_candidates in candidates])[rows]
        counts[batch.mark_quantities()] = 0
        indices = (is_sampled & (counts > 0)) * (1 + (draws[..., 1] * counts).astype(int))
        return select_candidates(candidates, rows, indices)

    def _list_candidates(self, word: str) -> Sequence[str]:
        """Return the word itself, for when it is not sampled, followed by its replacements."""
        if word.lower() in self.protected_words:
            return [word]
        synonyms = [
            match_case(synonym, word)
            for synonym in self.synonyms(word)
            if self._allowed_words is None or synonym in self._allowed_words
        ]
        return [word, *synonyms, *[word] * self.synonyms.contains_itself(word)]

    def _save_learned(self, directory: Path) -> JsonDict:
        allowed_words = None if self._allowed_words is None else sorted(self._allowed_words)
        return {"protected_words": sorted(self.protected_words), "allowed_words": allowed_words}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        self._set_word_lists(learned["protected_words"], learned["allowed_words"])
