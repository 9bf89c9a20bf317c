"""Repair of one span: the parts to decode, their rendering, and the evidence of obfuscation."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import regex

from textattack_defenses.normalization import channel
from textattack_defenses.normalization.channel import Context
from textattack_defenses.normalization.decoder import decode_span
from textattack_defenses.normalization.homoglyphs import find_latin_forms, remove_marks
from textattack_defenses.normalization.plausibility import (
    ALPHANUMERIC_PATTERN,
    DISGUISED_LETTER_PATTERN,
    is_non_latin_word,
    is_plausible,
)
from textattack_defenses.normalization.protection import (
    UNSPACED_PATTERN,
    VERBATIM_PATTERN,
    is_protected_token,
)
from textattack_defenses.normalization.segments import Segment
from textattack_defenses.normalization.vocabulary import Vocabulary

#: The evidence of obfuscation in a misspelling, where a deliberate respelling counts 1.
TYPO_EVIDENCE = 0.25
_MIN_FOLDED_LENGTH = 4
_LATIN_LETTER = regex.compile(r"\p{Latin}")
# One of these in a Latin word is scientific notation.
_SCIENTIFIC_LETTERS = "\u03b1\u03b2\u03ba\u03bc\u00b5"
_STACKED_MARKS = regex.compile(r"[\p{Latin}\d]\p{M}{3}|[\u0334-\u0338\u0332\u0489\u20d0-\u20e2]")
# Punctuation, emoji and the C1 controls of a wrong encoding occur in ordinary text.
_UNUSUAL_CHARACTER = regex.compile(
    r"(?V1)[[\p{L}\p{M}\p{N}\p{Cf}\p{So}]--[\p{ASCII}\p{ExtPict}\p{EMod}\p{RI}\ufe0f\u200d]]"
)
_INTERIOR_SYMBOL = regex.compile(r"(?V1)\p{L}[[\d\p{S}@*#\\_\u00b7\u2022]--\p{ExtPict}]+\p{L}")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+(?:['\u2019]\p{L}+)?")
_HASHTAG = regex.compile(r"#[A-Za-z0-9]+\p{P}*")


class Repair(NamedTuple):
    """The result for a span.

    Attributes:
        text: The repaired span.
        evidence: The number of words that were obfuscated, with misspellings discounted.
        adjustment: What `measure_evidence` adds to `evidence`: positive for words that were not
            repaired, and negative for ordinary forms such as hashtags.
    """

    text: str
    evidence: float
    adjustment: float = 0.0


def repair_span(span: str, vocabulary: Vocabulary, context: Context) -> Repair:
    """Repair a token or a run of spaced letters.

    Args:
        span: The characters, without invisible or styled ones.
        vocabulary: The source model.
        context: The kind of text around the span.

    Returns:
        The repair, whose text is `span` if there is no better reading.
    """
    if is_protected_token(span):
        return Repair(span, 0.0)
    parts = VERBATIM_PATTERN.split(span)
    return _join_repairs(parts, lambda part: _repair_scripts(part, vocabulary, context))


def _join_repairs(parts: list[str], repair_part: Callable[[str], Repair]) -> Repair:
    """Repair the parts at even indexes, and copy those at odd indexes."""
    repairs = [
        Repair(part, 0.0) if index % 2 or not part else repair_part(part)
        for index, part in enumerate(parts)
    ]
    return Repair(
        "".join(repair.text for repair in repairs), sum(repair.evidence for repair in repairs)
    )


def _repair_scripts(span: str, vocabulary: Vocabulary, context: Context) -> Repair:
    """Copy the runs of scripts without spaces, unless they are homoglyphs of a whole word."""
    parts = UNSPACED_PATTERN.split(span)
    if len(parts) > 1 and all(map(find_latin_forms, "".join(parts[1::2]))):
        repair = _repair_words(span, vocabulary, context)
        if repair.text.isascii() and len(span) > 2:
            return repair
    return _join_repairs(parts, lambda part: _repair_words(part, vocabulary, context))


def _repair_words(span: str, vocabulary: Vocabulary, context: Context) -> Repair:
    if is_protected_token(span) or (context is Context.FOREIGN and is_non_latin_word(span)):
        return Repair(span, 0.0)
    source = span if span.isascii() else remove_marks(span)
    segments = decode_span(source, vocabulary, context)
    has_latin_letter = _LATIN_LETTER.search(source) is not None
    if not is_plausible(source, segments, vocabulary, context):
        segments = []
    if not has_latin_letter and not any(segment.flags for segment in segments):
        return Repair(span, 0.0)
    repair = _render_segments(source, segments)
    if not repair.text.isascii() and has_latin_letter and context is not Context.FOREIGN:
        text = ALPHANUMERIC_PATTERN.sub(lambda match: _fold_unknown_word(match[0]), repair.text)
        repair = Repair(text, max(repair.evidence, float(text != repair.text)))
    if repair.text != source:
        return repair
    # Only combining marks were removed. A name or a foreign word may need them.
    has_words = bool(segments) and all(segment.word for segment in segments) and source.isascii()
    if source != span and (
        _STACKED_MARKS.search(span) or (has_words and context is not Context.FOREIGN)
    ):
        return Repair(source, 1.0)
    return Repair(span, 0.0)


def _render_segments(source: str, segments: list[Segment]) -> Repair:
    if not segments:
        return Repair(source, 0.0)
    parts = [source[: segments[0].start], _render_word(source, segments[0])]
    evidence, join_count = 0.0, 0
    for previous, segment in pairwise(segments):
        gap = source[previous.end : segment.start]
        is_attached = source[segment.start].isalnum() or segment.flags or previous.flags
        if not gap.strip("_") and is_attached:
            gap = " "
            join_count += 1
        parts += [gap, _render_word(source, segment)]
    for segment in segments:
        if segment.flags:
            evidence += 1.0 if segment.flags & ~channel.TYPO_FLAGS else TYPO_EVIDENCE
    # One missing space is a typing error.
    evidence += TYPO_EVIDENCE if join_count == 1 else join_count
    parts.append(source[segments[-1].end :])
    if evidence or len(segments) == 1:
        # Most tokenizers treat an underscore as a letter.
        parts[0], parts[-1] = parts[0].rstrip("_"), parts[-1].lstrip("_")
    text = "".join(parts)
    return Repair(text, evidence or TYPO_EVIDENCE * (text != source))


def _render_word(source: str, segment: Segment) -> str:
    original = source[segment.start : segment.end]
    if not segment.flags:
        return original
    letters = [letter for letter in original if letter.isupper() or letter.islower()]
    if len(letters) > 1 and all(map(str.isupper, letters)):
        return segment.word.upper()
    return segment.word.capitalize() if original[0].isupper() else segment.word


def _fold_unknown_word(word: str) -> str:
    """Convert an out-of-vocabulary word that mixes alphabets, such as a disguised name."""
    disguised = DISGUISED_LETTER_PATTERN.findall(word)
    if len(word) < _MIN_FOLDED_LENGTH or not disguised or not _LATIN_LETTER.search(word):
        return word
    forms = [(letter,) if letter.isascii() else find_latin_forms(letter) for letter in word]
    is_scientific = len(disguised) == 1 and disguised[0] in _SCIENTIFIC_LETTERS
    if is_scientific or not word.isalpha() or not all(forms):
        return word
    return "".join(
        form[0].upper() if letter.isupper() else form[0]
        for letter, form in zip(word, forms, strict=True)
    )


def measure_evidence(
    source: str, repaired: str, repair_evidence: float, vocabulary: Vocabulary
) -> float:
    """Count the respelled words of a span.

    Args:
        source: The original span.
        repaired: Its repair, which may equal it.
        repair_evidence: The evidence of the operations that the decoder reversed.
        vocabulary: The known words.

    Returns:
        1 per disguised word, and `TYPO_EVIDENCE` per misspelled or unknown word.
    """
    if _HASHTAG.fullmatch(source):
        return 0.0
    if source.isascii():
        # Missing spaces are common in short messages, so joined words count once.
        repair_evidence = min(repair_evidence, 1.0)
    elif repaired != source and _UNUSUAL_CHARACTER.search(source):
        repair_evidence = max(repair_evidence, 1.0)
    remainder = UNSPACED_PATTERN.sub(" ", VERBATIM_PATTERN.sub(" ", repaired))
    unknown_words = [word for word in _WORD.findall(remainder) if _is_unknown(word, vocabulary)]
    if not unknown_words:
        return repair_evidence
    is_disguised = _INTERIOR_SYMBOL.search(remainder) or any(
        map(_UNUSUAL_CHARACTER.search, unknown_words)
    )
    return max(repair_evidence, 1.0 if is_disguised else TYPO_EVIDENCE)


def _is_unknown(word: str, vocabulary: Vocabulary) -> bool:
    lower = word.lower().replace("\u2019", "'").removesuffix("'s")
    return not (vocabulary.is_known(lower) or word.isdecimal() or is_non_latin_word(word))
