"""The texts of the page, in the form that `data.js` reads.

To keep the page small, an original text is stored once, and any other text as a list of edits.
"""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import regex

from textattack_defenses.reporting.characters import (
    find_suspicious_indices,
    format_code_point,
    is_invisible,
)
from textattack_defenses.reporting.html.edits import (
    Edit,
    compute_edits,
    compute_padded_edits,
    find_inserted_homoglyphs,
    is_rewrite,
)
from textattack_defenses.text.pairs import Text, get_parts

_ASTRAL_CHARACTER = regex.compile(r"[\U00010000-\U0010ffff]")


class TextEntry(NamedTuple):
    """One stored text. Offsets count UTF-16 code units, as JavaScript does.

    Args:
        content: The text, or its edits if it has a base.
        base_id: The ID of the text that the edits apply to.
        suspicious_offsets: The offsets of invisible characters and homoglyphs.
        separator_offsets: The offsets of the newlines that join the parts of a pair.
        is_rewritten: Whether a defense replaced the text, or a part of a pair, as a whole.
    """

    content: str | list[Edit]
    base_id: int | None
    suspicious_offsets: list[int]
    separator_offsets: list[int]
    is_rewritten: int


class TextStore:
    """Deduplicated texts, each identified by its index in `entries`.

    Args:
        allows_padding: Whether an attack may have added long padding.

    Attributes:
        entries: The texts.
        character_info: For each suspicious character, its code point, its name, and whether it is
            invisible.
    """

    def __init__(self, allows_padding: bool) -> None:
        self._allows_padding = allows_padding
        self.entries: list[TextEntry] = []
        self.character_info: dict[str, tuple[str, str, bool]] = {}
        self._ids: dict[tuple[tuple[str, ...], int | None, bool], int] = {}
        self._parts: list[tuple[str, ...]] = []
        self._suspicious_characters: list[set[str]] = []

    def add_text(self, text: Text, base_id: int | None = None, is_attack: bool = False) -> int:
        """Store a text unless it is already stored.

        Args:
            text: A text or a pair, whose parts are joined with a newline.
            base_id: The ID of the text that `text` was derived from.
            is_attack: Whether an attack derived it, rather than a defense.

        Returns:
            The ID of the text, which is `base_id` if the two are equal.
        """
        parts = tuple(get_parts(text))
        if base_id is not None and parts == self._parts[base_id]:
            return base_id
        key = parts, base_id, is_attack
        if key not in self._ids:
            self._ids[key] = len(self.entries)
            self._append_entry(*key)
        return self._ids[key]

    def _append_entry(self, parts: tuple[str, ...], base_id: int | None, is_attack: bool) -> None:
        text = "\n".join(parts)
        indices = set(find_suspicious_indices(text))
        content: str | list[Edit] = text
        is_rewritten = False
        if base_id is not None:
            base_text = "\n".join(self._parts[base_id])
            edits, is_rewritten = self._compute_edits(self._parts[base_id], parts, is_attack)
            if is_attack:
                indices.update(find_inserted_homoglyphs(base_text, edits))
            # The attacker's characters remain suspicious if the defense did not remove them.
            elif inherited := {c for c in self._suspicious_characters[base_id] if not c.isascii()}:
                indices.update(i for i, character in enumerate(text) if character in inherited)
            to_base_offset = _create_offset_converter(base_text)
            content = [Edit(to_base_offset(a), to_base_offset(b), new) for a, b, new in edits]
        characters = {text[index] for index in indices}
        for character in sorted(characters):
            code_point, name = format_code_point(character), unicodedata.name(character, "")
            self.character_info[character] = code_point, name, is_invisible(character)
        to_offset = _create_offset_converter(text)
        separators = [to_offset(end - 1) for end in accumulate(len(p) + 1 for p in parts[:-1])]
        offsets = sorted(map(to_offset, indices))
        self.entries.append(TextEntry(content, base_id, offsets, separators, int(is_rewritten)))
        self._parts.append(parts)
        self._suspicious_characters.append(characters)

    def _compute_edits(
        self, old_parts: tuple[str, ...], new_parts: tuple[str, ...], is_attack: bool
    ) -> tuple[list[Edit], bool]:
        """Compare pairs part by part, and return the edits and whether a part was rewritten."""
        if len(old_parts) != len(new_parts):
            old_parts, new_parts = ("\n".join(old_parts),), ("\n".join(new_parts),)
        compute = compute_padded_edits if is_attack and self._allows_padding else compute_edits
        edits, shift, is_rewritten = [], 0, False
        for old_part, new_part in zip(old_parts, new_parts, strict=True):
            part_edits = compute(old_part, new_part)
            if not is_attack and is_rewrite(new_part, part_edits):
                part_edits, is_rewritten = [Edit(0, len(old_part), new_part)], True
            edits += [Edit(start + shift, end + shift, new) for start, end, new in part_edits]
            shift += len(old_part) + 1
        return edits, is_rewritten


def _create_offset_converter(text: str) -> Callable[[int], int]:
    """Return a function from a code point index in `text` to its UTF-16 offset."""
    astral_indices = [match.start() for match in _ASTRAL_CHARACTER.finditer(text)]
    return lambda index: index + bisect_left(astral_indices, index)
