"""Random perturbations of a text: typos, deleted words and substituted words."""

from collections.abc import Callable, Iterator, Sequence
from string import ascii_lowercase

from numpy.random import Generator

from textattack_defenses.text.stopwords import load_stopwords

type SynonymLookup = Callable[[str], Sequence[str]]


def misspell_word(word: str, generator: Generator) -> str:
    """Insert a letter, delete a letter, or transpose two adjacent letters.

    Args:
        word: A non-empty word.
        generator: The random generator.

    Returns:
        A non-empty string that differs from `word`.
    """
    index = int(generator.integers(len(word)))
    prefix, letter, suffix = word[:index], word[index], word[index + 1 :]
    inserted = prefix + _sample_letter(generator) + letter + suffix
    transposed = prefix + suffix[:1] + letter + suffix[1:]
    typos = [typo for typo in (inserted, prefix + suffix, transposed) if typo and typo != word]
    return typos[generator.integers(len(typos))]


def generate_single_edits(word: str) -> Iterator[str]:
    """Generate the strings within one edit of a word.

    Args:
        word: The word.

    Yields:
        The result of each insertion, deletion, substitution and adjacent transposition, over the
        lower-case ASCII letters. Duplicates and `word` itself are included.
    """
    for index in range(len(word) + 1):
        prefix, letter, suffix = word[:index], word[index : index + 1], word[index + 1 :]
        yield prefix + suffix
        yield prefix + suffix[:1] + letter + suffix[1:]
        for new_letter in ascii_lowercase:
            yield prefix + new_letter + letter + suffix
            yield prefix + new_letter + suffix


def insert_letters(words: Sequence[str], rate: float, generator: Generator) -> list[str]:
    """Insert a random letter after randomly chosen characters.

    Args:
        words: The words of a text.
        rate: The fraction of characters to follow with a letter.
        generator: The random generator.

    Returns:
        One string per word.
    """
    spellings = [list(word) for word in words]
    positions = [(letters, index) for letters in spellings for index in range(len(letters))]
    count = _compute_edit_count(len(positions), rate)
    for position_index in generator.permutation(len(positions))[:count].tolist():
        letters, index = positions[position_index]
        letters[index] += _sample_letter(generator)
    return ["".join(letters) for letters in spellings]


def delete_words(words: Sequence[str], rate: float, generator: Generator) -> list[str]:
    """Delete randomly chosen words, always keeping at least one.

    Args:
        words: The words of a text.
        rate: The fraction of words to delete.
        generator: The random generator.

    Returns:
        One string per word, which is empty for a deleted word.
    """
    count = min(_compute_edit_count(len(words), rate), len(words) - 1)
    deleted_indices = set(generator.permutation(len(words))[:count].tolist())
    return ["" if index in deleted_indices else word for index, word in enumerate(words)]


def substitute_words(
    get_synonyms: SynonymLookup, words: Sequence[str], rate: float, generator: Generator
) -> list[str]:
    """Replace randomly chosen words, other than stopwords, with random synonyms.

    Args:
        get_synonyms: Returns a word's synonyms.
        words: The words of a text.
        rate: The fraction of words to replace. If fewer have synonyms, all of those are replaced.
        generator: The random generator.

    Returns:
        One string per word.
    """
    synonyms = [() if word.lower() in load_stopwords() else get_synonyms(word) for word in words]
    eligible = [index for index, candidates in enumerate(synonyms) if candidates]
    new_words = list(words)
    for index in generator.permutation(eligible)[: _compute_edit_count(len(words), rate)].tolist():
        new_words[index] = synonyms[index][int(generator.integers(len(synonyms[index])))]
    return new_words


def _sample_letter(generator: Generator) -> str:
    return ascii_lowercase[generator.integers(len(ascii_lowercase))]


def _compute_edit_count(total: int, rate: float) -> int:
    """Round `rate * total` to a count, which is at least 1 unless the rate is 0."""
    return min(total, max(rate > 0, round(rate * total)))
