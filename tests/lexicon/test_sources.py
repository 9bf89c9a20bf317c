import json
import pickle
import tracemalloc

import numpy as np
import pytest

import textattack_defenses as td
from textattack_defenses.lexicon.frequencies import Frequencies, load_english_frequencies
from textattack_defenses.lexicon.neighbours import Neighbourhood, VectorNeighbours
from textattack_defenses.lexicon.wordnet import get_parts_of_speech

# Cosines to "good": fine 0.96, okay 0.6, bad -1.
VECTORS = {"good": [1, 0], "fine": [4.8, 1.4], "okay": [0.6, 0.8], "bad": [-1, 0]}
VECTOR_LINES = "".join(f"{word} {x} {y}\n" for word, (x, y) in VECTORS.items())


def test_wordnet_synonyms_match_the_inflection():
    wordnet = td.load_synonyms("wordnet")
    assert "movies" in wordnet("Films")
    assert "movie" not in wordnet("films")
    assert "purchased" in wordnet("bought")
    assert get_parts_of_speech("dreary") == "a"


def test_common_synonyms_exclude_rare_words_and_contain_the_headword():
    wordnet, common = td.load_synonyms("wordnet"), td.load_synonyms("wordnet-common")
    assert {"gloomy", "drear"} <= set(wordnet("dreary"))
    assert {"gloomy", "drear", "dreary"} & set(common("dreary")) == {"gloomy"}
    assert common.contains_itself("Dreary")
    assert not wordnet.contains_itself("dreary")


def test_synonym_table_excludes_phrases_and_the_headword():
    table = {"Average": ["run_of_the_mill", "so so", "average", "Mean", "mean"]}
    assert td.load_synonyms(table)("average") == ("mean",)


def test_synonym_union_interleaves_its_sources(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"x": ["a1", "both", "a3"]}), "utf-8-sig")
    union = td.load_synonyms(["a.json", {"x": ["both", "b2"]}])
    assert union("x") == ("a1", "both", "b2", "a3")


@pytest.mark.parametrize(
    "text", [VECTOR_LINES, "4 2\n" + VECTOR_LINES, VECTOR_LINES.replace("\n", " \r\n")]
)
def test_vector_neighbours_are_sorted_by_distance(tmp_path, text):
    (tmp_path / "vectors.txt").write_text(text, newline="")
    assert td.load_synonyms("vectors.txt", Neighbourhood(2))("good") == ("fine", "okay")
    assert td.load_synonyms("vectors.txt", Neighbourhood(9, 0.5))("good") == ("fine",)


def test_vector_neighbours_round_trip_through_save(tmp_path):
    (tmp_path / "vectors.txt").write_text(VECTOR_LINES)
    source = td.load_synonyms("vectors.txt", Neighbourhood(2, 0.9))
    reloaded = td.load_synonyms(source.save(tmp_path / "saved"))
    assert reloaded("good") == ("fine", "okay")
    assert reloaded.digest == source.digest


def test_vector_neighbours_allocate_no_all_pairs_matrix():
    vectors = np.random.default_rng(0).standard_normal((65_000, 50), dtype=np.float32)
    vectors[7] = vectors[3] * 2
    tracemalloc.start()
    source = VectorNeighbours(
        [f"w{index}" for index in range(65_000)], vectors, Neighbourhood(8), "many"
    )
    assert source("w3")[0] == "w7"
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 50e6


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", "[1]", "must map words to lists"),
        ("t.json", '{"good": "fine"}', 'entry for "good" must be a list'),
        ("t.json", "{", "not valid JSON"),
        ("v.txt", "good 1 0\nfine 1\n", "line 2: expected a word and 2 numbers"),
        ("v.txt", "good 1 0\nfine 1 2 3\n", "line 2: expected a word and 2 numbers"),
        ("v.txt", "", "contains no word vectors"),
    ],
)
def test_load_synonyms_reports_the_cause_of_an_invalid_file(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(td.InputError, match=message):
        td.load_synonyms(name)


@pytest.fixture
def textattack_cache(tmp_path, monkeypatch):
    """An empty TextAttack cache, on a machine that cannot download."""
    from textattack.shared import utils

    def raise_connection_error(url, *_):
        raise ConnectionError(f"cannot reach {url}")

    monkeypatch.setattr(utils.install, "TEXTATTACK_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(utils.install, "http_get", raise_connection_error)
    monkeypatch.setattr(utils, "GLOBAL_OBJECTS", {})
    return tmp_path


def test_counterfitted_vectors_load_from_textattacks_cache(textattack_cache):
    directory = textattack_cache / "word_embeddings" / "paragramcf"
    directory.mkdir(parents=True)
    np.save(directory / "paragram.npy", np.array(list(VECTORS.values())))
    np.save(directory / "nn.npy", np.zeros((4, 4), dtype=int))
    (directory / "wordlist.pickle").write_bytes(
        pickle.dumps({word: index for index, word in enumerate(VECTORS)})
    )
    for name in ("mse_dist.p", "cos_sim.p"):
        (directory / name).write_bytes(pickle.dumps({}))
    assert td.load_synonyms("counterfitted", Neighbourhood(2))("good") == ("fine", "okay")
    threat_model = td.ThreatModel(resources="paper").resolve_synonyms(
        "counterfitted", Neighbourhood(1)
    )
    assert threat_model.perturbation_set.get_candidates("good") == ["fine"]


def test_hownet_bank_loads_from_textattacks_cache(textattack_cache):
    path = textattack_cache / "transformations" / "hownet" / "word_candidates_sense.pkl"
    path.parent.mkdir(parents=True)
    path.write_bytes(pickle.dumps({"good": {"adj": ["fine"], "noun": ["virtue"], "verb": []}}))
    assert td.load_synonyms("hownet")("good") == ("fine", "virtue")


@pytest.mark.parametrize(("name", "entry"), [("counterfitted", "paragramcf"), ("hownet", "sense")])
def test_download_error_names_the_cache_entry(textattack_cache, name, entry):
    with pytest.raises(td.InputError, match=f"could not load .* Copy .*{entry}"):
        td.load_synonyms(name)


def test_frequencies_ignore_case_and_break_ties_alphabetically():
    frequencies = Frequencies.from_texts(["b A", ("a", "c B d")])
    assert frequencies.get_most_frequent(3) == ["a", "b", "c"]
    assert (frequencies["B"], frequencies["unseen"]) == (2, 0)
    assert load_english_frequencies().get_most_frequent(1) == ["the"]


def test_load_synonyms_names_a_truncated_vector_file(tmp_path):
    (tmp_path / "vectors.txt").write_text("good 1 0\nfine 1 1\n")
    [path] = td.load_synonyms(tmp_path / "vectors.txt").save(tmp_path / "saved")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(td.InputError, match=r"saved\.npz is missing, truncated or corrupt"):
        td.load_synonyms(path)
