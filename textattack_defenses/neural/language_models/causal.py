"""Log-probabilities of candidate words under a causal language model."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import accumulate, batched, chain

import numpy as np
import torch
from numpy.typing import ArrayLike
from transformers import AutoModelForCausalLM

from textattack_defenses.neural.batching import tokenize_words
from textattack_defenses.neural.host_kernels import HostKernels
from textattack_defenses.neural.loading import get_default_device, load_model, load_tokenizer

SMALL_LANGUAGE_MODEL = "distilbert/distilgpt2"

_PASSAGE_WORD_COUNT = 32
_CONTEXT_WORD_COUNT = 8
_MAX_TOKENS_PER_WORD = 8


class LanguageModel:
    """A causal language model on the default device. It is pickled by name.

    Args:
        name: A hub name or a model directory.

    Raises:
        InputError: If the model or the tokenizer cannot be loaded.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.network = load_model(AutoModelForCausalLM, name)[0].to(get_default_device()).eval()
        self.tokenizer = load_tokenizer(name)

    def __reduce__(self) -> tuple[Callable[[str], LanguageModel], tuple[str]]:
        return load_language_model, (self.name,)

    def compute_log_probabilities(
        self, words: Sequence[str], candidates: Mapping[int, Sequence[str]]
    ) -> dict[int, list[float]]:
        """Compute the log-probability of each candidate, conditioned on the preceding words.

        The text is split into passages, so the context of a position is 8 to 40 words.

        Args:
            words: The words of the text.
            candidates: The replacement words, by position in `words`.

        Returns:
            For each position that has candidates, one value per candidate.
        """
        passage_scores, scored_positions = [], []
        for positions in batched(range(len(words)), _PASSAGE_WORD_COUNT, strict=False):
            start = max(0, positions[0] - _CONTEXT_WORD_COUNT)
            passage_candidates = {i - start: candidates[i] for i in positions if candidates.get(i)}
            if passage_candidates:
                context = words[start : start + max(passage_candidates)]
                passage_scores.append(self._score_passage(context, passage_candidates))
                scored_positions += [start + offset for offset in passage_candidates]
        # This is the only synchronization with the device.
        scores = iter(torch.cat(passage_scores).tolist() if passage_scores else [])
        return {i: [next(scores) for _ in candidates[i]] for i in scored_positions}

    def _score_passage(
        self, words: Sequence[str], candidates: Mapping[int, Sequence[str]]
    ) -> torch.Tensor:
        """Score all candidates in one forward pass over a prefix tree of their tokens."""
        positions = [position for position, row in candidates.items() for _ in row]
        all_words = [*words, *chain.from_iterable(candidates.values())]
        ids_per_word = tokenize_words(self.tokenizer, all_words, _MAX_TOKENS_PER_WORD)
        context_ids = [[self.tokenizer.bos_token_id or 0], *ids_per_word[: len(words)]]
        token_ids = list(chain.from_iterable(context_ids))
        parents = list(range(-1, len(token_ids) - 1))
        end_offsets = list(accumulate(map(len, context_ids)))
        children: dict[tuple[int, int], int] = {}
        # For each token of each candidate: the predicting node and the id. -1 pads a candidate.
        max_length = max(1, *map(len, ids_per_word[len(words) :]))
        predictions = np.full((2, len(positions), max_length), -1)
        for index, ids in enumerate(ids_per_word[len(words) :]):
            node = end_offsets[positions[index]] - 1
            for token_count, token_id in enumerate(ids, 1):
                predictions[:, index, token_count - 1] = node, token_id
                if token_count < len(ids):
                    if (node, token_id) not in children:
                        children[node, token_id] = len(token_ids)
                        token_ids.append(token_id)
                        parents.append(node)
                    node = children[node, token_id]

        is_token = predictions[0] >= 0
        nodes, rows = np.unique(
            np.where(is_token, predictions[0], predictions[0].max()), return_inverse=True
        )
        log_probabilities = self._predict_next_tokens(token_ids, parents, nodes)
        token_scores = log_probabilities[self._to_device(rows), self._to_device(predictions[1])]
        return token_scores.where(self._to_device(is_token), 0).sum(1)

    def _to_device(self, values: ArrayLike) -> torch.Tensor:
        # A blocking copy would wait for the previous passage.
        return torch.as_tensor(values).to(self.network.device, non_blocking=True)

    def _predict_next_tokens(
        self, token_ids: list[int], parents: list[int], nodes: ArrayLike
    ) -> torch.Tensor:
        """Compute log-probabilities at `nodes`. A node attends to itself and its ancestors."""
        is_visible = np.eye(len(token_ids), dtype=bool)
        for node, parent in enumerate(parents[1:], 1):
            is_visible[node] |= is_visible[parent]
        mask = np.where(is_visible, np.float32(0), np.finfo(np.float32).min)
        with torch.inference_mode(), HostKernels():
            states = self.network.base_model(
                input_ids=self._to_device([token_ids]),
                position_ids=self._to_device(is_visible.sum(1) - 1)[None],
                attention_mask=self._to_device(mask)[None, None],
                use_cache=False,
            ).last_hidden_state[0, self._to_device(nodes)]
            return self.network.get_output_embeddings()(states).log_softmax(-1)


@cache
def load_language_model(name: str) -> LanguageModel:
    """Load a causal language model once per process.

    Args:
        name: A hub name or a model directory.

    Returns:
        The cached model.

    Raises:
        InputError: If the model or the tokenizer cannot be loaded.
    """
    return LanguageModel(name)
