"""Normalization of a whole text, and its obfuscation score."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import regex

from textattack_defenses.normalization.channel import Context
from textattack_defenses.normalization.fragments import (
    MAX_FRAGMENT_COUNT,
    find_spaced_runs,
    merge_fragments,
)
from textattack_defenses.normalization.invisible import (
    apply_display_controls,
    extract_payloads,
    remove_invisible_characters,
)
from textattack_defenses.normalization.languages import is_foreign_context
from textattack_defenses.normalization.protection import CODE_PATTERN
from textattack_defenses.normalization.spans import (
    TYPO_EVIDENCE,
    Repair,
    measure_evidence,
    repair_span,
)
from textattack_defenses.normalization.spelling import find_exact_word
from textattack_defenses.normalization.tokens import Token, parse_token
from textattack_defenses.normalization.vocabulary import Vocabulary
from textattack_defenses.text.words import split_lowercase_words

_CACHE_SIZE = 2**16
_MAX_CACHED_LENGTH = 200
_NOISE_RADIUS = 4
_MIN_SUSPICIOUS_COUNT = 3
_SCORE_WINDOW = 20
_MIN_SCORE_WINDOW = 5
_MAX_BRACKETED_COUNT = 30
_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_WHITESPACE = regex.compile(r"(\s+)")
_CODE_WORD = regex.compile(r"\S+\s*")


class Normalization(NamedTuple):
    """The result for a text.

    Attributes:
        text: The repaired text.
        score: From 0 to 1, the highest fraction of obfuscated words in 20 consecutive words.
        evidence: The highest count of respelled words, repaired or not, in 20 consecutive words.
    """

    text: str
    score: float
    evidence: float


class Normalizer:
    """Converts obfuscated text to the plain text that a reader sees.

    Args:
        vocabulary: The words that stay unchanged and that repairs produce.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._parse_cached_token = lru_cache(_CACHE_SIZE)(parse_token)
        self._repair_cached_span = lru_cache(_CACHE_SIZE)(repair_span)
        self._measure_cached_evidence = lru_cache(_CACHE_SIZE)(measure_evidence)

    def __reduce__(self) -> tuple[object, ...]:
        return Normalizer, (self.vocabulary,)

    def normalize_text(self, text: str) -> Normalization:
        """Repair a text, in time linear in its length.

        Args:
            text: The text.

        Returns:
            The repaired text and its measures of obfuscation.
        """
        repairs = self._repair_text(text)
        if (displayed := apply_display_controls(text)) != text:
            # Not every display applies the controls, so the more readable order is used.
            reordered = [
                Repair(repair.text, float(bool(repair.text.strip())))
                for repair in self._repair_text(displayed)
            ]
            repairs = max(repairs, reordered, key=self._measure_readability)
        for payload in [] if text.isascii() else extract_payloads(text):
            hidden = [
                Repair(f" {repair.text.strip()}", 1.0) for repair in self._repair_text(payload)
            ]
            if self._measure_readability(hidden) > 0:
                repairs += hidden
        return Normalization("".join(repair.text for repair in repairs), *_summarize(repairs))

    def _measure_readability(self, repairs: list[Repair]) -> float:
        words = split_lowercase_words("".join(repair.text for repair in repairs))
        return sum(
            len(word) ** 2 for word in words if len(word) > 2 and self.vocabulary.is_known(word)
        )

    def _repair_text(self, text: str) -> list[Repair]:
        repairs: list[Repair] = []
        for index, part in enumerate(CODE_PATTERN.split(text) if "`" in text else [text]):
            if index % 2 and part.isascii() and remove_invisible_characters(part) == part:
                repairs += [Repair(word, 0.0) for word in _CODE_WORD.findall(part)]
            else:
                repairs += self._repair_prose(part)
        return repairs

    def _repair_prose(self, text: str) -> Iterator[Repair]:
        """Yield one repair per token or joined group of tokens, with its trailing whitespace."""
        parts = _WHITESPACE.split(text)
        gaps = [*parts[1::2], ""]
        tokens = list(map(self._parse_token, parts[::2]))
        cores = [token.core for token in tokens]
        run_ends = find_spaced_runs(tokens)
        start = 0
        while start < len(tokens):
            token, end = tokens[start], run_ends.get(start, start + 1)
            repair = Repair(token.text, 0.0)
            merged = merge_fragments(tokens[start : start + MAX_FRAGMENT_COUNT], self.vocabulary)
            if merged and any(index in run_ends for index in range(start, start + merged[0])):
                merged = None
            if merged and not is_foreign_context(cores, start):
                end = start + merged[0]
                repair = Repair(merged[1], TYPO_EVIDENCE * (merged[0] - 1))
            elif start not in run_ends and (
                word := _read_unclosed_bracket(tokens, start, self.vocabulary)
            ):
                repair = Repair(word, 1.0)
            elif token.needs_repair or start in run_ends:
                span = "".join(tokens[index].text + gaps[index] for index in range(start, end - 1))
                context = _detect_context(tokens, cores, start, end)
                repair = self._repair_span(span + tokens[end - 1].text, context)
            total_evidence = repair.evidence
            if (token.needs_repair or token.is_folded) and not is_foreign_context(cores, start):
                total_evidence = self._measure_evidence(parts[2 * start], repair)
            evidence = max(repair.evidence, float(token.is_folded))
            yield Repair(repair.text + gaps[end - 1], evidence, total_evidence - evidence)
            start = end

    def _measure_evidence(self, source: str, repair: Repair) -> float:
        is_long = max(len(source), len(repair.text)) > _MAX_CACHED_LENGTH
        measure = measure_evidence if is_long else self._measure_cached_evidence
        return measure(source, repair.text, repair.evidence, self.vocabulary)

    def _parse_token(self, text: str) -> Token:
        parse = parse_token if len(text) > _MAX_CACHED_LENGTH else self._parse_cached_token
        return parse(text, self.vocabulary)

    def _repair_span(self, span: str, context: Context) -> Repair:
        repair = repair_span if len(span) > _MAX_CACHED_LENGTH else self._repair_cached_span
        return repair(span, self.vocabulary, context)


def _read_unclosed_bracket(tokens: list[Token], index: int, vocabulary: Vocabulary) -> str:
    """Return "call" for "(all" if no later token closes the bracket, and otherwise ""."""
    text = tokens[index].text
    closing_bracket = _BRACKETS.get(text[:1])
    if not closing_bracket or len(text) > _MAX_CACHED_LENGTH:
        return ""
    following = (
        token.text.replace("()", "") for token in tokens[index : index + _MAX_BRACKETED_COUNT]
    )
    if any(closing_bracket in token_text for token_text in following):
        return ""
    source = text.rstrip(".,:;?!")
    correction = find_exact_word(source, vocabulary)
    if not correction or len(correction.word) < 3 or not any(map(str.isalpha, source)):
        return ""
    return (correction.word.upper() if source.isupper() else correction.word) + text[len(source) :]


def _detect_context(tokens: list[Token], cores: list[str], start: int, end: int) -> Context:
    if is_foreign_context(cores, start):
        return Context.FOREIGN
    neighbours = tokens[max(0, start - _NOISE_RADIUS) : end + _NOISE_RADIUS]
    suspicious_count = sum(token.is_suspicious for token in neighbours)
    return Context.NOISY if suspicious_count >= _MIN_SUSPICIOUS_COUNT else Context.CLEAN


def _summarize(repairs: list[Repair]) -> tuple[float, float]:
    """Return the `score` and the `evidence` of a `Normalization`."""
    if not any(repair.evidence or repair.adjustment for repair in repairs):
        return 0.0, 0.0
    word_counts = [max(len(text.split()), int(evidence > 0)) for text, evidence, _ in repairs]
    repaired = _sum_densest_window((repair.evidence for repair in repairs), word_counts)
    total = _sum_densest_window((r.evidence + r.adjustment for r in repairs), word_counts)
    window = min(sum(word_counts), _SCORE_WINDOW)
    return min(1.0, repaired / max(window, _MIN_SCORE_WINDOW)), total


def _sum_densest_window(evidences: Iterable[float], word_counts: list[int]) -> float:
    weights: list[float] = []
    for evidence, word_count in zip(evidences, word_counts, strict=True):
        weights += [min(1.0, evidence / max(word_count, 1))] * word_count
    sums = [0.0, *accumulate(weights)]
    window = min(len(weights), _SCORE_WINDOW)
    return max(last - first for first, last in zip(sums, sums[window:], strict=False))
