"""Adversarial training of a scikit-learn pipeline, which has no gradients: data augmentation."""

from functools import cache
from itertools import batched

import numpy as np
from scipy.special import log_softmax
from sklearn.base import clone

from textattack_defenses.data.examples import Example, Examples
from textattack_defenses.errors import wrap_exceptions
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.words import TokenizedText
from textattack_defenses.training.adversarial import AdversarialObjective
from textattack_defenses.training.fine_tuning import BatchNoise
from textattack_defenses.victims.backends.sklearn import EstimatorVictim
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.outputs import Scores

_TEXTS_PER_BATCH = 256


class RefittedEstimator(Classifier):
    """A clone of a scikit-learn victim, fitted on other examples.

    It is no `CallableVictim`, because a worker may reload one of those from its `source`, which
    defines the original.

    Args:
        victim: The original, whose name, classes and operating point are kept.
        examples: The training examples, labelled with its class indices.

    Raises:
        InputError: If the estimator cannot be cloned, or fitted on `examples`.
    """

    deterministic = True

    def __init__(self, victim: Classifier, examples: Examples) -> None:
        with wrap_exceptions(f"{victim.name} cannot be refitted on the training examples"):
            estimator = clone(victim.model)
            # A saved defense is refitted when it is loaded, which must give the same model.
            unseeded = [
                name
                for name, value in estimator.get_params().items()
                if name.rpartition("__")[2] == "random_state" and not isinstance(value, int)
            ]
            estimator.set_params(**dict.fromkeys(unseeded, 0))
            estimator.fit(examples.texts, victim.model.classes_[examples.labels])
            if len(estimator.classes_) != len(victim.model.classes_):
                raise ValueError("a class has no example")
        super().__init__(estimator, victim.name, victim.label_names)
        self.class_count, self.source = victim.class_count, victim.source
        self.operating_point = victim.operating_point
        self.examples = examples
        self._backend = EstimatorVictim(estimator, victim.name)

    def _compute_logits(self, texts: list[Text]) -> Scores:
        return self._backend._compute_logits(texts)


def refit_estimator(
    victim: Classifier,
    train: Examples,
    objective: AdversarialObjective,
    round_count: int,
    generator: np.random.Generator,
    noise: BatchNoise,
) -> RefittedEstimator:
    """Alternately add one perturbed copy of each training text, and refit.

    The copy is the one of `objective.candidates` random perturbations with the highest loss.

    Args:
        victim: A single-label scikit-learn victim, which is not modified.
        train: The training examples, labelled with its class indices.
        objective: The perturbations and their limits.
        round_count: The number of rounds.
        generator: The source of randomness.
        noise: Applied to a text before its perturbations.

    Returns:
        The estimator of the last round.
    """
    get_candidates = cache(objective.candidate_source.get_candidates)

    def sample_variants(text: Text) -> list[Text]:
        tokenized = TokenizedText(text)
        candidates = list(map(get_candidates, tokenized.words))
        indices = [index for index, options in enumerate(candidates) if options]
        limit = max(1, int(objective.max_perturbed * len(tokenized) + 1e-9))
        variants = []
        for draws in generator.random((objective.candidates, len(indices), 2)):
            words = tokenized.words.copy()
            for rank in draws[:, 0].argsort()[:limit].tolist():
                options = candidates[indices[rank]]
                words[indices[rank]] = options[int(draws[rank, 1] * len(options))]
            variants.append(tokenized.join_words(words))
        return variants

    items, current = list(train), victim
    for _ in range(round_count):
        for batch in batched(train, _TEXTS_PER_BATCH, strict=False):
            texts = noise([example.text for example in batch], generator)
            groups = list(map(sample_variants, texts))
            logits = current.logits([variant for group in groups for variant in group])
            scores = log_softmax(logits, axis=1).reshape(len(batch), objective.candidates, -1)
            for (_, label), group, rows in zip(batch, groups, scores, strict=True):
                items.append(Example(group[rows[:, label].argmin()], label))
        current = refitted = RefittedEstimator(victim, Examples(tuple(items)))
    return refitted
