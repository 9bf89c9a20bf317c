import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from textattack_defenses.attacks.search.gaussian_process import CategoricalProcess


def sample_points(seed, count):
    return np.unique(np.random.default_rng(seed).integers(3, size=(count, 4)), axis=0)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_posterior_equals_sklearn_on_one_hot_features(seed):
    points, test_points = sample_points(seed, 20), sample_points(seed + 1, 5)
    targets = np.random.default_rng(seed).normal(size=len(points))
    process = CategoricalProcess(4)
    process.fit(points, targets)

    def encode(rows):
        # A differing variable adds 2 to the squared distance of one-hot codes.
        scales = np.sqrt(np.exp(process.log_weights) / 4)[:, None]
        return (np.eye(3)[rows] * scales).reshape(len(rows), -1)

    reference = GaussianProcessRegressor(RBF(), alpha=1e-2, optimizer=None, normalize_y=True)
    means, covariance = reference.fit(encode(points), targets).predict(
        encode(test_points), return_cov=True
    )
    expected = means, np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(process.predict(test_points), expected, atol=1e-3)
    np.testing.assert_allclose(process.compute_covariance(test_points), covariance, atol=1e-3)


def test_fit_gives_relevant_variable_shortest_length_scale():
    points, process = sample_points(0, 40), CategoricalProcess(4)
    for _ in range(3):
        process.fit(points, points[:, 2].astype(float))
    assert process.log_weights[2] > np.delete(process.log_weights, 2).max() + 1


def test_batch_starts_with_best_point_and_omits_its_duplicate():
    points, process = sample_points(0, 12), CategoricalProcess(4)
    process.fit(points, points[:, 2].astype(float))
    candidates = np.array([[3, 3, 0, 3], [3, 3, 2, 3], [3, 3, 2, 3]])
    assert process.select_batch(candidates, 2.0, size=2, shortlist_size=3) == [1, 0]
