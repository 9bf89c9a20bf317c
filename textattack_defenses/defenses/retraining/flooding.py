"""Flooding (Liu et al. 2022) as a retraining defense."""

from collections.abc import Sequence
from typing import override

from torch import Tensor

from textattack_defenses.defenses.base import Setting
from textattack_defenses.defenses.retraining.retrainer import Retrainer
from textattack_defenses.text.pairs import Text
from textattack_defenses.training.model import TrainableModel
from textattack_defenses.training.objectives import FloodingObjective
from textattack_defenses.victims.loading import VictimSource


class Flooding(Retrainer):
    """Fine-tune on `|loss - level| + level`, which keeps the training loss from reaching zero.

    The paper fine-tunes a pretrained encoder, and selects `level` for each data set. This starts
    from the trained victim.

    Args:
        victim: The model to retrain.
        level: The flood level. The paper's are from 0.02 to 0.2.
        **options: The settings of `Retrainer`.
    """

    key = "flooding"

    def __init__(
        self, victim: VictimSource, *, level: float = FloodingObjective.level, **options: Setting
    ) -> None:
        self._objective = FloodingObjective(level=level)
        super().__init__(victim, **options)
        self.level = level

    @override
    def compute_loss(self, model: TrainableModel, texts: Sequence[Text], labels: Tensor) -> Tensor:
        return self._objective(model, texts, labels)
