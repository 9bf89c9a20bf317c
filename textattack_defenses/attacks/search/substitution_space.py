"""The texts that an attack's transformation and constraints allow, as sets of substitutions."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from textattack.search_methods import SearchMethod
from textattack.shared import AttackedText

#: A candidate: its swaps, each a (position, new word) pair, sorted by position.
type Substitutions = tuple[tuple[int, str], ...]

_MAX_PROBES_PER_WORD = 100


def remove_substitution(swaps: Substitutions, position: int) -> Substitutions:
    """Restore one original word.

    Args:
        swaps: A candidate.
        position: The index of the word.

    Returns:
        The candidate without a swap at `position`.
    """
    return tuple(swap for swap in swaps if swap[0] != position)


def add_substitution(swaps: Substitutions, position: int, word: str) -> Substitutions:
    """Replace one word, overriding any previous swap at its position.

    Args:
        swaps: A candidate.
        position: The index of the word.
        word: The new word.

    Returns:
        The candidate with `word` at `position`.
    """
    return tuple(sorted((*remove_substitution(swaps, position), (position, word))))


class SubstitutionSpace:
    """The single-word swaps that are allowed in one text, and their combinations.

    Args:
        search: A search method that is bound to an attack.
        original: The unperturbed text.

    Attributes:
        replacements: The allowed words for each position that has any.
        swaps: The same as a flat list of (position, word) pairs.
        positions: The position of each item of `swaps`.
        max_probes: The limit for a sampling search, which would not terminate without a budget.
    """

    def __init__(self, search: SearchMethod, original: AttackedText) -> None:
        self._search = search
        self.original = original
        replacements = defaultdict(list)
        for text in search.get_transformations(original, original_text=original):
            modified = text.attack_attrs["newly_modified_indices"]
            if len(modified) == 1 and text.num_words == original.num_words:
                self._transformation = text.attack_attrs["last_transformation"]
                replacements[min(modified)].append(text.words[min(modified)])
        self.replacements: dict[int, list[str]] = dict(replacements)
        self.swaps = [(i, word) for i, words in replacements.items() for word in words]
        self.positions = np.array([position for position, _ in self.swaps])
        self.max_probes = _MAX_PROBES_PER_WORD * original.num_words

    def select_best_rows(self, gains: NDArray[np.float64]) -> NDArray[np.intp]:
        """Select the swap with the highest gain at each position.

        Args:
            gains: One value per item of `swaps`.

        Returns:
            Indices into `swaps`, by decreasing gain. Only the first may have no positive gain.
        """
        order = np.argsort(-gains)[: max(1, (gains > 0).sum())]
        return order[np.sort(np.unique(self.positions[order], return_index=True)[1])]

    def to_substitutions(self, text: AttackedText) -> Substitutions:
        """Convert a text to a candidate.

        Args:
            text: A text with as many words as the original.

        Returns:
            The swaps by which `text` differs from the original.
        """
        pairs = enumerate(zip(self.original.words, text.words, strict=True))
        return tuple((position, new) for position, (old, new) in pairs if old != new)

    def to_text(self, swaps: Substitutions) -> AttackedText:
        """Convert a candidate to a text.

        Args:
            swaps: A candidate, in which an empty string deletes a word.

        Returns:
            The original with the swaps applied.
        """
        if not swaps:
            return self.original
        text = self.original.replace_words_at_indices(*zip(*swaps, strict=True))
        text.attack_attrs["last_transformation"] = self._transformation
        return text

    def filter_candidates(
        self, candidates: Iterable[Substitutions]
    ) -> dict[Substitutions, AttackedText]:
        """Apply the attack's constraints.

        Args:
            candidates: The candidates to check.

        Returns:
            The text of each candidate that satisfies the constraints.
        """
        texts = {swaps: self.to_text(swaps) for swaps in candidates}
        perturbed = [text for swaps, text in texts.items() if swaps]
        valid_texts = self._search.filter_transformations(perturbed, self.original, self.original)
        valid_strings = {text.text for text in (self.original, *valid_texts)}
        return {swaps: text for swaps, text in texts.items() if text.text in valid_strings}
