"""`TrainableModel`: the view of a neural victim that a training objective receives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, override

import numpy as np
import torch
from torch import Tensor

from textattack_defenses.data.examples import Examples
from textattack_defenses.neural import batching
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.backends.word_cnn import CNNVictim

if TYPE_CHECKING:
    from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim

type NeuralVictim = CNNVictim | HuggingFaceVictim
#: One text as its victim's `encode` returns it.
type EncodedText = Any


class TrainableModel(ABC):
    """A Word-CNN or a Hugging Face classifier in training. Calling it on texts gives logits.

    Args:
        victim: The victim, whose weights the optimizer updates.
        examples: The training examples.
        generator: The source of an objective's randomness. Checkpoints restore it, and torch's.

    Attributes:
        module: The network.
        embeddings: Its token embedding matrix.
        unknown_word: A word that is outside its vocabulary.
        cache: Storage for an objective's derived data, which lasts for this training run.
    """

    embeddings: Tensor
    unknown_word: str

    def __init__(
        self, victim: NeuralVictim, examples: Examples, generator: np.random.Generator
    ) -> None:
        self.victim = victim
        self.module: torch.nn.Module = victim.model
        self.examples = examples
        self.generator = generator
        self.cache: dict[Hashable, Any] = {}

    def __call__(self, texts: Sequence[Text]) -> Tensor:
        """Compute differentiable float32 logits, with one row per text."""
        return self.forward(self.encode(texts))

    def encode(self, texts: Sequence[Text]) -> list[EncodedText]:
        """Tokenize texts, for several calls of `forward`."""
        return self.victim.encode(texts)

    def forward(self, batch: Sequence[EncodedText], offsets: Tensor | None = None) -> Tensor:
        """Compute differentiable float32 logits.

        Args:
            batch: The result of `encode`.
            offsets: Added to the token embeddings, with the shape of `create_offsets(batch)`.

        Returns:
            One row per text, and one column per class. An operating point is not applied.
        """
        logits = self._compute_logits(batch, offsets).float()
        if selection := self.victim.label_selection:
            log_odds = logits.new_tensor(selection.thresholds).logit()
            label_logits = logits[:, -len(selection.label_names) :]
            logits = (label_logits[:, selection.indices] - log_odds).amax(1, keepdim=True)
        return torch.nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits

    def create_offsets(self, batch: Sequence[EncodedText]) -> Tensor:
        """Create zeros of shape (texts, maximum token count, embedding size)."""
        length = max(1, *(len(self.get_token_ids(encoded)) for encoded in batch))
        return self.embeddings.new_zeros(len(batch), length, self.embeddings.shape[1])

    def compute_gradients(
        self, batch: Sequence[EncodedText], compute_loss: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Differentiate a loss at the token embeddings. The weights' gradients do not change.

        Args:
            batch: The result of `encode`.
            compute_loss: A function from the logits to a scalar.

        Returns:
            The gradients, with the shape of `create_offsets(batch)`, and undefined at padding.
        """
        offsets = self.create_offsets(batch).requires_grad_()
        return torch.autograd.grad(compute_loss(self.forward(batch, offsets)), offsets)[0]

    @abstractmethod
    def get_token_ids(self, encoded: EncodedText) -> list[int]:
        """Get the rows of `embeddings` that an encoded text uses, in order."""

    @abstractmethod
    def tokenize_words(self, words: Sequence[str]) -> list[list[int]]:
        """Get the token ids that each word has inside a sentence."""

    @abstractmethod
    def _compute_logits(self, batch: Sequence[EncodedText], offsets: Tensor | None) -> Tensor: ...


class _TrainableCNN(TrainableModel):
    unknown_word = "0unknown0word0"

    def __init__(
        self, victim: CNNVictim, examples: Examples, generator: np.random.Generator
    ) -> None:
        super().__init__(victim, examples, generator)
        self._network, self.embeddings = victim.model, victim.model.vectors

    @override
    def compute_gradients(
        self, batch: Sequence[EncodedText], compute_loss: Callable[[Tensor], Tensor]
    ) -> Tensor:
        return self._network.compute_gradients(batch, compute_loss)

    @override
    def get_token_ids(self, encoded: EncodedText) -> list[int]:
        return encoded

    @override
    def tokenize_words(self, words: Sequence[str]) -> list[list[int]]:
        return self.encode(words)

    @override
    def _compute_logits(self, batch: Sequence[EncodedText], offsets: Tensor | None) -> Tensor:
        return self.module(batch, offsets)


class _TrainableEncoder(TrainableModel):
    def __init__(
        self,
        victim: HuggingFaceVictim,
        examples: Examples,
        generator: np.random.Generator,
        mixed_precision: bool,
    ) -> None:
        super().__init__(victim, examples, generator)
        self._network, self._tokenizer = victim.model, victim.tokenizer
        self.embeddings = victim.model.get_input_embeddings().weight
        self.unknown_word = victim.tokenizer.unk_token or ""
        # BART and T5 have several modules that share the matrix.
        self._embedding_modules = [
            module
            for module in self.module.modules()
            if getattr(module, "weight", None) is self.embeddings
        ]
        # Unlike float16, bfloat16 needs no loss scaling, so an objective may call `backward`.
        self._uses_autocast = (
            mixed_precision
            and self.embeddings.is_cuda
            and torch.cuda.is_bf16_supported(including_emulation=False)
        )

    @override
    def get_token_ids(self, encoded: EncodedText) -> list[int]:
        return list(encoded["input_ids"])

    @override
    def tokenize_words(self, words: Sequence[str]) -> list[list[int]]:
        return batching.tokenize_words(self._tokenizer, words)

    @override
    def _compute_logits(self, batch: Sequence[EncodedText], offsets: Tensor | None) -> Tensor:
        # Deferred, because it imports transformers, which a Word-CNN does not need.
        from textattack_defenses.neural import inspection

        device = self.embeddings.device
        with torch.autocast(device.type, torch.bfloat16, enabled=self._uses_autocast):
            if offsets is None:
                return self.victim.forward(batch)
            if inspection.is_padding_invariant(self._network):
                # With a hook, the victim's `forward` would make one call per distinct length.
                inputs = batching.pad_batch(batch, self._network.config.pad_token_id, device)
                with self._add_offsets(offsets):
                    return self._network(**inspection.select_inputs(self._network, inputs)).logits
            rows = []
            for encoded, text_offsets in zip(batch, offsets, strict=True):
                with self._add_offsets(text_offsets[None, : len(encoded["input_ids"])]):
                    rows.append(self.victim.forward([encoded]))
            return torch.cat(rows)

    def _add_offsets(self, offsets: Tensor) -> ExitStack:
        hooks, hook = ExitStack(), partial(_add_once, [offsets])
        for module in self._embedding_modules:
            hooks.enter_context(module.register_forward_hook(hook))
        return hooks


def _add_once(pending: list[Tensor], _module: object, _inputs: object, output: Tensor) -> Tensor:
    """Add offsets to the first embedding lookup only. A later one is a decoder's."""
    if not pending:
        return output
    offsets = pending.pop().flatten(0, 1)
    # For one text, XLNet puts the sequence axis first, and Longformer pads that axis.
    padding = (0, 0, 0, output.shape[:2].numel() - len(offsets))
    return output + torch.nn.functional.pad(offsets, padding).view_as(output)


def build_trainable_model(
    victim: NeuralVictim,
    examples: Examples,
    generator: np.random.Generator,
    mixed_precision: bool = True,
) -> TrainableModel:
    """Wrap a victim for an objective.

    Args:
        victim: A Word-CNN or a Hugging Face classifier.
        examples: The training examples.
        generator: The source of an objective's randomness.
        mixed_precision: Whether an encoder computes in bfloat16 on a GPU that supports it.

    Returns:
        The view.
    """
    if isinstance(victim, CNNVictim):
        return _TrainableCNN(victim, examples, generator)
    return _TrainableEncoder(victim, examples, generator, mixed_precision)
