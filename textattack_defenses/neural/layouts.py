"""The arrangement of a batch's tokens as the rows of one matrix, and attention over it."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain, groupby

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from textattack_defenses.neural.batching import Tokens, count_tokens

# The fused attention kernels copy a mask whose rows are not aligned to this.
_LENGTH_ALIGNMENT = 8


class BatchLayout:
    """Packed rows for a CPU, whose cost is arithmetic, or padded ones for a GPU, whose is launches.

    Packed texts need one attention call per run of equal lengths, and padded ones a single call.

    Args:
        batch: The tokenized texts, preferably sorted by length.
        device: The device of the tensors. No method waits for it.
        is_padded: Whether every text has the row count of the longest.

    Attributes:
        first_rows: The row of each text's first token.
        token_rows: The rows that are not padding, or `None` if all are.
    """

    def __init__(self, batch: Sequence[Tokens], device: torch.device, is_padded: bool) -> None:
        self._batch, self._device = batch, device
        lengths = np.fromiter(map(count_tokens, batch), np.int64, len(batch))
        self._row_counts = np.full_like(lengths, lengths.max()) if is_padded else lengths
        self._starts = self._row_counts.cumsum() - self._row_counts
        self._is_token = self.sum_within_texts(np.ones(self._row_counts.sum(), np.int64)) <= (
            lengths.repeat(self._row_counts)
        )
        self._group_shapes = [
            (len(list(group)), length) for length, group in groupby(self._row_counts.tolist())
        ]
        self.first_rows = self.to_device(self._starts)
        self.token_rows = self.to_device(np.flatnonzero(self._is_token)) if is_padded else None
        self._mask: Tensor | None = None

    def to_device(self, values: NDArray[np.generic]) -> Tensor:
        """Copy an array to the device asynchronously.

        Args:
            values: The array.

        Returns:
            The tensor.
        """
        tensor = torch.from_numpy(values)
        if self._device.type == "cuda":
            return tensor.pin_memory().to(self._device, non_blocking=True)
        return tensor.to(self._device)

    def gather_inputs(self, key: str) -> NDArray[np.int64]:
        """Arrange one input of the model.

        Args:
            key: A key of the tokenized texts.

        Returns:
            One value per row, which is 0 for padding or if the texts lack `key`.
        """
        values = np.zeros(len(self._is_token), np.int64)
        if key in self._batch[0]:
            rows = chain.from_iterable(tokens[key] for tokens in self._batch)
            values[self._is_token] = np.fromiter(rows, np.int64)
        return values

    def sum_within_texts(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        """Compute a cumulative sum that restarts at each text.

        Args:
            values: One value per row.

        Returns:
            One sum per row.
        """
        sums = values.cumsum()
        return sums - (sums - values)[self._starts].repeat(self._row_counts)

    def compute_attention(
        self, queries: Tensor, keys: Tensor, values: Tensor, head_count: int
    ) -> Tensor:
        """Compute self-attention within each text.

        Args:
            queries: One row per row of the layout, or one per text.
            keys: One row per row of the layout.
            values: Likewise.
            head_count: The number of attention heads.

        Returns:
            One row per query.
        """
        shapes = self._group_shapes
        query_shapes = shapes if len(queries) == len(keys) else [(count, 1) for count, _ in shapes]
        groups = zip(
            _split_heads(queries, query_shapes, head_count),
            _split_heads(keys, shapes, head_count),
            _split_heads(values, shapes, head_count),
            strict=True,
        )
        mask = self._get_mask(keys.dtype)
        # cuDNN's kernel, which torch may prefer, is compiled again for each shape.
        backends = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        with sdpa_kernel(backends) if keys.is_cuda else nullcontext():
            contexts = [scaled_dot_product_attention(*group, attn_mask=mask) for group in groups]
        rows = [context.transpose(1, 2).reshape(-1, keys.shape[1]) for context in contexts]
        return rows[0] if len(rows) == 1 else torch.cat(rows)

    def _get_mask(self, dtype: torch.dtype) -> Tensor | None:
        """Get the additive mask of the padding, which all layers share."""
        if self._mask is None and self.token_rows is not None:
            [(text_count, length)] = self._group_shapes
            mask = np.where(self._is_token, np.float32(0), -np.inf).reshape(text_count, length)
            aligned_mask = self.to_device(np.pad(mask, [(0, 0), (0, -length % _LENGTH_ALIGNMENT)]))
            self._mask = aligned_mask.to(dtype)[:, None, None, :length]
        return self._mask


def _split_heads(rows: Tensor, shapes: Sequence[tuple[int, int]], head_count: int) -> list[Tensor]:
    """Create a (texts, heads, length, head size) view of each group of equal-length texts."""
    groups = rows.split([text_count * length for text_count, length in shapes])
    return [
        group.view(*shape, head_count, -1).transpose(1, 2)
        for group, shape in zip(groups, shapes, strict=True)
    ]
