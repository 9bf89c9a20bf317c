"""A text as alternating separators and words, and the changes that a search makes to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import NamedTuple, Self

from textattack.shared.utils import words_from_text

from textattack_defenses.text.pairs import Text, get_parts, join_parts


def split_segments(part: str) -> list[str]:
    """Split a string so that TextAttack's words have the odd indices, and separators the even."""
    segments, end = [], 0
    for word in words_from_text(part):
        start = part.index(word, end)
        segments += [part[end:start], word]
        end = start + len(word)
    return [*segments, part[end:]]


def is_joinable(segments: list[str], index: int) -> bool:
    """Check that segment `index` is one space between two words that are not both numbers."""
    return (
        segments[index] == " "
        and 0 < index < len(segments) - 1
        and not (segments[index - 1][-1:].isdigit() and segments[index + 1][:1].isdigit())
    )


class Replacement(NamedTuple):
    """The new text of a segment, and what it uses of the limits on synonyms and edits."""

    text: str
    is_synonym: bool = False
    is_edit: bool = False


@dataclass(frozen=True)
class Candidate:
    """The changes to a text: replacements by segment index, and the words before and after it."""

    replacements: Mapping[int, Replacement] = field(default_factory=dict)
    prefix: tuple[str, ...] = ()
    suffix: tuple[str, ...] = ()

    def with_replacements(self, replacements: Mapping[int, Replacement]) -> Self:
        """Return a copy in which `replacements` override those of the same segments."""
        return replace(self, replacements={**self.replacements, **replacements})

    def with_padding(self, prefix: Iterable[str], suffix: Iterable[str]) -> Self:
        """Return a copy with other padding."""
        return replace(self, prefix=tuple(prefix), suffix=tuple(suffix))


class SegmentedText:
    """The segments of a text. Indices continue across the parts of a pair.

    Args:
        text: A single text or a pair.
    """

    def __init__(self, text: Text) -> None:
        parts = list(map(split_segments, get_parts(text)))
        self._part_lengths = list(map(len, parts))
        self.segments = list(chain(*parts))
        locations = [(part, index) for part in parts for index in range(len(part))]
        self.word_indices = [i for i, (_, index) in enumerate(locations) if index % 2]
        self.space_indices = [i for i, location in enumerate(locations) if is_joinable(*location)]

    def render(self, candidate: Candidate) -> Text:
        """Apply a candidate. The prefix goes on the first part, and the suffix on the last."""
        segments = self.segments.copy()
        for index, replacement in candidate.replacements.items():
            segments[index] = replacement.text
        remaining = iter(segments)
        parts = ["".join(islice(remaining, length)) for length in self._part_lengths]
        parts[0] = " ".join([*candidate.prefix, parts[0]])
        parts[-1] = " ".join([parts[-1], *candidate.suffix])
        return join_parts(parts)
