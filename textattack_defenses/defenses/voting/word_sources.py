"""The source words of an observed word: the originals that it may have replaced."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from textattack_defenses.defenses.voting.word_batch import WordArray
from textattack_defenses.lexicon.neighbour_table import NeighbourTable
from textattack_defenses.lexicon.synonyms import Synonyms, SynonymUnion
from textattack_defenses.lexicon.word_model import UNKNOWN_ID, FloatArray, IdArray, WordModel
from textattack_defenses.text.homoglyphs import decode_leetspeak, normalize_homoglyphs
from textattack_defenses.text.negation import is_negator
from textattack_defenses.text.quantities import is_quantity_word
from textattack_defenses.text.stopwords import load_stopwords
from textattack_defenses.text.typos import generate_single_edits
from textattack_defenses.text.word_cache import WordCache
from textattack_defenses.text.words import is_word, match_case

# A more frequent word is assumed to be spelled correctly.
_MAX_TYPO_FREQUENCY = 2e-5
# The probability of no edit, and of a particular sequence of one, two or three edits.
_EDIT_PROBABILITIES = (1, 3e-3, 1e-4, 5e-6)
# A rarer word at a distance of several edits would have a negligible weight.
_MIN_MULTI_EDIT_FREQUENCY = 1e-6
_LETTERS_PER_EDIT = 3
_MAX_WORD_LENGTH = 40
# The probability of a substitution by an encoder neighbour at the pivot's cosine similarity, and
# the increase in similarity that multiplies it by e.
_NEIGHBOUR_PROBABILITY = 0.03
_PIVOT_SIMILARITY = 0.6
_SIMILARITY_SCALE = 0.15
#: The maximum number of sources, including the observed word.
SOURCE_COUNT = 25


class WordSources(NamedTuple):
    """The source words of an observed word. The first is the observed word itself.

    The arrays are padded to `SOURCE_COUNT` entries with zero weights, so that a batch stacks them.

    Args:
        words: The source words in the observed word's case. One more entry, `""`, drops the word.
        ids: Their ids in the word model.
        weights: Each source's frequency, times the probability that it became the observed word.
        context_id: The id that represents this word in the context of adjacent words.
        is_fixed: Whether no vote changes it: a stop word, a negator, a number or a compound.
        is_synonym: Whether a source without similarities lists it as a synonym of another word.
    """

    words: WordArray
    ids: IdArray
    weights: FloatArray
    context_id: int
    is_fixed: bool
    is_synonym: bool


@dataclass(frozen=True)
class SourceFinder:
    """A function from an observed word to its `WordSources`.

    Args:
        model: The vocabulary and its frequencies.
        synonyms: The substitutions that an attacker is assumed to use.
        keep: The prior odds that a word is original, against its being a listed synonym.
        drift: The odds, on the same scale, of a synonym's synonym.
    """

    model: WordModel
    synonyms: Synonyms
    keep: float
    drift: float

    def __call__(self, word: str) -> WordSources:
        word_ids, frequencies = self.model.word_ids, self.model.shares
        word_id, normalized = word_ids.get(word.lower(), UNKNOWN_ID), normalize_homoglyphs(word)
        is_fixed = word.lower() in load_stopwords() or is_negator(word) or self._is_literal(word)
        is_correct = is_fixed or frequencies[word_id] > _MAX_TYPO_FREQUENCY
        corrections = {} if is_correct else self._find_corrections(normalized)
        paths = [(source, self.keep * probability) for source, probability in corrections.items()]
        if not is_fixed:
            paths += self._list_substitutions(normalized)
        odds: dict[int, float] = defaultdict(float)
        for source, path_odds in paths:
            if path_odds and word_ids.get(source, word_id) != word_id:
                odds[word_ids[source]] += path_odds
        source_ids = sorted(odds, key=lambda i: -frequencies[i] * odds[i])[: SOURCE_COUNT - 1]
        count = 1 + len(source_ids)
        ids, weights = np.zeros(SOURCE_COUNT, dtype=np.int64), np.zeros(SOURCE_COUNT)
        words = np.full(SOURCE_COUNT + 1, "", dtype=object)
        ids[:count] = word_id, *source_ids
        weights[:count] = frequencies[ids[:count]] * [self.keep, *(odds[i] for i in source_ids)]
        words[:count] = word, *(match_case(self.model.words[i], word) for i in source_ids)
        context_id = word_id or int(ids[weights.argmax()])
        is_synonym = not is_fixed and bool(self._headwords[normalized])
        return WordSources(words, ids, weights, context_id, is_fixed, is_synonym)

    def _list_substitutions(self, word: str) -> list[tuple[str, float]]:
        """List the possible originals of a word with their odds. An original may be repeated."""
        paths = []
        for headword, probability in self._headwords[word]:
            paths.append((headword, probability))
            for source, source_probability in self._headwords[headword]:
                paths.append((source, self.drift * probability * source_probability))
        for table in self.synonyms.members:
            if isinstance(table, NeighbourTable):
                for source, similarity in table.get_similarities(word).items():
                    exponent = (similarity - _PIVOT_SIMILARITY) / _SIMILARITY_SCALE
                    if not is_quantity_word(source, follows_quantity=False):
                        paths.append((source, _NEIGHBOUR_PROBABILITY * math.exp(exponent)))
        return paths

    def _is_literal(self, word: str) -> bool:
        """Test for a number or a hyphenated compound that no substitution or typo produces."""
        word_ids, parts = self.model.word_ids, word.lower().split("-")
        is_compound = len(parts) > 1 and "".join(parts) not in word_ids
        return (
            (is_compound or all(map(str.isdecimal, parts)))
            and all(part.isdecimal() or part in word_ids for part in parts)
            and not any(self.synonyms.get_headwords(word.lower()))
        )

    @cached_property
    def _headwords(self) -> WordCache[list[tuple[str, float]]]:
        """The headwords in the sources that have no similarities."""
        members = [item for item in self.synonyms.members if not isinstance(item, NeighbourTable)]
        synonyms = members[0] if len(members) == 1 else SynonymUnion(members)
        return WordCache(partial(_find_headwords, synonyms))

    def _find_corrections(self, word: str) -> dict[str, float]:
        """Map known words within a few edits to those edits' probability. A number has none."""
        word_ids = self.model.word_ids
        if not any(map(str.isalpha, word)) or len(word) > _MAX_WORD_LENGTH:
            return {}
        edits = dict.fromkeys(filter(word_ids.get, generate_single_edits(word)), 1) | {word: 0}
        # A real word is assumed to be at most one edit from the original.
        if word not in word_ids and not any(self.synonyms.get_headwords(word)):
            max_edits = min(len(_EDIT_PROBABILITIES) - 1, (len(word) + 1) // _LETTERS_PER_EDIT)
            for length in range(len(word) - max_edits, len(word) + max_edits + 1):
                candidates = self._words_by_length.get(length, ())
                matches = process.extract(
                    word, candidates, scorer=OSA.distance, score_cutoff=max_edits, limit=None
                )
                edits.update((source, int(distance)) for source, distance, _ in matches)
        # Leetspeak counts as one edit, however many digits it has.
        edits.update((source, 1) for source in decode_leetspeak(word) if source != word)
        return {
            source: _EDIT_PROBABILITIES[n] for source, n in edits.items() if word_ids.get(source)
        }

    @cached_property
    def _words_by_length(self) -> dict[int, list[str]]:
        words_by_length = defaultdict(list)
        for word, frequency in zip(self.model.words, self.model.shares.tolist(), strict=True):
            if frequency > _MIN_MULTI_EDIT_FREQUENCY and is_word(word) and not word.isdigit():
                words_by_length[len(word)].append(word)
        return words_by_length


def _find_headwords(synonyms: Synonyms, word: str) -> list[tuple[str, float]]:
    """Return the words that list `word` as a synonym, each with the probability of choosing it."""
    headwords = dict.fromkeys(synonyms.get_headwords(word))
    return [(headword, 1 / count) for headword in headwords if (count := len(synonyms(headword)))]
