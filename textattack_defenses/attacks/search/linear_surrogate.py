"""A linear surrogate of the victim, fitted on the samples that an attack has scored."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, count, islice

import numpy as np
from scipy.sparse import csr_matrix, vstack
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.utils.sparsefuncs import mean_variance_axis

from textattack_defenses.attacks.gradients import MAX_TARGET_CLASSES
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.words import split_lowercase_words
from textattack_defenses.victims.outputs import Scores

#: A function from words to their expected weights, with one column per alternative.
type WeightPrior = Callable[[Sequence[str]], Scores]

_TOLERANCE = 3e-3
# The standard deviation of the weights along the prior, relative to that of their residuals.
_PRIOR_STRENGTH = 2.0
# The number of observations that the initial `weight_scale` is worth.
_SCALE_PSEUDOCOUNT = 2


class LinearSurrogate:
    """A ridge regression from bags of words to the margins of the most promising target classes.

    Args:
        penalty: The residual variance of a margin, relative to the variance of one word's weight.
        prior: The expected weights. The regression rescales them, so a poor prior costs little.

    Attributes:
        intercepts: One value per target class.
        weight_scale: The estimated standard deviation of a word's weight.
    """

    def __init__(self, penalty: float = 2.0, prior: WeightPrior | None = None) -> None:
        self._penalty, self._prior = penalty, prior
        self._vocabulary: dict[str, int] = defaultdict(count().__next__)
        self._bags = csr_matrix((0, 1))
        self._target_classes: list[int] = []
        self._margin_batches: list[Scores] = []
        self._prior_weights = np.zeros((0, 0))
        self._prior_factors = np.zeros(1)
        self._residuals = np.zeros((0, 1))
        self._information = np.zeros(0)
        self.intercepts = np.zeros(1)
        self.weight_scale = 1.0
        self.has_variance = False

    def build_bags(self, groups: Iterable[Sequence[Text]]) -> csr_matrix:
        """Count words, and add new ones to the vocabulary.

        Args:
            groups: Non-empty groups of texts.

        Returns:
            One row per group, with the mean count of each word in its texts.
        """
        columns, counts = [], []
        for texts in groups:
            bag = Counter(chain.from_iterable(map(split_lowercase_words, texts)))
            columns.append(np.fromiter(map(self._vocabulary.__getitem__, bag), np.int32))
            counts.append(np.fromiter(bag.values(), float) / len(texts))
        row_offsets = np.cumsum([0, *map(len, columns)])
        shape = (len(columns), max(1, len(self._vocabulary)))
        return csr_matrix((np.concatenate(counts), np.concatenate(columns), row_offsets), shape)

    def partial_fit(self, bags: csr_matrix, margins: Scores) -> None:
        """Add observations, and refit on all observations so far from the previous weights.

        Args:
            bags: The result of `build_bags`.
            margins: The search margins, one row per bag.
        """
        self._bags = bags = stack_rows([self._bags, bags])
        self._margin_batches.append(margins)
        margins = np.concatenate(self._margin_batches)
        self.has_variance = bool(np.ptp(margins, axis=0).any())
        recent_means = margins[len(margins) // 2 :].mean(axis=0)
        target_classes = np.argsort(-recent_means)[:MAX_TARGET_CLASSES].tolist()
        previous_residuals = _resize_rows(self._residuals, bags.shape[1])
        warm_start = np.zeros((bags.shape[1] + 1, len(target_classes)))
        for target, residuals in zip(self._target_classes, previous_residuals.T, strict=False):
            if target in target_classes:
                warm_start[:-1, target_classes.index(target)] = residuals
        self._target_classes, margins = target_classes, margins[:, target_classes]
        means, variances = mean_variance_axis(bags, axis=0)
        self._information = len(margins) * variances

        priors = self._get_prior_weights(bags.shape[1])
        prior_scale = float(np.sqrt(np.mean(priors**2))) or 1.0
        prior_margins = bags @ priors - means @ priors
        unit = _PRIOR_STRENGTH / prior_scale
        targets = margins - margins.mean(axis=0) - prior_margins
        solutions = self._solve_ridge(means, unit * prior_margins, targets, warm_start)
        self._residuals, self._prior_factors = solutions[:-1], 1 + unit * solutions[-1]

        predictions = self.predict_margins(bags)
        self.intercepts = (margins - predictions).mean(axis=0)
        squared_error = ((margins - predictions - self.intercepts) ** 2).sum()
        loss = squared_error / self._penalty + (solutions**2).sum()
        pseudocount = _SCALE_PSEUDOCOUNT if self._prior or not loss else 0
        loss += pseudocount * prior_scale**2
        self.weight_scale = np.sqrt(loss / (margins.size + pseudocount))

    def _solve_ridge(
        self, means: Scores, extra_features: Scores, targets: Scores, warm_start: Scores
    ) -> Scores:
        """Regress each centered target on the centered bags and on its own extra feature."""
        bags, transposed, penalty = self._bags, self._bags.T, self._penalty

        def multiply_transposed(values: Scores) -> Scores:
            return np.append(transposed @ values, (extra_features * values).sum(axis=0))

        # The normal equations are never formed, because they are dense.
        def multiply_normal(flat_weights: Scores) -> Scores:
            weights = flat_weights.reshape(warm_start.shape)
            values = bags @ weights[:-1] - means @ weights[:-1] + extra_features * weights[-1]
            return multiply_transposed(values) + penalty * flat_weights

        information = self._information.repeat(targets.shape[1])
        diagonal = np.append(information, (extra_features**2).sum(axis=0)) + penalty
        shape = (len(diagonal),) * 2
        matrix = LinearOperator(shape, multiply_normal, dtype=float)
        jacobi = LinearOperator(shape, lambda weights: weights / diagonal, dtype=float)
        right_side = multiply_transposed(targets)
        solution = cg(matrix, right_side, warm_start.ravel(), rtol=_TOLERANCE, M=jacobi)[0]
        return solution.reshape(warm_start.shape)

    def _get_prior_weights(self, word_count: int) -> Scores:
        """Return the prior of the first `word_count` words, for the current target classes."""
        known_count = len(self._prior_weights)
        if self._prior and (new_words := list(islice(self._vocabulary, known_count, None))):
            rows = self._prior(new_words)
            self._prior_weights = np.vstack([self._prior_weights, rows]) if known_count else rows
        if not (len(self._prior_weights) and self._target_classes):
            return np.zeros((word_count, max(1, len(self._target_classes))))
        return _resize_rows(self._prior_weights[:, self._target_classes], word_count)

    def predict_margins(self, bags: csr_matrix) -> Scores:
        """Sum the words' weights, without `intercepts`. An unobserved word has its prior's.

        Args:
            bags: Rows of word counts, or differences of such rows.

        Returns:
            A (bags, target classes) matrix.
        """
        priors = self._prior_factors * self._get_prior_weights(bags.shape[1])
        return bags @ (priors + _resize_rows(self._residuals, bags.shape[1]))

    def sample_errors(self, bags: csr_matrix, size: int, generator: np.random.Generator) -> Scores:
        """Sample the error of `predict_margins` from a diagonal approximation of the posterior.

        Args:
            bags: Rows of word counts, or differences of such rows.
            size: The number of samples.
            generator: The source of randomness.

        Returns:
            A (bags, size) matrix.
        """
        deviations = self.weight_scale / np.sqrt(1 + _resize_rows(self._information, bags.shape[1]))
        return bags @ (deviations[:, None] * generator.normal(size=(len(deviations), size)))


def stack_rows(blocks: Sequence[csr_matrix]) -> csr_matrix:
    """Concatenate bags that were built from a growing vocabulary.

    Args:
        blocks: Matrices, of which the last is the widest.

    Returns:
        All rows, padded with zeros to the width of the last block.
    """
    width = blocks[-1].shape[1]
    return vstack([csr_matrix((b.data, b.indices, b.indptr), (b.shape[0], width)) for b in blocks])


def _resize_rows(values: Scores, row_count: int) -> Scores:
    """Truncate `values`, or pad it with zeros, to `row_count` rows."""
    resized = np.zeros((row_count, *values.shape[1:]))
    resized[: len(values)] = values[:row_count]
    return resized
