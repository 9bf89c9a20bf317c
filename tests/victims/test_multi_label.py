"""Multi-label models as two-class filters."""

import pickle

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import textattack_defenses as td
from tests.support import spam
from tests.support.tiny_models import build_model, build_tokenizer, compute_reference_logits

NAMES = ["cash", "prize", "offer"]
TEXTS = spam.generate_texts(60, 0) + spam.generate_texts(30, 0, length=4, is_spam=True)
PROBABILITIES = st.lists(st.floats(0.01, 0.99), min_size=3, max_size=3)


def score_labels(texts):
    return expit(np.array([[3 * text.count(name) - 2 for name in NAMES] for text in texts]))


def load_filter(model=score_labels, **options):
    return td.load_victim(model, outputs="sigmoid", **{"label_names": NAMES, **options})


def fit_estimator(classifier):
    indicators = [[int(name in text) for name in NAMES] for text in TEXTS]
    return make_pipeline(TfidfVectorizer(), classifier).fit(TEXTS, indicators)


def compute_margins(victim, texts):
    return np.diff(victim.logits(texts))[:, 0]


@given(PROBABILITIES, PROBABILITIES, st.lists(st.integers(0, 2), min_size=1))
def test_margin_is_largest_logit_difference(probabilities, thresholds, indices):
    victim = load_filter(
        lambda _: [probabilities],
        positive_label=[NAMES[index] for index in indices],
        threshold=dict(zip(NAMES, thresholds, strict=True)),
    )
    expected = max(logit(probabilities[index]) - logit(thresholds[index]) for index in indices)
    assert compute_margins(victim, ["a"]) == pytest.approx([expected], abs=1e-6)


@pytest.mark.parametrize(
    ("positive_label", "threshold", "expected"),
    [("any", None, 1), ("cash, Offer", None, 0), (1, 0.7, 1), ("any", 0.8, 0), (0, {0: 0.2}, 1)],
)
def test_threshold_is_inclusive_for_every_selection_form(positive_label, threshold, expected):
    options = {"positive_label": positive_label, "threshold": threshold}
    victim = load_filter(lambda _: [[0.2, 0.7, 0]], **options)
    assert victim.predict(["a"]) == [expected]
    assert victim.label_names == ("negative", "positive")


def test_load_victim_keeps_thresholds_only_for_same_labels():
    victim = load_filter(positive_label="cash", threshold={"cash": 0.9})
    assert td.load_victim(victim) is td.load_victim(victim, positive_label="cash") is victim
    assert td.load_victim(victim, positive_label="cash,prize").predict(["cash"]) == [1]
    assert td.load_victim(victim, threshold=0.6).predict(["cash"]) == [1]
    assert victim.predict(["cash"]) == [0]


@pytest.mark.parametrize(
    "classifier",
    [
        OneVsRestClassifier(LogisticRegression()),
        OneVsRestClassifier(LinearSVC()),
        MultiOutputClassifier(LogisticRegression()),
        MultiOutputClassifier(LinearSVC()),
        RandomForestClassifier(5, random_state=0),
        RidgeClassifier(),
    ],
)
def test_estimator_filter_agrees_with_predict_after_pickling(classifier):
    estimator = fit_estimator(classifier)
    victim = td.load_victim(estimator, label_names=NAMES, positive_label="cash,offer")
    expected = estimator.predict(TEXTS)[:, [0, 2]].max(axis=1).tolist()
    assert pickle.loads(pickle.dumps(victim)).predict(TEXTS) == expected


@pytest.mark.parametrize(
    ("problem_type", "options"),
    [
        ("multi_label_classification", {}),
        (None, {"function_to_apply": "sigmoid"}),
        (None, {"function_to_apply": "sigmoid", "max_length": 20}),
    ],
)
def test_pipeline_filter_matches_forward_pass(problem_type, options):
    model, tokenizer = (
        build_model(problem_type=problem_type, id2label=dict(enumerate(NAMES))),
        build_tokenizer(),
    )
    pipeline = transformers.TextClassificationPipeline(
        model=model, tokenizer=tokenizer, device="cpu", **options
    )
    victim = td.load_victim(pipeline, positive_label=[0, 2], threshold={2: 0.4})
    texts = ["a good film", "a bad cast"]
    logits = compute_reference_logits(model, tokenizer, texts)
    expected = np.maximum(logits[:, 0], logits[:, 2] - logit(0.4))
    np.testing.assert_allclose(compute_margins(victim, texts), expected, atol=1e-4)
    if "max_length" not in options:
        assert np.abs(victim.get_grad(texts[0])["gradient"]).sum() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "pass `positive_label`"),
        ({"positive_label": "junk"}, "'junk', but the labels are cash, prize, offer"),
        ({"positive_label": "cash", "label_names": None}, "Name them with `label_names`"),
        ({"positive_label": "any", "threshold": {"junk": 0.5}}, "`threshold` has 'junk'"),
        ({"positive_label": "any", "threshold": {"cash": 1}}, "strictly between"),
        ({"positive_label": "any", "label_names": ["a", "A", "b"]}, "must be distinct"),
    ],
)
def test_load_victim_rejects_invalid_selection(options, message):
    with pytest.raises(td.InputError, match=message):
        load_filter(**options)


@pytest.mark.parametrize(
    ("row", "message"), [([0, 2, 0], "returned 2"), ([0, 1], "shape"), ([np.nan] * 3, "NaN")]
)
def test_filter_rejects_invalid_scores(row, message):
    with pytest.raises(td.VictimError, match=message):
        load_filter(lambda _: [row], positive_label="any").predict(["a"])


def test_single_label_model_rejects_multi_label_options():
    with pytest.raises(td.InputError, match="must be one class"):
        spam.load_filter(positive_label=["ham", "spam"])
    with pytest.raises(td.InputError, match="must be one number"):
        spam.load_filter(positive_label="spam", threshold={"spam": 0.3})


@pytest.mark.parametrize("threshold", [0.9, {"cash": 0.9, "prize": 0.1}])
def test_saved_defense_restores_selection_or_rejects_victim(tmp_path, threshold):
    victim = load_filter(positive_label="cash,prize", threshold=threshold)
    defense = td.Threshold(td.Threshold(victim, positive_label="prize,cash"), threshold=0.3)
    defense.save(tmp_path / "saved")
    for model in (score_labels, load_filter(positive_label="cash,prize")):
        loaded = td.load_defense(tmp_path / "saved", model)
        np.testing.assert_allclose(loaded.logits(TEXTS), defense.logits(TEXTS))
    for model, message in [
        (load_filter(positive_label="offer"), "selects offer"),
        (load_filter(positive_label="any", label_names=NAMES[::-1]), "has the labels offer"),
        (spam.load_filter(), "not a multi-label model"),
    ]:
        with pytest.raises(td.InputError, match=message):
            td.load_defense(tmp_path / "saved", model)


def test_audit_calibrates_multi_label_estimator_on_joined_labels():
    def join_labels(examples):
        return [(text, "|".join(name for name in NAMES if name in text)) for text, _ in examples]

    report = td.audit(
        fit_estimator(OneVsRestClassifier(LogisticRegression())),
        join_labels(spam.TEST),
        train=join_labels(spam.TRAIN),
        defenses=["window"],
        label_names=NAMES,
        positive_label="cash",
        false_positive_rate=0.05,
        threat_models="obfuscation",
        examples=2,
        progress=False,
    )
    assert report.rows[0].clean_recall == 1
    assert all(row.benign_false_positive_rate < 0.15 for row in report.rows)
