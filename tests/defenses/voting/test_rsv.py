"""RS&V, and the `Voter` base class."""

import gc
import tracemalloc
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.defenses.voting.early_stop import get_required_vote_count

LETTER_SYNONYMS = {letter: [letter * 2] for letter in "abcdefghij"}
TEN_WORDS = " ".join(LETTER_SYNONYMS)


def fit_rsv(synonyms=toys.SYNONYMS, train=("x",), **options):
    options = {"protected": 0, "seed": 0} | options
    return td.RSV(toys.score_sentiment, synonyms=synonyms, **options).fit(train)


def count_replaced_words(sample):
    return sum(len(word) == 2 for word in sample.split())


def test_rsv_keeps_protected_words_and_preserves_case():
    synonyms = {"not": ["never"], "dreadful": ["bad"]}
    defense = fit_rsv(synonyms, ["not not film"], protected=0.5, rate=1)
    assert set(defense.sample_texts("NOT good. Not Dreadful!")) == {"NOT good. Not Bad!"}


def test_rsv_replaces_n_times_p_unprotected_words_per_vote():
    defense = fit_rsv(
        LETTER_SYNONYMS, ["a a b b c c", TEN_WORDS], protected=0.3, rate=0.4, votes=200
    )
    samples = defense.sample_texts(TEN_WORDS)
    assert {count_replaced_words(sample) for sample in samples} == {4}
    assert all(sample.startswith("a b c ") for sample in samples)


def test_rsv_positions_all_replaces_fewer_words():
    defense = fit_rsv(
        LETTER_SYNONYMS,
        ["a a b b c c", TEN_WORDS],
        protected=0.3,
        rate=0.4,
        votes=2000,
        positions="all",
    )
    counts = [count_replaced_words(sample) for sample in defense.sample_texts(TEN_WORDS)]
    assert np.mean(counts) == pytest.approx(4 * 0.7, abs=0.06)


def test_rsv_vocabulary_options_limit_protected_and_replacement_words():
    train = ["the the the fine fine good decent"]
    defense = fit_rsv(train=train, protected=0.01, vocabulary=100, replacement_vocabulary=2, rate=1)
    assert defense.protected_words == {"the"}
    assert set(defense.sample_texts("the good")) == {"the fine"}


def test_rsv_samples_positions_and_synonyms_uniformly():
    counts = Counter(fit_rsv(rate=0.5, votes=4000).sample_texts("good cast"))
    expected = {f"{word} cast": 1 / 8 for word in toys.SYNONYMS["good"]} | {"good actors": 1 / 2}
    assert {text: count / 4000 for text, count in counts.items()} == pytest.approx(
        expected, abs=0.025
    )


def test_rsv_can_keep_word_listed_as_its_own_synonym():
    counts = Counter(fit_rsv({"good": ["good", "fine"]}, rate=1, votes=1000).sample_texts("Good"))
    assert counts == pytest.approx({"Good": 500, "Fine": 500}, abs=50)


def test_voter_pools_logits_or_probabilities():
    logits = toys.score_sentiment(fit_rsv().sample_texts("a good film"))
    assert fit_rsv()(["a good film"])[0] == pytest.approx(softmax(logits.mean(axis=0)))
    pooled = fit_rsv(pool="probabilities")(["a good film"])[0]
    assert pooled == pytest.approx(softmax(logits, axis=1).mean(axis=0))


def test_voter_flags_text_when_vote_differs_from_victim():
    clean, attacked = fit_rsv(rate=1).inspect(["a great film", "an estimable film"])
    assert (clean.label, clean.victim_label, clean.flagged) == (1, 1, False)
    assert (attacked.label, attacked.victim_label, attacked.flagged) == (1, 0, True)
    assert clean.score < 0 < attacked.score


@given(st.lists(st.sampled_from([*toys.SYNONYMS, "and", ","])).map(" ".join), st.integers(1, 8))
def test_voter_sample_is_independent_of_vote_count(text, votes):
    assert fit_rsv(votes=votes).sample_texts(text) == fit_rsv(votes=9).sample_texts(text)[:votes]


def test_voter_seed_determines_draws_and_default_is_secret():
    text = "a good film and a dull story"
    assert (
        fit_rsv().reseeded(5).sample_texts(text)
        == fit_rsv(seed=5).sample_texts(text)
        != fit_rsv().sample_texts(text)
    )
    unseeded = fit_rsv(seed=None)
    assert (
        unseeded.sample_texts(text)
        == unseeded.sample_texts(text)
        != fit_rsv(seed=None).sample_texts(text)
    )
    assert str(unseeded.seed) not in repr(unseeded)


def test_rsv_protects_common_english_words_before_fit():
    defense = td.RSV(toys.score_sentiment, synonyms={"good": ["fine"], "dreary": ["drab"]}, rate=1)
    assert set(defense.sample_texts("good and dreary")) == {"good and drab"}


@pytest.mark.slow
def test_rsv_memory_is_bounded_over_20000_distinct_texts(monkeypatch):
    monkeypatch.setattr("textattack_defenses.text.word_cache._MAX_CACHE_SIZE", 500)
    defense = fit_rsv(votes=1)
    initial_scores = defense(["good w0"])
    tracemalloc.start()
    defense([f"good w{index}" for index in range(20_000)])
    gc.collect()
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert retained_bytes < 200_000
    np.testing.assert_array_equal(defense(["good w0"]), initial_scores)


@pytest.mark.parametrize("votes", [8, 11])
def test_early_stop_respects_error_rate(votes):
    """Enumerate every order of the samples, for a class that is just short of a majority."""
    orders = list(combinations(range(votes), votes // 2))
    stop_count = sum(
        any(
            get_required_vote_count(
                votes, 0.1, scored_count - sum(index < scored_count for index in order)
            )
            <= scored_count
            for scored_count in range(1, votes)
        )
        for order in orders
    )
    assert 0 < stop_count / len(orders) <= 0.1


def test_early_stop_saves_passes_and_is_independent_of_batch():
    recorder = toys.RecordingVictim()
    victim = td.load_victim(recorder, outputs="logits")
    options = {"synonyms": toys.SYNONYMS, "protected": 0, "rate": 1, "seed": 0}
    full_vote, early_stopping = (
        td.RSV(victim, **options),
        td.RSV(victim, early_stop=True, **options),
    )
    high_margin_text, low_margin_text = (
        "a great film with a great story and an awful great cast",
        "a good dull film",
    )
    early_stopping(["an awful film with an awful story and a bad movie"])
    assert len(recorder.recorded_texts) == 4
    assert early_stopping.predict([high_margin_text, low_margin_text]) == full_vote.predict(
        [high_margin_text, low_margin_text]
    )
    np.testing.assert_array_equal(
        early_stopping([high_margin_text, low_margin_text])[1], early_stopping([low_margin_text])[0]
    )
