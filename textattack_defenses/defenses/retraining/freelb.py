"""FreeLB (Zhu et al. 2020) and FreeLB++ (Li et al. 2021) as a retraining defense."""

from collections.abc import Sequence
from typing import override

from torch import Tensor

from textattack_defenses.defenses.base import Setting
from textattack_defenses.defenses.retraining.retrainer import Retrainer
from textattack_defenses.text.pairs import Text
from textattack_defenses.training.model import TrainableModel
from textattack_defenses.training.objectives import FreeLBObjective
from textattack_defenses.victims.loading import VictimSource


class FreeLB(Retrainer):
    """Fine-tune on the mean loss along a gradient ascent on the token embeddings.

    FreeLB++ is `steps=30, max_norm=None`. The papers fine-tune a pretrained encoder. This starts
    from the trained victim.

    Args:
        victim: The model to retrain.
        steps: The number of forward and backward passes per batch.
        step_size: The norm of an ascent step.
        initial_noise: The scale of the initial offsets.
        max_norm: The bound on the norm of a text's offsets, or `None`.
        **options: The settings of `Retrainer`.
    """

    key = "freelb"

    def __init__(
        self,
        victim: VictimSource,
        *,
        steps: int = FreeLBObjective.steps,
        step_size: float = FreeLBObjective.step_size,
        initial_noise: float = FreeLBObjective.initial_noise,
        max_norm: float | None = FreeLBObjective.max_norm,
        **options: Setting,
    ) -> None:
        self._objective = FreeLBObjective(
            steps=steps, step_size=step_size, initial_noise=initial_noise, max_norm=max_norm
        )
        super().__init__(victim, **options)
        self.steps = steps
        self.step_size = step_size
        self.initial_noise = initial_noise
        self.max_norm = max_norm

    @override
    def compute_loss(self, model: TrainableModel, texts: Sequence[Text], labels: Tensor) -> Tensor:
        return self._objective(model, texts, labels)
