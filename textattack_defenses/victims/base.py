"""The interface of every model in this package, bare or defended."""

import sys
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from textattack_defenses.compatibility.model_wrapper import VirtualModelWrapper
from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.outputs import ModelOutputs, Scores, to_probabilities

if TYPE_CHECKING:
    from textattack_defenses.victims.classifier import Classifier


@dataclass(frozen=True)
class SamplingOptions:
    """How an attacker's copy of a model generates and pools its samples.

    Args:
        votes: Samples per text. `None` keeps the model's `votes`.
        pool: The score type that is pooled over the samples. `None` keeps the model's `pool`.
        early_stop: Whether a vote stops early, at the model's error rate if it has one.
        shares_draws: Whether all texts get the same draws, and counted labels become probabilities.
    """

    votes: int | None = None
    pool: str | None = None
    early_stop: bool = False
    shares_draws: bool = False


class Victim(VirtualModelWrapper):
    """A text classifier, bare or defended. A subclass implements `logits` and `bare`.

    Attacks use only the members of this class, so a new type of model needs no change in them. To
    TextAttack, every instance is a `ModelWrapper`.
    """

    #: Whether an adaptive attacker has this model's design and its bare victim, or queries only.
    exposes_design: ClassVar[bool] = False
    #: The number of queries that one text costs the attacker.
    queries_per_text: int = 1
    #: TextAttack reads this attribute of every wrapper.
    model: Any
    name: str
    label_names: tuple[str, ...] | None

    @abstractmethod
    def logits(self, texts: Iterable[Text]) -> Scores:
        """Score texts, whether or not the model rejects them.

        Args:
            texts: Strings, or tuples of strings for pairs.

        Returns:
            One row of finite, unnormalized log-probabilities per text.

        Raises:
            VictimError: If the classifier failed, or returned no class scores.
        """

    @property
    @abstractmethod
    def bare(self) -> Classifier:
        """The classifier under all defenses."""

    @property
    def deterministic(self) -> bool:
        """Whether the outputs are known to be the same on every call and under every seed."""
        return False

    @property
    def rejects(self) -> bool:
        """Whether `query` can reject a text."""
        return False

    @property
    def samples_inputs(self) -> bool:
        """Whether the model votes over random samples of a text."""
        return False

    def __call__(self, text_input_list: Iterable[Text], **_: object) -> Scores:
        """Compute class probabilities, whether or not the model rejects the texts.

        Args:
            text_input_list: Strings, or tuples of strings for pairs.

        Returns:
            One row per text. It is float64, because TextAttack silently applies another softmax to
            the whole batch if one row's sum differs from 1 by 1e-6.

        Raises:
            InputError: If the model can reject texts and a stock goal function calls it.
        """
        caller = sys._getframe(1).f_globals.get("__name__", "") if self.rejects else ""
        if caller.startswith("textattack.goal_functions."):
            raise InputError(
                f"{self.name} rejects texts, but TextAttack's goal functions read class scores "
                "only and would count a rejected text as a success. Run the attack with "
                "`evaluate`, build it with `build_attack`, or build the defense with "
                "`reject=False`."
            )
        return to_probabilities(self.logits(text_input_list))

    def predict(self, texts: Iterable[Text]) -> list[int]:
        """Classify texts.

        Args:
            texts: Strings, or tuples of strings for pairs.

        Returns:
            The index of each text's top class.
        """
        return [int(row.argmax()) for row in self.logits(texts)]

    def query(self, texts: Sequence[Text]) -> ModelOutputs:
        """Score texts as an attacker observes them.

        Args:
            texts: Strings, or tuples of strings for pairs.

        Returns:
            The logits and, for a model that rejects, the rejection margins.
        """
        return ModelOutputs(self.logits(texts))

    def reseeded(self, seed: int) -> Self:
        """Get the same model with another seed.

        Args:
            seed: The new seed.

        Returns:
            A copy, or the model itself if it has no seed.
        """
        return self

    def with_sampling(self, options: SamplingOptions) -> Self:
        """Get the same model with other sampling options in each layer that votes.

        Args:
            options: The options.

        Returns:
            A copy, or the model itself if it does not vote.
        """
        return self

    def with_precision(self, precision: str) -> Self:
        """Get the same model with another precision of its bare victim.

        Args:
            precision: `"exact"`, or `"mixed"` for the exact labels from approximate scores.

        Returns:
            A copy, or the model itself if nothing changes.
        """
        check_choice("precision", precision, ("exact", "mixed"))
        return self

    def restore(self, texts: Iterable[Text]) -> list[Text]:
        """Apply the text restoration of the outermost layer.

        Args:
            texts: The model's inputs.

        Returns:
            The restored texts, which are the inputs unless the model is a restorer.
        """
        return list(texts)

    def get_victim_inputs(self, texts: Sequence[Text]) -> list[list[Text]]:
        """Pass texts through every defense layer without scoring the result.

        Args:
            texts: The model's inputs.

        Returns:
            For each text, the texts that the bare victim would score instead.
        """
        return [[text] for text in texts]

    def sample_and_score(self, texts: Sequence[Text]) -> tuple[list[list[Text]], ModelOutputs]:
        """Query the model, and report which texts reached the bare victim.

        Args:
            texts: The model's inputs.

        Returns:
            The results of `get_victim_inputs` and of `query`.
        """
        return self.get_victim_inputs(texts), self.query(texts)
