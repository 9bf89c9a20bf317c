"""Stacks of defenses."""

import json
from pathlib import Path

import numpy as np
import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.cli.main import main
from textattack_defenses.defenses.registry import is_prebuilt
from textattack_defenses.evaluation.fitting import build_defense_with_defaults
from textattack_defenses.specs import split_stack

TEXTS = ["a good film", "an estimable film", "a graet film", "a tedious story"]


class SpellingRestorer(td.Restorer):
    def _restore(self, texts):
        return [text.replace("graet", "great") for text in texts]


def build_voter(victim, **options):
    return td.RSV(victim, synonyms=toys.SYNONYMS, rate=1, protected=0, seed=0, **options)


@pytest.mark.parametrize(
    "layers",
    [
        ["jaccard", "rsv"],
        ["jaccard:ngram=2", "rsv:votes=9", "fgws"],
        ["disp:learning_rate=0.0001e+1", "rsv:synonyms=c++/a+b.json"],
        ["rsv:votes=3", "my directory/Plugin.py:rate=1", "./b.py"],
    ],
)
def test_split_stack_splits_only_at_plus_before_name(layers):
    assert split_stack("+".join(layers)) == layers


def test_stack_spec_equals_nested_defense(victim):
    from_spec = td.build_defense(
        "jaccard:ngram=2+rsv:rate=1,protected=0", victim, seed=0, synonyms=toys.SYNONYMS, rate=0
    )
    nested = td.JaccardDefender(build_voter(victim), ngram=2, seed=0)
    assert from_spec.name == nested.name == "jaccard+rsv"
    assert from_spec.fit(toys.TRAIN).inspect(TEXTS) == nested.fit(toys.TRAIN).inspect(TEXTS)


def test_build_with_defaults_applies_seed_synonyms_and_preset_to_every_layer(victim):
    stack = build_defense_with_defaults(
        "fgws+jaccard+rsv", victim, seed=7, synonyms={"a": ["b"]}, preset="imdb"
    )
    fgws, _, rsv = stack.layers
    assert [layer.seed for layer in stack.layers] == [7, 7, 7]
    assert fgws.synonyms("a") == rsv.synonyms("a") == ("b",)
    assert rsv.rate == 0.8


def test_stack_flags_text_if_any_layer_does(victim):
    stack = SpellingRestorer(build_voter(victim))
    texts = ["a good film", "an estimable film", "a graet but poor film"]
    verdicts = stack.inspect(texts)
    assert [verdict.flagged for verdict in verdicts] == [False, True, True]
    assert [verdict.score > stack.gamma for verdict in verdicts] == [False, True, True]
    assert [verdict.victim_label for verdict in verdicts] == [1, 0, 0]
    assert [verdict.label for verdict in verdicts] == [1, 1, 1]


@pytest.mark.parametrize(
    ("outer", "inner", "rejected"),
    [(True, False, [False, True]), (False, True, [True, False]), (True, True, [True, True])],
)
def test_stack_applies_reject_setting_per_layer(victim, outer, inner, rejected):
    stack = SpellingRestorer(build_voter(victim, reject=inner), reject=outer)
    verdicts = stack.inspect(["an estimable film", "a graet but poor film"])
    assert [verdict.rejected for verdict in verdicts] == rejected


@pytest.mark.parametrize(
    ("spec", "train", "message"),
    [
        ("rsv+jaccard", None, r"rsv\+jaccard needs training texts"),
        ("rsv+jaccard:oracle=true", toys.TRAIN, "contains an oracle"),
        ("jaccard:oracle=true+rsv", toys.TRAIN, "contains an oracle"),
        ("rsv+disp:encoder=./missing", toys.TRAIN, "missing"),
        ("jaccard+rvs", toys.TRAIN, 'defense "rvs" is not one of'),
        ("jaccard+", toys.TRAIN, r'defense "jaccard\+" is not one of'),
        ("jaccard:votes=3+rsv", toys.TRAIN, 'jaccard option "votes"'),
    ],
)
def test_evaluate_validates_every_layer_before_creating_run(victim, spec, train, message):
    with pytest.raises(td.InputError, match=message):
        td.evaluate(victim, toys.TEST, train=train, defenses=[spec], out="run")
    assert not Path("run").exists()


def test_build_defense_rejects_keyword_unknown_to_all_layers(victim):
    with pytest.raises(td.InputError, match=r'jaccard\+rsv option "vote"'):
        td.build_defense("jaccard+rsv", victim, vote=3)


def test_is_prebuilt_prefers_defense_names_to_directories():
    for directory in ("jaccard+rsv", "old+new"):
        Path(directory).mkdir()
    assert not is_prebuilt("jaccard+rsv")
    assert not is_prebuilt("jaccard+rsv:synonyms=a/b.json")
    assert is_prebuilt("./jaccard+rsv")
    assert is_prebuilt("old+new")


def test_fit_and_evaluate_commands_fit_identical_stacks(files, victim, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    spec = "jaccard:ngram=2+rsv:votes=9,protected=0"
    shared_arguments = [
        "--model",
        files / "model.py",
        "--train",
        files / "train.csv",
        "--defense",
        spec,
    ]
    shared_arguments += ["--synonyms", files / "synonyms.json", "--seed", 0]
    evaluate_arguments = ["--dataset", files / "test.csv", "--examples", 2, "--out", "run"]
    assert not main(list(map(str, ["fit", *shared_arguments, "--out", "fitted"])))
    assert not main(list(map(str, ["evaluate", *shared_arguments, *evaluate_arguments])))
    [defense_directory] = Path("run/defenses").iterdir()
    np.testing.assert_allclose(
        td.load_victim("fitted/model.py")(TEXTS), td.load_defense(defense_directory, victim)(TEXTS)
    )
    layers = json.loads(Path("run/summary.json").read_text())["config"]["defenses"][spec]
    assert [(layer["defense"], layer.get("votes")) for layer in layers] == [
        ("jaccard", None),
        ("rsv", 9),
    ]


@pytest.mark.parametrize("spec", ["fgws+jaccard", "rsv+jaccard", "fgws+rsv+jaccard"])
def test_stack_reports_reference_of_inner_retriever(victim, spec):
    stack = td.build_defense(spec, victim, synonyms={}, ngram=None, seed=0)
    stack.fit(["a good film", "the dull story"], ["a good cast"])
    [verdict] = stack.inspect(["a good movie"])
    # The texts share two of four distinct words.
    assert (verdict.reference, verdict.similarity) == ("a good film", 0.5)
