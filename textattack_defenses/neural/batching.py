"""Tokenization, and batching by length to minimize the computation on padding."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain
from typing import TYPE_CHECKING

import numpy as np
import torch

from textattack_defenses.text.pairs import Text, get_parts

if TYPE_CHECKING:
    from transformers import BatchEncoding, PreTrainedTokenizerBase

#: One tokenized text: `input_ids`, and `token_type_ids` for models that take them.
Tokens = Mapping[str, Sequence[int]]

# Shared by all tokenizers, because a lock attribute would make the models unpicklable.
_TOKENIZER_LOCK = threading.Lock()
# These classes add no logic in Python to that of their Rust backend.
_PLAIN_TOKENIZER_PATTERN = re.compile(r"(Bert|DistilBert|Roberta|XLMRoberta)Tokenizer(Fast)?")
_FIRST_CHUNK_SIZE = 512
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


def count_tokens(tokens: Tokens) -> int:
    """Get the length of a tokenized text.

    Args:
        tokens: The tokenized text.

    Returns:
        The length of its `input_ids`.
    """
    return len(tokens["input_ids"])


def get_token_budget(device: torch.device) -> int:
    """Get the maximum number of tokens per batch.

    Args:
        device: The model's device.

    Returns:
        For a CPU, a count whose activations fit in its cache. For a GPU, one that saturates it.
    """
    return 1024 if device.type == "cpu" else 32_768


def batch_by_length(lengths: Sequence[int], token_budget: int) -> Iterator[list[int]]:
    """Group texts of similar length.

    Args:
        lengths: The token count of each text.
        token_budget: The maximum size of a padded batch. A longer text forms a batch of one.

    Yields:
        Batches of indices into `lengths`, in ascending order of length.
    """
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > token_budget:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def map_batches[Item](
    compute: Callable[[list[Item]], torch.Tensor],
    items: Sequence[Item],
    get_length: Callable[[Item], int],
    token_budget: int,
) -> torch.Tensor:
    """Apply a function to batches of similar length, in inference mode.

    Args:
        compute: A function from a batch to one row per item.
        items: The encoded texts.
        get_length: A function from an item to its token count.
        token_budget: The maximum size of a padded batch.

    Returns:
        The rows in the order of `items`, as float32 on the CPU.
    """
    with torch.inference_mode():
        return _restore_order(_compute_batches(compute, items, get_length, token_budget))


def map_texts(
    compute: Callable[[list[Tokens]], torch.Tensor],
    texts: Sequence[Text],
    encode: Callable[[Sequence[Text]], list[Tokens]],
    token_budget: int,
) -> torch.Tensor:
    """Like `map_batches`, but tokenize in chunks, each while a GPU computes the previous one.

    Args:
        compute: A function from a batch to one row per text, which does not wait for the GPU.
        texts: Strings, or tuples of strings for pairs.
        encode: A function from texts to their tokens.
        token_budget: The maximum size of a padded batch.

    Returns:
        The rows in the order of `texts`, as float32 on the CPU.
    """
    sizes = [sum(map(len, get_parts(text))) for text in texts]
    # The longest texts come first, because they occupy the GPU soonest.
    order = np.argsort(sizes, kind="stable")[::-1].tolist()
    chunks = batched(order[_FIRST_CHUNK_SIZE:], 4 * _FIRST_CHUNK_SIZE, strict=False)
    with torch.inference_mode():
        return _restore_order(
            ([chunk[index] for index in indices], rows)
            for chunk in chain([order[:_FIRST_CHUNK_SIZE]], chunks)
            for indices, rows in _compute_batches(
                compute, encode([texts[index] for index in chunk]), count_tokens, token_budget
            )
        )


def _compute_batches[Item](
    compute: Callable[[list[Item]], torch.Tensor],
    items: Sequence[Item],
    get_length: Callable[[Item], int],
    token_budget: int,
) -> Iterator[tuple[list[int], torch.Tensor]]:
    for indices in batch_by_length(list(map(get_length, items)), token_budget):
        yield indices, compute([items[index] for index in indices])


def _restore_order(batches: Iterable[tuple[list[int], torch.Tensor]]) -> torch.Tensor:
    indices, rows = zip(*batches, strict=True)
    return torch.cat(rows).float().cpu()[np.argsort(np.concatenate(indices))]


def pad_batch(
    batch: Sequence[Tokens], padding_id: int, device: torch.device
) -> dict[str, torch.Tensor]:
    """Pad texts on the right to the maximum length in their batch.

    Args:
        batch: The tokenized texts.
        padding_id: The padding value of `input_ids`. Other inputs are padded with 0.
        device: The device of the result.

    Returns:
        The model's inputs, including `attention_mask`.
    """
    lengths = list(map(count_tokens, batch))
    max_length = max(lengths)
    inputs = {}
    for key in batch[0]:
        padding = [padding_id if key == "input_ids" else 0] * max_length
        inputs[key] = torch.tensor([[*row[key], *padding[len(row[key]) :]] for row in batch])
    inputs["attention_mask"] = (torch.arange(max_length) < torch.tensor(lengths)[:, None]).long()
    return {key: tensor.to(device) for key, tensor in inputs.items()}


def run_tokenizer(
    tokenizer: PreTrainedTokenizerBase, texts: Sequence[Text], **options: object
) -> BatchEncoding:
    """Call a tokenizer under a lock.

    A fast tokenizer stores each call's truncation settings in itself. Concurrent calls raise
    "Already borrowed", or silently truncate to the other call's `max_length`.

    Args:
        tokenizer: The tokenizer.
        texts: Strings, or tuples of strings for pairs.
        options: Keyword arguments of the tokenizer.

    Returns:
        The tokenizer's output.
    """
    with _TOKENIZER_LOCK:
        return tokenizer(list(map(replace_surrogates, texts)), **options)


def replace_surrogates(text: Text) -> Text:
    """Replace surrogate code points, which tokenizers reject, with U+FFFD.

    Args:
        text: A string, or a tuple of strings for a pair.

    Returns:
        A text with the same number of parts.
    """
    if isinstance(text, str):
        return text if text.isascii() else _SURROGATE_PATTERN.sub("\N{REPLACEMENT CHARACTER}", text)
    return tuple(str(replace_surrogates(part)) for part in text)


def tokenize_texts(
    tokenizer: PreTrainedTokenizerBase, texts: Sequence[Text], max_length: int
) -> list[Tokens]:
    """Tokenize texts without padding.

    Args:
        tokenizer: The tokenizer.
        texts: Strings, or tuples of strings for pairs.
        max_length: The token count to which longer texts are truncated.

    Returns:
        The tokens of each text.
    """
    if tokenizer.is_fast and _PLAIN_TOKENIZER_PATTERN.fullmatch(type(tokenizer).__name__):
        return _run_backend_tokenizer(tokenizer, texts, max_length)
    encoded = run_tokenizer(
        tokenizer, texts, truncation=True, max_length=max_length, return_attention_mask=False
    )
    keys = list(encoded)
    return [dict(zip(keys, row, strict=True)) for row in zip(*encoded.values(), strict=True)]


def _run_backend_tokenizer(
    tokenizer: PreTrainedTokenizerBase, texts: Sequence[Text], max_length: int
) -> list[Tokens]:
    """Skip the character offsets and the conversions in Python, which take most of the time."""
    backend = tokenizer.backend_tokenizer
    with _TOKENIZER_LOCK:
        backend.no_padding()
        backend.enable_truncation(max_length, direction=tokenizer.truncation_side)
        backend.encode_special_tokens = tokenizer.split_special_tokens
        encodings = backend.encode_batch_fast(list(map(replace_surrogates, texts)))
    if "token_type_ids" in tokenizer.model_input_names:
        return [{"input_ids": item.ids, "token_type_ids": item.type_ids} for item in encodings]
    return [{"input_ids": item.ids} for item in encodings]


def tokenize_words(
    tokenizer: PreTrainedTokenizerBase, words: Sequence[str], max_length: int | None = None
) -> list[list[int]]:
    """Tokenize single words without special tokens.

    Args:
        tokenizer: The tokenizer.
        words: The words. There may be none.
        max_length: The token count to which longer words are truncated, if any.

    Returns:
        The token ids of each word.
    """
    if not words:
        return []
    # With the space, a byte-level tokenizer gives the tokens that a word has inside a sentence.
    encoded = run_tokenizer(tokenizer, [" " + word for word in words], add_special_tokens=False)
    return [ids[:max_length] for ids in encoded["input_ids"]]
