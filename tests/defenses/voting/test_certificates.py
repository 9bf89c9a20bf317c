"""Certificates, compared with the exact smoothed classifier on short texts."""

import zlib
from collections import Counter
from itertools import combinations, product
from math import comb

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks.views import shared_draws
from textattack_defenses.defenses.masks import UNKNOWN_WORD
from textattack_defenses.victims.backends.word_cnn import UNKNOWN_ID, CNNVictim, WordCNN

WORDS = ["red", "blue", "green", "pink", "grey"]
HIGH_CONFIDENCE_OPTIONS = {"samples": 400, "confidence": 0.9999}
word_strategy = st.sampled_from(WORDS + [word.title() for word in WORDS])
table_strategy = st.dictionaries(
    st.sampled_from(WORDS), st.lists(st.sampled_from(WORDS), min_size=1, max_size=4), min_size=3
)


def build_victim(classify_words):
    return td.load_victim(
        lambda texts: np.eye(3)[[classify_words(text.split()) for text in texts]],
        outputs="probabilities",
    )


def create_worst_case_classifier(clean_samples, salt, error_percentage):
    """Return a classifier that is wrong on every sample that the clean text cannot produce."""

    def classify_words(words):
        is_wrong = (
            tuple(words) not in clean_samples
            or zlib.crc32(f"{salt}{words}".encode()) % 100 < error_percentage
        )
        return int(is_wrong)

    return classify_words


def enumerate_masked_samples(words, kept_count):
    return [
        tuple(word if index in kept_indices else "_" for index, word in enumerate(words))
        for kept_indices in combinations(range(len(words)), kept_count)
    ]


def enumerate_safer_samples(defense, words):
    return list(product(*map(defense.get_perturbation_set, words)))


def enumerate_perturbations(words, radius, replacements):
    for positions in combinations(range(len(words)), radius):
        yield from product(
            *(
                [word, *replacements(word)] if index in positions else [word]
                for index, word in enumerate(words)
            )
        )


def compute_vote_fraction(label, classify_words, votes):
    return np.mean([classify_words(list(vote)) == label for vote in votes])


@settings(max_examples=25)
@given(
    st.lists(word_strategy, min_size=3, max_size=7),
    st.integers(1, 3),
    st.integers(),
    st.integers(0, 40),
)
def test_ranmask_exact_majority_is_constant_within_radius(
    words, kept_count, salt, error_percentage
):
    classify_words = create_worst_case_classifier(
        set(enumerate_masked_samples(words, kept_count)), salt, error_percentage
    )
    defense = td.RanMASK(
        build_victim(classify_words), rate=1 - kept_count / len(words), mask="_", seed=0
    )
    [certificate] = defense.certify([" ".join(words)], **HIGH_CONFIDENCE_OPTIONS)
    if certificate.label is not None:
        for perturbed in enumerate_perturbations(
            words, certificate.radius, lambda word: ["zzz", word.swapcase()]
        ):
            assert (
                compute_vote_fraction(
                    certificate.label,
                    classify_words,
                    enumerate_masked_samples(perturbed, kept_count),
                )
                > 0.5
            )


@settings(max_examples=60)
@given(
    st.lists(word_strategy, min_size=1, max_size=3),
    table_strategy,
    st.integers(1, 5),
    st.integers(0, 30),
)
def test_safer_exact_majority_is_constant_within_radius(words, table, size, error_percentage):
    clean_samples = set()
    classify_words = create_worst_case_classifier(clean_samples, 0, error_percentage)
    defense = td.SAFER(build_victim(classify_words), synonyms=table, size=size, seed=0)
    clean_samples.update(enumerate_safer_samples(defense, words))
    [certificate] = defense.certify([" ".join(words)], **HIGH_CONFIDENCE_OPTIONS)

    def list_substitutions(word):
        return [
            case(synonym) for synonym in defense.synonyms(word) for case in (str.lower, str.upper)
        ]

    if certificate.label is not None:
        for perturbed in enumerate_perturbations(words, certificate.radius, list_substitutions):
            assert (
                compute_vote_fraction(
                    certificate.label, classify_words, enumerate_safer_samples(defense, perturbed)
                )
                > 0.5
            )


@pytest.mark.parametrize(
    ("length", "kept_count", "radius"), [(7, 1, 3), (12, 2, 3), (9, 3, 1), (4, 2, 0)]
)
def test_ranmask_radius_is_tight(length, kept_count, radius):
    words = [f"w{index}" for index in range(length)]
    classify_words = create_worst_case_classifier(
        set(enumerate_masked_samples(words, kept_count)), 0, 0
    )
    defense = td.RanMASK(
        build_victim(classify_words), rate=1 - kept_count / length, mask="_", seed=0
    )
    [certificate] = defense.certify([" ".join(words)])
    assert (certificate.label, certificate.radius) == (0, radius)
    assert (
        compute_vote_fraction(
            0,
            classify_words,
            enumerate_masked_samples(["zzz"] * (radius + 1) + words[radius + 1 :], kept_count),
        )
        <= 0.5
    )
    assert list(defense.overlaps(words)) == pytest.approx(
        [
            comb(length - changed_count, kept_count) / comb(length, kept_count)
            for changed_count in range(1, length + 1)
        ]
    )


def test_safer_multiplies_smallest_overlaps(victim):
    # Each set of four lacks one word of a synonym's, so a swap keeps 3/4 of the votes, two keep
    # 9/16 and three 27/64.
    table = {
        "red": ["blue", "green", "pink"],
        "blue": ["red", "green", "grey"],
        "green": ["red", "blue", "pink"],
        "pink": ["red", "blue", "green"],
    }
    defense = td.SAFER(victim, synonyms=table, size=4, seed=0)
    assert list(defense.overlaps(["a", "red", "Red"])) == [3 / 4, 9 / 16, 9 / 16]
    assert [
        certificate.radius for certificate in defense.certify(["a red red", "a red red red"])
    ] == [3, 2]
    assert defense.covers(td.load_synonyms(table))
    assert not defense.covers(td.load_synonyms(toys.SYNONYMS))


def test_safer_components_certify_every_word_of_asymmetric_table(victim):
    table = {"film": ["movie"], "picture": ["movie"]}
    defense = td.SAFER(victim, synonyms=table, size=None, seed=0)
    assert defense.get_perturbation_set("Movie") == ("film", "movie", "picture")
    assert defense.certify(["a good film"])[0].radius == 3
    assert td.SAFER(victim, synonyms=table, seed=0).certify(["a good film"])[0].radius == 0


def test_sample_texts_is_uniform_over_enumerated_samples(victim):
    words = ["Good", "film", "or", "story"]
    ranmask = td.RanMASK(victim, rate=0.5, mask="_", seed=0)
    safer = td.SAFER(victim, synonyms=toys.SYNONYMS, size=2, seed=0)
    for defense, votes in [
        (ranmask, enumerate_masked_samples(words, 2)),
        (safer, enumerate_safer_samples(safer, words)),
    ]:
        sample_counts = Counter(
            tuple(text.split()) for text in defense.sample_texts(" ".join(words), 4800)
        )
        assert set(sample_counts) == set(votes)
        np.testing.assert_allclose(list(sample_counts.values()), 4800 / len(votes), rtol=0.15)


def test_certify_bounds_error_rate_on_tied_vote():
    defense = td.RanMASK(build_victim(lambda words: int("a" in words)), rate=0.5)
    labels = [
        defense.reseeded(seed).certify(["a b"], samples=28, confidence=0.9)[0].label
        for seed in range(400)
    ]
    # Choosing the class on the bounding sample would double the rate.
    assert 0 < 400 - labels.count(None) <= binom.ppf(0.99, 400, 0.1)


def test_certify_counts_hard_votes_with_independent_draws():
    # One word in five dominates the mean logits, but is a minority of the hard votes.
    text = "superb-superb-superb poor poor poor poor"
    defense = td.RanMASK(toys.score_sentiment, rate=0.8, pool="logits", votes=500, seed=0)
    assert defense.predict([text]) == [1]
    [certificate] = defense.certify([text])
    assert certificate.label == 0
    assert (
        defense.certify(["other", text])[1] == certificate != defense.reseeded(1).certify([text])[0]
    )
    view = shared_draws(defense)
    assert view.certify([text]) == defense.reseeded(view.seed).certify([text])


def test_certify_matches_closed_form_bound_for_unanimous_sample(victim):
    certificates = td.RanMASK(victim).certify(["", ("good", "great")], samples=50, confidence=0.9)
    assert [certificate.least_share for certificate in certificates] == pytest.approx(
        [0.1 ** (1 / 50)] * 2
    )
    assert td.RanMASK(victim).certify(["good"], samples=3)[0].label is None


@pytest.mark.parametrize("options", [{"samples": 0}, {"samples": 10**9}, {"confidence": 1}])
def test_certify_reports_invalid_sampling_option(victim, options):
    with pytest.raises(td.InputError, match=next(iter(options))):
        td.RanMASK(victim).certify(["a film"], **options)


def test_ranmask_uses_victim_mask_token(tiny_model):
    [sample] = td.RanMASK(tiny_model(), rate=0.5).sample_texts("Well-known, Well-known!", 1)
    assert sample in ("[MASK], Well-known!", "Well-known, [MASK]!")
    cnn = CNNVictim(WordCNN(torch.zeros(4, 2), 2), ["mask", "film"], None)
    [sample] = td.RanMASK(cnn, rate=0.5).sample_texts("film film", 1)
    assert UNKNOWN_WORD in sample
    assert sorted(cnn.encode([sample])[0]) == [UNKNOWN_ID, 3]
