"""Adversarial training on gradient-chosen substitutions, as a retraining defense."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast, override

from torch import Tensor

from textattack_defenses.data.examples import Example, Examples
from textattack_defenses.defenses.base import Setting
from textattack_defenses.defenses.retraining.retrainer import Retrainer, is_neural
from textattack_defenses.errors import InputError
from textattack_defenses.lexicon.sources import SynonymSource, load_synonyms
from textattack_defenses.neural.training_loop import TrainingSchedule
from textattack_defenses.seeds import create_generator
from textattack_defenses.storage import read_json, write_json
from textattack_defenses.text.pairs import Text, to_text
from textattack_defenses.training.adversarial import AdversarialObjective
from textattack_defenses.training.candidates import CandidateSource
from textattack_defenses.training.fine_tuning import BatchNoise
from textattack_defenses.training.model import TrainableModel
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.loading import VictimSource

if TYPE_CHECKING:
    from textattack_defenses.training.augmentation import RefittedEstimator

_EXAMPLES_FILE = "examples.json"
_AUGMENTATION_ROUND_COUNT = 2
_OBJECT_PREFIX = "object:"


class _NamedObject(str):
    """A user's perturbation set as a setting. Manifests store the string, which is its class."""

    source: CandidateSource | None = None

    def get_candidates(self, word: str) -> Sequence[str]:
        if self.source is None:
            raise InputError(
                f"`perturbations` ({self}) was not saved with this defense, so it cannot be fitted "
                "again. Build a new one with that object."
            )
        return self.source.get_candidates(word)


def _name_object(perturbations: str | CandidateSource) -> str:
    if isinstance(perturbations, _NamedObject):
        return perturbations
    if isinstance(perturbations, CandidateSource):
        named = _NamedObject(_OBJECT_PREFIX + type(perturbations).__name__)
        named.source = perturbations
        return named
    is_saved_object = str(perturbations).startswith(_OBJECT_PREFIX)
    return _NamedObject(perturbations) if is_saved_object else perturbations


class AdversarialTraining(Retrainer):
    """Fine-tune on each text and on its worst substitutions, which one gradient selects.

    The loss is the cross-entropy on both, plus the KL divergence between the two predictions. A
    scikit-learn pipeline is instead refitted on the texts and, for each epoch, a perturbed copy of
    each. It is saved as those texts, and refitted when it is loaded.

    Args:
        victim: The model to retrain.
        perturbations: `"words"`, `"characters"`, `"obfuscation"`, several joined by slashes, or any
            `PerturbationSet`, of which a saved defense records only the class name.
        synonyms: The source for `"words"`.
        max_perturbed: The fraction of a text's words that change, rounded down but at least one.
        candidates: How many of a word's candidates are sampled in each step.
        adversarial_weight: The weight of the cross-entropy on the perturbed texts.
        kl_weight: The weight of the KL divergence.
        original_weight: As for `Retrainer`. A scikit-learn pipeline ignores it.
        **options: The settings of `Retrainer`.
    """

    key = "advtrain"
    _cnn_schedule = TrainingSchedule(epochs=1, batch_size=64, learning_rate=2e-3)

    def __init__(
        self,
        victim: VictimSource,
        *,
        perturbations: str | CandidateSource = AdversarialObjective.perturbations,
        synonyms: SynonymSource = AdversarialObjective.synonyms,
        max_perturbed: float = AdversarialObjective.max_perturbed,
        candidates: int = AdversarialObjective.candidates,
        adversarial_weight: float = AdversarialObjective.adversarial_weight,
        kl_weight: float = AdversarialObjective.kl_weight,
        original_weight: float = 0.35,
        **options: Setting,
    ) -> None:
        super().__init__(victim, original_weight=original_weight, **options)
        self.perturbations = _name_object(perturbations)
        self.synonyms = load_synonyms(synonyms)
        self.max_perturbed = max_perturbed
        self.candidates = candidates
        self.adversarial_weight = adversarial_weight
        self.kl_weight = kl_weight
        self._objective = AdversarialObjective(
            perturbations=self.perturbations,
            synonyms=self.synonyms,
            max_perturbed=max_perturbed,
            candidates=candidates,
            adversarial_weight=adversarial_weight,
            kl_weight=kl_weight,
        )

    @override
    def compute_loss(self, model: TrainableModel, texts: Sequence[Text], labels: Tensor) -> Tensor:
        return self._objective(model, texts, labels)

    @override
    def _check_victim(self) -> None:
        is_estimator = hasattr(self.model, "get_params") and hasattr(self.model, "classes_")
        if not is_estimator or self.original_victim.label_selection:
            super()._check_victim()

    @override
    def _retrain(self, train: Examples, noise: BatchNoise) -> Classifier:
        if is_neural(self.original_victim):
            return super()._retrain(train, noise)
        # Deferred, here and below, because it imports scikit-learn.
        from textattack_defenses.training.augmentation import refit_estimator

        round_count = self.epochs or _AUGMENTATION_ROUND_COUNT
        generator = create_generator(self.seed, "augment")
        return refit_estimator(
            self.original_victim, train, self._objective, round_count, generator, noise
        )

    @override
    def _save_victim(self, directory: Path) -> None:
        if is_neural(self.original_victim):
            super()._save_victim(directory)
        else:
            examples = cast("RefittedEstimator", self.victim).examples
            write_json(directory / _EXAMPLES_FILE, examples.items)

    @override
    def _load_victim(self, directory: Path) -> Classifier:
        if is_neural(self.original_victim):
            return super()._load_victim(directory)
        from textattack_defenses.training.augmentation import RefittedEstimator

        rows = read_json(directory / _EXAMPLES_FILE)
        items = tuple(Example(to_text(text), label) for text, label in rows)
        return RefittedEstimator(self.original_victim, Examples(items))
