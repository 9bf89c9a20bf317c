"""Vectors for arbitrary words, from a pretrained encoder's subword embeddings."""

from collections.abc import Sequence

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from textattack_defenses.neural.batching import tokenize_words


def compute_word_vectors(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, words: Sequence[str]
) -> torch.Tensor:
    """Average the input embeddings of each word's tokens.

    Args:
        model: The encoder.
        tokenizer: Its tokenizer.
        words: The words.

    Returns:
        One row per word, on the CPU. The rows are centered on their mean.
    """
    ids_per_word = tokenize_words(tokenizer, words)
    lengths = torch.tensor([len(ids) for ids in ids_per_word])
    vectors = torch.nn.functional.embedding_bag(
        torch.tensor([token_id for ids in ids_per_word for token_id in ids], dtype=torch.long),
        model.get_input_embeddings().weight.detach().cpu(),
        lengths.cumsum(0) - lengths,
    )
    return vectors - vectors.mean(0)
