"""WDR's classifier: gradient-boosted trees that start from a linear model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from textattack_defenses.defenses.detection.array_record import ArrayRecord
from textattack_defenses.victims.outputs import Scores

_MAX_DEPTH = 3


@dataclass(frozen=True)
class BoostedTrees(ArrayRecord):
    """A linear model plus trees. Trees alone would be constant between and beyond their splits.

    The nodes of all trees are concatenated.

    Args:
        weights: The linear model's coefficients.
        intercept: The linear model's intercept.
        roots: The index of each tree's root node.
        features: The feature that each node splits on.
        thresholds: Each node's split threshold.
        children: Each node's left and right child. A leaf is both of its own children.
        values: Each node's output, multiplied by the learning rate.
    """

    weights: Scores
    intercept: Scores
    roots: NDArray[np.int64]
    features: NDArray[np.int64]
    thresholds: Scores
    children: NDArray[np.int64]
    values: Scores

    @classmethod
    def fit(cls, rows: Scores, is_positive: NDArray[np.bool_], seed: int) -> BoostedTrees:
        """Train a binary classifier.

        Args:
            rows: One feature vector per example.
            is_positive: Each example's class.
            seed: The seed of the feature sampling.

        Returns:
            The fitted model.
        """
        model = GradientBoostingClassifier(
            init=LogisticRegression(alpha=10, max_iter=2000),
            n_estimators=100,
            learning_rate=0.03,
            max_depth=_MAX_DEPTH,
            min_samples_leaf=5,
            max_features="sqrt",
            random_state=seed % 2**32,
        )
        return cls.from_sklearn(model.fit(rows, is_positive))

    @classmethod
    def from_sklearn(cls, model: GradientBoostingClassifier) -> BoostedTrees:
        """Extract the arrays of a scikit-learn model.

        Args:
            model: A fitted binary classifier with a linear `init` and a depth of at most 3.

        Returns:
            The equivalent model.
        """
        trees = [estimator.tree_ for [estimator] in model.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            pairs = np.column_stack([tree.children_left, tree.children_right])
            children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
        return cls(
            model.init_.coef_[0].astype(float),
            model.init_.intercept_.astype(float),
            roots,
            np.concatenate([tree.feature.clip(min=0) for tree in trees]),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate(children),
            np.concatenate([tree.value.ravel() for tree in trees]) * model.learning_rate,
        )

    def predict_log_odds(self, rows: Scores) -> Scores:
        """Score examples.

        Args:
            rows: One feature vector per example.

        Returns:
            Each example's log-odds of the positive class.
        """
        # scikit-learn fits the thresholds in single precision.
        float32_rows = rows.astype(np.float32)
        nodes = np.tile(self.roots, (len(rows), 1))
        for _ in range(_MAX_DEPTH):
            values = np.take_along_axis(float32_rows, self.features[nodes], axis=1)
            nodes = self.children[nodes, (values > self.thresholds[nodes]).astype(int)]
        return (rows * self.weights).sum(axis=1) + self.intercept + self.values[nodes].sum(axis=1)
