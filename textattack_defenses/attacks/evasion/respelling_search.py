"""A coordinate search over the respellings of each word that a defense fails to repair."""

import math
import string
from collections.abc import Iterable
from itertools import chain, zip_longest

import numpy as np
from rapidfuzz.distance import Levenshtein

from textattack_defenses.attacks.evasion import alphabets
from textattack_defenses.attacks.evasion.respellings import (
    OPERATORS,
    choose_item,
    edit_cells,
    list_minimal_respellings,
    sample_respelling,
)
from textattack_defenses.attacks.evasion.segments import Candidate, Replacement
from textattack_defenses.attacks.evasion.state import EvasionSearchState
from textattack_defenses.text.words import split_lowercase_words
from textattack_defenses.victims.base import Victim

_SAMPLES_PER_WORD = 48
_OPTIONS_PER_WORD = 8
_MAX_SYNONYMS = 12
_MIN_FOCUS_COUNT = 4
_RANDOM_DRAW_COUNT = 3


class RespellingSearch:
    """Respells words, and applies synonyms and edits too where the perturbation set has them.

    Args:
        state: The example's state.
    """

    def __init__(self, state: EvasionSearchState) -> None:
        self._state = state
        self._segments = state.text.segments
        self._rules = state.perturbations.rules
        self._options: dict[int, list[Replacement]] = {}
        self._next_option: dict[int, int] = {}

    def _sample_replacements(self, word: str) -> list[Replacement]:
        generator, rules = self._state.generator, self._rules
        spellings = ["".join(operator(list(word), 1, generator)) for operator in OPERATORS.values()]
        spellings += [sample_respelling(word, generator) for _ in range(_SAMPLES_PER_WORD)]
        spellings += [*list_minimal_respellings(word), " ".join(word)]
        replacements = list(map(Replacement, spellings))
        if rules.allows_edits:
            for _ in range(_SAMPLES_PER_WORD // 4):
                edits = "".join(edit_cells(list(word), generator))
                composed = sample_respelling(word, generator, edit=True)
                replacements += [Replacement(text, is_edit=True) for text in (edits, composed)]
        for synonym in rules.get_synonyms(word)[:_MAX_SYNONYMS] if rules.get_synonyms else ():
            replacements.append(Replacement(synonym, is_synonym=True))
        return replacements

    def _generate_options(self, indices: Iterable[int]) -> None:
        """Keep the least obfuscated replacement per distinct repair that is not the word."""
        samples = {index: self._sample_replacements(self._segments[index]) for index in indices}
        texts = list(
            dict.fromkeys(replacement.text for sample in samples.values() for replacement in sample)
        )
        repairs = dict(zip(texts, self._state.repair_words(texts), strict=True))
        for index, sample in samples.items():
            word = self._segments[index].lower()
            sample.sort(key=lambda replacement: _measure_obfuscation(word, replacement))
            by_repair = {repairs[replacement.text]: replacement for replacement in reversed(sample)}
            unrepaired = [
                replacement
                for repair, replacement in by_repair.items()
                if word not in split_lowercase_words(repair)
            ]
            # In context, the defense may fail on a word that it repairs in isolation.
            options = unrepaired if len(unrepaired) >= _OPTIONS_PER_WORD else unrepaired + sample
            order = self._state.generator.permutation(len(options)).tolist()
            order.sort(key=lambda position: position >= len(unrepaired))
            # A defense may penalize obfuscation, so every other option is the next least visible.
            subtle = sorted(unrepaired, key=lambda option: _measure_obfuscation(word, option))
            shuffled = [options[position] for position in order]
            merged = chain.from_iterable(zip_longest(subtle, shuffled))
            self._options[index] = list(dict.fromkeys(filter(None, merged)))
            self._next_option[index] = 0

    def _take_options(self, index: int, count: int) -> list[Replacement]:
        if self._next_option.get(index, math.inf) >= len(self._options.get(index, ())):
            self._generate_options([index])
        start = self._next_option[index]
        self._next_option[index] += count
        return self._options[index][start : start + count]

    def _is_within_limits(self, candidate: Candidate) -> bool:
        replacements = candidate.replacements.values()
        synonym_count = sum(replacement.is_synonym for replacement in replacements)
        edit_count = sum(replacement.is_edit for replacement in replacements)
        return max(synonym_count, edit_count) <= self._state.max_changes

    def _rank_words(self, candidate: Candidate, view: Victim) -> tuple[list[int], int]:
        """Sort words by the margin that their deletion gains, and count those that gain any."""
        state = self._state
        # A small budget deletes spans of words.
        span_count = max(1, min(len(state.text.word_indices), state.remaining_queries // 4))
        spans = np.array_split(state.text.word_indices, span_count)
        deletions = [dict.fromkeys(span.tolist(), Replacement("")) for span in spans]
        probes = [
            state.text.render(candidate.with_replacements(deletion))
            for deletion in [{}, *deletions]
        ]
        margins = state.probe_texts(probes, view)
        gains = np.repeat(margins[1:] - margins[0], list(map(len, spans)))
        order = np.lexsort([state.generator.random(len(gains)), -gains])
        return [state.text.word_indices[position] for position in order], int((gains > 0).sum())

    def _list_adjacent_spaces(self, word_indices: list[int]) -> list[int]:
        neighbors = {index + step for index in word_indices for step in (-1, 1)}
        return sorted(neighbors.intersection(self._state.text.space_indices))

    def respell_top_words(self, candidate: Candidate) -> Candidate:
        """Return the best candidate with random respellings of the 1, 2, 4, ... strongest words.

        Changing many words at once crosses the plateaus of a maximum over windows, and needs no
        scores.
        """
        ranking, positive_count = self._rank_words(Candidate(), self._state.probe_view)
        self._generate_options(index for index in ranking if index not in self._options)
        free_options = {
            index: [
                option
                for option in self._options[index]
                if not (option.is_edit or option.is_synonym)
            ]
            or [Replacement(self._segments[index])]
            for index in ranking
        }
        generator, candidates = self._state.generator, [candidate]
        for count in sorted({*_list_counts(len(ranking)), positive_count}):
            for _ in range(_RANDOM_DRAW_COUNT):
                replacements = {
                    index: choose_item(free_options[index][: 4 * _OPTIONS_PER_WORD], generator)
                    for index in ranking[:count]
                }
                candidates.append(candidate.with_replacements(replacements))
            least_obfuscated = {index: free_options[index][0] for index in ranking[:count]}
            candidates.append(candidate.with_replacements(least_obfuscated))
            joins = dict.fromkeys(self._list_adjacent_spaces(ranking[:count]), Replacement(""))
            candidates += [
                parent.with_replacements(joins) for parent in (candidate, candidates[-1])
            ]
        return self._state.select_best(candidates)

    def improve_words(self, candidate: Candidate) -> Candidate:
        """Score new options for the strongest words and their separators, and combine the best."""
        state = self._state
        ranking, _ = self._rank_words(candidate, state.view)
        focus_count = max(_MIN_FOCUS_COUNT, len(ranking) // 4)
        focus = ranking[: min(focus_count, 1 + state.remaining_queries // (2 * _OPTIONS_PER_WORD))]
        moves = [(i, option) for i in focus for option in self._take_options(i, _OPTIONS_PER_WORD)]
        for index in self._list_adjacent_spaces(focus):
            spacer = choose_item(alphabets.SPACERS, state.generator)
            moves += [(index, Replacement("")), (index, Replacement(spacer))]
        # A change may cost more than it gains, by its repair or as evidence of obfuscation.
        for index in ranking:
            if index in candidate.replacements and state.generator.random() < 0.5:
                moves.append((index, Replacement(self._segments[index])))
        for index in state.generator.permutation(ranking)[:_MIN_FOCUS_COUNT].tolist():
            moves += [(index, option) for option in self._take_options(index, 2)]
        return self._apply_best_moves(candidate, moves)

    def _apply_best_moves(
        self, candidate: Candidate, moves: list[tuple[int, Replacement]]
    ) -> Candidate:
        moves = [m for m in moves if self._is_within_limits(candidate.with_replacements(dict([m])))]
        margins = self._state.score_candidates(
            [candidate, *(candidate.with_replacements(dict([move])) for move in moves)]
        )
        best_moves: dict[int, Replacement] = {}
        for position in np.argsort(-margins[1:], kind="stable"):
            if margins[1 + position] > margins[0]:
                best_moves.setdefault(*moves[position])
        ordered = list(best_moves.items())
        combined = (
            candidate.with_replacements(dict(ordered[:count]))
            for count in _list_counts(len(ordered))
        )
        return self._state.select_best([candidate, *filter(self._is_within_limits, combined)])


def _measure_obfuscation(word: str, replacement: Replacement) -> tuple[int, int]:
    """Count the new characters other than ASCII letters and spaces, and then all changes."""
    if replacement.is_synonym:
        return 0, 0
    text = replacement.text.lower()
    ordinary_characters = {*string.ascii_lowercase, " ", *word}
    return sum(c not in ordinary_characters for c in text), Levenshtein.distance(word, text)


def _list_counts(total: int) -> list[int]:
    """List the powers of two below `total`, and `total`."""
    return [*(2**power for power in range((total - 1).bit_length())), total] if total else []
