"""Detectors compute a detection score for a text, and keep the victim's class scores."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import Defense, JsonDict, Setting
from textattack_defenses.defenses.restoration.restorer import VALIDATION_FRACTION
from textattack_defenses.defenses.verdict import Verdict
from textattack_defenses.errors import InputError, ResultWarning, check_range
from textattack_defenses.text.pairs import Text, to_texts
from textattack_defenses.victims.context import score_cache_scope
from textattack_defenses.victims.loading import VictimSource
from textattack_defenses.victims.outputs import Scores

_MAX_CALIBRATION_TEXT_COUNT = 1000


def split_validation_set(validation: Examples) -> tuple[Examples, Examples]:
    """Split the validation set in half, independently of any seed.

    Args:
        validation: Clean examples.

    Returns:
        The examples that a detector may learn from, and those that calibrate its threshold.
        Adversarial examples should be generated from the first half only.

    Raises:
        InputError: If there are fewer than two distinct examples.
    """
    if len(validation.distinct()) < 2:
        raise InputError(
            "A detector needs validation texts both for training and for calibration, but "
            f"{validation.source} provides only one. Pass more: several hundred are recommended."
        )
    return validation.split(0.5, seed=0)


class Detector(Defense):
    """A defense that flags texts. A subclass implements `_suspicion`, and optionally `_learn`.

    The score is the result of `_suspicion`, standardized on held-out clean texts. An adaptive
    attacker minimizes it, so it should not saturate: use a distance or log-odds, not a probability.

    Args:
        victim: The model to wrap.
        false_positive_rate: Upper bound on the fraction of clean texts that are flagged.
        reject: Whether to reject flagged texts.
        **options: The other settings of `Defense`.
    """

    needs_training = True

    def __init__(
        self,
        victim: VictimSource,
        *,
        false_positive_rate: float = 0.05,
        reject: bool = True,
        **options: Setting,
    ) -> None:
        check_range("false_positive_rate", false_positive_rate)
        super().__init__(victim, reject=reject, **options)
        self.false_positive_rate = false_positive_rate

    @abstractmethod
    def _suspicion(self, texts: list[Text]) -> Scores:
        """Return one finite raw score per text, higher if more suspicious. `texts` is not empty."""

    def _learn(self, train: Examples, validation: Examples, attacked: Examples | None) -> None:
        """Train on examples, none of which is used for calibration."""

    @property
    def deterministic(self) -> bool:
        return self.victim.deterministic

    def logits(self, texts: Iterable[Text]) -> Scores:
        self._check_fitted()
        return self.victim.logits(texts)

    def _inspect(self, texts: list[Text]) -> list[Verdict]:
        self._check_fitted()
        if not texts:
            return []
        with score_cache_scope():
            rows, scores = self.victim(texts), self._standardize_scores(self._suspicion(texts))
        labels = rows.argmax(axis=1).tolist()
        return [
            Verdict(label, label, score > self.gamma, score, tuple(row))
            for row, label, score in zip(rows.tolist(), labels, scores, strict=True)
        ]

    def _standardize_scores(self, raw_scores: Scores) -> list[float]:
        return ((np.asarray(raw_scores, dtype=float) - self._mean) / self._std).tolist()

    def _fit(self, train: Examples, validation: Examples | None, attacked: Examples | None) -> None:
        if validation is None:
            train, validation = train.split(VALIDATION_FRACTION, self.seed)
        validation, calibration = split_validation_set(validation)
        self._learn(train.exclude_texts(calibration), validation, attacked)
        self.calibrate(calibration.distinct().sample(_MAX_CALIBRATION_TEXT_COUNT, seed=0).texts)

    def calibrate(self, clean: Iterable[Text]) -> None:
        """Set the score's scale and `gamma`.

        A new clean text has a uniform rank among n calibration texts, so it exceeds the k-th
        highest with probability at most k / (n + 1). `gamma` is the lowest threshold for which that
        is within `false_positive_rate`. A `ResultWarning` is issued if there is none.

        Args:
            clean: Clean texts that the detector was not trained on.

        Raises:
            InputError: If `clean` is empty.
        """
        if not (texts := to_texts(clean)):
            raise InputError(f"{self.name} needs clean texts for calibration, but got none.")
        scores = np.sort(self._suspicion(texts))[::-1]
        self._mean, self._std = float(scores.mean()), float(scores.std()) or 1.0
        rank = math.floor(self.false_positive_rate * (len(texts) + 1) + 1e-9)
        if not rank and self.false_positive_rate:
            message = (
                f"{self.name} set its threshold on {len(texts)} held-out texts, so it may flag "
                f"{1 / (len(texts) + 1):.1%} of clean texts, not {self.false_positive_rate:.1%}. "
                "Pass more training or validation texts."
            )
            warnings.warn(message, ResultWarning, stacklevel=2)
        # The offset absorbs rounding differences between batches.
        self.gamma = self._standardize_scores(scores)[np.clip(rank, 1, len(texts)) - 1] + 1e-4

    def _save_learned(self, directory: Path) -> JsonDict:
        return {"gamma": self.gamma, "centre": self._mean, "spread": self._std}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        self.gamma, self._mean, self._std = learned["gamma"], learned["centre"], learned["spread"]
