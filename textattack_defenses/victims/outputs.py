"""A model's outputs for a batch of texts."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]

_MIN_PROBABILITY = 1e-30


def to_probabilities(logits: Scores) -> Scores:
    """Apply the softmax.

    Args:
        logits: Classes on the last axis. The array may be empty.

    Returns:
        Probabilities of the same shape.
    """
    if not logits.size:
        return logits
    # Importing SciPy's softmax would take longer than scoring a few texts.
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def to_log_probabilities(probabilities: Scores) -> Scores:
    """Convert probabilities to logits.

    Args:
        probabilities: Values from 0 to 1.

    Returns:
        Their logarithms, which are finite even for a probability of 0.
    """
    return np.log(np.maximum(probabilities, _MIN_PROBABILITY))


def to_log_odds(probabilities: Scores) -> Scores:
    """Invert the sigmoid.

    Args:
        probabilities: Values from 0 to 1.

    Returns:
        Their log-odds, which are finite even for a probability of 0 or 1.
    """
    return to_log_probabilities(probabilities) - to_log_probabilities(1 - probabilities)


@dataclass(frozen=True)
class ModelOutputs:
    """The result of `query`. Indexing gives the outputs for one text, as a batch of one.

    Args:
        logits: One row per text.
        rejection_margins: Positive where a text is rejected. `None` if the model never rejects.
    """

    logits: Scores
    rejection_margins: Scores | None = None

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, row: int) -> ModelOutputs:
        margins = self.rejection_margins
        return ModelOutputs(self.logits[row, None], None if margins is None else margins[row, None])

    @cached_property
    def probabilities(self) -> Scores:
        """The softmax of `logits`."""
        return to_probabilities(self.logits)

    @property
    def labels(self) -> NDArray[np.intp]:
        """The top class of each text, rejected or not."""
        return self.logits.argmax(axis=1)

    @property
    def rejected(self) -> NDArray[np.bool_]:
        """Whether each text is rejected."""
        if self.rejection_margins is None:
            return np.zeros(len(self.logits), dtype=bool)
        return self.rejection_margins > 0

    def is_correct(self, label: int | Sequence[int]) -> NDArray[np.bool_]:
        """Compare the outputs with the true class.

        Args:
            label: The true class of all texts, or of each.

        Returns:
            Whether each text gets that class and is not rejected.
        """
        return (self.labels == label) & ~self.rejected

    def replace_rows(self, rows: NDArray[np.intp], outputs: ModelOutputs) -> ModelOutputs:
        """Substitute other outputs for some texts.

        Args:
            rows: The indices of the texts.
            outputs: The same model's outputs, one row per index.

        Returns:
            A copy with those rows replaced.
        """
        result = deepcopy(ModelOutputs(self.logits, self.rejection_margins))
        result.logits[rows] = outputs.logits
        if result.rejection_margins is not None:
            result.rejection_margins[rows] = outputs.rejection_margins
        return result
