"""Encoder neighbours, and the coverage of an attacker's synonyms."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textattack_defenses as td
from textattack_defenses.defenses.synonym_sources import get_synonym_sources
from textattack_defenses.lexicon import encoder_neighbours
from textattack_defenses.lexicon.coverage import measure_coverage
from textattack_defenses.lexicon.neighbour_table import NeighbourTable
from textattack_defenses.lexicon.sources import load_synonyms


def build_table():
    neighbours = np.array([[1, 0], [0, 0], [0, 1]], dtype=np.uint16)
    similarities = np.array([[70, 0], [70, 0], [90, 50]], dtype=np.uint8)
    return NeighbourTable(["film", "movie", "flick"], neighbours, similarities, "toy")


def test_neighbour_table_lists_both_directions_nearest_first():
    table = build_table()
    assert (table("Film"), table("movie")) == (("flick", "movie"), ("film", "flick"))
    assert table.get_similarities("FLICK") == {"film": 0.9, "movie": 0.5}
    assert (table("cast"), table.get_similarities("cast")) == ((), {})


def test_neighbour_table_loads_with_same_digest():
    table = load_synonyms(build_table().save(Path("table")))
    assert (table.digest, table("film")) == (build_table().digest, ("flick", "movie"))


@pytest.mark.parametrize(
    "changes",
    [
        {"neighbours": np.full((3, 2), 3, dtype=np.uint16)},
        {"neighbours": np.zeros((3, 2))},
        {"similarities": np.zeros((3, 1), dtype=np.uint8)},
        {"words": np.zeros(4, dtype=np.uint8)},
    ],
)
def test_neighbour_table_rejects_inconsistent_arrays(changes):
    [path] = build_table().save(Path("table"))
    with np.load(path) as arrays:
        np.savez("corrupt.npz", **dict(arrays) | changes)
    with pytest.raises(td.InputError, match=r"corrupt\.npz is not a valid neighbour table"):
        load_synonyms("corrupt.npz")


@given(st.integers(2, 300))
@settings(max_examples=10)
def test_build_neighbour_table_matches_brute_force_search(word_count):
    vectors = np.random.default_rng(word_count).normal(size=(word_count, 4))
    words = [f"w{index}" for index in range(word_count)]
    # All other words get one vector, so the polarity axis is zero.
    table = encoder_neighbours.build_neighbour_table(
        words, lambda batch: vectors if batch is words else np.ones((1, 4)), "random"
    )
    centered = vectors - vectors.mean(axis=0)
    centered /= np.linalg.norm(centered, axis=1, keepdims=True)
    for word, row in zip(words, centered @ centered.T, strict=True):
        nearest = np.argsort(-row)[1 : 1 + table.neighbours.shape[1]]
        expected = {words[index]: row[index] for index in nearest if row[index] >= 0.3}
        assert table.get_similarities(word) == pytest.approx(expected, abs=0.0051)


@pytest.mark.parametrize(
    "pair", ["good bad", "best worst", "love hate", "happy unhappy", "rise fall", "strong weak"]
)
def test_packaged_neighbours_omit_antonyms(pair):
    table, (first, second) = load_synonyms("neighbours"), pair.split()
    assert first not in table(second) and second not in table(first)
    assert table(first) and table(second)


def test_packaged_neighbours_list_pairs_that_wordnet_lacks():
    assert "companies" in set(load_synonyms("neighbours")("company")) - set(
        load_synonyms("wordnet")("company")
    )


def test_encoder_neighbours_are_computed_once_per_language(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(encoder_neighbours, "_VOCABULARY_SIZE", 60)
    source = f"encoder:{tiny_model()}@id"
    table = load_synonyms(source)
    assert "yang" in table.words and "the" not in table.words[:20]
    encoder_neighbours.load_encoder_neighbours.cache_clear()
    monkeypatch.delattr(encoder_neighbours, "build_neighbour_table")
    assert load_synonyms(source).digest == table.digest


@pytest.mark.parametrize(
    ("source", "message"), [("encoder:", "names no model"), ("encoder:bert@xx", 'language "xx"')]
)
def test_encoder_neighbours_reject_invalid_name(source, message):
    with pytest.raises(td.InputError, match=message):
        load_synonyms(source)


def test_measure_coverage_weights_pairs_by_occurrence():
    attack = load_synonyms({"film": ["flick", "reel"], "cast": ["crew"], "the": ["a"]})
    texts = ["The film", ("a Film", "the cast")]
    assert measure_coverage(attack, [build_table()], texts) == 2 / 5
    assert measure_coverage(attack, [build_table()], texts, max_candidates=1) == 2 / 3
    assert measure_coverage(attack, [build_table(), attack], texts) == 1
    assert measure_coverage(attack, [], texts) == 0
    assert measure_coverage(attack, [attack], ["the plot"]) is None


def test_get_synonym_sources_lists_distinct_members_of_all_layers(victim):
    table, mapping = build_table(), load_synonyms({"good": ["fine"]})
    stack = td.FGWS(td.RanMASK(td.RSV(victim, synonyms=[table, mapping])), synonyms=mapping)
    assert get_synonym_sources(stack) == (mapping, table)
    assert get_synonym_sources(victim) == ()
