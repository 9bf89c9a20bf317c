"""The transformation of the built-in synonym attacks."""

from collections.abc import Callable, Sequence

import numpy as np
from textattack.shared import AttackedText
from textattack.transformations import WordSwap

from textattack_defenses.attacks.spliced_text import is_single_word
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel


class SynonymSwap(WordSwap):
    """Replaces a word with each of the threat model's synonyms, preserving its case.

    Args:
        threat_model: The source of the synonyms.
        max_candidates: The number of nearest synonyms to use, or `None` for all.
        predicate: A function from a word and a synonym to whether that synonym is used.
    """

    def __init__(
        self,
        threat_model: ThreatModel,
        max_candidates: int | None = None,
        predicate: Callable[[str, str], bool] | None = None,
    ) -> None:
        super().__init__()
        self.perturbation_set = threat_model.perturbation_set
        self.synonyms = threat_model.synonym_source
        self.max_candidates = max_candidates
        self.predicate = predicate

    def get_replacements(self, word: str) -> list[str]:
        """List the synonyms that this transformation tries.

        Args:
            word: A word of the text.

        Returns:
            Single words, the nearest first.
        """
        return self._filter_synonyms(word, self.perturbation_set.get_candidates(word))

    _get_replacement_words = get_replacements

    def get_replacements_at(self, text: AttackedText, position: int) -> list[str]:
        """List the synonyms that this transformation tries for one word of a text.

        Args:
            text: The original, or a text that substitutions derived from it.
            position: The index of the word.

        Returns:
            Single words, the nearest first. Contextual ones are those of the original text.
        """
        original = text
        while (previous := original.attack_attrs.get("previous_attacked_text")) is not None:
            original = previous
        rows = self.perturbation_set.get_text_candidates(original.tokenizer_input)
        if rows is None:
            return self._get_replacement_words(text.words[position])
        # Another transformation may have added or removed words.
        [indices] = np.nonzero(text.attack_attrs["original_index_map"] == position)
        return self._filter_synonyms(text.words[position], rows[indices[0]] if indices.size else ())

    def _filter_synonyms(self, word: str, synonyms: Sequence[str]) -> list[str]:
        return [
            synonym
            for synonym in synonyms[: self.max_candidates]
            # TextAttack splits some synonyms, such as those with a curly apostrophe.
            if is_single_word(synonym) and (self.predicate is None or self.predicate(word, synonym))
        ]

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: set[int]
    ) -> list[AttackedText]:
        texts = (
            current_text.replace_word_at_index(position, word)
            for position in indices_to_modify
            for word in self.get_replacements_at(current_text, position)
            if word != current_text.words[position]
        )
        # In a text that contains Chinese, TextAttack's segmenter may split a hyphenated synonym.
        return [text for text in texts if text.num_words == current_text.num_words]

    def extra_repr_keys(self) -> list[str]:
        return ["synonyms"]
