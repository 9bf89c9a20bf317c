"""The replacements of a word that adversarial training chooses from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.lexicon.typos import TypoCandidates
from textattack_defenses.text.homoglyphs import HOMOGLYPHS
from textattack_defenses.text.stopwords import load_stopwords
from textattack_defenses.text.words import match_case

PERTURBATION_NAMES = ("words", "characters", "obfuscation")

_RESPELLING_TABLES = (
    str.maketrans(HOMOGLYPHS),
    str.maketrans("aeiost", "431057"),
    str.maketrans("aisl", "@!$|"),
    str.maketrans("aeiou", "áéíóú"),
    # The full-width forms of ASCII.
    {code: code + 0xFEE0 for code in range(ord("!"), ord("~") + 1)},
)
_SEPARATORS = (" ", ".", "-", "\N{ZERO WIDTH SPACE}")
_MAX_RESPELLED_LENGTH = 40


@runtime_checkable
class CandidateSource(Protocol):
    """Lists a word's replacements. Every `PerturbationSet` of the attacks is one."""

    def get_candidates(self, word: str) -> Sequence[str]:
        """List the strings that may replace `word`, which has its original capitalization."""


@dataclass(frozen=True)
class NamedCandidates:
    """The union of the built-in candidates of one or more threat models.

    Args:
        names: Any of `PERTURBATION_NAMES`.
        synonyms: The source for `"words"`, which never replaces a stopword.
    """

    names: tuple[str, ...]
    synonyms: Synonyms

    def get_candidates(self, word: str) -> Sequence[str]:
        """List the strings that may replace `word`, which has its original capitalization."""
        candidates: list[str] = []
        if "words" in self.names and word.lower() not in load_stopwords():
            candidates += self.synonyms(word)
        if "characters" in self.names:
            candidates += TypoCandidates()(word)
        if "obfuscation" in self.names and len(word) <= _MAX_RESPELLED_LENGTH:
            candidates += _list_respellings(word.lower())
        return [match_case(candidate, word) for candidate in candidates]


def _list_respellings(word: str) -> list[str]:
    """Apply each respelling to the whole word, and to each single character."""
    respellings = [word.translate(table) for table in _RESPELLING_TABLES]
    respellings += [separator.join(word) for separator in _SEPARATORS]
    for index, character in enumerate(word):
        variants = [character.translate(table) for table in _RESPELLING_TABLES] + [character * 3]
        if 0 < index < len(word) - 1:
            variants += ["*", character + _SEPARATORS[-1]]
        respellings += [word[:index] + variant + word[index + 1 :] for variant in variants]
    return [respelling for respelling in dict.fromkeys(respellings) if respelling != word]


def load_candidates(perturbations: str | CandidateSource, synonyms: Synonyms) -> CandidateSource:
    """Resolve the `perturbations` setting.

    Args:
        perturbations: Names joined by slashes, as in `"words/characters"`, or a source.
        synonyms: The source for `"words"`.

    Returns:
        The source.

    Raises:
        InputError: If a name is unknown, or an object has no `get_candidates`.
    """
    if isinstance(perturbations, CandidateSource):
        return perturbations
    if not isinstance(perturbations, str):
        raise InputError(
            f"`perturbations` must be a name or a PerturbationSet, not {perturbations!r}."
        )
    names = tuple(perturbations.split("/"))
    for name in names:
        check_choice("perturbations", name, PERTURBATION_NAMES)
    return NamedCandidates(names, synonyms)
