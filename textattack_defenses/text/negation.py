"""Detection of negation differences between English texts. It prefers false positives."""

import re
from collections.abc import Set
from itertools import filterfalse

from textattack_defenses.text.pairs import Text, get_parts
from textattack_defenses.text.stopwords import load_stopwords
from textattack_defenses.text.words import split_lowercase_words

_NEGATOR = re.compile(
    r"no|not|never|none|neither|nor|nothing|without|cannot|hardly|barely|den(y|ies|ied)|lacks?"
    r"|\w*n['\u2019]t|(do|does|did|is|was|are|were|have|has|had|ca|wo|could|would|should)nt"
)
_CLAUSE_END = re.compile(r"[.,;:!?]|\bbut\b", re.IGNORECASE)
_NEGATIVE_AFFIX = re.compile(r"(un|non-?|dis|in|im|ir|il|ab)(?=\w{4})|.*(less(ly|ness)?|-free)$")


def is_negator(word: str) -> bool:
    """Test whether a word negates the rest of its clause.

    Args:
        word: The word, in any case.

    Returns:
        True for words such as "not", "without" and "doesn't".
    """
    return _NEGATOR.fullmatch(word.lower()) is not None


def is_contradiction(text: Text, other: Text) -> bool:
    """Test whether a word is negated in one text and not in the other.

    Args:
        text: The first text.
        other: The second text.

    Returns:
        True if a negator or a negative affix applies to a content word in only one of them.
    """
    first, second = _compute_polarities(text), _compute_polarities(other)
    if any(first[word] != second[word] for word in first.keys() & second.keys()):
        return True
    removed, added = first.keys() - second.keys(), second.keys() - first.keys()
    return _has_affixed_antonym(removed, added) or _has_affixed_antonym(added, removed)


def _compute_polarities(text: Text) -> dict[str, set[bool]]:
    """Record for each occurrence of a content word whether it follows a negator in its clause."""
    polarities: dict[str, set[bool]] = {}
    for clause in _CLAUSE_END.split(".".join(get_parts(text))):
        is_negated = False
        for word in split_lowercase_words(clause):
            if is_negator(word):
                is_negated = True
            elif word not in load_stopwords():
                polarities.setdefault(word, set()).add(is_negated)
    return polarities


def _has_affixed_antonym(words: Set[str], other_words: Set[str]) -> bool:
    """Test whether a word negates one of `other_words`: `unable`, `able`; `painless`, `painful`."""
    for negative in filter(_NEGATIVE_AFFIX.match, words):
        stem = re.sub(r"less(ly|ness)?$|-free$", "", negative)
        for positive in filterfalse(_NEGATIVE_AFFIX.match, other_words):
            if positive.startswith(stem) if stem != negative else negative.endswith(positive):
                return True
    return False
