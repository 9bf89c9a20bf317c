import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import softmax

import textattack_defenses as td
from tests.support import spam

TEXTS = [text for text, _ in spam.TEST]


@given(
    st.lists(st.floats(-20, 20), min_size=2, max_size=5), st.integers(0, 4), st.floats(0.001, 0.999)
)
def test_top_class_is_positive_exactly_from_the_threshold(logits, index, threshold):
    index %= len(logits)
    probability = softmax(logits)[index]
    assume(abs(probability - threshold) > 1e-6)
    victim = td.load_victim(lambda texts: [logits] * len(texts), outputs="logits")
    options = {"positive_label": index, "threshold": threshold}
    for model in (td.load_victim(victim, **options), td.Threshold(victim, **options)):
        assert (model.predict(["a"]) == [index]) == (probability >= threshold)
    assert victim.logits(["a"]).tolist() == [logits]


@pytest.mark.parametrize("index", [0, 1])
def test_probability_at_the_threshold_is_positive(index):
    victim = td.load_victim(lambda texts: [[0.5, 0.5]] * len(texts), outputs="probabilities")
    assert td.load_victim(victim, positive_label=index, threshold=0.5).predict(["a"]) == [index]


def test_calibrated_rate_holds_on_new_negatives():
    defense = td.Threshold(spam.load_filter(), positive_label="spam", false_positive_rate=0.1)
    new_texts, rates = spam.generate_texts(500, seed=100), []
    for seed in range(30):
        defense.calibrate(spam.generate_texts(99, seed))
        rates.append(np.mean(defense.predict(new_texts)))
    assert 0.07 < np.mean(rates) < 0.12


def test_rejections_become_positives_and_count_against_the_rate():
    class RejectLunch(td.Restorer):
        def _restore(self, texts):
            return ["win win" if text.startswith("lunch") else text for text in texts]

    inner = RejectLunch(spam.load_filter(), reject=True)
    defense = td.Threshold(inner, positive_label="spam", threshold=1 - 1e-9)
    verdicts = defense.inspect(["lunch today", "see you"])
    assert [(verdict.label, verdict.rejected) for verdict in verdicts] == [(1, False), (0, False)]
    assert defense.predict(["lunch today", "see you"]) == [1, 0]
    with pytest.raises(td.InputError, match="rejects"):
        td.Threshold(inner, positive_label="spam", false_positive_rate=0.02).calibrate(TEXTS)


@pytest.mark.parametrize("saved_threshold", [None, 0.05])
@pytest.mark.parametrize("given_threshold", [None, 0.9])
def test_saved_defense_keeps_its_victim_threshold(saved_threshold, given_threshold):
    victim = spam.load_filter(positive_label="spam", threshold=saved_threshold)
    defense = td.RSV(victim, synonyms=spam.SYNONYMS, seed=0)
    defense.save("saved")
    other = spam.load_filter(positive_label="spam", threshold=given_threshold)
    np.testing.assert_array_equal(td.load_defense("saved", other)(TEXTS), defense(TEXTS))


def test_fit_on_training_texts_warns_and_uses_only_negatives():
    defense = td.Threshold(spam.load_filter(), positive_label="spam", false_positive_rate=0.05)
    with pytest.raises(td.Error, match="not fitted"):
        defense(TEXTS)
    with pytest.warns(td.ResultWarning, match="training texts"):
        defense.fit(spam.TRAIN)
    assert sum(defense.predict([text for text, label in spam.TRAIN if label == "ham"])) == 4


def test_layer_around_threshold_does_not_see_inner_rejections():
    stack = td.build_defense(
        "fgws+threshold+sanitize:reject=true", spam.load_filter(), positive_label=1
    )
    assert not stack.rejects
    assert stack.query(["s33 y0u 4t h0m3", "see you"]).labels.tolist() == [1, 0]


def test_fit_samples_enough_negatives_for_a_low_rate():
    defense = td.Threshold(spam.load_filter(), positive_label="spam", false_positive_rate=0.0002)
    negatives = spam.generate_texts(6000, seed=3)
    assert not any(defense.fit(negatives, validation=negatives).predict(negatives))
