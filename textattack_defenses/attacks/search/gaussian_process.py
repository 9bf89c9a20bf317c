"""A Gaussian process over categorical variables, and the acquisition of a diverse batch."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.special import ndtr

from textattack_defenses.victims.outputs import Scores

#: One row per point, and one category index per variable.
type Assignments = NDArray[np.intp]

# In units of the standardized targets' variance.
_NOISE_VARIANCE = 1e-2
# Each fit starts from the previous length scales, so it does not need to converge.
_ITERATIONS_PER_FIT = 2
_MAX_LOG_WEIGHT = 5.0


def _find_differences(first: Assignments, second: Assignments) -> NDArray[np.float32]:
    return (first[:, None] != second).astype(np.float32)


class CategoricalProcess:
    """Regression with the kernel exp(-mean of [differs] / length scale), with a scale per variable.

    Args:
        variable_count: The number of variables.

    Attributes:
        log_weights: The logarithm of each inverse length scale, with a standard normal prior.
    """

    def __init__(self, variable_count: int) -> None:
        self.log_weights = np.zeros(variable_count)

    def _compute_kernel(self, differences: NDArray[np.float32], log_weights: Scores) -> Scores:
        weights = (np.exp(log_weights) / len(log_weights)).astype(np.float32)
        return np.exp(-(differences @ weights).astype(float))

    def fit(self, points: Assignments, targets: Scores) -> None:
        """Improve the length scales by their posterior, and condition on the observations.

        Args:
            points: Distinct points.
            targets: One value per point.
        """
        self._points, self._offset, self._scale = points, targets.mean(), targets.std() or 1.0
        targets = (targets - self._offset) / self._scale
        differences, identity = _find_differences(points, points), np.eye(len(points))

        def compute_loss(log_weights: Scores) -> tuple[float, Scores]:
            kernel = self._compute_kernel(differences, log_weights)
            factor = cho_factor(kernel + _NOISE_VARIANCE * identity)
            precision = cho_solve(factor, identity)
            coefficients = precision @ targets
            loss = (targets @ coefficients + log_weights @ log_weights) / 2
            sensitivities = (np.outer(coefficients, coefficients) - precision) * kernel / 2
            gradient = np.tensordot(sensitivities.astype(np.float32), differences)
            gradient = gradient * np.exp(log_weights) / len(log_weights) + log_weights
            return loss + np.log(factor[0].diagonal()).sum(), gradient

        self.log_weights = minimize(
            compute_loss,
            self.log_weights,
            jac=True,
            bounds=[(-_MAX_LOG_WEIGHT, _MAX_LOG_WEIGHT)] * len(self.log_weights),
            options={"maxiter": _ITERATIONS_PER_FIT},
        ).x
        kernel = self._compute_kernel(differences, self.log_weights)
        self._factor = cho_factor(kernel + _NOISE_VARIANCE * identity)
        self._coefficients = cho_solve(self._factor, targets)

    def predict(self, points: Assignments) -> tuple[Scores, Scores]:
        """Compute the posterior marginals.

        Args:
            points: The points.

        Returns:
            The mean and the standard deviation at each.
        """
        cross = self._compute_kernel(_find_differences(points, self._points), self.log_weights)
        variances = 1 - np.einsum("pn,np->p", cross, cho_solve(self._factor, cross.T))
        deviations = self._scale * np.sqrt(np.maximum(variances, 1e-12))
        return self._offset + self._scale * cross @ self._coefficients, deviations

    def compute_covariance(self, points: Assignments) -> Scores:
        """Compute the posterior covariance.

        Args:
            points: The points.

        Returns:
            A square matrix.
        """
        cross = self._compute_kernel(_find_differences(points, self._points), self.log_weights)
        prior = self._compute_kernel(_find_differences(points, points), self.log_weights)
        return self._scale**2 * (prior - cross @ cho_solve(self._factor, cross.T))

    def select_batch(
        self, points: Assignments, best_target: float, size: int, shortlist_size: int
    ) -> list[int]:
        """Select the point with the highest expected improvement, and diverse ones to go with it.

        Args:
            points: The candidates.
            best_target: The value to improve on.
            size: The maximum number of points to select.
            shortlist_size: The number of points, by expected improvement, that are eligible.

        Returns:
            Indices into `points` that greedily maximize the determinant of their covariance.
        """
        means, deviations = self.predict(points)
        z = (means - best_target) / deviations
        improvements = deviations * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
        shortlist = np.argsort(-improvements, kind="stable")[:shortlist_size]
        covariance, rows = self.compute_covariance(points[shortlist]), [0]
        while len(rows) < min(size, len(shortlist)):
            column = covariance[rows[-1]]
            covariance = covariance - np.outer(column, column) / max(column[rows[-1]], 1e-12)
            variances = covariance.diagonal().copy()
            variances[rows] = -np.inf
            rows.append(int(variances.argmax()))
        return shortlist[rows].tolist()
