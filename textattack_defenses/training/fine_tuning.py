"""Training of a neural victim on an objective, for `train_victim` and the retraining defenses."""

import hashlib
import marshal
from collections.abc import Callable
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textattack_defenses.data.examples import Examples
from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.neural.checkpoints import Checkpoint, copy_weights
from textattack_defenses.neural.training_loop import TrainingSchedule, fit_module
from textattack_defenses.seeds import compute_digest, create_generator
from textattack_defenses.storage import PathLike
from textattack_defenses.text.pairs import Text, to_text
from textattack_defenses.training.model import NeuralVictim, build_trainable_model
from textattack_defenses.training.objectives import Objective, describe_function

#: A function from a text and a seed to a random perturbation of that text.
NoiseFunction = Callable[[Text, int], Text]
#: A function from a batch and a generator to a random perturbation of each text.
type BatchNoise = Callable[[list[Text], np.random.Generator], list[Text]]


def resolve_schedule(
    defaults: TrainingSchedule,
    epochs: int | None,
    batch_size: int | None,
    learning_rate: float | None,
) -> TrainingSchedule:
    """Override the fields of a schedule with the arguments that are not `None`.

    Raises:
        InputError: If a value is out of range.
    """
    options = {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate}
    overrides: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    return replace(defaults, **overrides)


def apply_noise(
    noise: NoiseFunction | None, texts: list[Text], generator: np.random.Generator
) -> list[Text]:
    """Perturb each text with its own seed from `generator`, unless `noise` is `None`."""
    if noise is None:
        return texts
    return [to_text(noise(text, int(generator.integers(2**63)))) for text in texts]


def fit_victim(
    victim: NeuralVictim,
    train: Examples,
    schedule: TrainingSchedule,
    objective: Objective,
    *,
    seed: int,
    noise: BatchNoise,
    validation: Examples | None = None,
    checkpoints: PathLike | None = None,
    checkpoint_key: str = "",
    mixed_precision: bool = True,
) -> list[float]:
    """Train a victim in place. Dropout samples from torch's generator, which the caller seeds.

    Args:
        victim: A Word-CNN or a Hugging Face classifier.
        train: The training examples, labelled with the victim's class indices.
        schedule: The hyperparameters.
        objective: The loss.
        seed: The seed of the batches, the noise and the objective's generator.
        noise: Applied to each text of a batch before `objective`, and once to `validation`.
        validation: The examples whose accuracy selects an epoch. By default the last is kept.
        checkpoints: The checkpoint directory. Runs that differ use different files in it.
        checkpoint_key: Identifies `noise`, and any settings that the name of `objective` omits.
        mixed_precision: Whether an encoder computes in bfloat16 on a GPU that supports it.

    Returns:
        The validation accuracy of each epoch, or an empty list without `validation`.

    Raises:
        InputError: If `objective` returns no differentiable scalar, or the weights diverge.
    """
    check_choice("mixed_precision", mixed_precision, (True, False))
    noise_generator = create_generator(seed, "noise")
    model = build_trainable_model(victim, train, create_generator(seed, "loss"), mixed_precision)
    texts, labels = train.texts, np.array(train.labels)
    validation_texts = noise(validation.texts, noise_generator) if validation else []

    def compute_loss(indices: list[int]) -> torch.Tensor:
        batch = noise([texts[index] for index in indices], noise_generator)
        targets = torch.as_tensor(labels[indices], device=model.embeddings.device)
        loss = objective(model, batch, targets)
        if not (isinstance(loss, torch.Tensor) and loss.numel() == 1 and loss.requires_grad):
            raise InputError(
                f"The objective {describe_function(objective)} must return a scalar tensor that "
                f"depends on the model's weights, not {loss!r:.200}."
            )
        return loss

    def check_weights() -> None:
        if not all(parameter.isfinite().all() for parameter in model.module.parameters()):
            raise InputError(
                f"Training on {describe_function(objective)} made the weights NaN or infinite. "
                f"Check the objective, or lower `learning_rate` from {schedule.learning_rate}."
            )

    def compute_accuracy() -> float:
        check_weights()
        assert validation is not None
        return float(np.equal(victim.predict(validation_texts), validation.labels).mean())

    checkpoint = None
    if checkpoints is not None:
        key = compute_digest(
            _hash_weights(model.module),
            [train.digest, validation and validation.digest, astuple(schedule), seed],
            [
                describe_function(objective),
                _get_bytecode(objective),
                checkpoint_key,
                mixed_precision,
            ],
        )
        path = _prepare_directory(Path(checkpoints)) / f"{key}.safetensors"
        checkpoint = Checkpoint(path, (noise_generator, model.generator))
    accuracies = fit_module(
        model.module,
        compute_loss,
        [len(model.get_token_ids(encoded)) for encoded in model.encode(texts)],
        schedule,
        create_generator(seed, "batches"),
        validate=compute_accuracy if validation else None,
        checkpoint=checkpoint,
    )
    check_weights()
    return accuracies


def _prepare_directory(path: Path) -> Path:
    """Create the checkpoint directory now, so that a bad path fails before any training."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"`checkpoints` ({path}) cannot be created: {error.strerror}.") from error
    return path


def _get_bytecode(objective: object) -> str | None:
    """Identify a function's body, so that an edited objective does not resume the old training."""
    code = getattr(objective, "__code__", None)
    return code and marshal.dumps(code.replace(co_filename=""), 2).hex()


def _hash_weights(module: torch.nn.Module) -> str:
    digest = hashlib.blake2b()
    for tensor in copy_weights(module).values():
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
