"""The `Detector` base class, WDR and RDE."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.defenses.conformance.sample_victim import build_sample_victim
from textattack_defenses.defenses.detection.boosted_trees import BoostedTrees
from textattack_defenses.defenses.detection.densities import Densities
from textattack_defenses.defenses.masks import UNKNOWN_WORD
from textattack_defenses.errors import NotFittedError
from textattack_defenses.evaluation.fitting import DefenseFitter

pytestmark = pytest.mark.filterwarnings("ignore:.*(set its threshold|is calibrated) on")

# Each review has two sentiment words, so substituting one flips the label by only a small margin.
REVIEWS = td.load_examples(
    [
        (f"review {number}: a {first} film and a {second} story", label)
        for number in range(60)
        for first, second, label in [
            ("good", "fine", 1),
            ("great", "lovely", 1),
            ("dull", "poor", 0),
            ("awful", "bad", 0),
        ]
    ]
)


class NumberDetector(td.Detector):
    """A detector whose raw score is the number in the text."""

    learns_from_attacks = True

    def _learn(self, train, validation, attacked):
        self.training_texts = train.texts + validation.texts
        self.attacked = attacked

    def calibrate(self, clean):
        self.calibration_texts = clean
        super().calibrate(clean)

    def _suspicion(self, texts):
        return [float(re.sub(r"\D", "", text) or 0) for text in texts]


def build_calibrated_detector(numbers, **options):
    detector = NumberDetector(toys.score_sentiment, **options).fit(["1", "2"], ["3", "4"])
    detector.calibrate(list(map(str, numbers)))
    return detector


@settings(max_examples=12)
@given(st.sets(st.integers(0, 999), min_size=10, max_size=20), st.sampled_from([0.1, 0.25, 0.5]))
def test_detector_flags_clean_texts_at_most_at_false_positive_rate(numbers, rate):
    flags = [
        build_calibrated_detector(numbers - {held_out_number}, false_positive_rate=rate)
        .inspect([str(held_out_number)])[0]
        .flagged
        for held_out_number in numbers
    ]
    assert rate - 1 / len(numbers) < np.mean(flags) <= rate


def test_detector_score_is_standardized_and_unbounded():
    verdicts = build_calibrated_detector([8, 12] * 10).inspect(["10", "12", "2010: bad"])
    assert [verdict.score for verdict in verdicts] == pytest.approx([0, 1, 1000])
    assert [verdict.rejected for verdict in verdicts] == [False, False, True]
    assert verdicts[2].label == 0
    assert not build_calibrated_detector([8, 12] * 10, reject=False).inspect(["2010"])[0].rejected


def test_detector_reports_insufficient_calibration_texts():
    detector = build_calibrated_detector(range(19))
    with pytest.warns(td.ResultWarning, match=r"on 4 held-out texts, so it may flag 20.0%"):
        detector.calibrate(["1", "2", "3", "4"])
    with pytest.raises(td.InputError, match="provides only one"):
        NumberDetector(toys.score_sentiment).fit(["1", "2", "3"])
    with pytest.raises(NotFittedError):
        NumberDetector(toys.score_sentiment).inspect(["1"])


def test_detector_calibrates_on_texts_not_used_for_training_or_attacks(victim):
    texts = [(f"review {number}: a good film", 1) for number in range(200)]
    fitter = DefenseFitter(victim, td.load_examples(texts), td.ThreatModel(toys.SYNONYMS), 0, False)
    detector = fitter.fit(NumberDetector(victim))
    training_scores, attacked_scores, calibration_scores = (
        set(detector._suspicion(texts))
        for texts in (detector.training_texts, detector.attacked.texts, detector.calibration_texts)
    )
    assert (len(training_scores), len(attacked_scores), len(calibration_scores)) == (190, 10, 10)
    assert attacked_scores <= training_scores
    assert not calibration_scores & training_scores


def test_rejecting_defense_raises_for_textattack_goal():
    detector, non_rejecting = (
        build_calibrated_detector(range(19)),
        build_calibrated_detector(range(19), reject=False),
    )
    detector(["1: good"])
    td.build_attack("pwws", detector, td.ThreatModel({})).attack("1: good", 1)
    UntargetedClassification(non_rejecting).init_attack_example(AttackedText("1: good"), 1)
    for model in (detector, detector, td.RSV(detector, synonyms={})):
        with pytest.raises(td.InputError, match=r"`evaluate`.*`build_attack`.*`reject=False`"):
            UntargetedClassification(model).init_attack_example(AttackedText("1: good"), 1)


def test_wdr_reactions_equal_margins_with_each_word_masked(victim):
    reactions = td.WDR(victim).compute_reactions(("Estimable, fine", "film"))
    np.testing.assert_allclose(reactions, [0.4, -1.1, 1.4, 0.4])


@pytest.mark.parametrize("word_count", [129, 300, 512])
def test_wdr_isolates_decisive_word_of_long_text_in_bounded_passes(word_count):
    recorder = toys.RecordingVictim()
    victim = td.load_victim(recorder, outputs="logits")
    reactions = td.WDR(victim).compute_reactions("so " * (word_count - 1) + "good")
    assert len(recorder.recorded_texts) <= 129
    assert "so " * (word_count - 1) + UNKNOWN_WORD in recorder.recorded_texts
    np.testing.assert_allclose(np.sort(reactions)[:2], [0.1, reactions[0]])


@given(st.integers(0, 3000))
@settings(max_examples=15)
def test_wdr_masks_every_word_at_least_once(word_count):
    words, recorder = [f"w{index}" for index in range(word_count)], toys.RecordingVictim()
    td.WDR(td.load_victim(recorder, outputs="logits")).compute_reactions(" ".join(words))
    assert len(recorder.recorded_texts) <= 129
    assert not set(words).intersection(*map(str.split, recorder.recorded_texts))


def test_wdr_stored_by_release_keeps_512_spans_after_saving_again():
    recorder = toys.RecordingVictim()
    victim = td.load_victim(recorder, outputs="logits")
    stored = Path(__file__).parents[2] / "stored" / "format-1" / "defenses" / "wdr"
    td.load_defense(stored, victim).save("copy")
    td.load_defense("copy", victim).compute_reactions("so " * 1499 + "good")
    assert len(recorder.recorded_texts) == 513
    assert sum(text.count("so") for text in recorder.recorded_texts) == 512 * 1499


def test_wdr_rejects_unseen_adversarial_texts_after_fit(victim):
    fitter = DefenseFitter(victim, REVIEWS, td.ThreatModel(toys.SYNONYMS), 0, False)
    wdr = fitter.fit(td.WDR(victim, seed=0))
    texts = ["a good cast, fine work", "an estimable cast, fine work", "a tedious and poor cast"]
    assert [verdict.rejected for verdict in wdr.inspect(texts)] == [False, True, True]
    np.testing.assert_allclose(wdr(texts), victim(texts))
    with pytest.raises(td.InputError, match="WDR learns from adversarial examples"):
        td.WDR(victim).fit(REVIEWS)


def test_boosted_trees_match_sklearn_log_odds_after_loading(tmp_path):
    rows = np.random.default_rng(0).normal(size=(300, 4))
    model = GradientBoostingClassifier(init=LogisticRegression(), n_estimators=20, random_state=0)
    model.fit(rows[:200], rows[:200, 0] + rows[:200, 1] * rows[:200, 2] > 0)
    BoostedTrees.from_sklearn(model).save(tmp_path / "trees.npz")
    trees = BoostedTrees.load(tmp_path / "trees.npz")
    np.testing.assert_allclose(
        trees.predict_log_odds(rows), model.decision_function(rows), atol=1e-4
    )
    assert np.diff(trees.predict_log_odds(np.array([[100.0, 0, 0, 0], [200.0, 0, 0, 0]]))) > 10


def test_densities_detect_outliers_between_and_beyond_classes():
    generator = np.random.default_rng(0)
    labels = np.arange(400) % 2
    rows = generator.normal(size=(400, 5)) + 8 * np.eye(5)[labels]
    densities = Densities.fit(rows[:300], labels[:300], 6, seed=0)
    scaled = (rows - rows[:300].mean(axis=0)) / np.sqrt(rows[:300].var(axis=0).sum())
    kernel = np.exp(-cdist(scaled, scaled[:300], "sqeuclidean")) + 0.1 * scaled @ scaled[:300].T
    expected = KernelPCA(6, kernel="precomputed").fit(kernel[:300]).transform(kernel[300:])
    np.testing.assert_allclose(
        abs(densities.project_rows(rows[300:])[:, :6]), abs(expected), atol=1e-6
    )
    outlier_distances = densities.compute_distances(
        np.array([[4.0, 4, 0, 0, 0], [50, 0, 0, 0, 0], [500, 0, 0, 0, 0]])
    )
    assert outlier_distances[2] > 5 * outlier_distances[1]
    assert outlier_distances.min() > np.quantile(densities.compute_distances(rows[300:]), 0.95)


def test_rde_fits_without_labels_and_requires_matching_hidden_state(victim, tiny_model):
    rde = td.RDE(build_sample_victim(), seed=0).fit([text for text, _ in toys.TRAIN])
    inlier, outlier = rde.inspect([toys.TRAIN[0][0], "start start start see"])
    assert outlier.rejected
    assert outlier.score > inlier.score + 3
    rde.save("saved")
    with pytest.raises(td.InputError, match="fitted on another victim"):
        td.load_defense("saved", tiny_model()).inspect(["a film"])
    with pytest.raises(td.InputError, match="no hidden state"):
        td.evaluate(victim, toys.TEST, train=toys.TRAIN, defenses=["rde"])
