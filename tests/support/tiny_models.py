"""Randomly initialized Hugging Face classifiers that build in milliseconds."""

import string

import tokenizers
import torch
import transformers

from tests.support import toys
from textattack_defenses.neural.loading import get_default_device
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim

_WORDS = {word for text, _ in toys.TRAIN + toys.TEST for word in text.split()}
VOCABULARY = [
    *("[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"),
    *string.ascii_lowercase,
    *(f"##{letter}" for letter in string.ascii_lowercase),
    *sorted(_WORDS - {"a"}),
]
DECODER_TYPES = ("gpt2", "gpt_neox", "llama", "qwen2", "qwen3", "gemma3_text")
_TYPES_WITHOUT_SEGMENTS = (*DECODER_TYPES, "bart", "distilbert", "modernbert", "mpnet", "t5", "xlm")
_T5_SIZES = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}
_OVERRIDES = {
    "albert": {"embedding_size": 16},
    "bart": {"encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "decoder_layers": 1, "init_std": 0.2},
    "convbert": {"embedding_size": 32},
    "gemma3_text": {"head_dim": 16, "layer_types": ["sliding_attention", "full_attention"]},
    "longformer": {"attention_window": 8},
    "modernbert": {"cls_token_id": 2, "local_attention": 4, "global_attn_every_n_layers": 2},
    "qwen3": {"head_dim": 16},
    "t5": {**_T5_SIZES, "decoder_start_token_id": 1},
    "xlnet": {"d_model": 32, "n_head": 2, "d_inner": 64},
}


def build_model(model_type="bert", **overrides):
    """Build a seeded classifier. `overrides` replace values of its configuration."""
    settings = {
        "vocab_size": len(VOCABULARY),
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "intermediate_size": 64,
        "hidden_dim": 64,
        "pad_token_id": 1,
        "bos_token_id": 2,
        "eos_token_id": 3,
        "sep_token_id": 3,
        "initializer_range": 0.2,
        "id2label": {0: "negative", 1: "positive"},
    }
    if model_type not in ("t5", "xlnet"):
        settings["max_position_embeddings"] = 66
    settings |= _OVERRIDES.get(model_type, {}) | overrides
    config = transformers.AutoConfig.for_model(model_type, **settings)
    torch.manual_seed(0)
    return transformers.AutoModelForSequenceClassification.from_config(config).eval()


def build_tokenizer(model_type="bert"):
    """Build a WordPiece tokenizer. For a decoder it adds no special tokens, like GPT-2's."""
    vocabulary = {token: index for index, token in enumerate(VOCABULARY)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.normalizer = tokenizers.normalizers.BertNormalizer()
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    if model_type not in DECODER_TYPES:
        backend.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    token_types = [] if model_type in _TYPES_WITHOUT_SEGMENTS else ["token_type_ids"]
    mask = [] if model_type == "fnet" else ["attention_mask"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=["input_ids", *token_types, *mask],
        **{f"{name}_token": f"[{name.upper()}]" for name in ("unk", "pad", "cls", "sep", "mask")},
    )


def compute_reference_logits(model, tokenizer, texts):
    """Run the forward pass of transformers on one text at a time."""
    pairs = [[text] if isinstance(text, str) else text for text in texts]
    inputs = [tokenizer(*parts, return_tensors="pt").to(model.device) for parts in pairs]
    with torch.no_grad():
        return torch.cat([model(**encoded).logits for encoded in inputs]).cpu().numpy()


def build_wide_victim():
    """Build the smallest victim that uses reduced precisions and shared batches."""
    model = build_model(hidden_size=256, intermediate_size=256, initializer_range=0.06)
    texts = [text for text, _ in toys.TRAIN]
    # Centering puts the decision boundary among the texts.
    logits = compute_reference_logits(model, build_tokenizer(), texts)
    model.classifier.bias.data -= torch.from_numpy(logits.mean(axis=0))
    return HuggingFaceVictim(model.to(get_default_device()), build_tokenizer())
