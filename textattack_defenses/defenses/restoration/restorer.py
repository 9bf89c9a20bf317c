"""Restorers map a text to one restored text, which the victim then scores."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import ConformanceError, Defense, JsonDict, Setting
from textattack_defenses.defenses.verdict import Verdict
from textattack_defenses.errors import InputError, check_range
from textattack_defenses.text.pairs import Text, to_texts
from textattack_defenses.victims.loading import VictimSource
from textattack_defenses.victims.outputs import ModelOutputs, Scores

VALIDATION_FRACTION = 0.1
#: The weight of clean accuracy relative to adversarial accuracy in tuning: most texts are clean.
CLEAN_WEIGHT = 3
_MAX_VALIDATION_TEXT_COUNT = 500
_DEFAULT_GAMMA = 0.1


class Restorer(Defense):
    """A defense that rewrites texts. A subclass implements `_restore`, and optionally `_learn`.

    The prediction is always the victim's for the restored text. The score is the drop in the
    probability of the originally predicted class. A text is flagged if that is above `gamma`.

    Args:
        victim: The model to wrap.
        false_positive_rate: The fraction of clean validation texts that are flagged after `fit`.
        **options: The settings of `Defense`.

    Attributes:
        max_tuning_texts: The maximum number of validation texts that `_learn` receives.
    """

    max_tuning_texts: ClassVar[int] = _MAX_VALIDATION_TEXT_COUNT

    def __init__(
        self, victim: VictimSource, *, false_positive_rate: float = 0.1, **options: Setting
    ) -> None:
        check_range("false_positive_rate", false_positive_rate)
        super().__init__(victim, **options)
        self.false_positive_rate = false_positive_rate
        self.gamma = _DEFAULT_GAMMA

    @abstractmethod
    def _restore(self, texts: list[Text]) -> list[Text]:
        """Return one restored text per text. `texts` is not empty."""

    def _learn(self, train: Examples, validation: list[Text], attacked: Examples | None) -> None:
        """Train on `train`, and tune on the clean `validation` texts and on `attacked`."""

    @property
    def deterministic(self) -> bool:
        return self.victim.deterministic

    def restore(self, texts: Iterable[Text]) -> list[Text]:
        """Restore texts.

        Args:
            texts: Strings, or tuples of strings for pairs.

        Returns:
            The texts that the victim scores instead.

        Raises:
            NotFittedError: If this restorer requires `fit` first.
            ConformanceError: If `_restore` returns the wrong number of texts.
        """
        if self.needs_training:
            self._check_fitted()
        texts = to_texts(texts)
        restored = list(self._restore(texts)) if texts else []
        if len(restored) != len(texts):
            message = f"`_restore` must return {len(texts)} texts, but returned {len(restored)}."
            raise ConformanceError(self.name, {"batches": message})
        return restored

    def logits(self, texts: Iterable[Text]) -> Scores:
        return self.victim.logits(self.restore(texts))

    def sample_and_score(self, texts: Sequence[Text]) -> tuple[list[list[Text]], ModelOutputs]:
        if self.rejects:
            return super().sample_and_score(texts)
        return self.victim.sample_and_score(self.restore(texts))

    def transform_inputs(self, texts: list[Text]) -> list[list[Text]]:
        return [[text] for text in self.restore(texts)]

    def _inspect(self, texts: list[Text]) -> list[Verdict]:
        restored = self.restore(texts)
        # In a single call, an unchanged text is scored once, so its score is exactly 0.
        rows = self.victim([*texts, *restored])
        verdicts = []
        for before, after, text in zip(rows, rows[len(texts) :], restored, strict=False):
            victim_label, label = int(before.argmax()), int(after.argmax())
            score = float(before[victim_label] - after[victim_label])
            flagged, probabilities = score > self.gamma, tuple(after.tolist())
            verdicts.append(Verdict(label, victim_label, flagged, score, probabilities, text))
        return verdicts

    def _fit(self, train: Examples, validation: Examples | None, attacked: Examples | None) -> None:
        if validation is None:
            train, validation = train.split(VALIDATION_FRACTION, self.seed)
        self._learn(train, validation.sample(self.max_tuning_texts, seed=0).texts, attacked)
        self.fitted = True
        self.calibrate(validation.sample(_MAX_VALIDATION_TEXT_COUNT, seed=0).texts)

    def calibrate(self, clean: Iterable[Text]) -> None:
        """Set `gamma`. Repeat this after loading the defense around another victim.

        Args:
            clean: Held-out clean texts.

        Raises:
            InputError: If `clean` is empty.
        """
        if not (texts := to_texts(clean)):
            raise InputError(f"{self.name} needs clean texts for calibration, but got none.")
        scores = [verdict.score for verdict in self._inspect(texts)]
        self.gamma = max(0.0, float(np.quantile(scores, 1 - self.false_positive_rate)))

    def _save_learned(self, directory: Path) -> JsonDict:
        return {"gamma": self.gamma}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        self.gamma = learned["gamma"]
