"""Which model outputs count as a success of an attack."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import final, override

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from textattack_defenses.errors import InputError, check_count
from textattack_defenses.victims.outputs import ModelOutputs, Scores, to_log_probabilities

# The penalty in logits per unit of rejection margin.
_REJECTION_WEIGHT = 10.0


@dataclass(frozen=True)
class Criterion(ABC):
    """The attacker's goal for one example. Pass the class as `ThreatModel(criterion=...)`.

    A subclass implements `is_adversarial` and `compute_margin` from the logits alone. Rejection is
    handled here.

    Args:
        label: The example's true class.
    """

    label: int

    @abstractmethod
    def is_adversarial(self, outputs: ModelOutputs) -> NDArray[np.bool_]:
        """Decide whether outputs meet the goal.

        Args:
            outputs: A model's outputs for a batch of texts.

        Returns:
            One value per text.
        """

    @abstractmethod
    def compute_margin(self, outputs: ModelOutputs) -> Scores:
        """Compute the quantity that a search maximizes.

        Args:
            outputs: A model's outputs for a batch of texts.

        Returns:
            One value per text, in logits, that is positive where the text is adversarial.
        """

    def compute_class_margins(self, outputs: ModelOutputs) -> Scores:
        """Split the margin into alternatives that a search can pursue separately.

        Args:
            outputs: A model's outputs for a batch of texts.

        Returns:
            A (texts, alternatives) matrix whose row maxima are the margins.
        """
        return self.compute_margin(outputs)[:, None]

    def compute_score(self, outputs: ModelOutputs) -> Scores:
        """Compute the score by which TextAttack's searches rank candidates.

        Args:
            outputs: A model's outputs for a batch of texts.

        Returns:
            One value from 0 to 1 per text.
        """
        return expit(self.compute_search_margins(outputs).max(axis=1))

    @final
    def is_success(self, outputs: ModelOutputs) -> NDArray[np.bool_]:
        """Decide whether an attack has succeeded.

        Args:
            outputs: A model's outputs for a batch of texts.

        Returns:
            Whether each text is adversarial and not rejected.
        """
        return self.is_adversarial(outputs) & ~outputs.rejected

    @final
    def should_skip(self, outputs: ModelOutputs) -> NDArray[np.bool_]:
        """Decide whether an example needs no attack.

        Args:
            outputs: A model's outputs for the unperturbed text.

        Returns:
            Whether the text is misclassified, rejected or adversarial already.
        """
        return ~outputs.is_correct(self.label) | self.is_adversarial(outputs)

    @final
    def is_applicable(self, class_count: int) -> bool:
        """Decide whether the goal differs from a correct prediction.

        Args:
            class_count: The model's number of classes.

        Returns:
            False for an example that is in the target class, for instance.
        """
        logits = to_log_probabilities(np.eye(1, class_count, self.label))
        return not self.is_adversarial(ModelOutputs(logits))[0]

    @final
    def compute_search_margins(self, outputs: ModelOutputs) -> Scores:
        """Compute `compute_class_margins` with a penalty for rejection.

        Args:
            outputs: A model's outputs for a batch of texts.

        Returns:
            A (texts, alternatives) matrix, which is negative for every rejected text.
        """
        margins = self.compute_class_margins(outputs)
        if outputs.rejection_margins is None:
            return margins
        penalties = _REJECTION_WEIGHT * np.log1p(np.maximum(outputs.rejection_margins, 0))
        penalized = np.minimum(margins, 0) - penalties[:, None]
        return np.where(outputs.rejected[:, None], penalized, margins)


class Misclassification(Criterion):
    """Any class but the true one. This is the default."""

    @override
    def is_adversarial(self, outputs: ModelOutputs) -> NDArray[np.bool_]:
        return outputs.labels != self.label

    @override
    def compute_margin(self, outputs: ModelOutputs) -> Scores:
        return self.compute_class_margins(outputs).max(axis=1)

    @override
    def compute_class_margins(self, outputs: ModelOutputs) -> Scores:
        differences = outputs.logits - outputs.logits[:, self.label, None]
        return np.concatenate([differences[:, : self.label], differences[:, self.label + 1 :]], 1)

    @override
    def compute_score(self, outputs: ModelOutputs) -> Scores:
        """Use the score of TextAttack's untargeted goal, so that its searches behave the same."""
        scores = 1 - outputs.probabilities[:, self.label]
        if outputs.rejection_margins is None:
            return scores
        penalized = np.minimum(scores, super().compute_score(outputs))
        return np.where(outputs.rejected, penalized, scores)


@dataclass(frozen=True)
class TargetClass(Criterion):
    """One given class. Pass `partial(TargetClass, target=2)` as `ThreatModel(criterion=...)`.

    Args:
        label: The example's true class. An example of the target class is not attacked.
        target: The index of the class that the model must predict.

    Raises:
        InputError: If `target` is not a class index.
    """

    target: int

    def __post_init__(self) -> None:
        check_count("target", self.target, minimum=0)

    @override
    def is_adversarial(self, outputs: ModelOutputs) -> NDArray[np.bool_]:
        self._check_target(outputs)
        return outputs.labels == self.target

    @override
    def compute_margin(self, outputs: ModelOutputs) -> Scores:
        self._check_target(outputs)
        others = np.delete(outputs.logits, self.target, axis=1)
        return outputs.logits[:, self.target] - others.max(axis=1)

    def _check_target(self, outputs: ModelOutputs) -> None:
        if self.target >= (class_count := outputs.logits.shape[1]):
            raise InputError(
                f"`target` must be a class index from 0 to {class_count - 1}, not {self.target}."
            )
