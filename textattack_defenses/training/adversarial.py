"""The objective of adversarial training on word substitutions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor
from torch.nn.functional import kl_div, nll_loss

from textattack_defenses.errors import check_count, check_range
from textattack_defenses.lexicon.sources import SynonymSource, load_synonyms
from textattack_defenses.text.pairs import Text
from textattack_defenses.training.candidates import CandidateSource, load_candidates
from textattack_defenses.training.model import TrainableModel
from textattack_defenses.training.substitutions import GradientSubstituter

_MAX_CANDIDATES = 1000
_MAX_WEIGHT = 1e6


@dataclass(frozen=True, kw_only=True)
class AdversarialObjective:
    """The clean loss, plus the loss on gradient-chosen substitutions, plus their KL divergence.

    Args:
        perturbations: `"words"`, `"characters"`, `"obfuscation"`, several joined by slashes, or any
            `PerturbationSet`.
        synonyms: The source for `"words"`.
        max_perturbed: The fraction of a text's words that change, rounded down but at least one.
        candidates: How many of a word's candidates are sampled in each step.
        adversarial_weight: The weight of the cross-entropy on the perturbed texts.
        kl_weight: The weight of the divergence of their predictions from the clean ones.
    """

    perturbations: str | CandidateSource = "words"
    synonyms: SynonymSource = ("wordnet", "neighbours")
    max_perturbed: float = 0.25
    candidates: int = 16
    adversarial_weight: float = 1.0
    kl_weight: float = 1.0

    def __post_init__(self) -> None:
        check_range("max_perturbed", self.max_perturbed, 1e-6, 1)
        check_count("candidates", self.candidates)
        check_range("candidates", self.candidates, 1, _MAX_CANDIDATES)
        check_range("adversarial_weight", self.adversarial_weight, 0, _MAX_WEIGHT)
        check_range("kl_weight", self.kl_weight, 0, _MAX_WEIGHT)
        # This validates `perturbations` and `synonyms`.
        _ = self.candidate_source

    @cached_property
    def candidate_source(self) -> CandidateSource:
        """The resolved `perturbations`."""
        return load_candidates(self.perturbations, load_synonyms(self.synonyms))

    def __call__(self, model: TrainableModel, texts: Sequence[Text], labels: Tensor) -> Tensor:
        key = GradientSubstituter, id(self.candidate_source)
        if key not in model.cache:
            model.cache[key] = GradientSubstituter(model, self.candidate_source)
        perturbed = model.cache[key].substitute_words(
            texts, labels, self.max_perturbed, self.candidates
        )
        clean, adversarial = model([*texts, *perturbed]).log_softmax(1).chunk(2)
        return (
            nll_loss(clean, labels)
            + self.adversarial_weight * nll_loss(adversarial, labels)
            + self.kl_weight * kl_div(adversarial, clean, reduction="batchmean", log_target=True)
        )
