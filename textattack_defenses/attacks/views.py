"""Attacker-side views of a defense. Each is a model that any TextAttack attack can target."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import override

import numpy as np

from textattack_defenses.errors import InputError, check_count
from textattack_defenses.seeds import derive_seed
from textattack_defenses.text.pairs import Text, to_texts
from textattack_defenses.victims.base import SamplingOptions, Victim
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.loading import VictimSource, load_victim
from textattack_defenses.victims.outputs import ModelOutputs, Scores, to_log_probabilities

_BARE_WEIGHT = 0.05


def reseed_model(model: Victim, *keys: object) -> Victim:
    """Reseed a model.

    Args:
        model: Any model. A model without a seed is returned unchanged.
        *keys: The values from which the seed is derived.

    Returns:
        The reseeded model.
    """
    return model.reseeded(derive_seed(*keys) % 2**31)


def stop_early(model: Victim) -> Victim:
    """Make each vote stop once its majority is determined.

    Args:
        model: Any model. One that does not vote keeps its behaviour.

    Returns:
        The model with the same seed, which scores a prefix of the same samples.
    """
    return model.with_sampling(SamplingOptions(early_stop=True)) if model.samples_inputs else model


def shared_draws(defense: Victim, votes: int | None = None, seed: int = 0) -> Victim:
    """Make a voting defense use the same draws for every text, and pool probabilities, not labels.

    Two texts that differ in one word then get the same draws at all other words, so the difference
    of their scores has little noise.

    Args:
        defense: A Voter, or a stack that contains one.
        votes: Samples per text. Defaults to the defense's setting.
        seed: The attacker's seed. The deployed one is never read.

    Returns:
        A copy of the defense.

    Raises:
        InputError: If `defense` does not vote, or `votes` is not a positive integer.
    """
    if not defense.samples_inputs:
        raise InputError(f"{defense.name} contains no Voter, so it has no draws. Use Averaged.")
    if votes is not None:
        check_count("votes", votes)
    options = SamplingOptions(votes, shares_draws=True)
    return defense.reseeded(derive_seed(seed, "shared")).with_sampling(options)


class View(Victim):
    """A model whose outputs are derived from another model's. A subclass implements `query`.

    Args:
        target: The underlying model.
        name_suffix: The text to append to the name of `target`.
    """

    def __init__(self, target: Victim, name_suffix: str = "") -> None:
        self._target = target
        self.model, self.label_names = target.model, target.label_names
        self.name = target.name + name_suffix

    @abstractmethod
    def query(self, texts: Sequence[Text]) -> ModelOutputs: ...

    @override
    def logits(self, texts: Iterable[Text]) -> Scores:
        return self.query(to_texts(texts)).logits

    @property
    @override
    def bare(self) -> Classifier:
        return self._target.bare

    @property
    @override
    def rejects(self) -> bool:
        return self._target.rejects


class Averaged(View):
    """A model's mean probabilities over several seeds.

    A text is rejected if the median of its rejection margins is positive.

    Args:
        model: Any model.
        repeats: The number of seeds. Each counts as a query.
        seed: The seed from which those seeds are derived.
    """

    def __init__(self, model: VictimSource, repeats: int, seed: int = 0) -> None:
        check_count("repeats", repeats)
        super().__init__(load_victim(model), ", averaged")
        self.queries_per_text = repeats
        self._copies = [reseed_model(self._target, seed, "average", i) for i in range(repeats)]

    @override
    def query(self, texts: Sequence[Text]) -> ModelOutputs:
        draws = [model.query(texts) for model in self._copies]
        margins = [draw.rejection_margins for draw in draws if draw.rejection_margins is not None]
        return ModelOutputs(
            to_log_probabilities(np.mean([draw.probabilities for draw in draws], axis=0)),
            np.median(margins, axis=0) if margins else None,
        )


class Softened(View):
    """A defense's logits, mixed with 5% of the bare victim's. The top class stays the defense's.

    A restorer maps many texts to the same output. The mixture separates them, so that a search can
    cross the plateau towards a text that the restorer does not repair.

    Args:
        defense: The defense.
    """

    def __init__(self, defense: Victim) -> None:
        super().__init__(defense, ", softened")

    @override
    def query(self, texts: Sequence[Text]) -> ModelOutputs:
        outputs = self._target.query(texts)
        mixture = (1 - _BARE_WEIGHT) * outputs.logits + _BARE_WEIGHT * self.bare.logits(texts)
        has_same_label = mixture.argmax(axis=1) == outputs.labels
        return replace(outputs, logits=np.where(has_same_label[:, None], mixture, outputs.logits))
