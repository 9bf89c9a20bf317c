"""Save tiny classifiers and their logits with transformers 5, for the tests to load with 4.57.

Run it under transformers 5, as `python -m scripts.store_transformers_5_samples DIRECTORY`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import transformers

from tests.support import tiny_models

TEXTS = ["what a dull story this is to see", "a good film", ["a bad cast", "we saw a great movie"]]
_SIZES = {"hidden_size": 8, "intermediate_size": 8, "hidden_dim": 8, "initializer_range": 0.8}
_LAYER_ROPE = {
    "full_attention": {"rope_type": "default", "rope_theta": 3.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 7.0},
}
#: Values that transformers 4.57 reads under other keys, and that differ from its defaults.
OVERRIDES: dict[str, dict[str, Any]] = {
    "bert": {},
    "distilbert": {},
    "gemma3_text": {"rope_parameters": _LAYER_ROPE},
    "gpt2": {},
    "gpt_neox": {"rope_parameters": {"rope_theta": 3.0, "partial_rotary_factor": 1.0}},
    "llama": {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 3.0}},
    "modernbert": {"rope_parameters": _LAYER_ROPE, "num_hidden_layers": 3},
    "xlm": {"init_std": 0.8, "embed_init_std": 0.8},
}


def store_samples(output_directory: Path) -> None:
    """Save each model, its tokenizer and its reference logits.

    Args:
        output_directory: Receives one directory per model type, and `expected.json`.
    """
    expected = {}
    vocabulary = {token: index for index, token in enumerate(tiny_models.VOCABULARY)}
    for model_type, overrides in OVERRIDES.items():
        model = tiny_models.build_model(model_type, **_SIZES | overrides)
        tokenizer = tiny_models.build_tokenizer(model_type)
        if model_type in ("bert", "distilbert"):
            tokenizer = transformers.BertTokenizer(vocabulary)
        tokenizer.add_special_tokens({"extra_special_tokens": ["[MASK]"]})
        model.save_pretrained(output_directory / model_type)
        tokenizer.save_pretrained(output_directory / model_type)
        logits = tiny_models.compute_reference_logits(model, tokenizer, TEXTS)
        expected[model_type] = logits.tolist()
    content = json.dumps({"texts": TEXTS, "logits": expected})
    (output_directory / "expected.json").write_text(content + "\n")


if __name__ == "__main__":
    store_samples(Path(sys.argv[1]))
