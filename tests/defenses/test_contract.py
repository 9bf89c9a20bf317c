"""The contract of every defense. A newly registered defense is tested automatically."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.defenses.conformance.sample_victim import (
    build_sample_data,
    build_sample_victim,
)
from textattack_defenses.defenses.registry import DEFENSES
from textattack_defenses.specs import get_option_names
from textattack_defenses.text.words import split_words

pytestmark = pytest.mark.filterwarnings("ignore:.*set its threshold on")

TEXTS = [text for text, _ in toys.TEST[:6]] + ["an estimable film", "A Tedious Story, truly."]
_, ATTACKED = build_sample_data()


@pytest.fixture(scope="module")
def build_test_defense(tiny_model):
    def build_test_defense(name, model=None, seed=0):
        test_options = {
            "synonyms": toys.SYNONYMS,
            "positive_label": 1,
            "encoder": tiny_model() if name != "cosine" else "tfidf",
            "training_words": 600,
            "threshold": 0.12,
            "confidence": 0.95,
        }
        options = {
            key: test_options[key]
            for key in get_option_names(DEFENSES[name])
            if key in test_options
        }
        return td.build_defense(name, model or build_sample_victim(), seed=seed, **options)

    return build_test_defense


@pytest.fixture(scope="module")
def fitted_defenses(build_test_defense):
    return {name: build_test_defense(name).fit(toys.TRAIN, attacked=ATTACKED) for name in DEFENSES}


@pytest.mark.parametrize("name", DEFENSES)
def test_registered_defense_passes_check_defense(build_test_defense, name):
    td.check_defense(build_test_defense(name))


@pytest.mark.parametrize(
    ("outer", "inner"), [("jaccard", "rsv"), ("ranmask", "fgws"), ("posterior", "advtrain")]
)
def test_stack_passes_check_defense(build_test_defense, outer, inner):
    td.check_defense(build_test_defense(outer, build_test_defense(inner)))


# Windows are slices, which lack the ends of a text.
@pytest.mark.parametrize("name", [name for name in DEFENSES if name != "window"])
def test_defense_preserves_pairs_and_markers(build_test_defense, name):
    defense = build_test_defense(name).fit(toys.TRAIN, attacked=ATTACKED)
    victim = defense.bare
    encoded_texts, encode = [], victim.encode
    victim.encode = lambda texts: encoded_texts.extend(texts) or encode(texts)
    defense.inspect([("Is it late?", "I think a tedious film <SPLIT> [[notes]] is!")])
    assert encoded_texts
    for first, second in encoded_texts:
        assert first.endswith("?")
        assert second.endswith("!")
        assert (second.count("<"), second.count("[[")) == (1, 1)


@pytest.mark.parametrize("name", DEFENSES)
def test_save_writes_safe_formats_and_never_overwrites(fitted_defenses, name):
    defense = fitted_defenses[name]
    defense.save("saved")
    assert td.load_defense("saved", defense.bare).inspect(TEXTS) == defense.inspect(TEXTS)
    suffixes = {path.suffix for path in Path("saved").rglob("*") if path.is_file()}
    assert suffixes <= {".json", ".safetensors", ".npz", ".txt"}
    with pytest.raises(td.InputError, match="already exists"):
        defense.save("saved")


QUANTITIES = ["500mg", "2.5mg", "20 mcg", "B12", "10 ml", "3 days", "two tablets", "vitamin D"]


# RanMASK masks any word, so that its certificates cover any replacement.
@pytest.mark.parametrize("name", [name for name in DEFENSES if name != "ranmask"])
def test_defense_preserves_quantities_units_and_codes(tiny_model, name):
    words = [word.lower() for quantity in QUANTITIES for word in split_words(quantity)]
    aggressive_options = {
        "synonyms": dict.fromkeys(words, ("good", "film")) | {"film": words},
        "encoder": tiny_model() if name != "cosine" else "tfidf",
        "training_words": 600,
        "threshold": None if name in ("window", "threshold") else 0,
        "confidence": 1,
        "rate": 1,
        "positive_label": 1,
    }
    names = get_option_names(DEFENSES[name])
    options = {key: value for key, value in aggressive_options.items() if key in names}
    defense = td.build_defense(name, build_sample_victim(), seed=0, **options)
    defense.fit(toys.TRAIN, attacked=ATTACKED)
    for quantity in QUANTITIES:
        text = f"it was a good film, {quantity}, from the start"
        single_texts, pairs = defense.transform_inputs([text, ("a film", text)])
        for transformed in [*single_texts, *(second for _, second in pairs)]:
            assert f", {quantity}, " in transformed


@pytest.mark.parametrize("corruption", ["truncated", "empty", "bad header", "other arrays"])
@pytest.mark.parametrize(
    ("name", "file_name"),
    [
        ("posterior", "word_model.npz"),
        ("sse", "embeddings.npz"),
        ("wdr", "trees.npz"),
        ("rde", "densities.npz"),
        ("freelb", "weights.safetensors"),
        ("disp", "estimator/vectors.safetensors"),
    ],
)
def test_load_defense_reports_corrupted_file(fitted_defenses, name, file_name, corruption):
    fitted_defenses[name].save("saved")
    path = Path("saved", file_name)
    content = path.read_bytes()
    np.savez("other.npz", other=[1])
    corrupted_contents = {
        "truncated": content[:-40],
        "empty": b"",
        "bad header": b"\xff" * 16 + content[16:],
        "other arrays": Path("other.npz").read_bytes(),
    }
    path.write_bytes(corrupted_contents[corruption])
    with pytest.raises(td.InputError, match=f"{path.name} is missing, truncated or corrupt"):
        td.load_defense("saved", fitted_defenses[name].bare)


def test_save_rejects_subclass_without_key(victim):
    class KeylessRSV(td.RSV):
        pass

    with pytest.raises(td.InputError, match="KeylessRSV must define a lowercase `key`"):
        KeylessRSV(victim).save("saved")


def test_defense_accepts_numpy_settings_and_texts(victim):
    defense = td.RSV(victim, rate=np.float32(0.5), protected=1, seed=np.int64(1), synonyms={})
    defense.fit(np.array(["a film"])).save("saved")
    assert td.load_defense("saved", victim).protected_words == {"a", "film"}


def test_build_defense_returns_bare_victim_for_none(victim):
    assert td.build_defense("none", victim, seed=0) is victim


def test_load_defense_rejects_newer_format(fitted_defenses):
    fitted_defenses["rsv"].save("saved")
    manifest = Path("saved/defense.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(td.InputError, match=r"format 2.*Upgrade"):
        td.load_defense("saved", toys.score_sentiment)


@pytest.mark.slow
def test_pickled_defense_scores_are_independent_of_hash_seed(fitted_defenses):
    Path("job.pickle").write_bytes(pickle.dumps((list(fitted_defenses.values()), TEXTS)))
    script = (
        "import pickle, numpy; defenses, texts = pickle.load(open('job.pickle', 'rb'));"
        "numpy.save('scores', [defense(texts) for defense in defenses])"
    )
    root = str(Path(toys.__file__).parents[2])
    environment = os.environ | {"PYTHONHASHSEED": "4242", "PYTHONPATH": root}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    expected = [defense(TEXTS) for defense in fitted_defenses.values()]
    np.testing.assert_allclose(np.load("scores.npy"), expected, atol=1e-5)


def test_get_grad_raises_not_implemented(fitted_defenses):
    with pytest.raises(NotImplementedError, match="not the defense's"):
        fitted_defenses["rsv"].get_grad("a good film")


def test_stack_fits_reseeds_and_saves_all_layers(build_test_defense):
    stack = build_test_defense("fgws", build_test_defense("rsv", toys.score_sentiment)).fit(
        toys.TRAIN
    )
    assert stack.victim.fitted
    assert not np.allclose(stack.reseeded(1)(TEXTS), stack(TEXTS))
    stack.save("stack")
    np.testing.assert_allclose(td.load_defense("stack", toys.score_sentiment)(TEXTS), stack(TEXTS))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("rvs", 'defense "rvs" is not one of rsv'),
        ("rsv:vote=3", 'option "vote" is not one of rate'),
        ("rsv:votes=0", "votes must be an integer of at least 1"),
        ("rsv:rate=60", "rate must be a number from 0 to 1"),
        ("rsv:rate", "has no value"),
        ("fgws:synonyms=typo.json", "no such file"),
    ],
)
def test_build_defense_reports_invalid_option(victim, spec, message):
    with pytest.raises(td.InputError, match=message):
        td.build_defense(spec, victim)


@pytest.mark.parametrize("name", DEFENSES)
def test_defense_preserves_end_and_separators_of_long_text(fitted_defenses, name):
    words = ["it", "was", "a", "good", "film,"] * 180
    words[850] = "graet"
    text = " ".join(words) + " \U0001f642 ?!"
    [transformed_texts] = fitted_defenses[name].reseeded(0).transform_inputs([text])
    # A retriever may replace the whole text with a reference.
    for transformed in set(transformed_texts) - set(
        getattr(fitted_defenses[name], "references", ())
    ):
        assert transformed.endswith(", \U0001f642 ?!")
        assert (transformed.count(" "), transformed.count(",")) == (text.count(" "), 180)
