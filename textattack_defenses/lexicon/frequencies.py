"""Word counts, from a training set or from general English."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import islice

from textattack_defenses.text.pairs import Text
from textattack_defenses.text.words import split_lowercase_words

# The size of the vocabulary in the RS&V authors' code.
_ENGLISH_VOCABULARY_SIZE = 50_000
# Large enough that the rarest of those words still has a count above one.
_ENGLISH_CORPUS_SIZE = 100_000_000


class Frequencies:
    """Case-insensitive word counts, in descending order with ties in alphabetical order.

    Args:
        counts: The count of each lower-case word.
    """

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    @classmethod
    def from_texts(cls, texts: Iterable[Text]) -> Frequencies:
        """Count the words of a corpus.

        Args:
            texts: Single texts or pairs.

        Returns:
            The counts.
        """
        return cls(Counter(word for text in texts for word in split_lowercase_words(text)))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, word: str) -> int:
        return self.counts.get(word.lower(), 0)

    def get_most_frequent(self, count: int | None) -> list[str]:
        """Return the most frequent words.

        Args:
            count: The maximum number of words, or None for all.

        Returns:
            The words, most frequent first.
        """
        return list(islice(self.counts, count))


@cache
def load_english_frequencies() -> Frequencies:
    """Load the word counts of general English, for use without a training set.

    Returns:
        The frequencies of `wordfreq`, scaled to counts.
    """
    import wordfreq

    frequencies = wordfreq.get_frequency_dict("en")
    words = wordfreq.top_n_list("en", _ENGLISH_VOCABULARY_SIZE)
    return Frequencies({word: round(frequencies[word] * _ENGLISH_CORPUS_SIZE) for word in words})
