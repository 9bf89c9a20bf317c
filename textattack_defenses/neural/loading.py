"""Pretrained models and tokenizers, by hub name or directory."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from textattack_defenses.errors import Error, InputError, MissingResourceError, summarize_exception
from textattack_defenses.storage import read_tensors

# Functions import transformers, because it takes seconds and a Word-CNN does not need it.
if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

_DEFAULT_MAX_LENGTH = 512
# Tokenizers without a limit report 1e30.
_UNLIMITED_LENGTH = 10**9


def get_default_device() -> torch.device:
    """Get TextAttack's device, without importing TextAttack.

    Returns:
        The device that `TA_DEVICE` names, or else the GPU if there is one, or else the CPU.
    """
    device = getattr(sys.modules.get("textattack.shared.utils"), "device", None)
    device = device or os.environ.get("TA_DEVICE")
    return torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Hide the load reports and progress bars of transformers. Callers check the weights."""
    from transformers import logging

    verbosity, shows_progress = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if shows_progress:
            logging.enable_progress_bar()


@contextmanager
def explain_load_errors(name: str, component: str) -> Iterator[None]:
    """Silence transformers in a block, and convert the block's exceptions to `InputError`.

    Args:
        name: The hub name or directory that the block loads.
        component: What the block loads, such as `"tokenizer"`, for the error message.

    Raises:
        InputError: If the block raises. It is a `MissingResourceError` if `name` is not found.
    """
    try:
        with silence_transformers():
            yield
    except Error:
        raise
    except Exception as error:
        if isinstance(error, OSError) and not Path(name).is_dir():
            raise MissingResourceError(
                f'"{name}" is neither a model directory nor available on the Hugging Face hub '
                f"({summarize_exception(error)}). Check the name, or pass the path of a local copy."
            ) from error
        # The library's error does not say which file is corrupt, and `read_tensors` does.
        for path in Path(name).glob("*.safetensors"):
            read_tensors(path)
        raise InputError(
            f"Cannot load the {component} of {name} ({summarize_exception(error)})."
        ) from error


def load_model(
    auto_class: type[PreTrainedModel], name: str, **config_overrides: object
) -> tuple[PreTrainedModel, list[str]]:
    """Load a model in float32, on the CPU.

    Args:
        auto_class: A class such as `AutoModel`.
        name: A hub name or a model directory.
        config_overrides: Configuration values to replace. Weights that then have another shape
            are initialized randomly.

    Returns:
        The model, and the names of the weights that the checkpoint does not provide.

    Raises:
        InputError: If the model does not exist or cannot be loaded.
    """
    from textattack_defenses.compatibility.checkpoints import load_config

    with explain_load_errors(name, "model"):
        model, report = auto_class.from_pretrained(
            name,
            config=load_config(name, **config_overrides),
            dtype=torch.float32,
            ignore_mismatched_sizes=bool(config_overrides),
            output_loading_info=True,
            trust_remote_code=False,
        )
    # A mismatch is a name in transformers 4, and a tuple that starts with the name in 5.
    mismatched = (key if isinstance(key, str) else key[0] for key in report["mismatched_keys"])
    return model, sorted([*report["missing_keys"], *mismatched])


def load_tokenizer(name: str) -> PreTrainedTokenizerBase:
    """Load the tokenizer of a model.

    Args:
        name: A hub name or a model directory.

    Returns:
        The tokenizer.

    Raises:
        InputError: If the model does not exist or has no tokenizer.
    """
    from textattack_defenses.compatibility.checkpoints import load_saved_tokenizer

    try:
        with explain_load_errors(name, "tokenizer"):
            tokenizer = load_saved_tokenizer(name)
    except InputError:
        if not Path(name).is_dir() or any(Path(name).glob("tokenizer*")):
            raise
        tokenizer = None
    # Without its files, transformers 5 builds a tokenizer of the special tokens alone.
    if tokenizer is None or len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{name} has no tokenizer. Add it with `tokenizer.save_pretrained`.")
    return tokenizer


def get_max_length(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> int:
    """Get the maximum input length of a model.

    Args:
        model: The model, which may have a PEFT wrapper.
        tokenizer: Its tokenizer.

    Returns:
        The length in tokens, including special tokens.
    """
    position_count = getattr(model.config, "max_position_embeddings", None) or -1
    # XLNet reports -1 and T5 nothing, because their positions are relative.
    if position_count < 0:
        has_limit = tokenizer.model_max_length < _UNLIMITED_LENGTH
        return tokenizer.model_max_length if has_limit else _DEFAULT_MAX_LENGTH
    # RoBERTa's positions start after its padding index.
    modules = (module for name, module in model.named_modules() if name.endswith("embeddings"))
    embeddings = next((layer for layer in modules if hasattr(layer, "position_embeddings")), None)
    padding_index = getattr(embeddings, "padding_idx", None)
    offset = 0 if padding_index is None else padding_index + 1
    prompt_length = getattr(getattr(model, "active_peft_config", None), "num_virtual_tokens", 0)
    return int(min(tokenizer.model_max_length, position_count - offset - prompt_length))


def copy_mapped_weights[Model: torch.nn.Module](model: Model) -> Model:
    """Copy weights out of their memory-mapped file.

    The rounding of a matrix product depends on the memory alignment of its operands, so the results
    of a worker's copy would otherwise differ.

    Args:
        model: The model, which is modified in place.

    Returns:
        The same model.
    """
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()
    return model
