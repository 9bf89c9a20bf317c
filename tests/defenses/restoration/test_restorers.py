"""The `Restorer` base class, FGWS and DISP."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.defenses.restoration.disp_models import Corruption, Tagger
from textattack_defenses.errors import NotFittedError
from textattack_defenses.neural.encoders.word_encoder import WordEncoder
from textattack_defenses.seeds import create_generator
from textattack_defenses.victims.context import score_cache_scope

# Counts: good 5, fine 3, film 2, movie 2, great 1. The median is 2.
TRAINING_TEXTS = ["good good good good good fine fine fine", "film film movie movie great"]


def fit_fgws(validation=("good",), attacked=None, **options):
    defense = td.FGWS(toys.score_sentiment, synonyms=toys.SYNONYMS, **options)
    return defense.fit(TRAINING_TEXTS, validation, attacked)


def test_fgws_replaces_words_below_delta_with_most_frequent_synonym():
    defense = fit_fgws(percentile=50)
    assert defense.delta == pytest.approx(np.log(3))
    assert defense.restore(["Estimable, GREAT, fine."]) == ["Good, GOOD, fine."]


def test_fgws_requires_strictly_more_frequent_synonym():
    assert fit_fgws(percentile=100).restore(["movie story fine"]) == ["movie story good"]


def test_restorer_score_is_probability_drop_of_original_class():
    [verdict] = fit_fgws(percentile=50).inspect(["estimable"])
    assert (verdict.victim_label, verdict.label, verdict.restored) == (0, 1, "good")
    assert verdict.score == pytest.approx(expit(1.4) - expit(-2.1))
    assert verdict.flagged


def test_restorer_gamma_flags_ten_percent_of_validation_texts():
    validation = ["great" + " poor" * count for count in range(3)] + ["good"] * 17
    defense = fit_fgws(validation, percentile=50)
    assert [verdict.flagged for verdict in defense.inspect(validation)].count(True) == 2


@pytest.mark.parametrize("text", ["estimable", "fine poor poor"])
def test_fgws_selects_largest_delta_regardless_of_attacked_sample(text):
    # "fine poor poor" is classified as negative until "fine", with its count of 3, becomes "good".
    assert fit_fgws(attacked=[(text, 1)]).delta == pytest.approx(np.log(6))


@pytest.mark.parametrize(("clean_count", "expected"), [(15, "good"), (13, "fine")])
def test_fgws_limits_clean_loss_to_three_points(clean_count, expected):
    # Replacing "fine" flips one text and loses expit(0.9) - expit(-0.9) = 0.422 = 14.06 * 0.03.
    validation = ["fine poor poor"] + ["good"] * (clean_count - 1)
    assert fit_fgws(validation, [("estimable", 1)]).restore(["fine"]) == [expected]


@pytest.mark.parametrize(("loss_count", "expected"), [(6, "good"), (7, "fine")])
def test_fgws_skips_delta_that_restores_significantly_fewer_texts(loss_count, expected):
    # The sign test gives 2**-6 = 0.016 and 2**-7 = 0.008.
    assert fit_fgws(attacked=[("fine poor poor", 0)] * loss_count).restore(["fine"]) == [expected]


def test_fit_accepts_attacked_texts_as_data_frame():
    frame = pd.DataFrame({"text": ["estimable"], "label": [1]})
    assert fit_fgws(attacked=frame).delta == pytest.approx(np.log(6))
    assert fit_fgws(attacked=frame[:0]).delta == pytest.approx(np.log(4) * 0.4 + np.log(6) * 0.6)


def test_restorer_calibrate_rejects_empty_input():
    with pytest.raises(td.InputError, match="fgws needs clean texts"):
        fit_fgws().calibrate([])


def test_fgws_preserves_end_of_long_text():
    text = "film " * 849 + "estimable" + " film" * 50
    assert fit_fgws(percentile=50).restore([text]) == [text.replace("estimable", "good")]


def test_disp_tagger_copies_all_passages_to_cpu_at_once(tiny_model, monkeypatch):
    tagger = Tagger(WordEncoder(str(tiny_model()), output_size=1))
    texts = [["a", "good", "film"] * 9, [], ["dull"], ["the", "estimable", "cast"]]
    expected = [tagger.predict_probabilities([words])[0] for words in texts]
    copy_to_cpu = Mock(side_effect=torch.Tensor.cpu)
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: copy_to_cpu(tensor))
    probabilities = tagger.predict_probabilities(texts)
    assert copy_to_cpu.call_count == 1
    assert list(map(len, probabilities)) == [27, 0, 1, 3]
    np.testing.assert_allclose(np.concatenate(probabilities), np.concatenate(expected), atol=1e-5)


def test_disp_corruption_matches_rate_and_swap_share():
    corruption = Corruption(td.load_synonyms({"film": ["movie"]}), 0.15, 0.2)
    words = corruption(["film"] * 20_000, create_generator(0))
    assert 1 - words.count("film") / 20_000 == pytest.approx(0.15, abs=0.01)
    assert words.count("movie") / 20_000 == pytest.approx(0.03, abs=0.005)


@pytest.mark.slow
def test_disp_detects_and_restores_corrupted_words(tiny_model):
    sentences = ["it was a good film from the start", "we saw this dull story last night"]
    defense = td.DISP(
        toys.score_sentiment,
        encoder=tiny_model(),
        synonyms=toys.SYNONYMS,
        swap_share=0.5,
        training_words=40_000,
        learning_rate=5e-3,
        seed=0,
    )
    with pytest.raises(NotFittedError, match="fit"):
        defense(sentences)
    defense.fit(sentences * 150, sentences, [("it was a estimable film from the start", 1)])
    attacked = ["It was a Estimable film from the start!", "we saw this dxull story last night"]
    assert defense.restore(attacked) == ["It was a Good film from the start!", sentences[1]]
    assert defense.restore(sentences) == sentences
    [long_text] = defense.restore([" ".join([sentences[0]] * 110) + " ."])
    assert len(long_text.split()) == 881

    predict_spy = defense.tagger.predict_probabilities = Mock(
        wraps=defense.tagger.predict_probabilities
    )
    with score_cache_scope():
        restored = defense.restore(attacked)
        assert np.array_equal(defense.reseeded(1).logits(attacked), defense.victim.logits(restored))
    assert predict_spy.call_count == 1
