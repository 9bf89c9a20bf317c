"""Robust Density Estimation (Yoo, Kim, Jang and Kwak, Findings of ACL 2022)."""

from itertools import batched
from pathlib import Path

import numpy as np

from textattack_defenses.data.examples import Examples
from textattack_defenses.defenses.base import JsonDict, Setting
from textattack_defenses.defenses.detection.densities import Densities
from textattack_defenses.defenses.detection.detector import Detector
from textattack_defenses.errors import InputError, check_count, check_range
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.loading import VictimSource
from textattack_defenses.victims.outputs import Scores

# Kernel PCA needs memory quadratic in the example count.
_MAX_EXAMPLE_COUNT = 10_000
_MIN_CLASS_SIZE = 3
_BATCH_SIZE = 1024
_DENSITIES_FILE = "densities.npz"


class RDE(Detector):
    """Flag a text whose last hidden state is far from those of every class's training texts.

    States are reduced by kernel PCA, and each class gets a minimum-covariance-determinant Gaussian.
    The raw score is the minimum Mahalanobis distance.

    Departures from the paper: classes are the victim's predictions, so no labels are needed; the
    RBF kernel's width is the states' total variance, and it has a linear term; the Gaussians use
    90% of each class; and the PCA residual is an additional dimension.

    Args:
        victim: The model to wrap. The bare victim must implement `features`.
        dimensions: The maximum component count. There is one per four texts of the median class.
        examples: The maximum number of training texts to use.
        **options: The settings of `Detector`.
    """

    key = "rde"

    def __init__(
        self,
        victim: VictimSource,
        *,
        dimensions: int = 100,
        examples: int = 2000,
        **options: Setting,
    ) -> None:
        check_count("dimensions", dimensions)
        check_count("examples", examples)
        check_range("examples", examples, _MIN_CLASS_SIZE, _MAX_EXAMPLE_COUNT)
        super().__init__(victim, **options)
        self.dimensions = dimensions
        self.examples = examples

    def check_resources(self) -> None:
        self.bare.features(["the"])

    def _learn(self, train: Examples, validation: Examples, attacked: Examples | None) -> None:
        texts = train.distinct().sample(self.examples, seed=0).texts
        # Duplicate hidden states would make a covariance matrix singular.
        rows, indices = np.unique(self.bare.features(texts), axis=0, return_index=True)
        labels = np.array(self.bare.predict([texts[index] for index in indices]), dtype=np.int64)
        is_used = np.bincount(labels)[labels] >= _MIN_CLASS_SIZE
        if not is_used.any():
            raise InputError(
                f"RDE needs at least {_MIN_CLASS_SIZE} distinct training texts of one class, but "
                f"{train.source} provides fewer. Several hundred per class are recommended."
            )
        self._densities = Densities.fit(rows[is_used], labels[is_used], self.dimensions, self.seed)

    def _suspicion(self, texts: list[Text]) -> Scores:
        distances = []
        for rows in map(self.bare.features, map(list, batched(texts, _BATCH_SIZE, strict=False))):
            if rows.shape[1] != self._densities.anchors.shape[1]:
                raise InputError(f"RDE was fitted on another victim. Refit it on {self.bare.name}.")
            distances.append(self._densities.compute_distances(rows))
        return np.concatenate(distances)

    def _save_learned(self, directory: Path) -> JsonDict:
        self._densities.save(directory / _DENSITIES_FILE)
        return super()._save_learned(directory)

    def _load_learned(self, directory: Path, learned: JsonDict) -> None:
        super()._load_learned(directory, learned)
        self._densities = Densities.load(directory / _DENSITIES_FILE)
