"""Importing TextAttack's `ModelWrapper` imports all of TextAttack and flair, which takes seconds.

Scoring needs neither. So models derive from a class with the same members, which is registered as
a virtual subclass of `ModelWrapper` as soon as both are imported.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from textattack_defenses.text.pairs import Text

MODEL_WRAPPER_MODULE = "textattack.models.wrappers.model_wrapper"
_SUBWORD_MARKERS = ("##", "Ġ", "__")


class VirtualModelWrapper(ABC):
    """The members that TextAttack calls on a `ModelWrapper`."""

    @abstractmethod
    def __call__(self, text_input_list: Iterable[Text]) -> object:
        """Score texts."""

    def get_grad(self, text_input: Text) -> Any:
        """Compute the gradient of the loss with respect to the input embeddings.

        Args:
            text_input: One text.

        Returns:
            A dictionary with the keys "ids" and "gradient".

        Raises:
            NotImplementedError: If the model has no gradients.
        """
        raise NotImplementedError(f"{type(self).__name__} has no gradients.")

    def _tokenize(self, inputs: Sequence[Text]) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no tokenizer.")

    def tokenize(self, inputs: Sequence[Text], strip_prefix: bool = False) -> list[list[str]]:
        """Split texts into the model's tokens.

        Args:
            inputs: The texts.
            strip_prefix: Whether to remove subword markers, such as BERT's "##".

        Returns:
            The tokens of each text.

        Raises:
            NotImplementedError: If the model has no tokenizer.
        """
        token_lists = self._tokenize(inputs)
        for marker in _SUBWORD_MARKERS if strip_prefix else ():
            token_lists = [[token.replace(marker, "") for token in row] for row in token_lists]
        return token_lists


def register_virtual_subclass() -> None:
    """Make every model an instance of `ModelWrapper`, if TextAttack has been imported."""
    if model_wrapper := getattr(sys.modules.get(MODEL_WRAPPER_MODULE), "ModelWrapper", None):
        model_wrapper.register(VirtualModelWrapper)


@contextmanager
def register_after_import() -> Iterator[None]:
    """Call `register_virtual_subclass` after the block that imports `ModelWrapper`."""
    yield
    register_virtual_subclass()
