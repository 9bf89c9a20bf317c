"""Vectorized sampling of several texts."""

from functools import cache
from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.defenses.voting.word_batch import WordBatch
from textattack_defenses.text.quantities import mark_quantities

WORDS = st.sampled_from(["good", "Dull", "film", "the", "5", "mg", "per", "day", "two", "flim"])
SENTENCES = st.lists(WORDS, max_size=14).map(" ".join)
WORD_LISTS = st.lists(st.lists(WORDS, min_size=1, max_size=8), min_size=1, max_size=5)


@cache
def fit_voter(spec):
    options = {} if spec == "ranmask" else {"synonyms": toys.SYNONYMS}
    return td.build_defense(spec, toys.score_sentiment, seed=0, votes=4, **options).fit(toys.TRAIN)


@given(WORD_LISTS)
def test_word_batch_marks_quantities_of_each_text_separately(word_lists):
    expected = list(chain.from_iterable(map(mark_quantities, word_lists)))
    assert WordBatch(word_lists).mark_quantities().tolist() == expected


@given(WORD_LISTS, st.data())
def test_word_batch_marks_smallest_keys_of_each_text(word_lists, data):
    counts = [data.draw(st.integers(0, len(words))) for words in word_lists]
    generator = np.random.default_rng(0)
    keys = [2 * generator.random((3, len(words))) for words in word_lists]
    expected = [rows.argsort().argsort() < count for rows, count in zip(keys, counts, strict=True)]
    flags = WordBatch(word_lists).mark_smallest(np.hstack(keys), np.array(counts))
    np.testing.assert_array_equal(flags, np.hstack(expected))


@pytest.mark.parametrize("spec", ["rsv:protected=0", "ranmask", "safer", "posterior"])
@given(st.lists(SENTENCES | st.tuples(SENTENCES, SENTENCES), max_size=5))
@settings(max_examples=25)
def test_samples_do_not_depend_on_batch(spec, texts):
    voter = fit_voter(spec)
    assert voter.transform_inputs(texts) == [voter.sample_texts(text) for text in texts]


def test_samples_do_not_depend_on_batch_boundaries():
    voter, texts = fit_voter("posterior"), [f"a good film {index} " * 200 for index in range(7)]
    assert voter.transform_inputs(texts) == [voter.sample_texts(text) for text in texts]


def test_subclass_of_built_in_voter_can_override_randomize():
    class UpperCaseVoter(td.RanMASK):
        def randomize(self, words, draws):
            return [list(map(str.upper, vote)) for vote in super().randomize(words, draws)]

    voter = UpperCaseVoter(toys.score_sentiment, rate=0, votes=2)
    assert voter.transform_inputs(["a film"]) == [["A FILM", "A FILM"]]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [("rsv", "mixed"), ("ranmask:early_stop=true", "mixed"), ("rsv:early_stop=true", "exact")],
)
def test_voter_keeps_mixed_precision_only_if_its_label_stays_exact(spec, expected, tiny_model):
    exact, mixed = (
        td.build_defense(spec, td.load_victim(tiny_model(), precision=precision), seed=0, votes=3)
        for precision in ("exact", "mixed")
    )
    texts = [text for text, _ in toys.TEST]
    assert mixed.bare.precision == expected
    assert mixed.predict(texts) == exact.predict(texts)
