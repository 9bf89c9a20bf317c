"""Coverage of each row's intervals, by exact enumeration or seeded simulation."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binom, multinomial, norm

from textattack_defenses.evaluation.results.metrics import summarize_cell
from textattack_defenses.evaluation.results.records import Prediction, Record

MIN_COVERAGE = 0.9
PROPORTION_FIELDS = (
    "clean_accuracy",
    "accuracy_as_run",
    "accuracy_fresh",
    "accuracy_retried",
    "certified_accuracy",
    "false_positive_rate",
    "perturbed_share",
)


def build_record(clean=5, fresh=5, scores=(0, 0), outcome="successful", changed=0, certified=None):
    """`clean` and `fresh` count the correct seeds out of 5. A score above 0 is flagged."""
    predictions = (
        Prediction((count < 3, count >= 3), (1,) * count + (0,) * (5 - count), score > 0, score)
        for count, score in zip((clean, fresh), scores, strict=True)
    )
    costs = None, None, 5, changed
    return Record(
        "d", "a", "sae", 0, 1, "a", "b", outcome, *costs, (), *predictions, None, certified
    )


def compute_min_coverage(field, record_types, size, compute_true_value):
    """The lowest exact coverage over a grid of multinomial distributions on `record_types`.

    A sample in which the metric is undefined reports no interval, so it cannot miss.
    """
    compositions = [
        composition
        for composition in product(range(size + 1), repeat=len(record_types))
        if sum(composition) == size
    ]
    rows = [
        summarize_cell(
            [
                record
                for record, count in zip(record_types, composition, strict=True)
                for _ in range(count)
            ],
            0,
        )
        for composition in compositions
    ]
    low, high = np.transpose([row.intervals.get(field, (-np.inf, np.inf)) for row in rows])
    generator = np.random.default_rng(0)
    # Small concentrations put most distributions near an edge or a corner of the simplex.
    grid = [
        generator.dirichlet([concentration] * len(record_types))
        for concentration in (0.3, 1, 3)
        for _ in range(150)
    ]
    return min(
        multinomial.pmf(compositions, size, probabilities) @ ((low <= value) & (value <= high))
        for probabilities in grid
        for value in [compute_true_value(*probabilities)]
    )


def test_proportion_interval_matches_wilson_for_ten_of_ten():
    intervals = summarize_cell([build_record()] * 10, 0).intervals
    assert intervals["accuracy_fresh"] == pytest.approx((10 / (10 + 1.96**2), 1), abs=1e-4)
    assert intervals["false_positive_rate"] == pytest.approx((0, 0.2775), abs=1e-4)


@pytest.mark.parametrize("size", [1, 2, 3, 5, 10, 20, 40, 100])
@pytest.mark.slow
def test_binary_proportion_interval_coverage(size):
    positive, negative = (
        build_record(5, 5, (1, 0), changed=5, certified=True),
        build_record(0, 0, certified=False),
    )
    rows = [
        summarize_cell([positive] * count + [negative] * (size - count), 0)
        for count in range(size + 1)
    ]
    for field in PROPORTION_FIELDS:
        low, high = np.transpose([row.intervals[field] for row in rows])
        # Coverage is lowest just outside an interval's bound.
        probabilities = np.clip(np.r_[low - 1e-9, high + 1e-9], 0, 1)[:, None]
        coverage = (
            binom.pmf(range(size + 1), size, probabilities)
            * ((low <= probabilities) & (probabilities <= high))
        ).sum(axis=1)
        assert coverage.min() >= MIN_COVERAGE, field


@pytest.mark.parametrize("size", [1, 3, 10, 25])
@pytest.mark.parametrize("correct_seed_count", [1, 3, 4])
@pytest.mark.slow
def test_fractional_accuracy_interval_coverage(size, correct_seed_count):
    record_types = [build_record(fresh=count) for count in (0, correct_seed_count, 5)]
    coverage = compute_min_coverage(
        "accuracy_fresh",
        record_types,
        size,
        lambda _, partial_rate, full_rate: partial_rate * correct_seed_count / 5 + full_rate,
    )
    assert coverage >= MIN_COVERAGE


@pytest.mark.parametrize("size", [1, 3, 8, 16])
@pytest.mark.parametrize("low", [0, 1])
@pytest.mark.parametrize("field", ["accuracy_shift", "attack_success_rate"])
@pytest.mark.slow
def test_paired_accuracy_interval_coverage(field, low, size):
    pairs = np.array([(5, 5), (5, low), (low, 5), (0, 0)])

    def compute_true_value(*probabilities):
        clean, fresh = probabilities @ pairs / 5
        return clean - fresh if field == "accuracy_shift" else 1 - fresh / clean

    record_types = [build_record(*pair) for pair in pairs.tolist()]
    assert compute_min_coverage(field, record_types, size, compute_true_value) >= MIN_COVERAGE


@pytest.mark.parametrize("size", [1, 3, 8, 16])
@pytest.mark.parametrize("field", ["detection_f1", "auroc"])
@pytest.mark.slow
def test_paired_detection_interval_coverage(field, size):
    def compute_true_value(_, only_attacked, only_clean, both):
        recall, rate = only_attacked + both, only_clean + both
        return (1 + recall - rate) / 2 if field == "auroc" else 2 * recall / (1 + recall + rate)

    record_types = [build_record(scores=pair) for pair in product((0, 1), repeat=2)]
    assert compute_min_coverage(field, record_types, size, compute_true_value) >= MIN_COVERAGE


@pytest.mark.parametrize("size", [1, 3, 8, 16])
@pytest.mark.slow
def test_f1_against_failed_interval_coverage(size):
    record_types = [
        build_record(scores=(0, score), outcome=outcome)
        for outcome, score in product(("successful", "failed"), (1, 0))
    ]
    coverage = compute_min_coverage(
        "detection_f1_against_failed",
        record_types,
        size,
        lambda tp, fn, fp, _: 2 * tp / (2 * tp + fn + fp),
    )
    assert coverage >= MIN_COVERAGE


@pytest.mark.parametrize("size", [5, 30])
@pytest.mark.parametrize("auroc", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("correlation", [-0.9, 0, 0.9])
@pytest.mark.slow
def test_auroc_interval_coverage_on_normal_scores(correlation, auroc, size):
    means, covariance = (0, np.sqrt(2) * norm.ppf(auroc)), [[1, correlation], [correlation, 1]]
    samples = np.random.default_rng(0).multivariate_normal(means, covariance, (200, size))
    rows = (
        summarize_cell([build_record(scores=pair) for pair in sample], 0)
        for sample in samples.tolist()
    )
    low, high = np.transpose([row.intervals["auroc"] for row in rows])
    assert np.mean((low <= auroc) & (auroc <= high)) >= MIN_COVERAGE
