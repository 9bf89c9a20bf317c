"""The source model: word costs from general English and from training texts."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from textattack_defenses.text.pairs import Text
from textattack_defenses.text.words import split_lowercase_words

_ENGLISH_WORD_COUNT = 50_000
_COMMON_FREQUENCY = 1e-6
#: The length of the longest word that a repair can produce.
MAX_WORD_LENGTH = 30
# General English weighs as much as this number of training words.
_PRIOR_WORD_COUNT = 50_000
_COUNT_DISCOUNT = 0.7
_MAX_SALIENCE = 3.0
_SALIENCE_SMOOTHING = 2.0
_MIN_COST = 3.0


class Trie(NamedTuple):
    """The words that a repair can produce, indexed by prefix.

    Attributes:
        word_costs: The cost of each word.
        prefix_costs: For each prefix, the lowest cost of a word that starts with it.
        next_letters: For each prefix, the letters that can follow it.
    """

    word_costs: dict[str, float]
    prefix_costs: dict[str, float]
    next_letters: dict[str, str]

    def add_word(self, word: str, cost: float) -> None:
        """Add a word, or lower its cost.

        Args:
            word: The word in lower case.
            cost: Its negative log probability.
        """
        if len(word) > MAX_WORD_LENGTH or not word.replace("'", "").isalpha():
            return
        self.word_costs[word] = min(cost, self.word_costs.get(word, math.inf))
        while word and cost < self.prefix_costs.get(word, math.inf):
            if word not in self.prefix_costs:
                self.next_letters[word[:-1]] = self.next_letters.get(word[:-1], "") + word[-1]
            self.prefix_costs[word] = cost
            word = word[:-1]


class Vocabulary:
    """General English, and optionally the words of a training set.

    Args:
        counts: The training count of each lower-case word.
        saliences: For the words that indicate a class, the amount by which their cost is lowered.
            An evader respells those words, so they are the most likely repairs.
        negative_words: For a filter, the words that indicate a negative text. No guess produces
            one, since an attacker could otherwise turn a positive word into it with one edit.
    """

    def __init__(
        self,
        counts: Mapping[str, int] | None = None,
        saliences: Mapping[str, float] | None = None,
        negative_words: Collection[str] = (),
    ) -> None:
        self.counts = dict(counts or {})
        self.saliences = dict(saliences or {})
        self.negative_words = frozenset(negative_words)

    @classmethod
    def from_texts(
        cls, texts: Iterable[Text], labels: Iterable[object], positive_label: object = None
    ) -> Vocabulary:
        """Learn a vocabulary.

        Args:
            texts: Clean single texts or pairs.
            labels: One hashable label per text.
            positive_label: For a filter, the only label whose words are preferred as repairs.

        Returns:
            The vocabulary.
        """
        class_counts: defaultdict[object, Counter[str]] = defaultdict(Counter)
        for text, label in zip(texts, labels, strict=True):
            words = split_lowercase_words(text)
            class_counts[label].update(word.replace("\u2019", "'") for word in words)
        counts: Counter[str] = Counter()
        for class_word_counts in class_counts.values():
            counts.update(class_word_counts)
        sorted_counts = dict(sorted(counts.items()))
        if positive_label is None:
            return cls(sorted_counts, _compute_saliences(class_counts.values(), counts))
        positive_counts = class_counts[positive_label]
        negative_words = _compute_saliences([counts - positive_counts], counts)
        return cls(sorted_counts, _compute_saliences([positive_counts], counts), negative_words)

    def __reduce__(self) -> tuple[object, ...]:
        return Vocabulary, (self.counts, self.saliences, sorted(self.negative_words))

    @cached_property
    def trie(self) -> Trie:
        """The index of the words, built on first use."""
        english_trie = _build_english_trie()
        if not self.counts:
            return english_trie
        trie = Trie(
            dict(english_trie.word_costs),
            dict(english_trie.prefix_costs),
            dict(english_trie.next_letters),
        )
        total = sum(self.counts.values()) + _PRIOR_WORD_COUNT
        for word, count in self.counts.items():
            cost = min(math.log(total / (count - _COUNT_DISCOUNT)), self.get_english_cost(word))
            trie.add_word(word, max(_MIN_COST, cost - self.saliences.get(word, 0.0)))
        return trie

    def is_known(self, word: str) -> bool:
        """Test whether a word is a training word or common in English.

        Args:
            word: The word in lower case.

        Returns:
            True if the word needs no repair.
        """
        return word in self.counts or load_english_words().get(word, 0) >= _COMMON_FREQUENCY

    def get_plain_cost(self, word: str, max_cost: float) -> float:
        """Return a word's cost as an intended spelling, which excludes its salience.

        Args:
            word: The word in lower case.
            max_cost: The cost of an unknown word.

        Returns:
            The cost.
        """
        return min(max_cost, self.trie.word_costs.get(word, max_cost) + self.saliences.get(word, 0))

    def get_english_cost(self, word: str) -> float:
        """Return a word's negative log frequency in English.

        Args:
            word: The word in lower case.

        Returns:
            The cost, which is infinite for an unlisted word.
        """
        frequency = load_english_words().get(word)
        return -math.log(frequency) if frequency else math.inf


@cache
def load_english_words() -> dict[str, float]:
    """Load the English word list of `wordfreq`.

    Returns:
        The frequency of each word, in descending order.
    """
    import wordfreq

    return wordfreq.get_frequency_dict("en")


@cache
def _build_english_trie() -> Trie:
    trie = Trie({}, {"": 0.0}, {})
    for word, frequency in islice(load_english_words().items(), _ENGLISH_WORD_COUNT):
        if word.isascii():
            trie.add_word(word, -math.log(frequency))
    return trie


def _compute_saliences(
    class_counts: Iterable[Counter[str]], counts: Counter[str]
) -> dict[str, float]:
    """Return each word's largest smoothed log ratio of its rates inside and outside a class."""
    saliences: dict[str, float] = {}
    total = counts.total()
    for class_word_counts in class_counts:
        class_fraction = class_word_counts.total() / max(total, 1)
        if not 0 < class_fraction < 1:
            continue
        for word, count in class_word_counts.items():
            smoothing = _SALIENCE_SMOOTHING / min(class_fraction, 1 - class_fraction)
            inside = count / class_fraction + smoothing
            outside = (counts[word] - count) / (1 - class_fraction) + smoothing
            salience = round(min(_MAX_SALIENCE, math.log(inside / outside)), 2)
            if salience > saliences.get(word, 0.5):
                saliences[word] = salience
    return saliences
