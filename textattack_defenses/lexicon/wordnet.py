"""The packaged table of inflected WordNet 3.0 synonyms. See WORDNET_LICENSE beside it."""

import lzma
from functools import cache
from pathlib import Path

from textattack_defenses.lexicon.frequencies import load_english_frequencies
from textattack_defenses.lexicon.synonyms import SynonymTable

TABLE_PATH = Path(__file__).with_name("wordnet.tsv.xz")
# The size of the substitution vocabulary in the RS&V authors' code.
_COMMON_WORD_COUNT = 20_000


def _read_entries() -> list[list[str]]:
    lines = lzma.decompress(TABLE_PATH.read_bytes()).decode().splitlines()
    return [line.split("\t") for line in lines]


@cache
def load_wordnet_synonyms() -> SynonymTable:
    """Load the full WordNet table.

    Returns:
        The source `wordnet`.
    """
    table = {word: synonyms.split() for word, _, synonyms in _read_entries() if synonyms}
    return SynonymTable(table, "wordnet")


@cache
def load_common_synonyms() -> SynonymTable:
    """Load the WordNet table restricted to frequent synonyms.

    Returns:
        The source `wordnet-common`, in which each word also lists itself, as in a synset.
    """
    common_words = set(load_english_frequencies().get_most_frequent(_COMMON_WORD_COUNT))
    table = {
        word: [word, *common]
        for word, _, synonyms in _read_entries()
        if (common := [synonym for synonym in synonyms.split() if synonym in common_words])
    }
    return SynonymTable(table, "wordnet-common")


@cache
def _load_parts_of_speech() -> dict[str, str]:
    return {word: tags for word, tags, _ in _read_entries()}


def get_parts_of_speech(word: str) -> str:
    """Look up a word's possible parts of speech.

    Args:
        word: The word, in any case.

    Returns:
        A subset of the letters `nvar`, for noun, verb, adjective and adverb.
    """
    return _load_parts_of_speech().get(word.lower(), "")
