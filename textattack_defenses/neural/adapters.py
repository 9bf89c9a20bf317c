"""Sequence classifiers that are saved as a PEFT adapter and the name of a base model."""

from pathlib import Path

from transformers import (
    AutoModelForSequenceClassification,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import find_adapter_config_file

from textattack_defenses.errors import InputError, MissingResourceError
from textattack_defenses.neural.loading import explain_load_errors, load_model, load_tokenizer

_HEAD_KEY_SUFFIXES = (".classifier.weight", ".classifier.out_proj.weight", ".score.weight")


def is_adapter(name: str) -> bool:
    """Check whether a checkpoint is a PEFT adapter.

    Args:
        name: A hub name or a directory.

    Returns:
        True if it contains `adapter_config.json`.

    Raises:
        InputError: If the lookup fails.
    """
    with explain_load_errors(name, "model"):
        return find_adapter_config_file(name) is not None


def load_adapter(name: str) -> tuple[PreTrainedModel, PreTrainedTokenizerBase, list[str]]:
    """Load an adapter around its base model.

    Args:
        name: The adapter's hub name or directory.

    Returns:
        The model, its tokenizer, and the names of the weights that neither checkpoint provides.

    Raises:
        InputError: If `peft` is not installed, or a checkpoint cannot be loaded.
    """
    try:
        import peft
    except ImportError as error:
        raise MissingResourceError(
            f"{name} is a PEFT adapter. Install this package's `peft` extra."
        ) from error
    with explain_load_errors(name, "adapter"):
        base_name = peft.PeftConfig.from_pretrained(name).base_model_name_or_path
        weights = peft.load_peft_weights(name, device="cpu")
    if not base_name:
        raise InputError(f"{name}: base_model_name_or_path is not set in adapter_config.json.")
    # The adapter's configuration does not record the number of classes, but its head's shape does.
    heads = [weight for key, weight in weights.items() if key.endswith(_HEAD_KEY_SUFFIXES)]
    overrides = {"num_labels": len(heads[0])} if heads else {}
    base, missing_keys = load_model(AutoModelForSequenceClassification, base_name, **overrides)
    with explain_load_errors(name, "adapter"):
        model = peft.PeftModel.from_pretrained(base, name, torch_device="cpu")
    tokenizer = load_tokenizer(name if any(Path(name).glob("tokenizer*")) else base_name)
    adapter_keys = {key.removeprefix("base_model.").removeprefix("model.") for key in weights}
    return model, tokenizer, [key for key in missing_keys if key not in adapter_keys]
