"""How many of an attacker's substitutions a defense's synonym sources list."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.stopwords import load_stopwords
from textattack_defenses.text.words import split_lowercase_words


def measure_coverage(
    attack_source: Synonyms,
    defense_sources: Sequence[Synonyms],
    texts: Iterable[Text],
    max_candidates: int | None = None,
) -> float | None:
    """Measure the fraction of an attacker's (word, substitute) pairs that a defense lists.

    A source lists a pair if the substitute is among the word's synonyms, or the word is among the
    substitute's headwords. Each occurrence of a word counts, except for stop words.

    Args:
        attack_source: The attacker's synonyms.
        defense_sources: The defense's synonyms. There may be none.
        texts: The texts that are attacked.
        max_candidates: The attacker's limit on the substitutes per word, if any.

    Returns:
        The fraction, or `None` if the attacker has no substitute for any word.
    """
    word_counts = Counter(chain.from_iterable(map(split_lowercase_words, texts)))
    pair_count = listed_count = 0
    for word in word_counts.keys() - load_stopwords():
        for substitute in attack_source(word)[:max_candidates]:
            pair_count += word_counts[word]
            listed_count += word_counts[word] * any(
                substitute in source(word) or word in source.get_headwords(substitute)
                for source in defense_sources
            )
    return listed_count / pair_count if pair_count else None
