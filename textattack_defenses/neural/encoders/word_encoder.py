"""An encoder with a linear head, which maps a sequence of words to one output vector per word."""

from collections.abc import Sequence
from itertools import accumulate, chain
from pathlib import Path

import torch
from safetensors.torch import save_file

from textattack_defenses.errors import InputError
from textattack_defenses.neural import batching
from textattack_defenses.neural.encoders.token_encoder import TokenEncoder
from textattack_defenses.storage import read_tensors

#: The input words. `None` is encoded as the mask token.
Passage = Sequence[str | None]

_MAX_TOKENS_PER_WORD = 6
_HEAD_FILENAME = "head.safetensors"


class WordEncoder(torch.nn.Module):
    """A pretrained encoder with frozen input embeddings and a randomly initialized head.

    Args:
        encoder: A hub name or a model directory.
        output_size: The size of each word's output vector.

    Raises:
        InputError: If `encoder` cannot be loaded or has no mask token.
    """

    def __init__(self, encoder: str, output_size: int) -> None:
        super().__init__()
        self.encoder = TokenEncoder(encoder)
        if self.encoder.tokenizer.mask_token_id is None:
            raise InputError(f"{encoder} has no mask token. Choose an encoder such as BERT.")
        # Most rows of this large table get no gradient in a short training run.
        self.encoder.network.get_input_embeddings().requires_grad_(False)
        hidden_size = self.encoder.network.config.hidden_size
        self.head = torch.nn.Linear(hidden_size, output_size, device=self.encoder.device)
        self.eval()

    @property
    def max_passage_length(self) -> int:
        """The maximum word count that is guaranteed to fit in the encoder's `max_length`."""
        return (self.encoder.max_length - 2) // _MAX_TOKENS_PER_WORD

    def forward(self, passages: Sequence[Passage]) -> list[torch.Tensor]:
        """Apply the head to the hidden state of each word's first token.

        Args:
            passages: The word sequences.

        Returns:
            For each passage, one row per word.
        """
        ids_by_word = self._tokenize_words(passages)
        start_id, end_id = batching.run_tokenizer(self.encoder.tokenizer, [""])["input_ids"][0]
        ids = [[start_id, *chain(*map(ids_by_word.__getitem__, row)), end_id] for row in passages]
        token_budget = batching.get_token_budget(self.encoder.device)
        outputs: dict[int, torch.Tensor] = {}
        for indices in batching.batch_by_length(list(map(len, ids)), token_budget):
            states = self.encoder([{"input_ids": ids[index]} for index in indices])
            first_tokens: list[int] = []
            offset = 0
            for index in indices:
                lengths = [len(ids_by_word[word]) for word in passages[index]]
                first_tokens += accumulate(lengths[:-1], initial=offset + 1)
                offset += len(ids[index])
            # A list index is copied to the device, so there is one per batch, not per passage.
            word_outputs = self.head(states)[first_tokens]
            word_counts = [len(passages[index]) for index in indices]
            outputs.update(zip(indices, word_outputs.split(word_counts), strict=True))
        return [outputs[index] for index in range(len(passages))]

    def _tokenize_words(self, passages: Sequence[Passage]) -> dict[str | None, list[int]]:
        tokenizer = self.encoder.tokenizer
        words = list({word: None for passage in passages for word in passage if word})
        encoded = batching.tokenize_words(tokenizer, words, _MAX_TOKENS_PER_WORD)
        ids_per_word = (ids or [tokenizer.unk_token_id] for ids in encoded)
        return {None: [tokenizer.mask_token_id]} | dict(zip(words, ids_per_word, strict=True))

    def save(self, directory: Path) -> None:
        """Save the encoder and the head.

        Args:
            directory: The output directory.
        """
        self.encoder.save(directory)
        save_file(self.head.state_dict(), directory / _HEAD_FILENAME)

    @classmethod
    def load(cls, directory: Path) -> WordEncoder:
        """Load a saved model without advancing torch's global generators.

        Args:
            directory: A directory that `save` wrote.

        Returns:
            The model.

        Raises:
            InputError: If a file is missing or corrupt.
        """
        head_weights = read_tensors(directory / _HEAD_FILENAME)
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            model = cls(str(directory), len(head_weights["bias"]))
        model.head.load_state_dict(head_weights)
        return model
