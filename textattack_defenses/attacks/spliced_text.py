"""An `AttackedText` that splices edits in at known offsets.

TextAttack rebuilds and retokenizes the whole text for each candidate, which dominates the run time
of an attack on a small victim, and fails on a text that contains a literal `<SPLIT>`.
"""

import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import compress, count
from operator import ne

import numpy as np
from textattack.shared import AttackedText
from textattack.shared.utils import words_from_text

from textattack_defenses.text.pairs import Text, get_parts

# TextAttack passes a text with these characters to a segmenter, so one edit can move other words.
_CHINESE_CHARACTER = re.compile("[\u4e00-\u9fff]")


@lru_cache(maxsize=2**16)
def _split_words(replacement: str) -> tuple[str, ...]:
    return tuple(words_from_text(replacement))


def is_single_word(replacement: str) -> bool:
    """Check how TextAttack tokenizes a replacement.

    Args:
        replacement: The string that replaces a word.

    Returns:
        Whether the whole string is one word.
    """
    return _split_words(replacement) == (replacement,)


def find_changed_positions(old_words: Iterable[str], new_words: Iterable[str]) -> list[int]:
    """Compare two word sequences up to the length of the shorter one.

    Args:
        old_words: The words before an edit.
        new_words: The words after it.

    Returns:
        The positions at which the words differ, in ascending order.
    """
    return list(compress(count(), map(ne, old_words, new_words, strict=False)))


class SplicedText(AttackedText):
    """A faster replacement for `AttackedText`, with the same constructor."""

    _words: list[str] | None = None
    _words_per_input = _pos_tags = _ner_tags = None
    _parent_and_changes: tuple[SplicedText, list[tuple[int, str]]] | None = None

    @classmethod
    def from_text(cls, text: Text, columns: Sequence[str] = ()) -> SplicedText:
        """Wrap a string or a tuple of strings.

        Args:
            text: A model input.
            columns: One name per part of `text`. Any other length selects default names.

        Returns:
            The wrapped text.
        """
        parts = get_parts(text)
        if len(columns) != len(parts):
            columns = [f"text{i + 1}" for i in range(len(parts))] if len(parts) > 1 else ["text"]
        return cls(OrderedDict(zip(columns, parts, strict=True)))

    @cached_property
    def text(self) -> str:
        """The columns, joined by newlines."""
        return "\n".join(self._text_input.values())

    @cached_property
    def _word_offsets(self) -> list[int]:
        """The index in `text` of each word's first character."""
        if self._parent_and_changes:
            parent, changes = self._parent_and_changes
            length_deltas = np.zeros(len(parent.words) + 1, dtype=int)
            for position, new_word in changes:
                length_deltas[position + 1] = len(new_word) - len(parent.words[position])
            return (length_deltas.cumsum()[:-1] + parent._word_offsets).tolist()
        offsets, end = [], 0
        for word in self.words:
            offsets.append(self.text.index(word, end))
            end = offsets[-1] + len(word)
        return offsets

    @cached_property
    def _is_segmented(self) -> bool:
        return _CHINESE_CHARACTER.search(self.text) is not None

    def _text_index_of_word_index(self, i: int) -> int:
        return self._word_offsets[i]

    def generate_new_attacked_text(self, new_words: Iterable[str]) -> SplicedText:
        words = list(new_words)
        return self._apply_edits({i: words[i] for i in find_changed_positions(self.words, words)})

    def replace_words_at_indices(
        self, indices: Sequence[int], new_words: Sequence[str]
    ) -> SplicedText:
        edits = dict(zip(indices, new_words, strict=True))
        if edits and min(edits) < 0:
            raise ValueError(f"Cannot assign word at index {min(edits)}")
        return self._apply_edits(edits)

    def _apply_edits(self, edits: Mapping[int, str]) -> SplicedText:
        words = self.words
        changes = sorted((int(i), word) for i, word in edits.items() if word != words[i])
        # The base constructor would tokenize the new text, so its fields are set directly.
        edited = SplicedText.__new__(SplicedText)
        edited._text_input = self._splice_columns(changes)
        edited.attack_attrs = self._derive_attack_attrs(changes)
        if not self._is_segmented and all(
            is_single_word(word) and not _CHINESE_CHARACTER.search(word) for _, word in changes
        ):
            edited._words, edited._parent_and_changes = words.copy(), (self, changes)
            for position, new_word in changes:
                edited._words[position] = new_word
        return edited

    def _splice_columns(self, changes: list[tuple[int, str]]) -> OrderedDict[str, str]:
        columns = OrderedDict()
        column_offset = 0
        for column, part in self._text_input.items():
            output, cursor = "", 0
            for position, replacement in changes:
                start = self._word_offsets[position] - column_offset
                if not 0 <= start < len(part):
                    continue
                output += part[cursor:start]
                cursor = start + len(self.words[position])
                # As in TextAttack, deleting a word also deletes one space, unless it ends the text.
                if not _split_words(replacement) and column_offset + cursor < len(self.text):
                    if position == 0 or not (output or column_offset):
                        cursor += part.startswith(" ", cursor)
                    else:
                        output = output.removesuffix(" ")
                output += replacement
            columns[column] = output + part[cursor:]
            column_offset += len(part) + 1
        return columns

    def _derive_attack_attrs(self, changes: list[tuple[int, str]]) -> dict[str, object]:
        modified, newly_modified = self.attack_attrs["modified_indices"], set[int]()
        index_map = self.attack_attrs["original_index_map"].copy()
        # From right to left, so that an edit which adds or removes words shifts no pending edit.
        for position, replacement in reversed(changes):
            new_words = _split_words(replacement)
            if shift := len(new_words) - 1:
                modified, newly_modified = (
                    {index + shift * (index > position) for index in indices if index != position}
                    for indices in (modified, newly_modified)
                )
                is_replaced = index_map == position
                index_map[index_map > position] += shift
                if not new_words:
                    index_map[is_replaced] = -1
                elif new_words[0] != self.words[position]:
                    index_map[is_replaced] += shift
            newly_modified.update(range(position, position + len(new_words)))
        attack_attrs = {
            "newly_modified_indices": newly_modified,
            "previous_attacked_text": self,
            "modified_indices": modified | newly_modified,
            "original_index_map": index_map,
        }
        if "label_names" in self.attack_attrs:
            attack_attrs["label_names"] = self.attack_attrs["label_names"]
        return attack_attrs
