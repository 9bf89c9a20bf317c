"""Checks of a decoding against the readings of its span as a foreign word, a name or a code."""

from functools import reduce
from operator import or_
from statistics import fmean

import regex

from textattack_defenses.normalization import channel
from textattack_defenses.normalization.channel import Context
from textattack_defenses.normalization.languages import find_languages
from textattack_defenses.normalization.protection import has_code_syntax, is_identifier
from textattack_defenses.normalization.segments import Segment
from textattack_defenses.normalization.vocabulary import Vocabulary, load_english_words
from textattack_defenses.text.quantities import is_quantity_word

ALPHANUMERIC_PATTERN = regex.compile(r"[\p{L}\p{N}]+")
#: Small capitals, superscript letters and non-Latin letters, which no Latin-script name has.
DISGUISED_LETTER_PATTERN = regex.compile(
    r"(?V1)[[\p{L}--\p{Latin}]\u1d00-\u1dbf\u0262\u026a\u0274\u0280\u028f\u0299\u029c\u029f\ua730\ua731]"
)
_ONE_SCRIPT = regex.compile(
    r"\P{L}*+(?:[\p{Cyrillic}\P{L}]++|[\p{Greek}\P{L}]++|[\p{Armenian}\P{L}]++|[\p{Hebrew}\P{L}]++"
    r"|[\p{Arabic}\P{L}]++|[\u0900-\u0dff\u10a0-\u10ff\u1200-\u137f\P{L}]++)"
)
_MIN_SENTENCE_WORD_COUNT = 5
_MIN_MEAN_WORD_LENGTH = 2.8
_MAX_CODE_WORD_LENGTH = 4
_MAX_CODE_WORD_COST = 11.5
_MAX_FOREIGN_WORD_LENGTH = 25
_MIN_FOREIGN_COUNT = 4


def is_plausible(
    source: str, segments: list[Segment], vocabulary: Vocabulary, context: Context
) -> bool:
    """Test whether a decoding may replace its span.

    Args:
        source: The span.
        segments: Its most likely decoding.
        vocabulary: The source model.
        context: The kind of text around the span.

    Returns:
        False if the span is more likely a foreign word, a name, a code or an identifier.
    """
    words = [segment.word for segment in segments if segment.word]
    if not words:
        return False
    flags = reduce(or_, (segment.flags for segment in segments))
    is_sentence = (
        len(words) >= _MIN_SENTENCE_WORD_COUNT and fmean(map(len, words)) >= _MIN_MEAN_WORD_LENGTH
    )
    if is_non_latin_word(source):
        has_unknown = any(
            not segment.word and source[segment.start].isalpha() for segment in segments
        )
        if flags & channel.GUESS_FLAGS or has_unknown:
            return False
        is_short = len(words[0]) < 3 and context is Context.CLEAN
        return is_sentence or (len(words) == 1 and not is_short and vocabulary.is_known(words[0]))
    if " " in source:
        return True
    may_be_foreign = context is Context.FOREIGN and not (
        flags & ~(channel.TYPO_FLAGS | channel.HOMOGLYPH.flag)
        or DISGUISED_LETTER_PATTERN.search(source)
        or (is_sentence and len(source) > _MAX_FOREIGN_WORD_LENGTH)
    )
    if may_be_foreign:
        # English is no source of repairs here, but the training texts may be.
        is_foreign_word = any(map(find_languages, ALPHANUMERIC_PATTERN.findall(source.lower())))
        count = min(vocabulary.counts.get(word, 0) for word in words)
        return not is_foreign_word and count >= (
            _MIN_FOREIGN_COUNT if flags & channel.GUESS_FLAGS else 1
        )
    if is_sentence and not has_code_syntax(source):
        return True
    if _is_code(source) and not _is_respelled_code(source, segments, flags, vocabulary):
        return False
    return context is Context.NOISY or not _is_ordinary_token(source, segments, flags, vocabulary)


def is_non_latin_word(source: str) -> bool:
    """Test whether a span's letters all belong to one major script other than Latin.

    Args:
        source: The span.

    Returns:
        True if it has letters, and they do.
    """
    has_letters = not source.isascii() and any(map(str.isalpha, source))
    return has_letters and _ONE_SCRIPT.fullmatch(source) is not None


def _is_code(source: str) -> bool:
    pieces = (piece for piece in ALPHANUMERIC_PATTERN.findall(source) if not piece.isdecimal())
    return any(not piece.isalpha() and is_quantity_word(piece, False) for piece in pieces)


def _is_respelled_code(
    source: str, segments: list[Segment], flags: int, vocabulary: Vocabulary
) -> bool:
    """Test whether a decoding overrules the form of a code: in "win100now", but not in "W14RG"."""
    words = [segment.word for segment in segments if len(segment.word) > 2]
    if not flags:
        return len(words) > 1
    if not flags & channel.GUESS_FLAGS:
        is_short = sum(map(str.isalnum, source)) <= _MAX_CODE_WORD_LENGTH
        costs = [vocabulary.trie.word_costs[segment.word] for segment in segments if segment.word]
        if is_short:
            return len(segments) == 1 and costs[0] < _MAX_CODE_WORD_COST
        return bool(words) or len(segments) == 1
    min_lengths = (_MAX_CODE_WORD_LENGTH + (word not in vocabulary.saliences) for word in words)
    return any(len(word) >= length for word, length in zip(words, min_lengths, strict=True))


def _is_ordinary_token(
    source: str, segments: list[Segment], flags: int, vocabulary: Vocabulary
) -> bool:
    """Test whether a token among clean words is an emoticon, a handle, an identifier or a name."""
    words = [segment.word for segment in segments]
    if not any(map(str.isalpha, source)):
        return len(words) > 1 or len(words[0]) <= 2
    if not source.isascii():
        name = source[segments[0].start : segments[-1].end]
        is_listed = name.lower() in load_english_words() or find_languages(name.lower())
        return bool(name.istitle() and is_listed and words[0] not in vocabulary.saliences)
    if source.startswith("@") and segments[0].start > 0:
        return True
    if len(segments) == 1 and flags & ~channel.TYPO_FLAGS:
        return False
    is_joined = not flags & channel.GUESS_FLAGS and all(word in vocabulary.counts for word in words)
    return has_code_syntax(source) or (is_identifier(source) and not is_joined)
