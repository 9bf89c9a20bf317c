"""Retrainers fine-tune a copy of the victim in `fit`, and then classify with that copy."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast, override

import numpy as np
import torch
from safetensors.torch import save_file

from textattack_defenses.data.examples import Example, Examples
from textattack_defenses.defenses.base import Defense, JsonDict, Setting
from textattack_defenses.defenses.voting.voter import Voter
from textattack_defenses.errors import (
    InputError,
    check_choice,
    check_count,
    check_range,
    wrap_exceptions,
)
from textattack_defenses.neural.checkpoints import copy_weights
from textattack_defenses.neural.training_loop import TrainingSchedule
from textattack_defenses.seeds import seed_global_generators
from textattack_defenses.storage import PathLike, read_tensors
from textattack_defenses.text.pairs import Text
from textattack_defenses.training.fine_tuning import BatchNoise, fit_victim, resolve_schedule
from textattack_defenses.training.model import NeuralVictim, TrainableModel
from textattack_defenses.victims.backends.word_cnn import CNNVictim
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.loading import VictimSource, align_examples
from textattack_defenses.victims.outputs import Scores

_ENCODER_SCHEDULE = TrainingSchedule(epochs=3, batch_size=32, learning_rate=2e-5)
_WEIGHTS_FILE = "weights.safetensors"
_PROBE_TEXTS = (
    "a good film with a great story",
    "the company said that it will not win the game this year",
    "you are bad, call me now for free money",
)
# Another device or precision changes a probability by less than this.
_PROBE_TOLERANCE = 0.05


@dataclass(frozen=True)
class _VoterNoise:
    """One sample from each of these private copies of Voters in turn, outermost first."""

    voters: list[Voter]

    def __call__(self, texts: list[Text], generator: np.random.Generator) -> list[Text]:
        for voter in self.voters:
            voter.seed = int(generator.integers(2**63))
            texts = [samples[0] for samples in voter.transform_inputs(texts)]
        return texts


class Retrainer(Defense):
    """A defense that fine-tunes a copy of the victim. A subclass implements `compute_loss`.

    After `fit`, `bare` is the copy, so outer layers and adaptive attackers get its weights. Under a
    `Voter`, it trains on that Voter's samples. It flags no text.

    Args:
        victim: A bare Word-CNN or Hugging Face classifier, which is never modified.
        epochs: The number of epochs. The last is kept: `train` may have trained the victim, so
            accuracy on a part of it would favour the epoch that has changed least.
        batch_size: The number of examples per step.
        learning_rate: The peak learning rate. The schedule's defaults depend on the victim.
        examples: The size of a random sample of `train` to use, or `None` for all of it.
        original_weight: The share of the original weights in a final average with the retrained
            ones, which trades robustness for clean accuracy.
        mixed_precision: Whether an encoder trains in bfloat16 on a GPU that supports it.
        checkpoints: A directory from which the same `fit` resumes if interrupted. It needs `seed`.
        **options: The settings of `Defense`.

    Attributes:
        original_victim: The victim before retraining.

    Raises:
        InputError: If `victim` is a defense or cannot be trained, or a setting is out of range.
    """

    needs_training = True
    _cnn_schedule = TrainingSchedule(epochs=2, batch_size=64, learning_rate=5e-4)

    def __init__(
        self,
        victim: VictimSource,
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        examples: int | None = None,
        original_weight: float = 0.0,
        mixed_precision: bool = True,
        checkpoints: PathLike | None = None,
        **options: Setting,
    ) -> None:
        resolve_schedule(self._cnn_schedule, epochs, batch_size, learning_rate)
        check_choice("mixed_precision", mixed_precision, (True, False))
        check_range("original_weight", original_weight)
        if examples is not None:
            check_count("examples", examples)
        if checkpoints is not None and options.get("seed") is None:
            raise InputError("`checkpoints` needs `seed`: a run with another seed cannot resume.")
        super().__init__(victim, **options)
        if isinstance(self.victim, Defense):
            own_name = self.name.partition("+")[0]
            raise InputError(
                f"{own_name} retrains the bare victim, so it must be the last layer of a stack and "
                f"the only retraining one, as in rsv+{own_name}. It was given {self.victim.name}."
            )
        self.original_victim = self.victim.bare
        self._check_victim()
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.examples = examples
        self.original_weight = original_weight
        self.mixed_precision = mixed_precision
        self.checkpoints = checkpoints

    @abstractmethod
    def compute_loss(
        self, model: TrainableModel, texts: Sequence[Text], labels: torch.Tensor
    ) -> torch.Tensor:
        """Compute the objective on one batch.

        Args:
            model: The copy in training. `model(texts)` returns differentiable logits.
            texts: The batch.
            labels: The class index of each text, on the model's device.

        Returns:
            The scalar to minimize. Gradients from calls of `backward` in this method also count.
        """

    @property
    @override
    def settings(self) -> dict[str, Setting]:
        """The constructor keywords, except `checkpoints`, which has no effect on the result."""
        return {name: value for name, value in super().settings.items() if name != "checkpoints"}

    @property
    @override
    def deterministic(self) -> bool:
        return self.victim.deterministic

    @override
    def logits(self, texts: Iterable[Text]) -> Scores:
        self._check_fitted()
        return self.victim.logits(texts)

    @override
    def get_grad(self, text_input: Text) -> dict[str, object]:  # type: ignore[override]
        """Return the retrained copy's gradients, which are this layer's."""
        self._check_fitted()
        return self.victim.get_grad(text_input)

    def _tokenize(self, inputs: Sequence[Text]) -> list[list[str]]:
        return self.victim._tokenize(inputs)

    def _check_victim(self) -> None:
        if not is_neural(self.victim):
            raise InputError(
                f"{self.name} needs the gradients of {self.victim.name}. Use a Word-CNN "
                "or a Hugging Face classifier. advtrain also refits a single-label scikit-learn "
                "pipeline."
            )

    @override
    def _fit_in_stack(
        self,
        outer_layers: Sequence[Defense],
        train: Examples,
        validation: Examples | None,
        attacked: Examples | None,
    ) -> None:
        # The stack fits its Voters after this layer, so copies are fitted here, on the original.
        voters = [copy.copy(layer) for layer in outer_layers if isinstance(layer, Voter)]
        for voter in voters:
            voter.victim, voter.votes = self.original_victim, 1
            voter._fit(train, validation, attacked)
            voter.fitted = True
        self._set_victim(self._retrain(self._label_examples(train), _VoterNoise(voters)))
        for layer in outer_layers:
            layer.model = self.model

    @override
    def _fit(self, train: Examples, validation: Examples | None, attacked: Examples | None) -> None:
        self._fit_in_stack((), train, validation, attacked)

    def _label_examples(self, train: Examples) -> Examples:
        """Convert labels to class indices. Plain texts get the original victim's predictions."""
        victim = self.original_victim
        if train.label_names or any(train.labels):
            train = align_examples(victim, train)
        else:
            items = map(Example, train.texts, victim.predict(train.texts), strict=True)
            train = replace(train, items=tuple(items))
        if len(set(train.labels)) < 2:
            raise InputError(f"{train.source} contains one class. {self.name} needs two or more.")
        return train.sample(self.examples, self.seed)

    def _retrain(self, train: Examples, noise: BatchNoise) -> Classifier:
        victim = self._copy_victim()
        defaults = self._cnn_schedule if isinstance(victim, CNNVictim) else _ENCODER_SCHEDULE
        with seed_global_generators(self.seed, "retrain"):
            fit_victim(
                victim,
                train,
                resolve_schedule(defaults, self.epochs, self.batch_size, self.learning_rate),
                self.compute_loss,
                seed=self.seed,
                noise=noise,
                checkpoints=self.checkpoints,
                checkpoint_key=f"{self!r} {noise!r}",
                mixed_precision=self.mixed_precision,
            )
        originals = self.original_victim.model.parameters()
        with torch.no_grad():
            for retrained, original in zip(victim.model.parameters(), originals, strict=True):
                retrained.lerp_(original.to(retrained), self.original_weight)
        return victim

    def _copy_victim(self) -> NeuralVictim:
        """Copy the original with its operating point. Every weight is float32 and trainable."""
        victim = cast("NeuralVictim", copy.deepcopy(self.original_victim))
        victim.model.float().requires_grad_().zero_grad()
        return victim

    def _set_victim(self, victim: Classifier) -> None:
        self.victim, self.model = victim, victim.model

    @override
    def _save_learned(self, directory: Path) -> JsonDict:
        self._save_victim(directory)
        return {"probes": _score_probes(self.bare).tolist()}

    @override
    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        problem = f"{directory} was not retrained from {self.original_victim.name}"
        with wrap_exceptions(problem, "Pass the victim that it was fitted on."):
            victim = self._load_victim(directory)
            # Weights of the right shape may still belong to another vocabulary or tokenizer.
            if not np.allclose(_score_probes(victim), learned["probes"], atol=_PROBE_TOLERANCE):
                raise ValueError("the outputs differ from the saved ones")
        self._set_victim(victim)

    def _save_victim(self, directory: Path) -> None:
        save_file(copy_weights(self.model), directory / _WEIGHTS_FILE)

    def _load_victim(self, directory: Path) -> Classifier:
        victim = self._copy_victim()
        victim.model.load_state_dict(read_tensors(directory / _WEIGHTS_FILE))
        return victim


def _score_probes(victim: Classifier) -> Scores:
    return victim.with_operating_point(None)(_PROBE_TEXTS)


def get_original_victim(model: Victim) -> Classifier:
    """Get the classifier under all defenses, as it was before any retraining.

    Args:
        model: A victim or a defense.

    Returns:
        `model.bare`, unless the innermost layer is a `Retrainer`.
    """
    innermost = model.layers[-1] if isinstance(model, Defense) else model
    return innermost.original_victim if isinstance(innermost, Retrainer) else model.bare


def is_neural(victim: Victim) -> bool:
    """Check whether a victim is a Word-CNN or a Hugging Face classifier.

    Args:
        victim: Any victim.

    Returns:
        True if `fit_victim` can train it.
    """
    # A test of the class would import transformers.
    has_methods = hasattr(victim, "encode") and hasattr(victim, "forward")
    return has_methods and isinstance(victim.model, torch.nn.Module)
