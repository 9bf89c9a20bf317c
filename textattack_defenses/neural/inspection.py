"""Checks for the optimizations that leave a model's outputs unchanged."""

import hashlib
import inspect
import json
from annotationlib import Format
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

# Each of these gives the same outputs for a right-padded text as for the text alone. Others do not:
# ConvBERT convolves over the padding, FNet transforms it, and XLNet classifies the last position.
_PADDING_INVARIANT_TYPES = frozenset(
    {
        *("albert", "bert", "camembert", "deberta", "deberta-v2", "distilbert", "electra"),
        *("gpt2", "llama", "modernbert", "mpnet", "qwen2", "qwen3", "roberta", "xlm-roberta"),
    }
)
_LIBRARY_PREFIXES = ("torch.nn.modules.", "transformers.", "textattack_defenses.neural.")


def get_module_types(model: torch.nn.Module) -> tuple[type, ...] | None:
    """List the class of each submodule, unless user code takes part in the forward pass.

    Args:
        model: The root module.

    Returns:
        The classes, or `None` if a submodule has a hook, an instance-level `forward`, or a class
        from outside torch and transformers.
    """
    registry = torch.nn.modules.module
    if registry._global_forward_hooks or registry._global_forward_pre_hooks:
        return None
    modules = _list_modules(model)
    for module in modules:
        if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
            return None
    types = tuple(map(type, modules))
    is_stock = all(cls.__module__.startswith(_LIBRARY_PREFIXES) for cls in set(types))
    return types if is_stock else None


def _list_modules(model: torch.nn.Module) -> list[torch.nn.Module]:
    """Replace `modules()`, which is several times slower, on every call of a victim."""
    modules = [model]
    for module in modules:
        modules += (child for child in module._modules.values() if child is not None)
    return modules


def get_weights_version(model: torch.nn.Module) -> int:
    """Get a value that changes when a parameter is replaced, moved or modified in place.

    Args:
        model: The root module. torch does not count modifications through `Tensor.data`.

    Returns:
        A hash of each parameter's address and modification count.
    """
    parameters = (item for module in _list_modules(model) for item in module._parameters.values())
    return hash(
        tuple(
            (item.data_ptr(), 0 if item.is_inference() else item._version)
            for item in parameters
            if item is not None
        )
    )


def compute_model_digest(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> str | None:
    """Hash a model's configuration and weights, and its tokenizer.

    Args:
        model: The model.
        tokenizer: Its tokenizer.

    Returns:
        The digest, or `None` if Python code that cannot be hashed takes part in either.
    """
    module_types, tokenizer_type = get_module_types(model), type(tokenizer)
    is_stock = tokenizer_type.__module__.startswith(_LIBRARY_PREFIXES)
    if module_types is None or not (is_stock and tokenizer.is_fast):
        return None
    # The truncation and the padding are the state of the latest call.
    backend = json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": 0, "padding": 0}
    config = model.config.to_dict() | {"_name_or_path": "", "transformers_version": ""}
    options = tokenizer.truncation_side, tokenizer.model_input_names, tokenizer.split_special_tokens
    settings = module_types, config, tokenizer_type, backend, options
    digest = hashlib.sha256(json.dumps(settings, default=str).encode())
    for name, tensor in model.state_dict().items():
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def is_padding_invariant(model: PreTrainedModel) -> bool:
    """Check whether a model ignores masked padding on the right.

    Args:
        model: The model.

    Returns:
        True if its architecture is known to, and it has a padding token.
    """
    config = model.config
    return config.model_type in _PADDING_INVARIANT_TYPES and config.pad_token_id is not None


def select_inputs(model: PreTrainedModel, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Drop the inputs that `forward` rejects, such as `token_type_ids` for DistilBERT.

    Args:
        model: The model, which may have a PEFT wrapper.
        inputs: The tensors, by parameter name.

    Returns:
        The accepted inputs.
    """
    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    names = _get_parameter_names(type(base).forward)
    return {key: value for key, value in inputs.items() if names is None or key in names}


@cache
def _get_parameter_names(function: Callable[..., object]) -> frozenset[str] | None:
    """List the parameter names, or return `None` if `function` accepts any keyword."""
    parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    has_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return None if has_kwargs else frozenset(parameters)
