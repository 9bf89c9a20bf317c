"""Sentence encoders, which map texts to unit vectors whose dot products are cosine similarities."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from textattack_defenses.errors import MissingResourceError, summarize_exception
from textattack_defenses.neural.batching import get_token_budget, map_batches, run_tokenizer
from textattack_defenses.neural.encoders.token_encoder import TokenEncoder
from textattack_defenses.neural.host_kernels import HostKernels

Vectors = NDArray[np.float32]

UNIVERSAL_ENCODER = "universal-sentence-encoder"
_UNIVERSAL_ENCODER_URL = "https://tfhub.dev/google/universal-sentence-encoder/4"
# The maximum length on which all-MiniLM-L6-v2 was trained.
_MAX_PASSAGE_LENGTH = 256


class SentenceEncoder(ABC):
    """A function from texts to unit vectors. It is pickled by name.

    Args:
        name: The name from which `load_sentence_encoder` loads it.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """Embed texts. Duplicates are computed once.

        Args:
            texts: The texts.

        Returns:
            One unit vector per text.
        """
        row_by_text: dict[str, int] = {}
        rows = [row_by_text.setdefault(text, len(row_by_text)) for text in texts]
        vectors = self._embed_texts(list(row_by_text))
        return (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))[rows]

    @abstractmethod
    def _embed_texts(self, texts: list[str]) -> Vectors: ...

    def __reduce__(self) -> tuple[Callable[[str], SentenceEncoder], tuple[str]]:
        return load_sentence_encoder, (self.name,)


class MeanPoolingEncoder(SentenceEncoder):
    """The mean hidden state of all of a text's tokens. A long text is split into passages.

    Args:
        name: A hub name or a model directory.

    Raises:
        InputError: If the model or the tokenizer cannot be loaded.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.encoder = TokenEncoder(name)

    def _embed_texts(self, texts: list[str]) -> Vectors:
        encoded = run_tokenizer(
            self.encoder.tokenizer,
            texts,
            truncation=True,
            max_length=min(self.encoder.max_length, _MAX_PASSAGE_LENGTH),
            return_overflowing_tokens=True,
        )
        token_budget = get_token_budget(self.encoder.device)
        with HostKernels():
            sums = map_batches(self._sum_hidden_states, encoded["input_ids"], len, token_budget)
        text_indices = torch.tensor(encoded["overflow_to_sample_mapping"])
        return torch.zeros(len(texts), sums.shape[1]).index_add_(0, text_indices, sums).numpy()

    def _sum_hidden_states(self, passages: list[list[int]]) -> torch.Tensor:
        states = self.encoder([{"input_ids": ids} for ids in passages])
        return torch.stack([rows.sum(0) for rows in states.split(list(map(len, passages)))])


class UniversalEncoder(SentenceEncoder):
    """Google's Universal Sentence Encoder, or the SavedModel at `TD_USE_PATH`."""

    @cached_property
    def _model(self) -> Callable[[list[str]], Any]:
        try:
            import tensorflow_hub
        except ImportError as error:
            raise MissingResourceError(
                f"The Universal Sentence Encoder needs TensorFlow ({summarize_exception(error)}). "
                "Install this package's `use` extra, or pass `resources='portable'`."
            ) from error
        handle = os.environ.get("TD_USE_PATH", _UNIVERSAL_ENCODER_URL)
        try:
            return tensorflow_hub.load(handle)
        except (OSError, ValueError) as error:
            raise MissingResourceError(
                f"Cannot load the Universal Sentence Encoder from {handle} "
                f"({summarize_exception(error)}). Extract a copy, and set TD_USE_PATH to its path."
            ) from error

    def _embed_texts(self, texts: list[str]) -> Vectors:
        outputs = self._model(texts)
        # Version 3, which TextAttack downloads, wraps its output in a dictionary.
        return (outputs["outputs"] if isinstance(outputs, dict) else outputs).numpy()


@cache
def load_sentence_encoder(name: str) -> SentenceEncoder:
    """Load a sentence encoder once per process.

    Args:
        name: `"universal-sentence-encoder"`, or a Hugging Face encoder's hub name or directory.

    Returns:
        The cached encoder.

    Raises:
        InputError: If the model cannot be loaded, or needs TensorFlow and that is not installed.
    """
    encoder = UniversalEncoder(name) if name == UNIVERSAL_ENCODER else MeanPoolingEncoder(name)
    # A missing resource must raise now, not at the first example of a run.
    encoder(["a"])
    return encoder
