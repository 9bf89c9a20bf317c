"""The metrics of a row, against hand calculations and scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from textattack_defenses.evaluation.results.metrics import summarize_cell
from textattack_defenses.evaluation.results.records import Prediction, Record


def build_record(outcome, clean, fresh, as_run=1, suspicion=(0, 0), queries=10):
    """`clean` and `fresh` count the correct seeds out of 5. A suspicion above 0 is flagged."""

    def build_prediction(label, correct_count, score):
        return Prediction(
            (1 - label, label), (1,) * correct_count + (0,) * (5 - correct_count), score > 0, score
        )

    predictions = (
        build_prediction(1, clean, suspicion[0]),
        build_prediction(as_run, fresh, suspicion[1]),
    )
    changed_count = 0 if outcome == "skipped" else 2
    cell = "rsv", "pwws", "sae"
    return Record(
        *cell, 0, 1, "a", "b", outcome, queries, 25 * queries, 10, changed_count, (), *predictions
    )


def test_row_matches_hand_calculation():
    row = summarize_cell(
        [
            build_record("successful", 5, 4, as_run=0, suspicion=(-1, 1), queries=10),
            build_record("successful", 5, 0, as_run=0, suspicion=(0.5, -0.5), queries=20),
            build_record("failed", 5, 5, suspicion=(-1, 1), queries=60),
            build_record("skipped", 1, 1, as_run=0, suspicion=(1, 1), queries=1),
        ],
        seed=0,
    )
    assert (row.examples, row.attacked, row.fooled) == (4, 3, 2)
    assert (row.clean_accuracy, row.accuracy_as_run, row.accuracy_fresh) == (0.8, 0.25, 0.5)
    assert (row.accuracy_shift, row.attack_success_rate) == pytest.approx((0.3, 0.375))
    assert (row.queries, row.victim_passes, row.perturbed_share) == pytest.approx((30, 750, 0.2))
    assert (row.detection_f1, row.false_positive_rate, row.auroc) == (0.5, 0.5, 0.75)
    assert row.detection_f1_against_failed == 0.5


def test_detection_metrics_match_scikit_learn_with_ties():
    scores = np.random.default_rng(0).integers(-3, 4, (60, 2)) + np.array([0, 1])
    row = summarize_cell(
        [build_record("successful", 5, 5, suspicion=pair) for pair in scores], seed=0
    )
    labels = [0, 1] * 60
    assert row.auroc == pytest.approx(roc_auc_score(labels, scores.ravel()))
    assert row.detection_f1 == pytest.approx(f1_score(labels, scores.ravel() > 0))


def test_large_sample_interval_matches_normal_approximation():
    row = summarize_cell(
        [build_record("failed", 5, 5 * (index % 2)) for index in range(400)], seed=0
    )
    assert row.intervals["accuracy_fresh"] == pytest.approx((0.451, 0.549), abs=0.006)


def test_detection_is_undefined_without_successful_attack():
    row = summarize_cell([build_record("failed", 5, 5, suspicion=(1, 1))], seed=0)
    assert row.detection_f1 is row.detection_f1_against_failed is None
    assert row.false_positive_rate is row.auroc is None
    assert "auroc" not in row.intervals
