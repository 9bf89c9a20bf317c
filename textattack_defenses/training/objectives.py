"""Training objectives. Each is a function from a model, a batch of texts and labels to a loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from textattack_defenses.errors import check_count, check_range
from textattack_defenses.text.pairs import Text
from textattack_defenses.training.model import TrainableModel

#: Returns a scalar to minimize. It may also accumulate gradients, by calling `backward` itself.
type Objective = Callable[[TrainableModel, Sequence[Text], Tensor], Tensor]

_MAX_MAGNITUDE = 1e6


def describe_function(function: object) -> str:
    """Name an objective or a noise function, for a manifest.

    Args:
        function: A function or a callable object.

    Returns:
        A string that is the same in every process. A dataclass's includes its fields.
    """
    if is_dataclass(function):
        return repr(function)
    return getattr(function, "__name__", type(function).__name__)


def compute_cross_entropy(model: TrainableModel, texts: Sequence[Text], labels: Tensor) -> Tensor:
    """Compute the loss of ordinary training.

    Args:
        model: The model in training.
        texts: The batch.
        labels: The class index of each text, on the model's device.

    Returns:
        The mean cross-entropy.
    """
    return cross_entropy(model(texts), labels)


@dataclass(frozen=True, kw_only=True)
class FloodingObjective:
    """Flooding (Liu et al. 2022): `|loss - level| + level`, which ascends below `level`.

    Args:
        level: The cross-entropy around which a batch's loss is held.
    """

    level: float = 0.1

    def __post_init__(self) -> None:
        check_range("level", self.level, 0, _MAX_MAGNITUDE)

    def __call__(self, model: TrainableModel, texts: Sequence[Text], labels: Tensor) -> Tensor:
        return (compute_cross_entropy(model, texts, labels) - self.level).abs() + self.level


@dataclass(frozen=True, kw_only=True)
class FreeLBObjective:
    """FreeLB (Zhu et al. 2020): the mean loss along a gradient ascent on the token embeddings.

    All steps use one dropout mask. Each norm is the Frobenius norm of one text's offsets.

    Args:
        steps: The number of forward and backward passes per batch.
        step_size: The norm of an ascent step.
        initial_noise: The bound of the uniform initial offsets, times the root of their count.
        max_norm: The bound on the offsets' norm. FreeLB++ (Li et al. 2021) has `None`.
    """

    steps: int = 3
    step_size: float = 0.03
    initial_noise: float = 0.05
    max_norm: float | None = 0.1

    def __post_init__(self) -> None:
        check_count("steps", self.steps)
        check_range("step_size", self.step_size, 0, _MAX_MAGNITUDE)
        check_range("initial_noise", self.initial_noise, 0, _MAX_MAGNITUDE)
        if self.max_norm is not None:
            check_range("max_norm", self.max_norm, 0, _MAX_MAGNITUDE)

    def __call__(self, model: TrainableModel, texts: Sequence[Text], labels: Tensor) -> Tensor:
        batch = model.encode(texts)
        offsets = model.create_offsets(batch).uniform_(-self.initial_noise, self.initial_noise)
        lengths = offsets.new_tensor([len(model.get_token_ids(encoded)) for encoded in batch])
        is_token = torch.arange(offsets.shape[1], device=offsets.device) < lengths[:, None]
        scales = (lengths.clamp(min=1) * offsets.shape[2]).rsqrt()
        offsets = self._project_offsets(offsets * (is_token * scales[:, None])[..., None])
        for _ in range(self.steps - 1):
            with torch.random.fork_rng([offsets.device] if offsets.is_cuda else []):
                logits = model.forward(batch, offsets.requires_grad_())
            (cross_entropy(logits, labels) / self.steps).backward()
            assert offsets.grad is not None
            direction = offsets.grad / _compute_norms(offsets.grad)
            offsets = self._project_offsets(offsets.detach() + self.step_size * direction)
        return cross_entropy(model.forward(batch, offsets), labels) / self.steps

    def _project_offsets(self, offsets: Tensor) -> Tensor:
        if self.max_norm is None:
            return offsets
        return offsets * (self.max_norm / _compute_norms(offsets)).clamp(max=1)


def _compute_norms(offsets: Tensor) -> Tensor:
    return torch.linalg.matrix_norm(offsets, keepdim=True).clamp(min=1e-20)
