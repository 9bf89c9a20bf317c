"""Serialization of a configuration for workers, which may not share the run's file system.

These pickles pass only between a run and its workers, and are never stored.
"""

import io
import site
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import torch

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.errors import InputError, summarize_exception
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.neural.encoders.sentence_encoder import (
    MeanPoolingEncoder,
    load_sentence_encoder,
)
from textattack_defenses.neural.language_models.causal import LanguageModel
from textattack_defenses.neural.loading import get_default_device
from textattack_defenses.victims.backends.callable import CallableVictim
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim
from textattack_defenses.victims.backends.word_cnn import CNNVictim
from textattack_defenses.victims.loading import load_victim

_MODEL_ATTRIBUTES = ("model", "wrapped")


@dataclass(frozen=True)
class _ModelDirectory:
    """A local model's files. It unpickles as the path under which `load` has cached the model."""

    load: Callable[[str], object]
    path: Path

    def __reduce__(self) -> tuple[object, ...]:
        files = {file.name: file.read_bytes() for file in self.path.iterdir() if file.is_file()}
        return _load_files, (self.load, files)


def _load_files(load: Callable[[str], object], files: Mapping[str, bytes]) -> str:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        for name, content in files.items():
            Path(directory, name).write_bytes(content)
        load(directory)
    return directory


class _RemotePickler(cloudpickle.Pickler):
    """Pickles local encoders and language models by content instead of by path."""

    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__(*arguments, **options)
        # One object per directory, so that its files are sent once.
        self._get_directory = cache(_ModelDirectory)

    def reducer_override(self, value: object) -> object:
        if isinstance(value, ThreatModel) and Path(value.encoder_name).is_dir():
            directory = self._get_directory(load_sentence_encoder, Path(value.encoder_name))
            return object.__new__, (type(value),), vars(value) | {"encoder": directory}
        if isinstance(value, MeanPoolingEncoder | LanguageModel) and Path(value.name).is_dir():
            load = value.__reduce__()[0]
            return load, (self._get_directory(load, Path(value.name)),)
        return super().reducer_override(value)


class _SourcePickler(cloudpickle.Pickler):
    """Pickles a model that has a session or a lock as its Python file, for the worker to run."""

    def reducer_override(self, value: object) -> object:
        if isinstance(value, CallableVictim) and value.source:
            state = {key: vars(value)[key] for key in vars(value) if key not in _MODEL_ATTRIBUTES}
            return _load_bare_victim, (value.source,), state
        return super().reducer_override(value)


def _load_bare_victim(source: str) -> object:
    return load_victim(source).bare


def serialize_config(config: EvaluationConfig, shares_disk: bool = True) -> bytes:
    """Serialize a configuration for the workers.

    Args:
        config: The configuration.
        shares_disk: If false, local models and the user's modules are sent by value, not by name.

    Returns:
        The payload.

    Raises:
        InputError: If a model or attack cannot be pickled.
    """
    try:
        with ExitStack() as stack:
            for module in () if shares_disk else _find_user_modules():
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            return _dump_config(config, cloudpickle.Pickler if shares_disk else _RemotePickler)
    except InputError:
        # An object that refuses to be copied must not be loaded again either.
        raise
    except Exception:
        try:
            return _dump_config(config, _SourcePickler)
        except Exception as error:
            raise InputError(
                f"The models and attacks cannot be sent to workers ({summarize_exception(error)}). "
                "Pass the model as a Python file, which each worker then runs, or use `workers=1`."
            ) from error


def _dump_config(config: EvaluationConfig, pickler: type) -> bytes:
    # torch.save stores tensors separately, so that a worker can map them to its device.
    pickle_module = ModuleType(pickler.__name__)
    vars(pickle_module).update(Pickler=pickler)
    buffer = io.BytesIO()
    torch.save((config, get_default_device().type), buffer, pickle_module, pickle_protocol=5)
    return buffer.getvalue()


def deserialize_config(payload: bytes) -> EvaluationConfig:
    """Restore a configuration, with its tensors on this worker's device.

    Args:
        payload: The result of `serialize_config`.

    Returns:
        The configuration.
    """
    config, source_device = torch.load(io.BytesIO(payload), _map_storage, weights_only=False)
    if source_device == "cpu":
        # The main process may have no GPU. Only the built-in backends are known to be movable.
        for model in config.models.values():
            if isinstance(model.bare, HuggingFaceVictim | CNNVictim):
                model.bare.model.to(get_default_device())
    return config


def _map_storage(storage: Any, location: str) -> Any:
    """Map CUDA storage to this worker's GPU, or keep it on the CPU if there is none."""
    device, gpu_count = torch.device(location), torch.cuda.device_count()
    if device.type == "cuda":
        return storage.cuda((device.index or 0) % gpu_count) if gpu_count else storage
    return None


def _find_user_modules() -> list[ModuleType]:
    installed = {*packages_distributions(), "textattack", __name__.partition(".")[0]}
    library_paths = [
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    ]
    return [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in installed
        and type(module) is ModuleType
        and module.__name__ == name
        and (file := Path(vars(module).get("__file__") or "")).suffix == ".py"
        and file.is_file()
        and not any(map(file.is_relative_to, library_paths))
    ]
