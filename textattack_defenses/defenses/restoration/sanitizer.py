"""A defense against respelling: the victim classifies the text that a reader sees."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, override

import msgspec
import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.aggregation.threshold import align_negatives
from textattack_defenses.defenses.base import JsonDict, Setting
from textattack_defenses.defenses.restoration.restorer import VALIDATION_FRACTION, Restorer
from textattack_defenses.defenses.verdict import Verdict
from textattack_defenses.errors import InputError, check_range
from textattack_defenses.normalization.normalizer import Normalizer
from textattack_defenses.normalization.vocabulary import Vocabulary
from textattack_defenses.storage import read_json, write_json
from textattack_defenses.text.pairs import Text, get_parts, join_parts, to_texts
from textattack_defenses.text.windows import count_words
from textattack_defenses.victims.loading import (
    VictimSource,
    align_examples,
    resolve_operating_point,
)
from textattack_defenses.victims.operating_point import (
    OperatingPoint,
    find_threshold,
    query_negatives,
)
from textattack_defenses.victims.outputs import ModelOutputs, Scores, to_probabilities

_VOCABULARY_FILE = "vocabulary.json"
_DEFAULT_GAMMA = 0.15
# A few dozen validation negatives cannot show that a lower allowance is safe.
_MIN_ALLOWANCE = 2.0
_MAX_NEGATIVE_COUNT = 1000
# The allowance grows with the logarithm of the length between these word counts.
_ALLOWANCE_LENGTHS = (30, 300)
_StoredVocabulary = tuple[
    dict[str, Annotated[int, msgspec.Meta(ge=1)]], dict[str, float], list[str]
]


class Sanitizer(Restorer):
    """Reverse obfuscation and misspelling before the victim classifies a text.

    It repairs styled letters, homoglyphs, diacritics, invisible and bidirectional characters,
    leetspeak, masks, repeats, separators, joined words and single edits. It needs no training:
    `fit` adds the training texts' words, which then stay unchanged and are preferred as repairs.

    A verdict's `score`, from 0 to 1, is the fraction of obfuscated words in the most obfuscated
    passage. A text is flagged above `gamma`, which `fit` calibrates on clean texts.

    Around a filter, respelled words beyond an allowance also raise the positive logit, whether or
    not they were repaired. So a respelling that defeats the repair still costs the attacker.

    Args:
        victim: The classifier or defense to protect.
        false_positive_rate: The fraction of clean validation texts that may be flagged.
        positive_label: The class that a filter must catch. By default the victim's own, if any.
        evidence_weight: What each respelled word beyond the allowance adds to the positive logit.
        **options: The settings of `Defense`.

    Attributes:
        allowance: The number of respelled words in 20 consecutive words that adds nothing.
    """

    key = "sanitize"

    def __init__(
        self,
        victim: VictimSource,
        *,
        false_positive_rate: float = 0.01,
        positive_label: str | int | None = None,
        evidence_weight: float = 2.0,
        **options: Setting,
    ) -> None:
        check_range("evidence_weight", evidence_weight, 0, 100)
        super().__init__(victim, false_positive_rate=false_positive_rate, **options)
        self.positive_label: int | None = None
        if positive_label is not None or self.bare.operating_point:
            point = resolve_operating_point(self.victim, positive_label, None)
            self.positive_label = point.positive_index
        self.evidence_weight = evidence_weight
        self.allowance = _MIN_ALLOWANCE
        self.gamma = _DEFAULT_GAMMA
        self._normalizer = Normalizer(Vocabulary())

    def _normalize_texts(self, texts: Iterable[Text]) -> tuple[list[Text], list[float], Scores]:
        """Return the repaired texts, their scores, and their evidence adjusted for length."""
        restored, scores, evidences = [], [], []
        for text in to_texts(texts):
            parts = [self._normalizer.normalize_text(part) for part in get_parts(text)]
            restored.append(join_parts([part.text for part in parts]))
            scores.append(max(part.score for part in parts))
            evidences.append(max(part.evidence for part in parts))
        # A long negative has more passages that could look respelled by chance.
        lengths = np.clip(list(map(count_words, restored)), *_ALLOWANCE_LENGTHS)
        return restored, scores, np.array(evidences) - np.log(lengths / _ALLOWANCE_LENGTHS[0])

    def _add_evidence(self, logits: Scores, evidences: Scores) -> Scores:
        if self.positive_label is None or not len(logits):
            return logits
        logits = logits.copy()
        logits[:, self.positive_label] += self.evidence_weight * (evidences - self.allowance).clip(
            0
        )
        return logits

    def _restore(self, texts: list[Text]) -> list[Text]:
        return self._normalize_texts(texts)[0]

    @override
    def logits(self, texts: Iterable[Text]) -> Scores:
        restored, _, evidences = self._normalize_texts(texts)
        return self._add_evidence(self.victim.logits(restored), evidences)

    @override
    def sample_and_score(self, texts: Sequence[Text]) -> tuple[list[list[Text]], ModelOutputs]:
        if self.rejects:
            return super().sample_and_score(texts)
        restored, _, evidences = self._normalize_texts(texts)
        inputs, outputs = self.victim.sample_and_score(restored)
        return inputs, ModelOutputs(self._add_evidence(outputs.logits, evidences))

    def _inspect(self, texts: list[Text]) -> list[Verdict]:
        restored, scores, evidences = self._normalize_texts(texts)
        # In one call, a text that needed no repair is scored once.
        before, after = np.split(self.victim.logits([*texts, *restored]), 2)
        rows = to_probabilities(self._add_evidence(after, evidences))
        return [
            Verdict(
                label=int(row.argmax()),
                victim_label=int(victim_row.argmax()),
                flagged=score > self.gamma,
                score=score,
                probabilities=tuple(row.tolist()),
                restored=text,
            )
            for victim_row, row, text, score in zip(before, rows, restored, scores, strict=True)
        ]

    def calibrate_allowance(self, negatives: Iterable[Text]) -> None:
        """Raise `allowance` until the evidence makes none of these texts positive.

        Args:
            negatives: Negative texts that the victim was not trained on.
        """
        if self.positive_label is None or not self.evidence_weight:
            return
        restored, _, evidences = self._normalize_texts(negatives)
        excesses: dict[Text, float] = {}
        for text, evidence in zip(restored, evidences.tolist(), strict=True):
            if evidence > excesses.get(text, self.allowance):
                excesses[text] = evidence
        if not excesses:
            return
        texts, outputs = query_negatives(self.victim.query, list(excesses))
        margins = OperatingPoint(self.positive_label).compute_margins(outputs)
        required = np.array([excesses[text] for text in texts]) + margins / self.evidence_weight
        if (margins <= 0).any():
            self.allowance = max(self.allowance, find_threshold(required[margins <= 0], 0))

    def _learn(self, train: Examples, validation: list[Text], attacked: Examples | None) -> None:
        positive_label = self.positive_label if len(set(train.labels)) > 1 else None
        labels = (train if positive_label is None else align_examples(self.victim, train)).labels
        self._normalizer = Normalizer(Vocabulary.from_texts(train.texts, labels, positive_label))

    def _fit(self, train: Examples, validation: Examples | None, attacked: Examples | None) -> None:
        fit_set, held_out = (
            (train, validation) if validation else train.split(VALIDATION_FRACTION, self.seed)
        )
        super()._fit(fit_set, held_out, attacked)
        if self.positive_label is not None:
            negatives = align_negatives(self.victim, held_out, self.positive_label)
            self.allowance = _MIN_ALLOWANCE
            self.calibrate_allowance(negatives.sample(_MAX_NEGATIVE_COUNT, seed=0).texts)
        if not validation:
            # Calibration held out a part of `train`, whose words must stay unchanged too.
            self._learn(train, [], attacked)

    def _save_learned(self, directory: Path) -> JsonDict:
        vocabulary = self._normalizer.vocabulary
        members = [vocabulary.counts, vocabulary.saliences, sorted(vocabulary.negative_words)]
        write_json(directory / _VOCABULARY_FILE, members)
        return super()._save_learned(directory) | {"allowance": self.allowance}

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        super()._load_learned(directory, learned)
        self.allowance = learned["allowance"]
        path = directory / _VOCABULARY_FILE
        try:
            members = msgspec.convert(read_json(path), _StoredVocabulary)
        except msgspec.ValidationError as error:
            raise InputError(f"{path} is not a saved vocabulary: {error}.") from error
        self._normalizer = Normalizer(Vocabulary(*members))
