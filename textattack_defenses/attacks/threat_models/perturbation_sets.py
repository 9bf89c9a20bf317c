"""Which texts an attacker may submit instead of an original."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import override

from textattack_defenses.attacks.spliced_text import SplicedText, find_changed_positions
from textattack_defenses.attacks.synonyms.loading import get_text_synonyms, is_contextual
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.words import match_case


class PerturbationSet(ABC):
    """The texts that word substitutions can reach. Pass one as `ThreatModel(perturbations=...)`.

    A subclass implements `get_candidates`, and may restrict `contains` further. For candidates that
    depend on the context, it also overrides `get_text_candidates`.
    """

    @abstractmethod
    def get_candidates(self, word: str) -> Sequence[str]:
        """List the substitutions that a search tries.

        Args:
            word: A word of the original text, with its capitalization.

        Returns:
            Single words, the preferred one first.
        """

    def get_text_candidates(self, original: Text) -> Sequence[Sequence[str]] | None:
        """List the substitutions of each word of a text, if they depend on its context.

        Args:
            original: The unperturbed text. Earlier substitutions never change the candidates.

        Returns:
            The candidates for each of TextAttack's words, or `None` if `get_candidates` applies.
        """
        return None

    def is_candidate(self, word: str, replacement: str) -> bool:
        """Check one substitution.

        Args:
            word: A word of the original text.
            replacement: The word at the same position of the perturbed text.

        Returns:
            Whether the set allows it.
        """
        return replacement in self.get_candidates(word)

    def contains(self, original: Text, text: Text) -> bool:
        """Check a whole text. The worst case of an audit counts no text that fails this.

        Args:
            original: The unperturbed text.
            text: A text that any attack produced.

        Returns:
            Whether `text` differs from `original` by allowed substitutions only.
        """
        source, target = SplicedText.from_text(original), SplicedText.from_text(text)
        if (
            source.num_words != target.num_words
            or source.generate_new_attacked_text(target.words).text != target.text
        ):
            return False
        positions = find_changed_positions(source.words, target.words)
        if positions and (rows := self.get_text_candidates(original)) is not None:
            return all(target.words[i].lower() in map(str.lower, rows[i]) for i in positions)
        return all(self.is_candidate(source.words[i], target.words[i]) for i in positions)


@dataclass(frozen=True)
class SynonymSubstitutions(PerturbationSet):
    """A word may become one of its first synonyms, in any case. This is the default.

    Args:
        synonyms: The source of synonyms.
        max_candidates: The maximum number of synonyms per word, or `None` for all.
    """

    synonyms: Synonyms
    max_candidates: int | None

    @override
    def get_candidates(self, word: str) -> Sequence[str]:
        return [match_case(synonym, word) for synonym in self.synonyms(word)[: self.max_candidates]]

    @override
    def get_text_candidates(self, original: Text) -> Sequence[Sequence[str]] | None:
        return _list_text_candidates(self, original) if is_contextual(self.synonyms) else None

    @override
    def is_candidate(self, word: str, replacement: str) -> bool:
        return replacement.lower() in self.synonyms(word)[: self.max_candidates]


# A search asks for the same text's candidates at every step.
@lru_cache(maxsize=64)
def _list_text_candidates(substitutions: SynonymSubstitutions, original: Text) -> list[list[str]]:
    rows = get_text_synonyms(substitutions.synonyms, original)
    return [
        [match_case(synonym, word) for synonym in synonyms[: substitutions.max_candidates]]
        for word, synonyms in zip(SplicedText.from_text(original).words, rows, strict=True)
    ]
