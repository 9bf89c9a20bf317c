"""Load checkpoints of transformers 5 under 4.57, to which flair pins a default installation.

Version 4.57 silently ignores renamed configuration keys, such as `rope_parameters`, and does not
define the new tokenizer classes. Under version 5 these functions defer to the library.
"""

import inspect
from typing import Any

import transformers
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from textattack_defenses.errors import InputError

_IS_VERSION_4 = transformers.__version__.startswith("4.")

_XLM_KEYS = {"pad_token_id": "pad_index", "bos_token_id": "bos_index", "eos_token_id": "eos_index"}
#: By model type: the version 4 name of each key, or of each layer type's rotary base.
_VERSION_4_KEYS = {
    "flaubert": _XLM_KEYS,
    "xlm": _XLM_KEYS,
    "gemma3_text": {"full_attention": "rope_theta", "sliding_attention": "rope_local_base_freq"},
    "gpt_neox": {"rope_theta": "rotary_emb_base", "partial_rotary_factor": "rotary_pct"},
    "modernbert": {"full_attention": "global_rope_theta", "sliding_attention": "local_rope_theta"},
    "qwen3_moe": {"num_local_experts": "num_experts"},
}
#: Their version 4 code computes other logits from the same configuration and weights.
_REIMPLEMENTED_TYPES = ("doge", "jetmoe", "modernbert-decoder")
#: The version 5 classes whose default inputs include `token_type_ids`.
_TOKEN_TYPE_TOKENIZERS = ("Bert", "Deberta", "DebertaV2", "FNet", "MobileBert")


def load_config(name: str, **overrides: object) -> transformers.PretrainedConfig:
    """Load a model's configuration with the meaning that it had when it was saved.

    Args:
        name: A hub name or a model directory.
        overrides: Configuration values to replace, such as `id2label`.

    Returns:
        The configuration.

    Raises:
        InputError: If the installed transformers cannot express the saved configuration.
    """
    saved_config, _ = transformers.PretrainedConfig.get_config_dict(name)
    saved_version = str(saved_config.get("transformers_version") or 0)
    if not (_IS_VERSION_4 and int(saved_version.partition(".")[0]) >= 5):
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False, **overrides)
    try:
        config = transformers.AutoConfig.for_model(**_convert_config(saved_config) | overrides)
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{name} was saved by transformers {saved_version}, and transformers "
            f"{transformers.__version__} cannot reproduce it ({str(error)[:100]}). "
            "Run `pip install --upgrade transformers`."
        ) from error
    config.name_or_path = name
    return config


def _convert_config(saved_config: dict[str, Any]) -> dict[str, Any]:
    config, model_type = dict(saved_config), saved_config["model_type"]
    if model_type not in transformers.CONFIG_MAPPING or model_type in _REIMPLEMENTED_TYPES:
        raise ValueError(f"model_type is {model_type}")
    renamed_keys = _VERSION_4_KEYS.get(model_type, {})
    rope = dict(config.pop("rope_parameters", None) or {})
    for layer_type in [key for key, value in rope.items() if isinstance(value, dict)]:
        layer_rope = dict(rope.pop(layer_type))
        config[renamed_keys[layer_type]] = layer_rope.pop("rope_theta")
        if layer_rope not in ({}, {"rope_type": "default"}):
            raise ValueError(f"rope_parameters of {layer_type} is {layer_rope}")
    config |= {key: rope.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in rope}
    if rope.get("rope_type", "default") != "default":
        config_class = transformers.CONFIG_MAPPING[model_type]
        if "rope_scaling" not in inspect.signature(config_class).parameters:
            raise ValueError(f"rope_parameters is {rope}")
        config["rope_scaling"] = rope
    if model_type == "modernbert" and "layer_types" in config:
        config["global_attn_every_n_layers"] = _find_global_attention_period(config["layer_types"])
    if any(isinstance(value, dict) and "rope_parameters" in value for value in config.values()):
        raise ValueError("a nested configuration has rope_parameters")
    return config | {old: config[new] for new, old in renamed_keys.items() if new in config}


def _find_global_attention_period(layer_types: list[str]) -> int:
    indices = [index for index, name in enumerate(layer_types) if name == "full_attention"]
    period = [*indices[1:], len(layer_types)][0]
    if indices != list(range(0, len(layer_types), period)):
        raise ValueError(f"layer_types is {layer_types}")
    return period


def load_saved_tokenizer(name: str) -> transformers.PreTrainedTokenizerBase:
    """Load a tokenizer that gives the same model inputs as when it was saved.

    Args:
        name: A hub name or a model directory.

    Returns:
        The tokenizer.
    """
    config = get_tokenizer_config(name)
    # Only version 5 writes `backend`. Its `tokenizer.json` contains the whole pipeline.
    if not (_IS_VERSION_4 and config.get("backend") == "tokenizers"):
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    class_name = config.get("tokenizer_class", "").removesuffix("Fast").removesuffix("Tokenizer")
    token_types = ["token_type_ids"] if class_name in _TOKEN_TYPE_TOKENIZERS else []
    input_names = config.get("model_input_names", ["input_ids", *token_types, "attention_mask"])
    # Version 5 saves `extra_special_tokens` as a list, and 4 expects a mapping. `tokenizer.json`
    # contains those tokens too.
    return transformers.PreTrainedTokenizerFast.from_pretrained(
        name, model_input_names=input_names, extra_special_tokens={}
    )
