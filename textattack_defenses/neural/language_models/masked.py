"""The words that a masked language model predicts at each position of a text."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import batched

import torch
from transformers import AutoModelForMaskedLM

from textattack_defenses.errors import InputError
from textattack_defenses.neural import batching, loading
from textattack_defenses.neural.host_kernels import HostKernels

MASKED_LANGUAGE_MODEL = "google-bert/bert-base-uncased"

_PASSAGE_LENGTH = 126
_MAX_TOKENS_PER_WORD = 8
# The number of tokens on each side of a masked word. Each such word costs a forward pass.
_MASK_CONTEXT_LENGTH = 12


class MaskedLanguageModel:
    """A masked language model on the default device. It is pickled by name.

    Args:
        name: A hub name or a model directory.

    Raises:
        InputError: If the model cannot be loaded, or has no trained prediction head or mask token.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        with torch.random.fork_rng(devices=[]):
            network, missing_keys = loading.load_model(AutoModelForMaskedLM, name)
        self.tokenizer = tokenizer = loading.load_tokenizer(name)
        if missing_keys or tokenizer.mask_token_id is None:
            cause = f"weights for {missing_keys[0]}" if missing_keys else "mask token"
            raise InputError(f"{name} is not a masked language model: it has no {cause}.")
        self.network = network.to(loading.get_default_device()).eval()
        self._passage_length = min(_PASSAGE_LENGTH, loading.get_max_length(network, tokenizer) - 2)
        self._words = self._list_whole_words()
        self._word_ids = torch.tensor(list(self._words), device=self.network.device)

    def __reduce__(self) -> tuple[Callable[[str], MaskedLanguageModel], tuple[str]]:
        return load_masked_language_model, (self.name,)

    def _list_whole_words(self) -> dict[int, str]:
        """Map the id of each token that is an alphabetic word on its own to that word."""
        tokens = self.tokenizer.convert_ids_to_tokens(range(len(self.tokenizer)))
        # The prefixes by which byte-level BPE and SentencePiece mark the start of a word.
        words = [token.lstrip("\u0120\u2581") for token in filter(None, tokens)]
        words = [word for word in dict.fromkeys(words) if word.isalpha() and len(word) > 1]
        pairs = zip(batching.tokenize_words(self.tokenizer, words), words, strict=True)
        unknown_ids = [self.tokenizer.unk_token_id]
        return {ids[0]: word for ids, word in pairs if len(ids) == 1 and ids != unknown_ids}

    def predict_words(
        self, pieces: Sequence[str], indices: Sequence[int], count: int
    ) -> dict[int, list[str]]:
        """Predict the most probable single-token words at some positions of a text.

        As in BERT-Attack, a word of one token is not masked, so its predictions resemble it. A word
        of several tokens is replaced by one mask.

        Args:
            pieces: The text's words and the punctuation between them, in order.
            indices: The items of `pieces` to predict.
            count: The number of words per position.

        Returns:
            The words for each index, by decreasing probability.
        """
        ids_per_piece = batching.tokenize_words(self.tokenizer, pieces, _MAX_TOKENS_PER_WORD)
        tokens = [(index, token) for index, ids in enumerate(ids_per_piece) for token in ids]
        # Each input is a list of (piece index, token id). The model predicts at `targets`.
        whole_words = {index for index in indices if len(ids_per_piece[index]) == 1}
        passages = batched(tokens, self._passage_length, strict=False)
        inputs = [(list(passage), whole_words) for passage in passages]
        radius = min(_MASK_CONTEXT_LENGTH, (self._passage_length - 1) // 2)
        for index in (index for index in indices if len(ids_per_piece[index]) > 1):
            start = tokens.index((index, ids_per_piece[index][0]))
            end, mask = start + len(ids_per_piece[index]), (index, self.tokenizer.mask_token_id)
            window = [*tokens[max(0, start - radius) : start], mask, *tokens[end : end + radius]]
            inputs.append((window, {index}))

        predicted_indices, top_ids = [], []
        for passage, targets in inputs:
            if rows := [row for row, (index, _) in enumerate(passage) if index in targets]:
                predicted_indices += [passage[row][0] for row in rows]
                top_ids.append(self._predict_tokens([token for _, token in passage], rows, count))
        id_lists = torch.cat(top_ids).tolist() if top_ids else []
        word_lists = ([self._words[token] for token in ids] for ids in id_lists)
        return dict(zip(predicted_indices, word_lists, strict=True))

    def _predict_tokens(self, token_ids: list[int], rows: list[int], count: int) -> torch.Tensor:
        """Return the ids of the top `count` whole words at each of `rows`, on the device."""
        tokenizer, device = self.tokenizer, self.network.device
        prefix = [] if tokenizer.cls_token_id is None else [tokenizer.cls_token_id]
        suffix = [] if tokenizer.sep_token_id is None else [tokenizer.sep_token_id]
        with torch.inference_mode(), HostKernels():
            inputs = torch.tensor([[*prefix, *token_ids, *suffix]], device=device)
            logits = self.network(input_ids=inputs).logits[0, [row + len(prefix) for row in rows]]
            top = logits[:, self._word_ids].topk(min(count, len(self._word_ids)))
            return self._word_ids[top.indices]


@cache
def load_masked_language_model(name: str) -> MaskedLanguageModel:
    """Load a masked language model once per process.

    Args:
        name: A hub name or a model directory.

    Returns:
        The cached model.

    Raises:
        InputError: If the model cannot be loaded, or is not a masked language model.
    """
    return MaskedLanguageModel(name)
