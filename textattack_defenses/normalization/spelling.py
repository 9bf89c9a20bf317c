"""Spelling correction of one word, and the cost of leaving an unknown word as it is."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import regex

from textattack_defenses.lexicon.wordnet import get_parts_of_speech
from textattack_defenses.normalization import channel
from textattack_defenses.normalization.channel import Context
from textattack_defenses.normalization.vocabulary import MAX_WORD_LENGTH, Trie, Vocabulary
from textattack_defenses.text.stopwords import load_stopwords

_UNKNOWN_WORD_COST = 7.0
_UNKNOWN_LETTER_COST = 2.6
_NON_ASCII_LETTER_COST = 2.0
_NAME_BONUS = 4.0
_LISTED_MISSPELLING_COST = 1.5
_NOISY_RARE_WORD_COST = 3.0
_VOWEL_OMISSION_COST = 5.5
_DOUBLE_OMISSION_COST = 4.5
_TRANSPOSITION_COST = 6.5
_OMISSION_COST = 7.0
_INSERTION_COST = 7.5
_SUBSTITUTION_COST = 8.5
_NOISY_DISCOUNT = 1.5
_MIN_WORD_LENGTH = 3
_CONTENT_WORD_COST = 10.0
_FUNCTION_WORD_SLOPE = 0.35
_MIN_RELIABLE_COUNT = 5
_FOREIGN_BONUS = 7.0
_DICTIONARY_BONUS = 2.5
_MAX_ACRONYM_LENGTH = 4
_ELONGATION = regex.compile(r"(.)\1\1")
_REPEATED_LETTER = regex.compile(r"(.)\1+")


class Correction(NamedTuple):
    """The best correction of a word.

    Attributes:
        cost: The sum of the channel cost and the word's cost.
        word: The corrected word in lower case.
        channel_cost: The cost of the operations.
        flags: The operations that were reversed.
    """

    cost: float
    word: str
    channel_cost: float
    flags: int


def get_copy_cost(word: str, vocabulary: Vocabulary, context: Context) -> float:
    """Return the cost of the hypothesis that a word is spelled as intended.

    Args:
        word: A run of letters. A capitalized one may be a name, and costs less.
        vocabulary: The source model.
        context: The kind of text around the word.

    Returns:
        The cost.
    """
    non_ascii_count = sum(not letter.isascii() for letter in word)
    cost = _UNKNOWN_WORD_COST + _UNKNOWN_LETTER_COST * len(word)
    cost += _NON_ASCII_LETTER_COST * non_ascii_count
    if context is Context.FOREIGN:
        cost -= _FOREIGN_BONUS
    lower = word.lower()
    is_dictionary_word = len(word) > 3 and bool(get_parts_of_speech(lower))
    if len(word) > 2 and not _ELONGATION.search(lower):
        # The rare entries of the frequency list include misspellings, unlike the dictionary.
        listed_cost = vocabulary.get_english_cost(lower) + _LISTED_MISSPELLING_COST * (
            word.isascii() and not is_dictionary_word
        )
        cost = min(cost, listed_cost) - _DICTIONARY_BONUS * is_dictionary_word
    if context is Context.NOISY:
        return cost + _NOISY_RARE_WORD_COST
    is_name = word.istitle() or (word.isupper() and len(word) <= _MAX_ACRONYM_LENGTH)
    return cost - _NAME_BONUS * (is_name and len(word) > 2)


def get_repair_cost(word: str, vocabulary: Vocabulary) -> float:
    """Return the cost of a word as the result of a lossy repair.

    Args:
        word: A word of the vocabulary's trie.
        vocabulary: The source model.

    Returns:
        The word's cost, raised for a function word, which is rarely respelled.
    """
    cost = vocabulary.trie.word_costs[word]
    if (
        vocabulary.counts.get(word, 0) < _MIN_RELIABLE_COUNT
        and vocabulary.get_english_cost(word) > cost + 1
    ):
        # A word that is rare in the training texts too may be a misspelling itself.
        return cost + _LISTED_MISSPELLING_COST
    if word in load_stopwords() and word not in vocabulary.saliences:
        return max(cost, _CONTENT_WORD_COST + _FUNCTION_WORD_SLOPE * (cost - _CONTENT_WORD_COST))
    return cost


def find_exact_word(source: str, vocabulary: Vocabulary) -> Correction | None:
    """Find the best known word that a string spells with no lossy operation.

    Such a word has precedence over a more frequent one that needs an edit.

    Args:
        source: One word, which may have homoglyphs, leetspeak and separators.
        vocabulary: The source model.

    Returns:
        The word, or None if there is none.
    """
    word_costs, prefix_costs, _ = vocabulary.trie
    states: defaultdict[int, dict[str, tuple[float, int]]] = defaultdict(dict, {0: {"": (0.0, 0)}})
    for index, character in enumerate(source):
        readings = [
            reading for reading in channel.find_readings(source, index) if reading.extra_cost < 2
        ]
        if 0 < index < len(source) - 1 and not character.isalnum():
            readings.append(channel.Reading("", 1, channel.SEPARATOR, 2.0 * bool(readings)))
        for prefix, (cost, flags) in states.pop(index, {}).items():
            for letters, length, operation, extra_cost in readings:
                if prefix + letters in prefix_costs:
                    state = (cost + operation.get_cost(flags) + extra_cost, flags | operation.flag)
                    successors = states[index + length]
                    successors[prefix + letters] = min(
                        state, successors.get(prefix + letters, state)
                    )
    corrections = (
        Correction(cost + word_costs[word], word, cost, flags)
        for word, (cost, flags) in states[len(source)].items()
        if word in word_costs and vocabulary.is_known(word)
    )
    return min(corrections, default=None)


def find_correction(source: str, vocabulary: Vocabulary, context: Context) -> Correction | None:
    """Find the best word within one edit of the most likely letters of a string.

    Args:
        source: One word, which may also have homoglyphs, leetspeak, separators and repeats.
        vocabulary: The source model.
        context: The kind of text around the word.

    Returns:
        The correction, or None if no word is that close.
    """
    letters, base_cost, flags = read_letters(source)
    variants = {letters: 0.0}
    for replacement in (r"\1\1", r"\1"):
        variants.setdefault(_REPEATED_LETTER.sub(replacement, letters), channel.REPEAT.first_cost)
    if context is Context.NOISY:
        base_cost = base_cost / 2 - _NOISY_DISCOUNT
    trie, corrections = vocabulary.trie, []
    for variant, variant_cost in variants.items():
        candidates = [(variant, 0.0, channel.REPEAT.flag)] if variant_cost else []
        if _MIN_WORD_LENGTH <= len(variant) <= MAX_WORD_LENGTH:
            edits = _generate_edits(variant, trie)
            candidates += [
                (word, cost, channel.EDIT.flag) for word, cost in edits if word in trie.word_costs
            ]
        for word, edit_cost, flag in candidates:
            is_excluded = flag == channel.EDIT.flag and word in vocabulary.negative_words
            if word in trie.word_costs and len(word) > 1 and not is_excluded:
                channel_cost = base_cost + variant_cost + edit_cost
                cost = channel_cost + get_repair_cost(word, vocabulary)
                corrections.append(Correction(cost, word, channel_cost, flags | flag))
    return min(corrections, default=None)


def read_letters(source: str) -> tuple[str, float, int]:
    """Read a string greedily, without a vocabulary.

    Args:
        source: The string.

    Returns:
        The lower-case letters, the channel cost, and the flags of the operations.
    """
    if source.isascii() and source.isalpha():
        return source.lower(), 0.0, 0
    letters, cost, flags, index = [], 0.0, 0, 0
    while index < len(source):
        readings = [
            reading for reading in channel.find_readings(source, index) if not reading.extra_cost
        ]
        default = channel.Reading("", 1, channel.SEPARATOR, 0.0)
        reading = max(readings, key=lambda reading: reading.length, default=default)
        cost += reading.operation.get_cost(flags)
        flags |= reading.operation.flag
        letters.append(reading.letters)
        index += reading.length
    return "".join(letters), cost, flags


def _generate_edits(word: str, trie: Trie) -> Iterator[tuple[str, float]]:
    for index in range(len(word) + 1):
        head, tail = word[:index], word[index:]
        if head not in trie.prefix_costs:
            return
        if tail:
            yield head + tail[1:], _INSERTION_COST
        if len(tail) > 1:
            yield head + tail[1] + tail[0] + tail[2:], _TRANSPOSITION_COST
        for letter in trie.next_letters.get(head, ""):
            if head.endswith(letter):
                yield head + letter + tail, _DOUBLE_OMISSION_COST
            else:
                is_inner_vowel = head and letter in "aeiou"
                yield (
                    head + letter + tail,
                    _VOWEL_OMISSION_COST if is_inner_vowel else _OMISSION_COST,
                )
            if tail:
                yield head + letter + tail[1:], _SUBSTITUTION_COST
