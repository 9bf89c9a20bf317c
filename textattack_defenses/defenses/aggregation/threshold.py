"""The decision threshold of a filter, as a layer around any model."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import override

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import Defense, JsonDict, Setting
from textattack_defenses.defenses.verdict import Verdict
from textattack_defenses.errors import InputError, ResultWarning, check_range
from textattack_defenses.text.pairs import Text, to_texts
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.loading import (
    VictimSource,
    align_examples,
    resolve_operating_point,
)
from textattack_defenses.victims.operating_point import (
    calibrate_operating_point,
    get_calibration_size,
    query_negatives,
    select_negatives,
)
from textattack_defenses.victims.outputs import ModelOutputs, Scores

_MAX_NEGATIVE_COUNT = 2000


class Threshold(Defense):
    """Calls a text positive if its probability reaches a threshold, or an inner layer rejects it.

    Args:
        victim: The model, bare or defended.
        positive_label: The class to catch, as a name or an index. By default the victim's own.
        threshold: A probability of the wrapped model. By default its own decision is kept.
        false_positive_rate: Instead of `threshold`, the rate that `fit` or `calibrate` targets.
        options: As for `Defense`.
    """

    key = "threshold"

    def __init__(
        self,
        victim: VictimSource,
        *,
        positive_label: str | int | None = None,
        threshold: float | None = None,
        false_positive_rate: float | None = None,
        **options: Setting,
    ) -> None:
        super().__init__(victim, **options)
        if false_positive_rate is not None:
            check_range("false_positive_rate", false_positive_rate, 1e-6, 1)
            if threshold is not None:
                raise InputError("Pass either `threshold` or `false_positive_rate`, not both.")
        self.operating_point = resolve_operating_point(self.victim, positive_label, threshold)
        self.positive_label = self.operating_point.positive_index
        self.threshold = threshold
        self.false_positive_rate = false_positive_rate

    @property
    @override
    def deterministic(self) -> bool:
        return self.victim.deterministic

    @property
    @override
    def rejects(self) -> bool:
        return self.reject

    @property
    def log_odds(self) -> float | None:
        """The threshold on a whole text, or `None` if the wrapped model's decision is kept."""
        return self.operating_point.log_odds

    @override
    def logits(self, texts: Iterable[Text]) -> Scores:
        texts = to_texts(texts)
        return self._shift(self.victim.query(texts)) if texts else self.victim.logits(texts)

    @override
    def restore(self, texts: Iterable[Text]) -> list[Text]:
        return self.victim.restore(texts)

    @override
    def sample_and_score(self, texts: Sequence[Text]) -> tuple[list[list[Text]], ModelOutputs]:
        if self.rejects:
            return super().sample_and_score(texts)
        inputs, outputs = self.victim.sample_and_score(texts)
        return inputs, ModelOutputs(self._shift(outputs))

    @override
    def inspect(self, texts: Iterable[Text]) -> list[Verdict]:
        if not isinstance(self.victim, Defense):
            return super().inspect(texts)
        verdicts = []
        for verdict in self.victim.inspect(texts):
            outputs = ModelOutputs(self._shift(verdict.to_outputs()))
            verdicts.append(
                replace(
                    verdict,
                    label=int(outputs.labels[0]),
                    positive_index=self.positive_index,
                    probabilities=tuple(outputs.probabilities[0].tolist()),
                    # An inner layer's threshold for flagging becomes this layer's.
                    score=(score := verdict.score - self.victim.gamma + self.gamma),
                    rejection_margin=score - self.gamma if self.reject else None,
                )
            )
        return verdicts

    def calibrate(self, negatives: Iterable[Text]) -> None:
        """Set the threshold for `false_positive_rate`. Without a rate, nothing changes.

        Args:
            negatives: Negative texts that the victim was not trained on.

        Raises:
            InputError: There are too few texts for the rate, or an inner layer rejects too many.
        """
        if self.false_positive_rate is not None:
            self._calibrate_outputs(query_negatives(self.victim.query, to_texts(negatives))[1])
        self.fitted = True

    def set_log_odds(self, log_odds: float | None) -> None:
        """Restore the threshold of an earlier calibration.

        Args:
            log_odds: That calibration's `log_odds`.
        """
        self.operating_point = replace(self.operating_point, log_odds=log_odds)
        self.fitted = True

    def _calibrate_outputs(self, negatives: ModelOutputs) -> None:
        if (rate := self.false_positive_rate) is not None:
            self.operating_point = calibrate_operating_point(self.positive_label, negatives, rate)

    def _shift(self, outputs: ModelOutputs) -> Scores:
        if self.false_positive_rate is not None:
            self._check_fitted()
        return self.operating_point.shift_logits(outputs)

    @override
    def _fit(self, train: Examples, validation: Examples | None, attacked: Examples | None) -> None:
        if validation is None and self.false_positive_rate is not None:
            warnings.warn(
                f"{self.name} set its threshold on training texts. If the victim was trained on "
                f"them, its false-positive rate will exceed {self.false_positive_rate}. Pass "
                "`validation`.",
                ResultWarning,
                stacklevel=3,
            )
        examples = align_negatives(self.victim, validation or train, self.positive_label)
        sample_size = get_calibration_size(self.false_positive_rate, _MAX_NEGATIVE_COUNT)
        self.calibrate(examples.sample(sample_size, seed=0).texts)

    @override
    def _save_learned(self, directory: Path) -> JsonDict:
        return {"log_odds": self.operating_point.log_odds}

    @override
    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        self.set_log_odds(learned["log_odds"])


def align_negatives(victim: Victim, examples: Examples, positive_index: int) -> Examples:
    """Select the negatives among the examples that `fit` receives.

    Args:
        victim: The model whose classes the labels are matched to.
        examples: Labelled examples, or plain texts, which all count as negatives.
        positive_index: The class that the filter must catch.

    Returns:
        The negatives.
    """
    if not (examples.label_names or any(examples.labels)):
        return examples
    return select_negatives(align_examples(victim, examples), positive_index)
