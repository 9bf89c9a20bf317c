"""PosteriorVote."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.lexicon.frequencies import load_english_frequencies
from textattack_defenses.lexicon.neighbour_table import NeighbourTable
from textattack_defenses.text.typos import generate_single_edits


def build_posterior(**options):
    return td.PosteriorVote(
        toys.score_sentiment, **{"seed": 0, "votes": 400, "synonyms": {}} | options
    )


def compute_word_fractions(defense, text, position):
    words = Counter(sample.split(" ")[position] for sample in defense.sample_texts(text))
    return {word: count / defense.votes for word, count in words.items()}


def test_posterior_weights_sources_by_frequency_over_synonym_count():
    synonyms = {"good": ["decent", "fine", "neat"], "proper": ["decent"], "decent": ["okay"]}
    counts = load_english_frequencies()
    weights = {
        "good": counts["good"] / 3,
        "proper": counts["proper"],
        "decent": 2 * counts["decent"],
    }
    expected = {word: weight / sum(weights.values()) for word, weight in weights.items()}
    defense = build_posterior(synonyms=synonyms, keep=2, drift=0, doubt=0, votes=4000)
    assert compute_word_fractions(defense, "decent", 0) == pytest.approx(expected, abs=0.02)


def test_posterior_includes_second_order_synonyms():
    synonyms = {"good": ["decent"], "decent": ["passable"]}
    assert compute_word_fractions(build_posterior(synonyms=synonyms), "passable", 0)["good"] > 0.3
    assert "good" not in compute_word_fractions(
        build_posterior(synonyms=synonyms, drift=0), "passable", 0
    )


@pytest.mark.parametrize("order", [1, -1])
def test_posterior_favours_words_shared_by_pair(order):
    defense = build_posterior(synonyms={"good": ["decent"], "proper": ["decent"]})

    def estimate_probability(source, other):
        samples = defense.sample_texts(("decent", other)[::order])
        return np.mean([sample[::order][0] == source for sample in samples])

    for source in ("decent", "proper"):
        assert estimate_probability(source, f"a {source.title()} film") > 0.95
        assert estimate_probability(source, "a film") < 0.2
        assert estimate_probability(source, "") < 0.2


def test_posterior_drops_more_words_with_larger_training_set():
    words = "the film was long and the plot was thin too " * 100
    small_fit, large_fit = (build_posterior().fit([words] * count) for count in (3, 300))
    text = "dreary" + " film" * 10
    assert small_fit.word_model.context_weight == 0.1
    assert large_fit.word_model.context_weight == pytest.approx(0.3**0.5)
    assert (
        compute_word_fractions(small_fit, text, 0)[""]
        < compute_word_fractions(large_fit, text, 0)[""]
    )


def test_posterior_drops_fewer_words_of_short_text():
    defense = build_posterior(doubt=10)
    texts = ("dreary", "dreary film", "dreary" + " film" * 10)
    single_word_rate, short_rate, long_rate = (
        compute_word_fractions(defense, text, 0).get("", 0) for text in texts
    )
    assert 0 == single_word_rate < short_rate < long_rate / 2


@pytest.mark.parametrize(
    "spelling",
    [
        "wondreful",
        "wonxderfuql",
        "w\u043end\u0435rful",
        "won\u200bderful",
        "wo\u0301nderful",
        "\uff57onderful",
    ],
)
def test_posterior_corrects_typos_and_homoglyphs(spelling):
    assert compute_word_fractions(build_posterior(), f"a {spelling} film", 1)["wonderful"] > 0.7


def test_posterior_preserves_case_punctuation_negators_and_numbers():
    defense = build_posterior(synonyms={"never": ["not"], "nine": ["the"]}, doubt=0)
    samples = Counter(defense.sample_texts("NOT the Wonderfull 500, isn't it?"))
    assert samples.most_common(1)[0][0] == "NOT the Wonderful 500, isn't it?"
    assert all(
        sample.startswith("NOT the ") and sample.endswith(" 500, isn't it?") for sample in samples
    )


@pytest.mark.parametrize(
    ("word", "is_fixed"),
    [
        ("87-minute", True),
        ("Thrift-shop", True),
        ("007", True),
        ("won-derful", False),
        ("12", True),
    ],
)
def test_posterior_fixes_only_numbers_and_literal_compounds(word, is_fixed):
    defense = build_posterior(synonyms={"dozen": ["12"]}, doubt=100)
    assert (compute_word_fractions(defense, word + " film" * 10, 0) == {word: 1}) == is_fixed


def test_posterior_selects_source_by_adjacent_words():
    synonyms = {"river": ["current"], "money": ["current"]}
    train = ["we crossed the wide river bank", "they lent some easy money away"] * 100
    defense = build_posterior(synonyms=synonyms).fit(train)
    assert compute_word_fractions(defense, "wide current bank", 1)["river"] > 0.9
    assert compute_word_fractions(defense, "easy current away", 1)["money"] > 0.9


def test_posterior_selects_source_by_topic_and_drops_off_topic_word():
    generator = np.random.default_rng(0)
    topics = (
        ["goal", "team", "coach", "league", "match", "striker"],
        ["shares", "bank", "profit", "market", "merger", "bonds"],
    )
    train = [" the ".join(generator.choice(topics[index % 2], 5)) for index in range(900)]
    defense = build_posterior(synonyms={"match": ["union"], "merger": ["union"]}).fit(train)
    sport, finance = "goal team coach league of ", "shares bank profit market of "
    assert compute_word_fractions(defense, sport + "union", 5)["match"] > 0.75
    assert compute_word_fractions(defense, finance + "union", 5)["merger"] > 0.75
    drop_rates = [
        compute_word_fractions(defense, prefix + "bonds", 5).get("", 0)
        for prefix in (sport, finance)
    ]
    assert drop_rates[0] > 3 * drop_rates[1]


TOPICS = (
    ["goal", "team", "coach", "league", "match", "striker"],
    ["shares", "bank", "profit", "market", "merger", "bonds"],
)


def fit_on_topics(get_label):
    generator = np.random.default_rng(0)
    texts = [
        " the ".join(generator.choice(TOPICS[index % 2], 5)) + " not 5" for index in range(900)
    ]
    return build_posterior(doubt=100).fit([(text, get_label(i)) for i, text in enumerate(texts)])


def test_posterior_replaces_dropped_word_from_topic_if_topics_predict_labels(victim):
    defense = fit_on_topics(lambda index: index % 2)
    defense.save("posterior")
    for words in TOPICS:
        text = " ".join([*words, *words, "dreary"])
        assert compute_word_fractions(defense, text, 12).keys() - {"dreary"} == set(words)
        assert td.load_defense("posterior", victim).sample_texts(text) == defense.sample_texts(text)


def test_posterior_ignores_labels_that_topics_do_not_predict():
    defense, text = fit_on_topics(lambda index: index // 2 % 2), "goal team " * 6 + "dreary"
    assert compute_word_fractions(defense, text, 12).keys() - {"dreary"} == {""}
    assert defense.sample_texts(text) == fit_on_topics(lambda _: 0).sample_texts(text)


def test_posterior_weights_encoder_neighbours_by_frequency_and_similarity():
    similarities = np.array([[75, 60, 90], *[[0, 0, 0]] * 3], dtype=np.uint8)
    neighbours = np.array([[1, 2, 3]] * 4, dtype=np.uint16)
    table = NeighbourTable(["flick", "film", "movie", "two"], neighbours, similarities, "toy")
    defense, counts = (
        build_posterior(synonyms=table, doubt=0, votes=4000),
        load_english_frequencies(),
    )
    fractions = compute_word_fractions(defense, "flick", 0)
    assert "two" not in fractions
    expected_ratio = np.e * counts["film"] / counts["movie"]
    assert fractions["film"] / fractions["movie"] == pytest.approx(expected_ratio, rel=0.15)


def test_posterior_by_default_restores_substitution_that_wordnet_lacks():
    defense = td.PosteriorVote(toys.score_sentiment, seed=0, votes=400)
    assert compute_word_fractions(defense, "ballgame", 0)["game"] > 0.1
    assert "game" not in compute_word_fractions(build_posterior(synonyms="wordnet"), "ballgame", 0)
    assert not compute_word_fractions(defense, "unhappy", 0).keys() & {"happy", "good", "glad"}


def test_posterior_fit_does_not_affect_reseeded_copies():
    defense = build_posterior(synonyms={"river": ["current"]})
    model_copy, initial_samples = defense.reseeded(0), defense.sample_texts("wide current")
    defense.fit(["wide river"] * 50)
    assert (
        model_copy.sample_texts("wide current")
        == initial_samples
        != defense.sample_texts("wide current")
    )


@given(st.text("abc", min_size=1, max_size=5), st.text("abc", max_size=6))
def test_generate_single_edits_yields_all_strings_at_distance_one(word, other):
    assert (other in set(generate_single_edits(word)) - {word}) == (OSA.distance(word, other) == 1)
