"""SlidingWindow: a text is positive if the whole of it, or any window, exceeds its threshold."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import override

import numpy as np
from scipy.special import ndtri

from textattack_defenses.defenses.aggregation.threshold import Threshold
from textattack_defenses.defenses.base import Defense, JsonDict, Setting
from textattack_defenses.defenses.verdict import Verdict
from textattack_defenses.errors import InputError, NotFittedError, check_count, check_range
from textattack_defenses.text.pairs import Text, get_parts, join_parts, to_texts
from textattack_defenses.text.windows import count_words, split_windows
from textattack_defenses.victims.loading import VictimSource
from textattack_defenses.victims.operating_point import find_threshold, query_negatives
from textattack_defenses.victims.outputs import ModelOutputs, Scores

# Each size's margins are centred on this quantile of its negative windows.
_CENTER_QUANTILE = 0.99
# The tail is fitted to this many of the highest blocks, and to at most a third of them.
_TAIL_BLOCK_COUNT = 50
_MIN_BLOCK_COUNT = 2
# Higher order statistics are too noisy to serve as a threshold.
_MIN_RANK = 3


@dataclass(frozen=True)
class _WindowThresholds:
    """The distribution of the highest window margin in a block of negative text."""

    centers: Sequence[float]
    #: The highest block maxima, in descending order.
    tail: Sequence[float]
    #: The number of calibration blocks.
    block_count: int
    #: The probability with which any window of a negative text may exceed the threshold.
    rate: float
    #: The lowest threshold at which the windows flag no further calibration text.
    minimum: float | None = None

    def compute_thresholds(self, block_counts: Scores) -> Scores:
        """Extrapolate a normal tail, but stay above the quantiles that were observed."""
        block_rates = self.rate / block_counts.clip(min=1)
        tail_ranks = np.arange(len(self.tail)) + 1
        # Blom's approximation of the expected normal order statistics.
        quantiles = -ndtri((tail_ranks - 0.375) / (self.block_count + 0.25))
        scale = (np.mean(self.tail) - self.tail[-1]) / (quantiles.mean() - quantiles[-1])
        fitted = self.tail[-1] + scale * (-ndtri(block_rates.clip(max=0.5)) - quantiles[-1])
        ranks = block_rates * self.block_count
        observed = np.interp(ranks.clip(_MIN_RANK), tail_ranks, self.tail)
        thresholds = np.maximum(fitted, np.where(ranks < len(self.tail), observed, -np.inf))
        return thresholds.clip(min=self.minimum)


class SlidingWindow(Threshold):
    """Scores a text by its most positive window, so that padding cannot dilute it.

    A longer negative text has more windows that could pass by chance, so their threshold rises with
    the length. `fit` estimates how fast from negative texts. The whole text keeps its own
    threshold, so every text that the victim catches stays positive.

    Args:
        victim: The model, bare or defended.
        size: The smallest window, in words.
        size_count: The number of window sizes, each twice the last.
        max_rate_increase: What a long negative text may add to the false-positive rate.
        options: As for `Threshold`. Without `false_positive_rate`, the victim's own rate is kept.
    """

    key = "window"
    needs_training = True
    restore = Defense.restore
    sample_and_score = Defense.sample_and_score

    def __init__(
        self,
        victim: VictimSource,
        *,
        size: int = 4,
        size_count: int = 4,
        max_rate_increase: float = 0.01,
        **options: Setting,
    ) -> None:
        check_count("size", size)
        check_count("size_count", size_count)
        check_range("size_count", size_count, 1, 10)
        check_range("max_rate_increase", max_rate_increase, 1e-6, 1)
        super().__init__(victim, **options)
        self.size = size
        self.size_count = size_count
        self.max_rate_increase = max_rate_increase
        self._sizes = [size * 2**exponent for exponent in range(size_count)]
        self._thresholds: _WindowThresholds | None = None

    @override
    def logits(self, texts: Iterable[Text]) -> Scores:
        return self._score_texts(to_texts(texts))[0]

    @override
    def inspect(self, texts: Iterable[Text]) -> list[Verdict]:
        # An inner layer's rejection is in the label already.
        return [
            replace(verdict, rejection_margin=verdict.score - self.gamma if self.reject else None)
            for verdict in Defense.inspect(self, texts)
        ]

    @override
    def _inspect(self, texts: list[Text]) -> list[Verdict]:
        """Flag a text that is positive only by a window. The score is that window's margin."""
        logits, scores = self._score_texts(texts)
        outputs, labels = ModelOutputs(logits), self.victim.predict(texts)
        return [
            Verdict(int(row.argmax()), label, score > self.gamma, score, tuple(row.tolist()))
            for row, label, score in zip(
                outputs.probabilities, labels, scores.tolist(), strict=True
            )
        ]

    def _score_texts(self, texts: list[Text]) -> tuple[Scores, Scores]:
        """Return the logits, and by how much each decision depends on a window."""
        if self._thresholds is None:
            raise NotFittedError(f"{self.name} has no threshold yet. Call `fit` or `calibrate`.")
        if not texts:
            return self.victim.logits(texts), np.zeros(0)
        outputs = self.victim.query(texts)
        whole = self.operating_point.compute_margins(outputs)
        margins = np.maximum(whole, self._compute_window_margins(texts, self._thresholds))
        logits = self.operating_point.apply_margins(outputs.logits, margins)
        return logits, np.minimum(margins, -whole)

    def _compute_window_margins(self, texts: list[Text], thresholds: _WindowThresholds) -> Scores:
        block_counts = np.array(list(map(count_words, texts))) / self._sizes[-1]
        highest = self._find_highest_margins(texts, thresholds.centers)
        return highest - thresholds.compute_thresholds(block_counts)

    def _find_highest_margins(self, texts: list[Text], centers: Sequence[float]) -> Scores:
        """Return each text's highest centred window margin, or -inf if it has no window."""
        highest = np.full(len(texts), -np.inf)
        for size, center in zip(self._sizes, centers, strict=True):
            groups = [split_windows(text, size) for text in texts]
            text_indices = np.repeat(np.arange(len(texts)), list(map(len, groups)))
            np.maximum.at(highest, text_indices, self._score_windows(list(chain(*groups))) - center)
        return highest

    def _score_windows(self, windows: list[Text]) -> Scores:
        """An inner detector is calibrated on whole texts, so it cannot reject a window."""
        if not windows:
            return np.zeros(0)
        return self.operating_point.compute_margins(ModelOutputs(self.victim.logits(windows)))

    @override
    def calibrate(self, negatives: Iterable[Text]) -> None:
        """Set the thresholds of the whole text and of its windows.

        Args:
            negatives: Negative texts, best ones that the victim was not trained on.

        Raises:
            InputError: There are too few texts.
        """
        texts, outputs = query_negatives(self.victim.query, to_texts(negatives))
        word_count = sum(map(count_words, texts))
        if word_count < (required_count := _MIN_BLOCK_COUNT * self._sizes[-1] + 1):
            raise InputError(
                f"{self.name} needs at least {required_count} words of negative text for "
                f"calibration, and got {word_count}."
            )
        self._calibrate_outputs(outputs)
        is_flagged = self.operating_point.compute_margins(outputs) > 0
        rate = (self.false_positive_rate or float(is_flagged.mean())) + self.max_rate_increase
        thresholds = self._fit_thresholds(texts, word_count, rate)
        # A further false positive here would have to be paid for with the whole text's threshold.
        passed_texts = list(compress(texts, ~is_flagged))
        is_exceeded = self._compute_window_margins(passed_texts, thresholds) > 0
        if exceeding_texts := list(compress(passed_texts, is_exceeded)):
            highest = self._find_highest_margins(exceeding_texts, thresholds.centers)
            thresholds = replace(thresholds, minimum=find_threshold(highest, 0))
        self._thresholds, self.fitted = thresholds, True

    def _fit_thresholds(self, texts: list[Text], word_count: int, rate: float) -> _WindowThresholds:
        """Fit the tail on all negatives as one long text, cut into blocks of the largest size."""
        joined = join_parts(list(map(" ".join, zip(*map(get_parts, texts), strict=True))))
        series = [self._score_windows(split_windows(joined, size)) for size in self._sizes]
        centers = [float(np.quantile(margins, _CENTER_QUANTILE)) for margins in series]
        block_count = min(word_count // self._sizes[-1], *map(len, series))
        maxima = [
            [block.max() - center for block in np.array_split(margins, block_count)]
            for margins, center in zip(series, centers, strict=True)
        ]
        tail_count = max(1, min(_TAIL_BLOCK_COUNT, block_count // 3))
        tail = np.sort(np.max(maxima, axis=0))[::-1][: tail_count + 1].tolist()
        return _WindowThresholds(centers, tail, block_count, rate)

    @override
    def _save_learned(self, directory: Path) -> JsonDict:
        assert self._thresholds is not None
        return super()._save_learned(directory) | {"windows": asdict(self._thresholds)}

    @override
    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        super()._load_learned(directory, learned)
        self._thresholds = _WindowThresholds(**learned["windows"])
