"""A forward pass with little or no padding for BERT-like encoders.

The tokens of a batch are the rows of one matrix, so each linear layer is one dense product. Only
attention needs the text boundaries. Every operation uses the model's modules and arithmetic.
"""

from collections.abc import Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import torch

from textattack_defenses.neural.batching import Tokens
from textattack_defenses.neural.layouts import BatchLayout

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_PADDED_DEVICE_TYPES = {"cuda", "mps"}
_ENCODER_CLASS_NAMES = ("BertModel", "RobertaModel", "XLMRobertaModel", "DistilBertModel")
#: The attribute path of each operation of a layer: in BERT and the RoBERTas, and in DistilBERT.
_OPERATION_PATHS = {
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "attention_output": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "up_projection": ("intermediate.dense", "ffn.lin1"),
    "activation": ("intermediate.intermediate_act_fn", "ffn.activation"),
    "down_projection": ("output.dense", "ffn.lin2"),
    "output_norm": ("output.LayerNorm", "output_layer_norm"),
}


def can_pack(encoder: PreTrainedModel) -> bool:
    """Check whether `compute_hidden_states` implements an encoder.

    Args:
        encoder: A base model, without a head.

    Returns:
        True if its class and its configuration are supported.
    """
    config = encoder.config
    return (
        type(encoder).__name__ in _ENCODER_CLASS_NAMES
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not getattr(config, "is_decoder", False)
        and not getattr(config, "pruned_heads", None)
    )


def compute_hidden_states(
    encoder: PreTrainedModel, batch: Sequence[Tokens], first_token_only: bool = False
) -> torch.Tensor:
    """Compute the last hidden states of a batch.

    Args:
        encoder: A base model that `can_pack` accepts.
        batch: The tokenized texts. Sort them by length, because adjacent texts of equal length
            share an attention call.
        first_token_only: Whether the last layer computes only the first token of each text.

    Returns:
        A matrix with one row per token or, with `first_token_only`, one row per text.
    """
    device = encoder.device
    layout = BatchLayout(batch, device, is_padded=device.type in _PADDED_DEVICE_TYPES)
    hidden = _embed_tokens(encoder, layout)
    layers = _get_layers(encoder)
    for layer in layers:
        keys, values = layer.key(hidden), layer.value(hidden)
        if first_token_only and layer is layers[-1]:
            hidden = hidden[layout.first_rows]
        head_count = encoder.config.num_attention_heads
        attended = layout.compute_attention(layer.query(hidden), keys, values, head_count)
        hidden = layer.attention_norm(layer.attention_output(attended).add_(hidden))
        intermediate = layer.activation(layer.up_projection(hidden))
        hidden = layer.output_norm(layer.down_projection(intermediate).add_(hidden))
    return hidden if first_token_only or layout.token_rows is None else hidden[layout.token_rows]


def _embed_tokens(encoder: PreTrainedModel, layout: BatchLayout) -> torch.Tensor:
    """Apply the embedding layer to texts of any lengths at once."""
    embeddings, ids = encoder.embeddings, layout.gather_inputs("input_ids")
    if (padding_id := getattr(embeddings, "padding_idx", None)) is None:
        positions = layout.sum_within_texts(np.ones_like(ids)) - 1
    else:
        # RoBERTa's positions start after its padding id, and skip a padding token in the text.
        is_counted = (ids != padding_id).astype(np.int64)
        positions = layout.sum_within_texts(is_counted) * is_counted + padding_id
    inputs = layout.to_device(np.stack([ids, layout.gather_inputs("token_type_ids"), positions]))
    vectors = embeddings.word_embeddings(inputs[0])
    if hasattr(embeddings, "token_type_embeddings"):
        vectors = vectors + embeddings.token_type_embeddings(inputs[1])
    return embeddings.dropout(
        embeddings.LayerNorm(vectors + embeddings.position_embeddings(inputs[2]))
    )


def _get_layers(encoder: PreTrainedModel) -> list[SimpleNamespace]:
    """Get the operations of each layer, under the names in `_OPERATION_PATHS`."""
    is_distilbert = type(encoder).__name__ == "DistilBertModel"
    getters = {name: attrgetter(paths[is_distilbert]) for name, paths in _OPERATION_PATHS.items()}
    return [
        SimpleNamespace({name: getter(layer) for name, getter in getters.items()})
        for layer in (encoder.transformer if is_distilbert else encoder.encoder).layer
    ]
