from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textattack_defenses as td
from tests.support import toys


def test_sanitizer_classifies_the_repaired_text_in_one_victim_pass():
    seen_texts = []

    def classify_texts(texts):
        seen_texts.extend(texts)
        return toys.score_sentiment(texts)

    defense = td.build_defense("sanitize", classify_texts)
    seen_texts.clear()
    assert defense.predict(["a gr3at film", "a b.a.d film"]) == [1, 0]
    assert seen_texts == ["a great film", "a bad film"]


def test_sanitizer_verdict_holds_the_repaired_pair_and_the_higher_score():
    [verdict] = td.Sanitizer(toys.score_sentiment).inspect([("is it good?", "it is a gr3at f1lm")])
    assert verdict.restored == ("is it good?", "it is a great film")
    assert (verdict.score, verdict.flagged) == (pytest.approx(2 / 5), True)


def test_sanitizer_rejects_only_obfuscated_texts():
    verdicts = td.Sanitizer(toys.score_sentiment, reject=True).inspect(
        ["a good film", "a g00d f1lm"]
    )
    assert [verdict.rejected for verdict in verdicts] == [False, True]


def test_sanitizer_calibrates_gamma_on_validation_texts():
    validation = ["it is a good film"] * 5 + ["it is a g00d film"] * 5
    defense = td.Sanitizer(toys.score_sentiment).fit(toys.TRAIN, validation)
    assert defense.gamma == pytest.approx(1 / 5)
    verdicts = defense.inspect(["it is a g00d film", "it is a g00d f1lm"])
    assert [verdict.flagged for verdict in verdicts] == [False, True]


def test_sanitizer_preserves_the_training_words_that_calibration_held_out():
    texts = [f"a go{'o' * count}d film" for count in range(2, 22)]
    assert td.Sanitizer(toys.score_sentiment).restore(texts) == ["a good film"] * 20
    td.Sanitizer(toys.score_sentiment, seed=0).fit(texts).save("saved")
    assert td.load_defense("saved", toys.score_sentiment).restore(texts) == texts


def test_load_defense_names_a_damaged_vocabulary():
    td.Sanitizer(toys.score_sentiment).fit(toys.TRAIN).save("saved")
    Path("saved/vocabulary.json").write_text('[{"film": 0}, {}, []]')
    with pytest.raises(td.InputError, match=r"vocabulary\.json is not a saved vocabulary"):
        td.load_defense("saved", toys.score_sentiment)


def score_constantly(texts):
    return np.tile([3.0, 0.0], (len(texts), 1))


def load_constant_filter():
    return td.load_victim(score_constantly, outputs="logits", positive_label=1)


@given(st.integers(1, 20), st.sampled_from(["fr33", "zq\u0436xk", "xq#zv"]))
def test_each_respelled_word_beyond_the_allowance_raises_the_positive_logit(count, word):
    defense, text = td.Sanitizer(load_constant_filter()), " ".join([word] * count)
    expected = 2 * max(0, count - 2) - 3
    assert np.diff(defense.logits([text])).item() == pytest.approx(expected)
    assert np.diff(defense.sample_and_score([text])[1].logits).item() == pytest.approx(expected)
    assert defense.inspect([text])[0].label == (expected > 0)


@pytest.mark.parametrize(
    "word", ["#worldcup", "wait\u2026", "https://xq.io/a1b", "спасибо", "25mg"]
)
def test_ordinary_forms_are_no_evidence(word):
    assert td.Sanitizer(load_constant_filter()).predict([" ".join([word] * 20)]) == [0]


def test_evidence_needs_a_positive_label():
    victim, text = td.load_victim(score_constantly, outputs="logits"), "fr33 " * 9
    assert td.Sanitizer(victim).predict([text]) == [0]
    assert td.Sanitizer(victim, positive_label=1).predict([text]) == [1]


def test_saved_allowance_keeps_the_validation_negatives_negative():
    validation = ["a good film"] * 30 + ["fr33 " * 8]
    td.Sanitizer(load_constant_filter()).fit(toys.TRAIN, validation).save("saved")
    defense = td.load_defense("saved", load_constant_filter())
    assert defense.predict(["fr33 " * 8, "fr33 " * 9]) == [0, 1]


def test_filter_sanitizer_never_guesses_a_negative_word():
    train = [("see you at lunch", 0), ("claim the prize", 1)] * 30
    victim = td.load_victim(score_constantly, outputs="logits")
    assert td.Sanitizer(victim).fit(train).restore(["the lunxch"]) == ["the lunch"]
    td.Sanitizer(victim, positive_label=1).fit(train).save("saved")
    restored = td.load_defense("saved", victim).restore(
        ["the lunxch", "the prixze", "the lunc\u04bb"]
    )
    assert restored[0] != "the lunch"
    assert restored[1:] == ["the prize", "the lunch"]
