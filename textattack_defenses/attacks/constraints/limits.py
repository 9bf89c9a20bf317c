"""Constraints that limit which words an attack changes, and what it changes them to."""

from collections.abc import Sequence
from itertools import compress, count
from operator import not_

import numpy as np
import regex
from textattack.constraints import Constraint, PreTransformationConstraint
from textattack.constraints.pre_transformation import InputColumnModification, RepeatModification
from textattack.shared import AttackedText

from textattack_defenses.attacks.threat_models.perturbation_sets import PerturbationSet
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel, count_changed_words
from textattack_defenses.text.stopwords import load_stopwords
from textattack_defenses.text.words import split_lowercase_words
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import get_or_compute

_MARK_OR_FORMAT_CHARACTER = regex.compile(r"[\p{M}\p{Cf}]")


def content_words_once() -> list[PreTransformationConstraint]:
    """Build the constraints that all built-in searches share.

    Returns:
        Constraints that allow one change per word, and none of a stop word or a word fragment.
    """
    return [RepeatModification(), ContentWords(), WholeWords()]


def build_recipe_constraints() -> list[PreTransformationConstraint]:
    """Build the constraints of the published recipes that support entailment.

    Returns:
        `content_words_once()`, and a constraint that protects the premise of a pair.
    """
    return [*content_words_once(), InputColumnModification(["premise", "hypothesis"], {"premise"})]


class ContentWords(PreTransformationConstraint):
    """Excludes stop words. TextAttack's `StopwordModification` misses `NOT` and `The`."""

    def __init__(self) -> None:
        casings = (str, str.capitalize, str.upper)
        self._stopwords = frozenset(casing(word) for word in load_stopwords() for casing in casings)

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        is_stopword = map(self._stopwords.__contains__, current_text.words)
        return set(compress(count(), map(not_, is_stopword)))


class WholeWords(PreTransformationConstraint):
    """Excludes the fragments that TextAttack splits at a combining mark or invisible character."""

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        text, words = current_text.text, current_text.words
        if text.isascii():
            return set(range(len(words)))
        offsets = map(current_text._text_index_of_word_index, range(len(words)))
        return {
            position
            for position, (start, word) in enumerate(zip(offsets, words, strict=True))
            if not _MARK_OR_FORMAT_CHARACTER.search(text, max(0, start - 1), start + len(word) + 1)
        }


class ChangeBudget(PreTransformationConstraint):
    """Excludes all unchanged words once a text has the maximum number of changes.

    Args:
        threat_model: The source of `max_perturbed`.
    """

    stored_name = "RoomToChange"

    def __init__(self, threat_model: ThreatModel) -> None:
        self.threat_model = threat_model

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        modified = current_text.attack_attrs["modified_indices"]
        if len(modified) < self.threat_model.get_max_changes(current_text.num_words):
            return set(range(current_text.num_words))
        return set(modified)


class MaxChangedWords(Constraint):
    """Rejects a text with too many changes, which a crossover can produce.

    TextAttack's `MaxWordsPerturbed` rounds the limit up.

    Args:
        threat_model: The source of `max_perturbed`.
    """

    def __init__(self, threat_model: ThreatModel) -> None:
        super().__init__(compare_against_original=True)
        self.threat_model = threat_model
        self.max_perturbed = threat_model.max_perturbed

    def _check_constraint(self, transformed_text: AttackedText, original: AttackedText) -> bool:
        max_changes = self.threat_model.get_max_changes(original.num_words)
        return count_changed_words(original.words, transformed_text.words) <= max_changes

    def extra_repr_keys(self) -> list[str]:
        return ["max_perturbed"]


class WithinPerturbationSet(Constraint):
    """Allows only the texts that a perturbation set contains, which may restrict combinations.

    Args:
        perturbations: The perturbation set.
    """

    def __init__(self, perturbations: PerturbationSet) -> None:
        super().__init__(compare_against_original=True)
        self.perturbations = perturbations

    def _check_constraint(self, transformed_text: AttackedText, original: AttackedText) -> bool:
        texts = original.tokenizer_input, transformed_text.tokenizer_input
        return self.perturbations.contains(*texts)


class _BatchConstraint(Constraint):
    """A constraint whose subclass implements `_check_constraint_many`."""

    def _check_constraint(self, transformed_text: AttackedText, original: AttackedText) -> bool:
        return bool(self._check_constraint_many([transformed_text], original))


class MinSimilarity(_BatchConstraint):
    """Enforces a lower bound on the whole text's cosine similarity to the original.

    Args:
        threat_model: The source of `min_similarity` and of the encoder.
    """

    def __init__(self, threat_model: ThreatModel) -> None:
        super().__init__(compare_against_original=True)
        self.encoder = threat_model.sentence_encoder
        self.min_similarity = threat_model.min_similarity

    def _check_constraint_many(
        self, transformed_texts: Sequence[AttackedText], original: AttackedText
    ) -> list[AttackedText]:
        texts = [text.text for text in (original, *transformed_texts)]
        vectors = np.array(get_or_compute(self.encoder, texts, self.encoder))
        return list(compress(transformed_texts, vectors[1:] @ vectors[0] >= self.min_similarity))

    def extra_repr_keys(self) -> list[str]:
        return ["min_similarity"]


class LeftAlone(_BatchConstraint):
    """Allows only the texts whose new words a restorer passes to its victim unchanged.

    Args:
        restorer: The defense whose `restore` is applied.
    """

    def __init__(self, restorer: Victim) -> None:
        super().__init__(compare_against_original=True)
        self.restorer = restorer

    def _check_constraint_many(
        self, transformed_texts: Sequence[AttackedText], original: AttackedText
    ) -> list[AttackedText]:
        original_words = set(split_lowercase_words(original.tokenizer_input))
        restored_texts = self.restorer.restore([text.tokenizer_input for text in transformed_texts])
        return [
            text
            for text, restored_text in zip(transformed_texts, restored_texts, strict=True)
            if set(split_lowercase_words(text.tokenizer_input)) - original_words
            <= set(split_lowercase_words(restored_text))
        ]
