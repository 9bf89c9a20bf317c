"""The perturbation sets of the `characters`, `obfuscation`, `padding` and `any` threat models."""

import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import override

import numpy as np

from textattack_defenses.attacks.evasion import word_matching
from textattack_defenses.attacks.evasion.alignment import EvasionRules
from textattack_defenses.attacks.evasion.respellings import OPERATORS, list_edits
from textattack_defenses.attacks.threat_models.perturbation_sets import PerturbationSet
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.errors import InputError, check_range
from textattack_defenses.seeds import compute_digest, derive_seed
from textattack_defenses.text.pairs import Text, get_parts, to_texts


class EvasionSet(PerturbationSet):
    """The texts that a set of `EvasionRules` allows.

    Args:
        rules: The allowed changes.
        texts: The source of padding, if `rules` allows any.
    """

    def __init__(self, rules: EvasionRules, texts: Sequence[str] = ()) -> None:
        if rules.max_perturbed is not None:
            check_range("max_perturbed", rules.max_perturbed)
        # `ThreatModel.describe` stores the scalar attributes, and a resumed run compares them.
        self.max_perturbed = rules.max_perturbed
        self.texts_digest = compute_digest(texts) if texts else None
        self.texts = texts
        counts = Counter(token for text in texts for token in dict.fromkeys(text.split()))
        #: The tokens of `texts`, in descending order of document frequency.
        self.padding_words = [token for token, _ in counts.most_common()]
        self.rules = replace(rules, padding_words=frozenset(counts))

    @override
    def get_candidates(self, word: str) -> Sequence[str]:
        candidates = list(self.rules.get_synonyms(word)) if self.rules.get_synonyms else []
        if self.rules.allows_respelling:
            generator = np.random.default_rng(derive_seed("respellings", word))
            candidates += [
                "".join(operator(list(word), 1, generator)) for operator in OPERATORS.values()
            ]
        if self.rules.allows_edits:
            for position in range(2 * len(word) + 1):
                candidates += list_edits(word, position, string.ascii_lowercase)
        return [candidate for candidate in dict.fromkeys(candidates) if candidate != word]

    @override
    def is_candidate(self, word: str, replacement: str) -> bool:
        return self.contains(word, replacement)

    @override
    def contains(self, original: Text, text: Text) -> bool:
        return original == text or self.rules.can_align(original, text)


class CharacterEdits(EvasionSet):
    """One insertion, substitution, deletion or transposition in each of a fraction of the words.

    An edit may use any printable character or a space. It never removes a whole word.

    Args:
        max_perturbed: The fraction of the words, rounded down but at least one, or `None` for all.

    Raises:
        InputError: `max_perturbed` is not between 0 and 1.
    """

    def __init__(self, max_perturbed: float | None = 0.25) -> None:
        super().__init__(EvasionRules(allows_edits=True, max_perturbed=max_perturbed))


class Obfuscations(EvasionSet):
    """Readable respellings of any number of words.

    Every character of a word remains, in its display order, as itself or as a homoglyph. Up to
    half of them may instead be leetspeak or masks. Masks replace one interior letter, or a quarter
    of a longer word. Letters may be repeated, spaced, accented and interleaved with invisible
    characters, and words may be joined. A spaced word has no masks, and not both leetspeak and
    repeated letters.
    """

    def __init__(self) -> None:
        super().__init__(EvasionRules(allows_respelling=True))


class Padding(EvasionSet):
    """Up to 600 words of other texts, in any order, before and after the unchanged text.

    Args:
        texts: Texts of the class that the attacker imitates.

    Raises:
        InputError: `texts` has no words.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        super().__init__(EvasionRules(), _prepare_padding_texts(texts))


class AnyEvasion(EvasionSet):
    """Any composition of synonyms, character edits, obfuscation and padding.

    Each keeps its own limit. A word with a character edit has no leetspeak or masks.

    Args:
        texts: Texts of the class that the attacker imitates.
        substitutions: The allowed synonyms. By default those of `ThreatModel()`.
        max_perturbed: The fraction of words with a synonym, and the fraction with an edit.

    Raises:
        InputError: `texts` has no words, or `max_perturbed` is not between 0 and 1.
    """

    def __init__(
        self,
        texts: Sequence[str],
        substitutions: PerturbationSet | None = None,
        max_perturbed: float | None = 0.25,
    ) -> None:
        self.substitutions = substitutions or ThreatModel().perturbation_set
        rules = EvasionRules(True, True, self.substitutions.get_candidates, (), max_perturbed)
        super().__init__(rules, _prepare_padding_texts(texts))

    @cached_property
    def _subsets(self) -> list[EvasionRules]:
        """Narrower rules are faster to check, and the first also matches transpositions."""
        edits_only = replace(self.rules, get_synonyms=None, allows_respelling=False)
        # Alignment removes the marks of the whole text, which includes the padding.
        words = frozenset(
            word_matching.remove_marks(word_matching.apply_overrides(word))
            for word in self.padding_words
        )
        composed = replace(self.rules, padding_words=words)
        without_synonyms = replace(composed, get_synonyms=None)
        return [
            edits_only,
            replace(without_synonyms, allows_edits=False),
            without_synonyms,
            composed,
        ]

    @override
    def contains(self, original: Text, text: Text) -> bool:
        return original == text or any(rules.can_align(original, text) for rules in self._subsets)


def _prepare_padding_texts(texts: Sequence[str]) -> tuple[str, ...]:
    """Normalize whitespace, and drop the tokens that consist of marks only."""
    prepared = (
        " ".join(filter(word_matching.remove_marks, " ".join(get_parts(text)).split()))
        for text in to_texts(texts)
    )
    if nonempty := tuple(filter(None, prepared)):
        return nonempty
    raise InputError(
        "Padding requires texts of another class, but `padding_texts` has no words. Pass training "
        "examples as `train`, or use `ThreatModel(perturbations=Padding(texts))`."
    )
