"""The reduction of a multi-label model's outputs to two classes, negative and positive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from textattack_defenses.data.multi_label import PositiveLabel, resolve_labels
from textattack_defenses.errors import InputError
from textattack_defenses.victims.operating_point import TIE_MARGIN, check_threshold
from textattack_defenses.victims.outputs import Scores, to_log_odds

#: One probability, or for a multi-label model a probability per label.
type Thresholds = float | Mapping[str, float] | Mapping[int, float]

DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class LabelSelection:
    """The labels that make a text positive.

    Args:
        label_names: The names of all columns of the model's output.
        labels: The selected names, in column order.
        thresholds: For each selected label, the probability at which its margin is 0. The victim's
            operating point shifts all of them equally, in log-odds.
    """

    label_names: tuple[str, ...]
    labels: tuple[str, ...]
    thresholds: tuple[float, ...]

    @property
    def indices(self) -> list[int]:
        """The columns of the selected labels."""
        return [self.label_names.index(label) for label in self.labels]

    def compute_margins(self, label_logits: Scores) -> Scores:
        """Subtract the logit of each selected label's threshold from the label's logit.

        Args:
            label_logits: One row per text, and one column per label of the model.

        Returns:
            One row per text, and one column per selected label.
        """
        return label_logits[:, self.indices] - to_log_odds(np.array(self.thresholds)) + TIE_MARGIN

    def reduce_logits(self, label_logits: Scores) -> Scores:
        """Compute the logits of the two classes.

        Args:
            label_logits: One row per text, and one column per label of the model.

        Returns:
            For each text, 0 and the largest margin.
        """
        return np.pad(self.compute_margins(label_logits).max(1, keepdims=True), ((0, 0), (1, 0)))


def build_label_selection(
    label_names: Sequence[str],
    positive_label: PositiveLabel,
    thresholds: Mapping[str, float] | Mapping[int, float],
) -> LabelSelection:
    """Check a selection and its thresholds against a model's labels.

    Args:
        label_names: The names of the model's columns.
        positive_label: The selection.
        thresholds: Probabilities by label, 0.5 by default. Those of unselected labels are unused.

    Returns:
        The selection.

    Raises:
        InputError: If a label is unknown or repeated, or a threshold is not between 0 and 1.
    """
    if len({name.casefold() for name in label_names}) < len(label_names):
        raise InputError(f"`label_names` must be distinct, not {list(label_names)}.")
    labels = resolve_labels(positive_label, label_names)
    by_name: dict[str, float] = {}
    for key, threshold in thresholds.items():
        check_threshold(threshold)
        by_name |= dict.fromkeys(resolve_labels([key], label_names, "threshold"), float(threshold))
    values = tuple(by_name.get(label, DEFAULT_THRESHOLD) for label in labels)
    return LabelSelection(tuple(label_names), labels, values)
