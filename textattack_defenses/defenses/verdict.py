"""The result of `Defense.inspect`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from operator import attrgetter
from statistics import median

import numpy as np

from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.outputs import ModelOutputs, to_log_probabilities


@dataclass(frozen=True)
class Verdict:
    """A defense's prediction and detection result for one text.

    Args:
        label: The defense's prediction.
        victim_label: The bare victim's prediction.
        flagged: Whether the text appears adversarial. This is advisory: it does not affect `label`,
            and a filter's decision is `blocked`.
        score: The detection score, on the defense's own scale. Higher is more suspicious.
        probabilities: The defense's class probabilities.
        restored: The text that a restorer passed to the victim.
        reference: The nearest reference of a retriever.
        similarity: The similarity of the text to `reference`.
        rejection_margin: `score` minus the rejection threshold, or `None` if no layer rejects.
        positive_index: The class that a filter must catch, or `None` if the model is no filter.
    """

    label: int
    victim_label: int
    flagged: bool
    score: float
    probabilities: tuple[float, ...]
    restored: Text | None = None
    reference: Text | None = None
    similarity: float | None = None
    rejection_margin: float | None = None
    positive_index: int | None = None

    @property
    def rejected(self) -> bool:
        """Whether the defense rejects the text."""
        return self.rejection_margin is not None and self.rejection_margin > 0

    @property
    def blocked(self) -> bool | None:
        """Whether a filter finds the text positive or rejects it. `None` for any other model."""
        if self.positive_index is None:
            return None
        return self.label == self.positive_index or self.rejected

    def to_record(self, label_names: Sequence[str] | None) -> dict[str, object]:
        """Convert the verdict to a JSON object, with the decision first.

        Args:
            label_names: The model's class names, if any.

        Returns:
            The fields that apply to this model.
        """
        record = {
            "blocked": self.blocked,
            "rejected": None if self.rejection_margin is None else self.rejected,
            "label_name": label_names[self.label] if label_names else None,
            **asdict(replace(self, positive_index=None)),
        }
        return {key: value for key, value in record.items() if value is not None}

    def to_outputs(self) -> ModelOutputs:
        """Return the outputs that `query` returns for this verdict's text."""
        margins = None if self.rejection_margin is None else np.array([self.rejection_margin])
        return ModelOutputs(to_log_probabilities(np.array([self.probabilities])), margins)


def merge_verdicts(
    outer: Verdict, inner: Sequence[Verdict], bare_label: int, gamma: float, inner_gamma: float
) -> Verdict:
    """Merge verdicts so that a stack flags or rejects a text if any layer does.

    Args:
        outer: The verdict of the outermost layer alone.
        inner: The next layer's verdicts on the transformed texts. They are reduced to their median.
        bare_label: The bare victim's prediction.
        gamma: The outermost layer's detection threshold.
        inner_gamma: The next layer's.

    Returns:
        The stack's verdict. Its score is that of the layer furthest above its threshold, shifted to
        `gamma`. Its reference is that of the outermost retriever.
    """
    inner_score = median(verdict.score for verdict in inner) - inner_gamma + gamma
    inner_margins = [v.rejection_margin for v in inner if v.rejection_margin is not None]
    margins = [outer.rejection_margin, median(inner_margins) if inner_margins else None]
    restored = inner[0].restored if len(inner) == 1 else None
    matches = [verdict for verdict in inner if verdict.similarity is not None]
    matches.sort(key=attrgetter("similarity"))
    match = matches[len(matches) // 2] if matches and outer.reference is None else outer
    return replace(
        outer,
        reference=match.reference,
        similarity=match.similarity,
        victim_label=bare_label,
        flagged=outer.flagged or bool(inner_score > gamma),
        score=max(outer.score, inner_score),
        restored=outer.restored if restored is None else restored,
        rejection_margin=max((value for value in margins if value is not None), default=None),
    )


def add_rejections(verdicts: Sequence[Verdict], outputs: ModelOutputs) -> list[Verdict]:
    """Reject the texts that the bare victim rejects, as a remote one can.

    Args:
        verdicts: A defense's verdicts.
        outputs: The victim's outputs for the same texts, with rejection margins.

    Returns:
        The verdicts, each with the larger of both margins.
    """
    assert outputs.rejection_margins is not None
    return [
        replace(item, rejection_margin=max(margin, item.rejection_margin or margin))
        for item, margin in zip(verdicts, outputs.rejection_margins.tolist(), strict=True)
    ]
