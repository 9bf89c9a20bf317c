"""Word substitutions that are chosen by one gradient per batch, with no search."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from textattack_defenses.seeds import create_generator
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.words import TokenizedText
from textattack_defenses.training.candidates import CandidateSource
from textattack_defenses.training.model import TrainableModel

# Bounds the table's memory. A word with more candidates keeps a random sample.
_MAX_CANDIDATE_COUNT = 100
# How many tokens, such as punctuation, may separate two consecutive words.
_MAX_GAP = 8


class _WordEntry(NamedTuple):
    token_ids: list[int]
    #: The word's candidates, as a range of the table's rows.
    start: int
    size: int


class _Position(NamedTuple):
    text_index: int
    word_index: int
    first_token: int
    token_count: int
    start: int
    size: int


class _GrowingArray:
    """An integer array with amortized constant-time appends."""

    def __init__(self) -> None:
        self.values, self.size = np.zeros(1024, np.int32), 0

    def extend(self, values: Sequence[int]) -> None:
        end = self.size + len(values)
        if end > len(self.values):
            self.values = np.resize(self.values, 2 * end)
        self.values[self.size : end], self.size = values, end


def _expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + length)` for each pair."""
    return np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)


class GradientSubstituter:
    """Ranks each substitution by its first-order effect on the margin, and applies the best.

    A word's embedding is the mean of its tokens', and its gradient is the sum of theirs. The
    unknown word is a candidate for every word that has any. Candidates are tokenized on first use.

    Args:
        model: The model in training.
        source: The candidates.
    """

    def __init__(self, model: TrainableModel, source: CandidateSource) -> None:
        self._model, self._source = model, source
        self._entries: dict[str, _WordEntry] = {}
        # Each distinct string has an id, and a range of `_token_ids`.
        self._string_ids: dict[str, int] = {}
        self._strings: list[str] = []
        self._token_ids, self._token_starts = _GrowingArray(), _GrowingArray()
        self._token_starts.extend([0])
        #: String ids: for each word, the word itself, the unknown word and its candidates.
        self._rows = _GrowingArray()

    def substitute_words(
        self, texts: Sequence[Text], labels: Tensor, rate: float, candidate_count: int
    ) -> list[Text]:
        """Perturb a batch. The gradients of the model's weights do not change.

        Args:
            texts: The batch.
            labels: The class index of each text, on the model's device.
            rate: The fraction of a text's words that may change, rounded down but at least one.
            candidate_count: How many candidates are sampled for each word, with replacement.

        Returns:
            The perturbed texts.
        """
        model, tokenized = self._model, list(map(TokenizedText, texts))
        self._add_words(chain.from_iterable(text.words for text in tokenized))
        batch = model.encode(texts)
        positions = [
            position
            for index, (text, encoded) in enumerate(zip(tokenized, batch, strict=True))
            for position in self._align_words(index, text.words, model.get_token_ids(encoded))
        ]
        if not positions:
            return list(texts)
        gradients = model.compute_gradients(batch, partial(_sum_margins, labels))

        columns = (
            np.fromiter(chain.from_iterable(positions), np.int64).reshape(len(positions), -1).T
        )
        text_indices, word_indices, first_tokens, token_counts, starts, sizes = columns
        draws = model.generator.integers(sizes[:, None], size=(len(sizes), candidate_count))
        rows = np.column_stack([starts - 2, starts - 1, starts[:, None] + draws])
        string_ids = self._rows.values[rows]
        length = gradients.shape[1]
        token_indices = _expand_ranges(text_indices * length + first_tokens, token_counts)
        word_gradients = _sum_rows(gradients.flatten(0, 1), token_indices, token_counts)
        products = self._compute_products(string_ids, word_gradients)
        gains = products[:, 1:] - products[:, :1]

        best_ids = np.take_along_axis(string_ids[:, 1:], gains.argmax(1)[:, None], 1)[:, 0]
        best_gains, words = gains.max(1), [text.words.copy() for text in tokenized]
        order = np.lexsort((-best_gains, text_indices))
        ranks = np.arange(len(order)) - text_indices.searchsorted(text_indices)
        limits = np.maximum(1, (rate * np.array(list(map(len, words))) + 1e-9).astype(int))
        chosen = order[(ranks < limits[text_indices]) & (best_gains[order] > 0)]
        edits = np.column_stack([text_indices, word_indices, best_ids])[chosen]
        for text_index, word_index, string_id in edits.tolist():
            words[text_index][word_index] = self._strings[string_id]
        return list(map(TokenizedText.join_words, tokenized, words, strict=True))

    def _compute_products(self, string_ids: np.ndarray, word_gradients: Tensor) -> np.ndarray:
        """Multiply each string's mean embedding by the gradient in the same row."""
        starts = self._token_starts.values[string_ids]
        counts = self._token_starts.values[string_ids + 1] - starts
        token_ids = self._token_ids.values[_expand_ranges(starts.ravel(), counts.ravel())]
        # The gradient of a bag's weights is these products, and needs no copy of the embeddings.
        weights = word_gradients.new_zeros(len(token_ids), requires_grad=True)
        bags = _sum_rows(self._model.embeddings.detach(), token_ids, counts.sum(1), weights)
        [products] = torch.autograd.grad(bags, weights, word_gradients)
        string_indices = np.arange(counts.size).repeat(counts.ravel())
        sums = np.bincount(string_indices, products.cpu().numpy(), counts.size)
        return sums.reshape(counts.shape) / np.maximum(counts, 1)

    def _align_words(self, index: int, words: list[str], ids: list[int]) -> Iterator[_Position]:
        """Locate the tokens of each word that has candidates. A truncated word has none."""
        cursor, gap = 0, _MAX_GAP
        for word_index, word in enumerate(words):
            token_ids, start, size = self._entries[word]
            token_count = len(token_ids)
            for first in range(cursor, min(cursor + gap, len(ids))):
                if token_count and ids[first : first + token_count] == token_ids:
                    cursor, gap = first + token_count, _MAX_GAP
                    if size:
                        yield _Position(index, word_index, first, token_count, start, size)
                    break
            else:
                # Without a preceding space, a byte-level tokenizer splits a word differently.
                gap += _MAX_GAP

    def _add_words(self, words: Iterable[str]) -> None:
        new_words = sorted(set(words).difference(self._entries))
        rows = [
            [word, self._model.unknown_word, *self._list_candidates(word)] for word in new_words
        ]
        strings = [
            string for string in dict.fromkeys(chain(*rows)) if string not in self._string_ids
        ]
        tokenized = self._model.tokenize_words(strings)
        self._string_ids.update((string, i) for i, string in enumerate(strings, len(self._strings)))
        self._strings += strings
        ends = self._token_ids.size + np.cumsum(list(map(len, tokenized)))
        self._token_starts.extend(ends.tolist())
        self._token_ids.extend(list(chain.from_iterable(tokenized)))
        for word, row in zip(new_words, rows, strict=True):
            string_id = self._string_ids[word]
            token_ids = self._token_ids.values[slice(*self._token_starts.values[string_id:][:2])]
            self._entries[word] = _WordEntry(token_ids.tolist(), self._rows.size + 2, len(row) - 2)
            self._rows.extend([self._string_ids[string] for string in row])

    def _list_candidates(self, word: str) -> Sequence[str]:
        candidates = self._source.get_candidates(word)
        if len(candidates) <= _MAX_CANDIDATE_COUNT:
            return candidates
        order = create_generator("candidates", word).permutation(len(candidates))
        return [candidates[index] for index in order[:_MAX_CANDIDATE_COUNT].tolist()]


def _sum_margins(labels: Tensor, logits: Tensor) -> Tensor:
    """Sum the log-odds of an error. Unlike the cross-entropy, they never saturate."""
    other_logits = logits.scatter(1, labels[:, None], -torch.inf)
    return other_logits.logsumexp(1).sum() - logits.gather(1, labels[:, None]).sum()


def _sum_rows(
    matrix: Tensor, indices: np.ndarray, counts: np.ndarray, weights: Tensor | None = None
) -> Tensor:
    """Sum the rows at `indices`, in consecutive groups of the sizes `counts`."""
    rows, offsets = (
        torch.as_tensor(array, dtype=torch.long, device=matrix.device)
        for array in (indices, counts.cumsum() - counts)
    )
    return torch.nn.functional.embedding_bag(
        rows, matrix, offsets, mode="sum", per_sample_weights=weights
    )
