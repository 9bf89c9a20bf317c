import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.victims.context import count_passes

_generator = np.random.default_rng(0)
TEXTS = [" ".join(_generator.choice(list(toys.WEIGHTS), 5)) for _ in range(300)]
LABELS = np.where(
    toys.score_sentiment(TEXTS)[:, 1] + _generator.normal(size=300) > 2, "spam", "ham"
)


def build_tfidf_pipeline(classifier):
    return make_pipeline(TfidfVectorizer(), classifier)


class HighThresholdClassifier(LogisticRegression):
    def predict(self, features):
        return self.classes_[(self.predict_proba(features)[:, 1] > 0.7).astype(int)]


THRESHOLD_ESTIMATORS = {
    "outer": FixedThresholdClassifier(build_tfidf_pipeline(LogisticRegression()), threshold=0.2),
    "inner": build_tfidf_pipeline(FixedThresholdClassifier(LogisticRegression(), threshold=0.2)),
    "pos_label": FixedThresholdClassifier(
        build_tfidf_pipeline(LogisticRegression()), threshold=0.8, pos_label="ham"
    ),
    "margin": FixedThresholdClassifier(build_tfidf_pipeline(LinearSVC()), threshold=-0.6),
    "tuned": TunedThresholdClassifierCV(build_tfidf_pipeline(LogisticRegression())),
    "searched": GridSearchCV(
        FixedThresholdClassifier(build_tfidf_pipeline(LogisticRegression())), {"threshold": [0.2]}
    ),
}


@pytest.mark.parametrize("name", [*THRESHOLD_ESTIMATORS, "custom"])
def test_labels_equal_estimator_predictions_bare_and_defended(name):
    estimator = THRESHOLD_ESTIMATORS.get(name, build_tfidf_pipeline(HighThresholdClassifier())).fit(
        TEXTS, LABELS
    )
    victim = td.load_victim(estimator)
    for model in (victim, td.RSV(victim, synonyms={}, votes=3, seed=0)):
        assert estimator.classes_[model.predict(TEXTS)].tolist() == list(estimator.predict(TEXTS))


@pytest.mark.parametrize("name", THRESHOLD_ESTIMATORS)
def test_threshold_shifts_every_margin_equally(name):
    estimator = THRESHOLD_ESTIMATORS[name].fit(TEXTS, LABELS)
    shifts = np.diff(td.load_victim(estimator).logits(TEXTS))[:, 0]
    shifts -= estimator.decision_function(TEXTS)
    assert shifts[0] > 0.1
    np.testing.assert_allclose(shifts, shifts[0], atol=1e-9)


def test_default_threshold_keeps_estimator_probabilities():
    estimator = build_tfidf_pipeline(LogisticRegression()).fit(TEXTS, LABELS)
    np.testing.assert_allclose(td.load_victim(estimator)(TEXTS), estimator.predict_proba(TEXTS))


def test_pipeline_is_deterministic():
    victim = td.load_victim(build_tfidf_pipeline(LogisticRegression()).fit(TEXTS, LABELS))
    label = victim.predict(["a good film"])[0]
    with count_passes() as pass_counter:
        td.build_attack("adaptive", victim, td.ThreatModel({})).attack("a good film", label)
    assert victim.deterministic
    assert pass_counter[victim] == 1


def test_multi_label_estimator_is_rejected():
    indicators = [["good" in text, "bad" in text] for text in TEXTS]
    estimator = build_tfidf_pipeline(OneVsRestClassifier(LogisticRegression())).fit(
        TEXTS, indicators
    )
    with pytest.raises(td.InputError, match="multi-label"):
        td.load_victim(estimator)
