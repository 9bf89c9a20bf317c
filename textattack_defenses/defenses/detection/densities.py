"""RDE's density model: kernel principal components, and a robust Gaussian per class."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.covariance import OAS, MinCovDet
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import rbf_kernel

from textattack_defenses.defenses.detection.array_record import ArrayRecord
from textattack_defenses.victims.outputs import Scores

# A robust covariance needs several rows per dimension.
_ROWS_PER_DIMENSION = 4
_MIN_ROBUST_ROW_COUNT = 20
# With the default of one half, clean texts would lie far out in the tails.
_SUPPORT_FRACTION = 0.9
_MIN_VARIANCE = 1e-7
_LINEAR_KERNEL_WEIGHT = 0.1


@dataclass(frozen=True)
class Densities(ArrayRecord):
    """One Gaussian per class in a kernel PCA space.

    Args:
        origin: The mean of the training rows.
        scale: The square root of their total variance.
        anchors: The standardized training rows.
        kernel_means: Each anchor's mean kernel value.
        axes: The projection from centered kernel values to principal components.
        centres: Each class's mean.
        whiteners: Each class's whitening matrix.
    """

    origin: Scores
    scale: Scores
    anchors: Scores
    kernel_means: Scores
    axes: Scores
    centres: Scores
    whiteners: Scores

    @classmethod
    def fit(cls, rows: Scores, labels: np.ndarray, max_dimensions: int, seed: int) -> Densities:
        """Estimate the projection and the Gaussians.

        Args:
            rows: One feature vector per example.
            labels: Each example's class.
            max_dimensions: Upper bound on the component count. A small median class lowers it.
            seed: The seed of the robust covariance estimator.

        Returns:
            The fitted model.
        """
        classes, class_sizes = np.unique(labels, return_counts=True)
        dimensions = max(1, min(max_dimensions, int(np.median(class_sizes)) // _ROWS_PER_DIMENSION))
        origin, scale = rows.mean(axis=0), np.asarray(np.sqrt(rows.var(axis=0).sum()))
        anchors = (rows - origin) / scale
        kernel = _compute_kernel(anchors, anchors)
        pca = KernelPCA(dimensions, kernel="precomputed", remove_zero_eig=True, random_state=0)
        pca.fit(kernel)
        axes = pca.eigenvectors_ / np.sqrt(pca.eigenvalues_)
        model = cls(origin, scale, anchors, kernel.mean(axis=0), axes, np.empty(0), np.empty(0))
        points = model.project_rows(rows)
        gaussians = [_fit_gaussian(points[labels == label], seed) for label in classes]
        means, whiteners = map(np.array, zip(*gaussians, strict=True))
        return replace(model, centres=means, whiteners=whiteners)

    def project_rows(self, rows: Scores) -> Scores:
        """Project feature vectors into the kernel PCA space.

        Args:
            rows: One feature vector per example.

        Returns:
            Each row's principal components, followed by its distance from their span.
        """
        rows = (rows - self.origin) / self.scale
        kernel = _compute_kernel(rows, self.anchors)
        row_means, grand_mean = kernel.mean(axis=1), self.kernel_means.mean()
        components = (kernel - row_means[:, None] - self.kernel_means + grand_mean) @ self.axes
        diagonal = 1 + _LINEAR_KERNEL_WEIGHT * (rows**2).sum(axis=1)
        squared_residuals = diagonal - 2 * row_means + grand_mean - (components**2).sum(axis=1)
        return np.column_stack([components, np.sqrt(squared_residuals.clip(min=0))])

    def compute_distances(self, rows: Scores) -> Scores:
        """Measure how atypical feature vectors are.

        Args:
            rows: One feature vector per example.

        Returns:
            Each row's Mahalanobis distance from the nearest class.
        """
        offsets = self.project_rows(rows) - self.centres[:, None]
        return np.linalg.norm(offsets @ self.whiteners, axis=2).min(axis=0)


def _compute_kernel(rows: Scores, anchors: Scores) -> Scores:
    """Add a linear term, because far from all anchors an RBF kernel vanishes and hides outliers."""
    return rbf_kernel(rows, anchors, gamma=1) + _LINEAR_KERNEL_WEIGHT * rows @ anchors.T


def _fit_gaussian(points: Scores, seed: int) -> tuple[Scores, Scores]:
    """Return the mean and whitening matrix. A class too small for MCD gets a shrinkage estimate."""
    # scikit-learn treats small variances as zero.
    scale = np.sqrt(max(points.var(axis=0).mean(), _MIN_VARIANCE))
    if len(points) >= max(_MIN_ROBUST_ROW_COUNT, 2 * points.shape[1]):
        estimator = MinCovDet(support_fraction=_SUPPORT_FRACTION, random_state=seed % 2**32)
    else:
        estimator = OAS()
    estimator.fit(points / scale)
    variances, directions = np.linalg.eigh(estimator.covariance_ * scale**2)
    return estimator.location_ * scale, directions / np.sqrt(variances.clip(min=_MIN_VARIANCE))
