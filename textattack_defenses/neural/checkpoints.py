"""The state of an interrupted training run, in one safetensors file."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from textattack_defenses.errors import wrap_exceptions
from textattack_defenses.storage import FORMAT_VERSION, read_tensors, to_json

type Weights = dict[str, torch.Tensor]


@dataclass
class TrainingProgress:
    """The part of a training run's state that neither the module nor the optimizer holds.

    Args:
        step: The number of completed optimizer steps.
        scores: The validation score of each completed epoch.
        best_weights: The weights of the highest-scoring epoch, if there are scores.
    """

    step: int = 0
    scores: list[float] = field(default_factory=list)
    best_weights: Weights = field(default_factory=dict)


def copy_weights(module: torch.nn.Module) -> Weights:
    """Copy a module's state to the CPU. Tied weights become separate, as safetensors requires.

    Args:
        module: The module.

    Returns:
        The tensors, by name.
    """
    state = module.state_dict()
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in state.items()}


@dataclass(frozen=True)
class Checkpoint:
    """The file from which `fit_module` resumes.

    Args:
        path: The file, whose name must identify the data, the initial weights and the settings.
        generators: The generators that the loss function samples from, other than torch's.
        interval_seconds: The minimum time between two writes within an epoch.
    """

    path: Path
    generators: Sequence[np.random.Generator] = ()
    interval_seconds: float = 120

    def save(
        self, module: torch.nn.Module, optimizer: torch.optim.Optimizer, progress: TrainingProgress
    ) -> None:
        """Replace the file atomically.

        Args:
            module: The module in training.
            optimizer: Its optimizer.
            progress: The remaining state.
        """
        header = {
            "format": FORMAT_VERSION,
            "step": progress.step,
            "scores": progress.scores,
            "generators": [generator.bit_generator.state for generator in self.generators],
        }
        run = {"header": torch.tensor(list(to_json(header).encode()), dtype=torch.uint8)}
        run["cpu"] = torch.get_rng_state()
        if (device := next(module.parameters()).device).type == "cuda":
            run["cuda"] = torch.cuda.get_rng_state(device)
        groups = {"run": run, "weights": copy_weights(module), "best": progress.best_weights}
        groups |= {str(index): state for index, state in optimizer.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": tensor.contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = self.path.with_name(f".{self.path.name}.tmp")
        save_file(tensors, temporary_path)
        temporary_path.replace(self.path)

    def restore(
        self, module: torch.nn.Module, optimizer: torch.optim.Optimizer
    ) -> TrainingProgress:
        """Load the file, if it exists, into a module, its optimizer and the generators.

        Args:
            module: The module to train.
            optimizer: Its optimizer.

        Returns:
            The remaining state.

        Raises:
            InputError: If the file is corrupt, or belongs to another module.
        """
        if not self.path.exists():
            return TrainingProgress()
        groups: dict[str, Weights] = defaultdict(dict)
        for key, tensor in read_tensors(self.path).items():
            group, _, name = key.partition("/")
            groups[group][name] = tensor.clone()
        with wrap_exceptions(f"{self.path} is not a checkpoint of this run", "Delete it."):
            run = groups["run"]
            header = json.loads(run["header"].numpy().tobytes())
            if header["format"] != FORMAT_VERSION:
                raise ValueError(f"the format is {header['format']}, not {FORMAT_VERSION}")
            module.load_state_dict(groups["weights"])
            states = {int(group): state for group, state in groups.items() if group.isdigit()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
            for generator, state in zip(self.generators, header["generators"], strict=True):
                generator.bit_generator.state = state
            torch.set_rng_state(run["cpu"])
            if "cuda" in run and (device := next(module.parameters()).device).type == "cuda":
                torch.cuda.set_rng_state(run["cuda"], device)
            return TrainingProgress(int(header["step"]), list(header["scores"]), groups["best"])
