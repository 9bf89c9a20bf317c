"""Saved directories that move, bundles, and pickled victims."""

import csv
import json
import shutil
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import textattack_defenses as td
from tests.defenses.test_plugins import PLUGIN_SOURCE, reset_plugin_state
from tests.support import spam, toys
from textattack_defenses.cli.main import main

STORED_DIRECTORY = Path(__file__).parents[1] / "stored" / "format-1"
TEXTS = ["a good film", "an estimable story", "the dull cast"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A directory with a Word-CNN, a transformer and an encoder, and an empty user cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("cnn", "transformer", "encoder"):
        shutil.copytree(STORED_DIRECTORY / name, tmp_path / "project" / name)
    return tmp_path / "project"


@pytest.fixture
def pickled_filter(project):
    texts, labels = zip(*spam.TRAIN, strict=True)
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels)
    joblib.dump(pipeline, project / "filter.joblib")
    Path("texts.txt").write_text("win free cash prize\nsee you at home\n")
    return project / "filter.joblib"


def clear_user_cache():
    """Simulate another machine."""
    shutil.rmtree("cache", ignore_errors=True)


def find_absolute_paths(directory, root):
    files = filter(Path.is_file, Path(directory).rglob("*"))
    return [path for path in files if str(root.parent).encode() in path.read_bytes()]


def run_cli(command):
    return main(command.split())


@pytest.mark.parametrize(
    "spec",
    [
        "rsv:synonyms={0}/table.json",
        "rsv:synonyms={0}/vectors.txt",
        "sse:encoder={0}/encoder+{0}/Plugin.py",
        pytest.param(
            "disp:encoder={0}/encoder,vectors={0}/vectors.txt,training_words=100,"
            "synonyms={0}/table.json,threshold=0.5",
            marks=pytest.mark.slow,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*set its threshold on")
def test_directory_has_no_absolute_path_and_moves_with_its_files(project, spec):
    (project / "table.json").write_text(json.dumps(toys.SYNONYMS))
    (project / "vectors.txt").write_text("good 1 0\nestimable 1 0.1\nfilm 0 1\n")
    (project / "Plugin.py").write_text(PLUGIN_SOURCE)
    defense = td.build_defense(spec.format(project), project / "cnn").fit(toys.TRAIN)
    defense.save(project / "fitted")
    assert find_absolute_paths(project / "fitted", project) == []
    project.rename("moved")
    clear_user_cache()
    reset_plugin_state()
    loaded = td.load_defense("moved/fitted", plugins=["moved/Plugin.py"])
    np.testing.assert_allclose(loaded(TEXTS), defense(TEXTS), atol=1e-6)


def test_directory_moved_alone_finds_its_victim_and_not_one_of_same_name(project):
    td.RanMASK(project / "cnn").save(project / "fitted")
    (project / "fitted").rename("fitted")
    shutil.copytree(project / "transformer", "cnn")
    assert td.load_defense("fitted").bare.source == str(project / "cnn")
    clear_user_cache()
    with pytest.warns(td.ResultWarning, match="differs from the victim"):
        td.load_defense("fitted")
    shutil.rmtree("cnn")
    with pytest.raises(td.InputError, match=r"is not at .*cnn. Pass `victim`"):
        td.load_defense("fitted")


def test_save_succeeds_without_writable_cache(project):
    Path("cache").touch()
    td.RanMASK(project / "cnn").save("fitted")
    assert td.load_defense("fitted").bare.source == str(project / "cnn")


def test_directory_with_absolute_paths_of_earlier_release_loads(project):
    (project / "Plugin.py").write_text(PLUGIN_SOURCE)
    defense = td.build_defense(project / "Plugin.py", project / "cnn").fit(toys.TRAIN)
    defense.save("fitted")
    manifest = json.loads(Path("fitted/defense.json").read_text())
    del manifest["victim_location"]
    manifest["victim"] = str(project / "cnn")
    manifest["plugin"] = {"class": "VocabularyFilter", "file": str(project / "Plugin.py")}
    Path("fitted/defense.json").write_text(json.dumps(manifest))
    assert td.load_defense("fitted").inspect(TEXTS) == defense.inspect(TEXTS)


@pytest.mark.parametrize("location", ["cnn", {}, {"relative_path": 1}])
def test_load_defense_reports_invalid_location(project, location):
    td.RanMASK(project / "cnn").save("fitted")
    path = Path("fitted/defense.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"victim_location": location}))
    with pytest.raises(td.InputError, match="invalid location"):
        td.load_defense("fitted")


@pytest.mark.parametrize("name", ["cnn", "transformer"])
@pytest.mark.filterwarnings("ignore:.*set its threshold on")
def test_bundle_loads_without_original_files(project, name):
    victim = td.load_victim(project / name, label_names=["a", "b"], positive_label=0, threshold=0.3)
    defense = td.build_defense(f"ranmask+sse:encoder={project / 'encoder'}", victim).fit(toys.TRAIN)
    defense.save(project / "fitted", bundle=True)
    expected = defense(TEXTS)
    (project / "fitted").rename("moved")
    shutil.rmtree(project)
    clear_user_cache()
    assert find_absolute_paths("moved", project) == []
    loaded = td.load_defense("moved")
    assert loaded.label_names == ("a", "b")
    np.testing.assert_allclose(loaded(TEXTS), expected, atol=1e-6)


@pytest.mark.slow
def test_bundle_keeps_retrained_weights(project):
    defense = td.build_defense("flooding", project / "cnn", seed=0).fit(toys.TRAIN)
    assert not np.allclose(defense(TEXTS), td.load_victim(project / "cnn")(TEXTS))
    defense.save("fitted", bundle=True)
    assert find_absolute_paths("fitted", project) == []
    shutil.rmtree(project)
    np.testing.assert_allclose(td.load_defense("fitted")(TEXTS), defense(TEXTS), atol=1e-6)


def test_bundle_refuses_victim_that_needs_code_and_writes_nothing(victim):
    with pytest.raises(td.InputError, match="needs code"):
        td.RanMASK(victim).save("fitted", bundle=True)
    assert not list(Path().glob("*fitted*"))


def test_fit_with_bundle_writes_model_file_that_moves(project):
    assert run_cli(f"fit --model {project}/cnn --defense ranmask --bundle --out project/out") == 0
    expected = td.load_defense("project/out", project / "cnn")(TEXTS)
    (project / "out").rename("moved")
    shutil.rmtree(project)
    np.testing.assert_allclose(td.load_victim("moved/model.py")(TEXTS), expected)


def test_detect_executes_python_victim_only_at_path_that_user_passed(project, capsys):
    (project / "spam.py").write_text("from tests.support.spam import score_spam as model\n")
    Path("texts.txt").write_text("win\n")
    assert run_cli(f"fit --model {project}/spam.py --defense ranmask --out project/fitted") == 0
    assert find_absolute_paths(project / "fitted", project) == []
    shutil.copytree(project / "fitted", "alone")
    assert run_cli("detect alone texts.txt") == 0
    project.rename("moved")
    assert run_cli("detect moved/fitted texts.txt") == 1
    assert "can execute code and is not loaded" in capsys.readouterr().err
    assert run_cli("detect moved/fitted texts.txt --model moved/spam.py") == 0
    assert td.load_victim("moved/fitted/model.py")(["win"]).shape == (1, 2)


def test_pickle_loads_only_if_named_and_allowed(pickled_filter, monkeypatch, capsys):
    model = f"--model {pickled_filter}"
    fit = f"fit {model} --defense ranmask:rate=0 --positive-label spam --out fitted"
    assert run_cli(f"{fit} --allow-pickle") == 0
    assert find_absolute_paths("fitted", pickled_filter.parent) == []
    with monkeypatch.context() as patch:
        patch.setattr(joblib, "load", lambda _: pytest.fail("The pickle was loaded."))
        for command in (
            f"{fit}2",
            "detect fitted texts.txt",
            "detect fitted texts.txt --allow-pickle",
            f"detect fitted texts.txt {model}",
        ):
            assert run_cli(command) == 1
            assert "--allow-pickle" in capsys.readouterr().err
        with pytest.raises(td.InputError, match="allow_pickle"):
            td.load_victim(pickled_filter)
    assert run_cli(f"detect fitted texts.txt {model} --allow-pickle") == 0
    verdicts = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [(v["label_name"], v["blocked"]) for v in verdicts] == [("spam", True), ("ham", False)]
    assert td.load_victim("fitted/model.py").predict(["win free cash prize"]) == [1]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["score", "evaluate --examples 1", "audit --examples 1"])
def test_evaluation_commands_accept_allow_pickle(pickled_filter, command):
    with Path("test.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *spam.TEST[-30:]])
    command += f" --model {pickled_filter} --dataset test.csv --defense none"
    assert run_cli(command) == 1
    assert run_cli(f"{command} --allow-pickle") == 0


def test_load_victim_reports_corrupt_pickle():
    Path("model.joblib").write_text("not a pickle")
    with pytest.raises(td.InputError, match=r"model\.joblib cannot be unpickled"):
        td.load_victim("model.joblib", allow_pickle=True)
