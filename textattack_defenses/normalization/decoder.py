"""Noisy-channel decoding: a beam search for the most likely words behind a span of characters."""

import math
import sys
from collections import defaultdict
from operator import itemgetter

import regex

from textattack_defenses.normalization import channel
from textattack_defenses.normalization.channel import Context, Operation, Reading
from textattack_defenses.normalization.protection import find_quantities
from textattack_defenses.normalization.segments import Segment, get_segment_cost
from textattack_defenses.normalization.spelling import (
    find_correction,
    find_exact_word,
    get_copy_cost,
)
from textattack_defenses.normalization.vocabulary import MAX_WORD_LENGTH, Vocabulary

_BEAM_WIDTH = 14
_MASK_BEAM_WIDTH = 60
_MASKED_HYPOTHESIS_COUNT = 5
_COMPLETED_WORD_COUNT = 4
_MAX_TAIL_LENGTH = 4
# The checks of a segment take time linear in its length, so this bound keeps the search linear.
_MAX_SEGMENT_LENGTH = 150
_MAX_MASK_COUNT = 6
_BEAM_MARGIN = 13.0
# Edits multiply the hypotheses, so only the best few get them, and only in long spans.
_EDITED_HYPOTHESIS_COUNT = 3
_MIN_EDITED_SPAN_LENGTH = 10
_UNKNOWN_START_COST = 7.0
_UNKNOWN_LETTER_COST = 2.8
_NUMBER_COST = 5.0
_EXACT_BONUS = 4.0
_DIGIT_COST = 1.2
_WORD_GAP_COST = 3.0
_UNKNOWN_PREFIX = "\0"
_PUNCTUATION = ".,:;!?'\"()[]-/"
_PIECE = regex.compile(r"\p{L}[\p{L}\p{M}]*|\d+")
_WORD_CORE = regex.compile(r"[^\s\"'.,:;?(\[].*(?<![\s\"'.,:;?!)\]])", regex.DOTALL)


type _Path = tuple[Segment, _Path] | None
# Total cost including the prefix's lowest completion, prefix, channel and word cost so far, start
# of the word, flags of the span, flags of the word, and the completed segments.
type _Hypothesis = tuple[float, str, float, int, int, int, _Path]


def decode_span(span: str, vocabulary: Vocabulary, context: Context) -> list[Segment]:
    """Find the most likely words of a span, in time linear in its length.

    Args:
        span: A token, or a run of spaced letters, without invisible characters.
        vocabulary: The source model.
        context: The kind of text around the span.

    Returns:
        The segments in order. The characters between them are punctuation.
    """
    return _BeamSearch(span, vocabulary, context).find_segments()


class _BeamSearch:
    def __init__(self, span: str, vocabulary: Vocabulary, context: Context) -> None:
        self.span = span
        self.vocabulary = vocabulary
        self.context = context
        self.quantity_ends = find_quantities(span)
        self.locked_indexes = {
            i for start, end in self.quantity_ends.items() for i in range(start, end)
        }
        self.word_costs, self.prefix_costs, self.next_letters = vocabulary.trie
        self.piece_ends = {match.start(): match.end() for match in _PIECE.finditer(span)}
        self.piece_ends |= self.quantity_ends
        self.tail_start = max(len(span.rstrip(_PUNCTUATION)), len(span) - _MAX_TAIL_LENGTH)
        #: The cost of the best complete decoding so far, which bounds the search.
        self.max_cost = math.inf
        self.beams: defaultdict[int, dict[str, _Hypothesis]] = defaultdict(dict)

    def find_segments(self) -> list[Segment]:
        span = self.span
        self._add_boundary(0, 0.0, channel.ALL_FLAGS if self.context is Context.NOISY else 0, None)
        # If no reading is valid, the whole span is copied.
        self._add_boundary(len(span), sys.float_info.max, 0, None)
        core = _WORD_CORE.search(span) if len(span) <= 3 * MAX_WORD_LENGTH else None
        for index in range(len(span)):
            self._complete_words(index)
            beam = self.beams.pop(index, {})
            if (boundary := beam.get("")) and (
                index in self.quantity_ends or index not in self.locked_indexes
            ):
                self._copy_characters(index, boundary)
                if core and index == core.start():
                    self._read_whole_word(index, core.end(), boundary)
            if unknown := beam.pop(_UNKNOWN_PREFIX, None):
                self._extend_unknown(index, unknown)
            if beam and index not in self.locked_indexes:
                self._extend_prefixes(index, beam)
        self._complete_words(len(span))
        path, segments = self.beams[len(span)][""][-1], []
        while path:
            segment, path = path
            segments.append(segment)
        return segments[::-1]

    def _add_boundary(self, index: int, cost: float, flags: int, path: _Path) -> None:
        """Add a hypothesis in which no word is in progress at `index`."""
        if cost == math.inf:
            return
        if 0 < index < len(self.span) and self.span[index - 1 : index + 1].isalnum():
            cost += channel.JOIN.get_cost(flags)
            flags |= channel.JOIN.flag
        if index >= self.tail_start:
            tail_cost = sum(
                map(channel.get_symbol_cost, self.span[index : index + _MAX_TAIL_LENGTH])
            )
            self.max_cost = min(self.max_cost, cost + tail_cost)
        beam = self.beams[index]
        if "" not in beam or cost < beam[""][0]:
            beam[""] = (cost, "", cost, index, flags, 0, path)

    def _complete_words(self, index: int) -> None:
        beam = self.beams[index]
        if unknown := beam.get(_UNKNOWN_PREFIX):
            _, _, cost, start, flags, _, path = unknown
            self._add_boundary(index, cost, flags, (Segment(start, index, "", 0), path))
        # A word's cost in the trie is a lower bound of its segment's cost.
        word_costs = self.word_costs
        bounds = [
            (hypothesis[2] + word_costs[word], word)
            for word, hypothesis in beam.items()
            if word in word_costs
        ]
        for min_cost, word in sorted(bounds)[:_COMPLETED_WORD_COUNT]:
            if "" in beam and min_cost >= beam[""][0]:
                break
            _, _, cost, start, flags, word_flags, path = beam[word]
            segment = Segment(start, index, word, word_flags)
            self._add_boundary(
                index, cost + self._get_segment_cost(segment), flags, (segment, path)
            )

    def _get_segment_cost(self, segment: Segment) -> float:
        return get_segment_cost(self.span, segment, self.vocabulary, self.context)

    def _copy_characters(self, index: int, boundary: _Hypothesis) -> None:
        """Copy a punctuation mark, a number or an unknown word to the output."""
        _, _, cost, _, flags, _, path = boundary
        character, end = self.span[index], self.piece_ends.get(index)
        if end:
            # A known word has this direct edge too, so that pruning cannot lose the plain reading.
            piece = self.span[index:end]
            word = piece.lower()
            is_known = word in self.word_costs and self.vocabulary.is_known(word)
            segment = Segment(index, end, word if is_known else "", 0)
            if is_known:
                piece_cost = self._get_segment_cost(segment)
            elif piece[0].isalpha():
                piece_cost = get_copy_cost(piece, self.vocabulary, self.context)
            else:
                piece_cost = _NUMBER_COST + _DIGIT_COST * len(piece)
            self._add_boundary(end, cost + piece_cost, flags, (segment, path))
        if not _PIECE.match(character):
            self._add_boundary(index + 1, cost + channel.get_symbol_cost(character), flags, path)
        elif len(self.span) >= channel.MIN_JOINED_LENGTH and character.isalpha():
            cost += _UNKNOWN_START_COST
            self._extend_unknown(index, (cost, _UNKNOWN_PREFIX, cost, index, flags, 0, path))

    def _extend_unknown(self, index: int, hypothesis: _Hypothesis) -> None:
        _, prefix, cost, start, flags, _, path = hypothesis
        if self.span[index].isalpha():
            cost += _UNKNOWN_LETTER_COST
            beam = self.beams[index + 1]
            if prefix not in beam or cost < beam[prefix][0]:
                beam[prefix] = (cost, prefix, cost, start, flags, 0, path)

    def _read_whole_word(self, start: int, end: int, boundary: _Hypothesis) -> None:
        """Add the best reading of the span as one word, which the beam may have pruned."""
        _, _, cost, _, flags, _, path = boundary
        source = self.span[start:end]
        is_plain = source.isascii() and source.isalpha()
        correction = None if is_plain else find_exact_word(source, self.vocabulary)
        if correction and len(correction.word) > 2:
            is_respelled = correction.flags & (channel.HOMOGLYPH.flag | channel.LEETSPEAK.flag)
            cost -= _EXACT_BONUS * (bool(is_respelled) + (self.context is Context.NOISY))
        else:
            correction = find_correction(source, self.vocabulary, self.context)
        if correction and self.locked_indexes.isdisjoint(range(start, end)):
            segment = Segment(start, end, correction.word, correction.flags)
            cost += correction.channel_cost + self._get_segment_cost(segment)
            self._add_boundary(end, cost, flags, (segment, path))

    def _extend_prefixes(self, index: int, beam: dict[str, _Hypothesis]) -> None:
        span, advance = self.span, self._advance_hypothesis
        character = span[index]
        readings = channel.find_readings(span, index)
        # A digit next to another digit is part of a number or leetspeak, never a mask or a typo.
        neighbourhood = span[max(0, index - 1) : index + 2]
        is_number = character.isdecimal() and sum(map(str.isdecimal, neighbourhood)) > 1
        mask_cost = None if is_number else channel.get_mask_cost(character)
        if span.startswith("*" * _MAX_MASK_COUNT, index):
            mask_cost = None
        follows_symbol = index > 0 and channel.get_mask_cost(span[index - 1]) is not None
        previous_letters = [reading.letters for reading in channel.find_readings(span, index - 1)]
        next_character = span[index + 1 : index + 2]
        is_separator = not character.isalnum()
        is_insertion = not is_number and (character.isalpha() or next_character.isalpha())
        allows_edits = len(span) >= _MIN_EDITED_SPAN_LENGTH and readings and not is_number
        gap_cost = _WORD_GAP_COST if span[index - 1 : index + 1].isspace() else 0.0
        width = _MASK_BEAM_WIDTH if follows_symbol and span[index - 1] not in " .-" else _BEAM_WIDTH
        hypotheses = sorted(beam.values(), key=itemgetter(0))[:width]
        max_cost = hypotheses[0][0] + _BEAM_MARGIN
        for rank, hypothesis in enumerate(hypotheses):
            if hypothesis[0] > max_cost:
                break
            prefix = hypothesis[1]
            if index - hypothesis[3] > _MAX_SEGMENT_LENGTH:
                continue
            for letters, length, operation, extra_cost in readings:
                if prefix + letters in self.prefix_costs:
                    advance(hypothesis, prefix + letters, index + length, operation, extra_cost)
                if prefix.endswith(letters) and (follows_symbol or letters in previous_letters):
                    extra_cost += operation.next_cost
                    advance(hypothesis, prefix, index + length, channel.REPEAT, extra_cost)
            # A leading symbol or a trailing punctuation mark is rarely a mask.
            is_mask = not is_separator or (
                prefix and (next_character.isalnum() or character not in _PUNCTUATION)
            )
            if mask_cost == 0 or (mask_cost and is_mask and rank < _MASKED_HYPOTHESIS_COUNT):
                for letter in self.next_letters.get(prefix, "").replace("'", ""):
                    advance(hypothesis, prefix + letter, index + 1, channel.MASK, mask_cost or 0.0)
            if not prefix:
                continue
            if is_separator:
                advance(hypothesis, prefix, index + 1, channel.SEPARATOR, gap_cost)
            elif is_insertion:
                advance(hypothesis, prefix, index + 1, channel.INSERTION, 0.0)
            if allows_edits and len(prefix) > 1 and rank < _EDITED_HYPOTHESIS_COUNT:
                self._apply_edits(index, hypothesis, readings[0])

    def _apply_edits(self, index: int, hypothesis: _Hypothesis, reading: Reading) -> None:
        """Reverse an omission, a substitution or a transposition inside a word."""
        prefix = hypothesis[1]
        if (
            hypothesis[5] & channel.EDIT.flag
            or hypothesis[0] + channel.EDIT.next_cost > self.max_cost
        ):
            return
        next_character = self.span[index + 1 : index + 2].lower()
        for letter in self.next_letters.get(prefix, ""):
            candidates = [(letter + reading.letters, 1)]
            if next_character.isalpha() and self.span[index].isalpha():
                candidates.append(
                    (letter + (reading.letters if letter == next_character else next_character), 2)
                )
            for letters, length in candidates:
                if prefix + letters in self.prefix_costs:
                    self._advance_hypothesis(
                        hypothesis, prefix + letters, index + length, channel.EDIT, 0.0
                    )

    def _advance_hypothesis(
        self,
        hypothesis: _Hypothesis,
        prefix: str,
        end: int,
        operation: Operation,
        extra_cost: float,
    ) -> None:
        _, _, cost, start, flags, word_flags, path = hypothesis
        flag, first_cost, next_cost = operation
        cost += extra_cost + (next_cost if flags & flag else first_cost)
        total_cost = cost + self.prefix_costs[prefix]
        if total_cost > self.max_cost:
            return
        beam = self.beams[end]
        if prefix not in beam or total_cost < beam[prefix][0]:
            beam[prefix] = (total_cost, prefix, cost, start, flags | flag, word_flags | flag, path)
