"""The Word-CNN of Kim (2014): filters over windows of word vectors, max-pooled over the text."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

from textattack_defenses.neural.batching import map_batches
from textattack_defenses.neural.loading import copy_mapped_weights, get_default_device
from textattack_defenses.storage import read_json, read_tensors, write_json
from textattack_defenses.text.pairs import Text, get_parts
from textattack_defenses.text.word_cache import WordCache
from textattack_defenses.text.words import split_lowercase_words
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.outputs import Scores

FILTER_WIDTHS = (3, 4, 5)
FILTERS_PER_WIDTH = 100
_TAP_COUNT = sum(FILTER_WIDTHS)
_RADIUS = max(FILTER_WIDTHS) // 2
#: For each filter tap, the index that it reads in the widest window.
_TAP_INDICES = torch.cat([torch.arange(width) + _RADIUS - width // 2 for width in FILTER_WIDTHS])
_FIRST_TAP_OFFSETS = torch.tensor([0, *FILTER_WIDTHS[:-1]]).cumsum(0)
#: For each row of the taps' weight matrix, the filter that it belongs to.
_FILTER_BY_ROW = (
    torch.arange(len(FILTER_WIDTHS) * FILTERS_PER_WIDTH)
    .view(-1, FILTERS_PER_WIDTH)
    .repeat_interleave(torch.tensor(FILTER_WIDTHS), 0)
    .flatten()
)
_TOKEN_BUDGET = 4096
_WORDS_PER_BLOCK = 32
_WORD_DROPOUT_RATE = 0.05

#: The ids that precede the vocabulary, and their count. Padding also separates the parts of a pair.
PADDING_ID, UNKNOWN_ID, RESERVED_ID_COUNT = 0, 1, 2

type _Batch = Sequence[Sequence[int]]


class WordCNN(nn.Module):
    """The network, with its convolutions computed by table lookup.

    A convolution is a sum of one product per word and filter tap. The products are computed once
    per distinct word, so a window only sums table rows. In evaluation mode the table is cached, and
    filled as words occur.

    Args:
        vectors: The initial word vectors, one row per id.
        class_count: The number of classes.
    """

    def __init__(self, vectors: torch.Tensor, class_count: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(vectors)
        self.taps = nn.Linear(vectors.shape[1], _TAP_COUNT * FILTERS_PER_WIDTH, bias=False)
        self.bias = nn.Parameter(torch.zeros(len(FILTER_WIDTHS) * FILTERS_PER_WIDTH))
        self.dropout = nn.Dropout(0.5)
        self.output = nn.Linear(len(self.bias), class_count)
        self._cached_table: tuple[torch.Tensor, np.ndarray] | None = None

    def train(self, mode: bool = True) -> WordCNN:
        """Set the mode, and invalidate the cached table."""
        self._cached_table = None
        return super().train(mode)

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_cached_table": None}

    def forward(self, batch: _Batch, offsets: torch.Tensor | None = None) -> torch.Tensor:
        """Compute logits.

        Args:
            batch: The word ids of each text.
            offsets: Added to the word vectors, with shape (texts, maximum length, vector size).

        Returns:
            One row per text.
        """
        features = (
            self.compute_features(batch)
            if offsets is None
            else self._convolve_vectors(batch, offsets)
        )
        return self.output(self.dropout(features))

    def _drop_words(self, ids: torch.Tensor) -> torch.Tensor:
        """Apply word dropout, which is what trains the vector for unknown words."""
        is_dropped = torch.rand(ids.shape, device=ids.device) < _WORD_DROPOUT_RATE
        return ids.masked_fill(is_dropped & (ids != PADDING_ID), UNKNOWN_ID)

    def _convolve_vectors(self, batch: _Batch, offsets: torch.Tensor) -> torch.Tensor:
        """Compute the features by convolution, because an offset makes each occurrence distinct."""
        device, length = self.vectors.device, offsets.shape[1]
        padded_ids = np.full((len(batch), length + 2 * _RADIUS), PADDING_ID)
        for row, word_ids in zip(padded_ids, batch, strict=True):
            row[_RADIUS : _RADIUS + len(word_ids)] = word_ids
        ids = torch.from_numpy(padded_ids).to(device)
        lengths = torch.tensor(list(map(len, batch)), device=device)[:, None, None]
        positions = torch.arange(length, device=device)
        inputs = nn.functional.embedding(
            self._drop_words(ids) if self.training else ids, self.vectors
        )
        offsets = offsets.mT * (positions < lengths)
        inputs = inputs.mT + nn.functional.pad(offsets, (_RADIUS, _RADIUS))
        kernels = self.taps.weight.view(_TAP_COUNT, FILTERS_PER_WIDTH, -1).split(FILTER_WIDTHS)
        sums = [
            torch.conv1d(inputs, kernel.permute(1, 2, 0)).narrow(2, _RADIUS - width // 2, length)
            for width, kernel in zip(FILTER_WIDTHS, kernels, strict=True)
        ]
        # An empty text has one window, of padding.
        masked = torch.cat(sums, 1).masked_fill(positions >= lengths.clamp(min=1), -torch.inf)
        return (masked.amax(2) + self.bias).relu()

    def compute_features(self, batch: _Batch) -> torch.Tensor:
        """Compute the maximum activation of each filter.

        Args:
            batch: The word ids of each text.

        Returns:
            One row per text.
        """
        return (self._sum_windows(batch).amax(1) + self.bias).relu()

    def compute_gradients(
        self, batch: _Batch, compute_loss: Callable[[torch.Tensor], torch.Tensor]
    ) -> torch.Tensor:
        """Differentiate a loss at each word's vector. Only a filter's top window contributes.

        Args:
            batch: The word ids of each text.
            compute_loss: A function from the logits to a scalar.

        Returns:
            The gradients, with shape (texts, maximum length, vector size).
        """
        with torch.no_grad():
            sums = self._sum_windows(batch)
        maxima, centers = sums.max(1)
        loss = compute_loss(self.output(self.dropout((maxima.requires_grad_() + self.bias).relu())))
        [filter_gradients] = torch.autograd.grad(loss, maxima)
        device, weight = sums.device, self.taps.weight.detach()
        last_indices = torch.tensor([max(0, len(ids) - 1) for ids in batch], device=device)
        padded_length = sums.shape[1] + 2 * _RADIUS
        starts = torch.arange(len(batch), device=device) * padded_length
        centers = centers.minimum(last_indices[:, None]) + starts[:, None]
        # One term per text and row of `weight`, which is added at the position that its tap read.
        filters = _FILTER_BY_ROW.to(device)
        positions = centers[:, filters] + _TAP_INDICES.repeat_interleave(FILTERS_PER_WIDTH).to(
            device
        )
        positions, order = positions.flatten().sort(stable=True)
        offsets = torch.searchsorted(
            positions, torch.arange(len(batch) * padded_length, device=device)
        )
        scales = filter_gradients[:, filters].flatten()[order]
        gradients = nn.functional.embedding_bag(
            order % len(weight), weight, offsets, mode="sum", per_sample_weights=scales
        )
        return gradients.view(len(batch), padded_length, -1)[:, _RADIUS:-_RADIUS]

    def _sum_windows(self, batch: _Batch) -> torch.Tensor:
        """Apply the filters without their bias, with shape (texts, maximum length, filters)."""
        device = self.vectors.device
        window_ids = _extract_windows(batch)
        windows = torch.from_numpy(window_ids).to(device)
        if self.training:
            ids, windows = windows.unique(return_inverse=True)
            table = self.taps(self.vectors[self._drop_words(ids)])
        else:
            table = self._fill_table(window_ids)

        # One bag per window and filter width, which contains the table rows of its taps.
        rows = windows[..., _TAP_INDICES] * _TAP_COUNT + torch.arange(_TAP_COUNT, device=device)
        window_offsets = torch.arange(0, rows.numel(), _TAP_COUNT, device=device)
        bag_offsets = window_offsets[:, None] + _FIRST_TAP_OFFSETS.to(device)
        sums = nn.functional.embedding_bag(
            rows.flatten(), table.view(-1, FILTERS_PER_WIDTH), bag_offsets.flatten(), mode="sum"
        )
        return sums.view(len(batch), -1, len(self.bias))

    def _fill_table(self, ids: np.ndarray) -> torch.Tensor:
        """Return the cached table, with valid rows for `ids`. Unwritten rows occupy no memory.

        Rows are computed in fixed blocks, so their rounding does not depend on earlier texts.
        """
        cached, vectors = self._cached_table, self.vectors
        if cached is None or cached[0].device != vectors.device:
            # A table that is allocated in inference mode could not be written outside it.
            with torch.inference_mode(False):
                table = vectors.new_empty(len(vectors), self.taps.out_features)
            cached = self._cached_table = table, np.zeros(len(vectors), dtype=bool)
        table, is_filled = cached
        with torch.no_grad():
            for block in np.unique(ids[~is_filled[ids]] // _WORDS_PER_BLOCK).tolist():
                rows = slice(block * _WORDS_PER_BLOCK, (block + 1) * _WORDS_PER_BLOCK)
                table[rows] = self.taps(vectors[rows])
                is_filled[rows] = True
        return table


def _extract_windows(batch: _Batch) -> np.ndarray:
    """Gather the ids around each word, with shape (texts, maximum length, maximum filter width).

    A shorter text repeats its last window, which max pooling ignores, so no mask is needed.
    """
    padding = [PADDING_ID] * (_RADIUS + 1)
    flat_ids = np.fromiter(chain(padding, *(chain(ids, padding) for ids in batch)), dtype=np.int64)
    lengths = np.array([len(ids) for ids in batch])
    starts = np.cumsum(lengths + len(padding)) - lengths
    last_indices = np.maximum(lengths - 1, 0)
    centers = starts[:, None] + np.minimum(np.arange(last_indices.max() + 1), last_indices[:, None])
    return flat_ids[centers[..., None] + np.arange(-_RADIUS, _RADIUS + 1)]


def _encode_chunk(id_by_word: Mapping[str, int], chunk: str) -> list[int]:
    return [id_by_word.get(word, UNKNOWN_ID) for word in split_lowercase_words(chunk)]


class CNNVictim(Classifier):
    """A `WordCNN` and its vocabulary.

    Args:
        model: The network, which is moved to the default device.
        vocabulary: The lowercase words, in the order of their ids after the reserved ones.
        label_names: The names of the classes, in order.
        name: The name in messages and reports.
    """

    model: WordCNN
    deterministic = True

    def __init__(
        self,
        model: WordCNN,
        vocabulary: Sequence[str],
        label_names: Sequence[str] | None,
        name: str = "Word-CNN",
    ) -> None:
        super().__init__(model.to(get_default_device()).eval(), name, label_names)
        self.class_count = model.output.out_features
        self._id_by_word = {
            word: word_id for word_id, word in enumerate(vocabulary, RESERVED_ID_COUNT)
        }
        # No word contains whitespace, so each whitespace-delimited chunk is tokenized once.
        self._ids_by_chunk = WordCache(partial(_encode_chunk, self._id_by_word))

    @classmethod
    def load(cls, directory: Path, label_names: Sequence[str] | None) -> CNNVictim:
        """Load a saved victim.

        Args:
            directory: A directory that `save` wrote.
            label_names: The names of the classes, in order.

        Returns:
            The victim, named after `directory`.

        Raises:
            InputError: If a file is missing or corrupt.
        """
        weights = read_tensors(directory / "weights.safetensors")
        # Initializing on the meta device would import SymPy, which takes longer.
        with torch.random.fork_rng(devices=[]):
            model = WordCNN(weights["vectors"], len(weights["output.bias"]))
        model.load_state_dict(weights, assign=True)
        vocabulary = read_json(directory / "vocabulary.json")
        return cls(copy_mapped_weights(model), vocabulary, label_names, str(directory))

    def save(self, directory: Path) -> None:
        """Save the weights and the vocabulary.

        Args:
            directory: An existing output directory.
        """
        save_file(self.model.state_dict(), directory / "weights.safetensors")
        write_json(directory / "vocabulary.json", list(self._id_by_word))

    def encode(self, texts: Sequence[Text]) -> list[list[int]]:
        """Convert texts to the input of `forward`.

        Args:
            texts: Strings, or tuples of strings for pairs.

        Returns:
            The word ids of each text.
        """
        encoded = []
        for text in texts:
            ids: list[int] = []
            for part in get_parts(text):
                ids += chain.from_iterable(map(self._ids_by_chunk.__getitem__, part.split()))
                ids.append(PADDING_ID)
            encoded.append(ids[:-1])
        return encoded

    def forward(self, batch: _Batch) -> torch.Tensor:
        """Compute differentiable logits.

        Args:
            batch: The result of `encode`.

        Returns:
            One row per text.
        """
        return self.model(batch)

    def _compute_logits(self, texts: list[Text]) -> Scores:
        return self._map_texts(self.forward, texts)

    def _compute_features(self, texts: list[Text]) -> Scores:
        return self._map_texts(self.model.compute_features, texts)

    def _map_texts(self, compute: Callable[[_Batch], torch.Tensor], texts: list[Text]) -> Scores:
        outputs = map_batches(compute, self.encode(texts), lambda ids: len(ids) + 1, _TOKEN_BUDGET)
        return outputs.double().numpy()
