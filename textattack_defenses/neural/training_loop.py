"""The training loop for victims and for trainable defenses."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch
from tqdm.auto import tqdm

from textattack_defenses.errors import check_count, check_range
from textattack_defenses.neural.checkpoints import Checkpoint, TrainingProgress, copy_weights

_WARMUP_FRACTION = 0.1
_BATCHES_PER_POOL = 50


@dataclass(frozen=True)
class TrainingSchedule:
    """The hyperparameters of `fit_module`.

    Args:
        epochs: The number of passes over the examples.
        batch_size: The number of examples per optimizer step.
        learning_rate: The learning rate at the end of the warmup.

    Raises:
        InputError: If a count is not a positive integer, or `learning_rate` is outside [0, 1].
    """

    epochs: int
    batch_size: int
    learning_rate: float

    def __post_init__(self) -> None:
        check_count("epochs", self.epochs)
        check_count("batch_size", self.batch_size)
        check_range("learning_rate", self.learning_rate)


def fit_module(
    module: torch.nn.Module,
    compute_loss: Callable[[list[int]], torch.Tensor],
    lengths: Sequence[int],
    schedule: TrainingSchedule,
    generator: np.random.Generator,
    *,
    validate: Callable[[], float] | None = None,
    description: str = "training",
    checkpoint: Checkpoint | None = None,
) -> list[float]:
    """Minimize a loss with AdamW, a linear warmup and a linear decay.

    Dropout samples from torch's global generator, which the caller seeds.

    Args:
        module: The module, which is trained in place and left in evaluation mode.
        compute_loss: A function from the example indices of a batch to their loss.
        lengths: The length of each example. Examples of similar length share a batch.
        schedule: The hyperparameters.
        generator: The generator that shuffles the examples.
        validate: A function that scores `module`. The highest-scoring epoch's weights are restored.
        description: The label of the progress bar.
        checkpoint: The file to resume from, and to update periodically and after each epoch. It is
            deleted at the end.

    Returns:
        The validation score of each epoch, or an empty list without `validate`.
    """
    epoch_steps = math.ceil(len(lengths) / schedule.batch_size)
    step_count = schedule.epochs * epoch_steps
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=schedule.learning_rate, fused=True)
    progress = checkpoint.restore(module, optimizer) if checkpoint else TrainingProgress()
    saved_time = time.monotonic()

    def run_step(batch: list[int]) -> None:
        factor = _compute_rate_factor(progress.step, step_count)
        optimizer.param_groups[0]["lr"] = schedule.learning_rate * factor
        with torch.enable_grad():
            compute_loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        progress.step += 1

    def finish_epoch() -> None:
        # The fused optimizer does not count its updates, and caches of the weights rely on that.
        torch.autograd.graph.increment_version(parameters)
        module.eval()
        if validate:
            progress.scores.append(validate())
            if progress.scores[-1] == max(progress.scores):
                progress.best_weights = copy_weights(module)

    bar = tqdm(
        desc=description,
        total=step_count,
        initial=progress.step,
        unit="batch",
        disable=None,
        leave=False,
    )
    with bar:
        for epoch in range(schedule.epochs):
            module.train()
            # A resumed run shuffles the completed epochs too, to advance `generator`.
            batches = _sample_batches(lengths, schedule.batch_size, generator)
            for batch in batches[progress.step - epoch * epoch_steps :]:
                run_step(batch)
                bar.update()
                if is_epoch_end := progress.step % epoch_steps == 0:
                    finish_epoch()
                if checkpoint and progress.step < step_count:
                    is_due = time.monotonic() - saved_time >= checkpoint.interval_seconds
                    if is_due or is_epoch_end:
                        checkpoint.save(module, optimizer, progress)
                        saved_time = time.monotonic()
    if progress.best_weights:
        module.load_state_dict(progress.best_weights)
    # The Word-CNN also drops its cached table here, which may be that of another epoch.
    module.eval()
    if checkpoint:
        checkpoint.path.unlink(missing_ok=True)
    return progress.scores


def _compute_rate_factor(step: int, step_count: int) -> float:
    warmup_steps = max(1, round(_WARMUP_FRACTION * step_count))
    return min((step + 1) / warmup_steps, (step_count - step) / max(1, step_count - warmup_steps))


def _sample_batches(
    lengths: Sequence[int], batch_size: int, generator: np.random.Generator
) -> list[list[int]]:
    """Form random batches of similar length: shuffle, then sort within pools of many batches."""
    order = generator.permutation(len(lengths)).tolist()
    pools = batched(order, batch_size * _BATCHES_PER_POOL, strict=False)
    order = [index for pool in pools for index in sorted(pool, key=lengths.__getitem__)]
    batches = list(batched(order, batch_size, strict=False))
    return [list(batches[index]) for index in generator.permutation(len(batches))]
