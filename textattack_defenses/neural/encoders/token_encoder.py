"""A Hugging Face encoder as a function from tokens to their hidden states."""

from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import AutoModel

from textattack_defenses.neural import kernels, loading
from textattack_defenses.neural.batching import Tokens, pad_batch
from textattack_defenses.neural.inspection import select_inputs

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class TokenEncoder(torch.nn.Module):
    """A pretrained base model and its tokenizer, on the default device.

    Args:
        name: A hub name or a model directory.

    Raises:
        InputError: If the model or the tokenizer cannot be loaded.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        # Weights that a checkpoint lacks, such as an unused pooler, are initialized randomly.
        with torch.random.fork_rng(devices=[]):
            self.network = loading.load_model(AutoModel, name)[0].to(loading.get_default_device())
        self.tokenizer = loading.load_tokenizer(name)
        self.max_length = loading.get_max_length(self.network, self.tokenizer)
        self.eval()

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        return self.network.device

    def forward(self, batch: Sequence[Tokens]) -> torch.Tensor:
        """Compute the last hidden states.

        Args:
            batch: The tokenized texts.

        Returns:
            One row per token, with the texts concatenated.
        """
        if kernels.can_pack(self.network):
            return kernels.compute_hidden_states(self.network, batch)
        inputs = pad_batch(batch, self.tokenizer.pad_token_id or 0, self.device)
        outputs = self.network(**select_inputs(self.network, inputs))
        return outputs.last_hidden_state[inputs["attention_mask"].bool()]

    def save(self, directory: Path) -> None:
        """Save the model and the tokenizer in the Hugging Face format.

        Args:
            directory: The output directory.
        """
        with loading.silence_transformers():
            self.network.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)
