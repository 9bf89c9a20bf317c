"""`score` on labelled and paired data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textattack_defenses as td
from tests.support import spam
from textattack_defenses.evaluation.scoring.results import Outcomes, summarize_outcomes

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")

PAIRS = [
    {"text": "w1n", "clean_text": "win", "label": "spam", "kind": "digit"},
    {"text": "unlabelled", "clean_text": "unlabelled", "label": "", "kind": "digit"},
    {"text": "pr1ze", "clean_text": "prize", "label": "spam", "kind": "digit"},
    {"text": "ca$h", "clean_text": "cash", "label": "spam", "kind": "symbol"},
    {"text": "Free", "clean_text": "free", "label": "spam", "kind": "case"},
]


class DigitRestorer(td.Restorer):
    key = "digits"

    def _restore(self, texts):
        return [text.replace("1", "i") for text in texts]


@pytest.fixture
def calibration_texts(monkeypatch):
    from textattack_defenses.evaluation.filters import FilterData

    texts, calibrate_model = set(), FilterData.calibrate_model

    def record_texts(self, model):
        texts.update(self.calibration.texts)
        return calibrate_model(self, model)

    monkeypatch.setattr(FilterData, "calibrate_model", record_texts)
    return texts


def test_score_reports_recovered_fraction_for_each_group_of_one_class():
    options = {"positive_label": "spam", "threshold": 0.9, "group_by": "kind"}
    report = td.score(spam.load_filter(), PAIRS, defenses={"digits": DigitRestorer}, **options)
    bare, defended = report.get_row("none"), report.get_row("digits")
    assert (bare.examples, bare.original_recall, bare.recall) == (4, 1, 0.25)
    assert bare.benign_false_positive_rate is None
    assert (defended.recall, defended.gain, defended.recovered) == (0.75, 0.5, 2 / 3)
    groups = ["digit", "symbol", "case"]
    assert [report.get_row("digits", group).recovered for group in groups] == [1, 0, None]


@settings(max_examples=20, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["win", "home"]), st.integers(0, 1)), min_size=1))
def test_score_accuracy_matches_direct_count(rows):
    [row] = td.score(spam.load_filter(), rows).rows
    expected = sum((text == "win") == label for text, label in rows) / len(rows)
    assert row.accuracy == pytest.approx(expected)
    assert row.intervals["accuracy"][0] <= expected <= row.intervals["accuracy"][1]
    assert (row.recall, row.original_accuracy) == (None, None)


def test_score_removes_scored_texts_from_validation(calibration_texts):
    options = {"positive_label": "spam", "false_positive_rate": 0.05}
    report = td.score(spam.load_filter(), spam.TEST, validation=spam.TRAIN + spam.TEST, **options)
    assert calibration_texts == {text for text, label in spam.TRAIN if label == "ham"}
    assert report.get_row("none").examples == len(spam.TEST)


def test_score_without_validation_omits_calibration_rows(calibration_texts):
    options = {"positive_label": "spam", "false_positive_rate": 0.05, "train": spam.TRAIN}
    report = td.score(spam.load_filter(), spam.TEST, defenses="window", **options)
    assert len(calibration_texts) == report.calibration_count == 100
    assert {(row.examples, row.positives) for row in report.rows} == {(120, 20)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive_label": 1, "false_positive_rate": 0.1}, "needs `validation`"),
        ({"positive_label": 1, "false_positive_rate": 0.1, "validation": PAIRS}, "nor scored"),
        ({"false_positive_rate": 0.1}, "needs `positive_label`"),
        ({"group_by": "missing"}, 'no column "missing"'),
        ({"original_column": "missing"}, 'no column "missing"'),
        ({"defenses": "jaccard:oracle=true"}, "is an oracle"),
    ],
)
def test_score_rejects_invalid_options(options, message):
    with pytest.raises(td.InputError, match=message):
        td.score(spam.load_filter(), PAIRS, **options)


def test_recovered_interval_covers_the_true_ratio():
    generator, labels, hits = np.random.default_rng(0), [1] * 80, []
    for _ in range(200):
        # The perturbation loses half of the texts, and the defense recovers 70% of those.
        is_lost, is_recovered = generator.random((2, 80)) < [[0.5], [0.7]]
        originals = np.ones(80, int)
        outcomes = {
            "none": Outcomes(1 - is_lost, originals),
            "defense": Outcomes(1 - (is_lost & ~is_recovered), originals),
        }
        low, high = summarize_outcomes(outcomes, labels, None, None)[1].intervals["recovered"]
        assert high - low < 0.6
        hits.append(low <= 0.7 <= high)
    assert np.mean(hits) >= 0.93


def test_recovered_has_no_interval_for_an_insignificant_loss():
    options = {"positive_label": "spam", "threshold": 0.9, "defenses": {"digits": DigitRestorer}}
    row = td.score(spam.load_filter(), PAIRS, **options).get_row("digits")
    assert row.recovered == 2 / 3
    assert "recovered" not in row.intervals


@pytest.mark.parametrize(("label", "positives", "recall"), [("spam", 2, 0.5), ("any", 3, 2 / 3)])
def test_score_reads_joined_labels_for_a_multi_label_victim(label, positives, recall):
    def score_labels(texts):
        return [[0.9 if word in text else 0.1 for word in ("lunch", "win")] for text in texts]

    options = {"label_names": ["food", "spam"], "positive_label": label}
    victim = td.load_victim(score_labels, outputs="sigmoid", **options)
    rows = [
        {"text": "win", "clean_text": "win", "label": "spam"},
        {"text": "1unch w1n", "clean_text": "lunch win", "label": "food|spam"},
        {"text": "lunch", "clean_text": "lunch", "label": "food"},
        {"text": "home", "clean_text": "home", "label": ""},
    ]
    [row] = td.score(victim, rows).rows
    assert (row.examples, row.positives, row.original_recall) == (4, positives, 1)
    assert (row.recall, row.benign_false_positive_rate) == (pytest.approx(recall), 0)
