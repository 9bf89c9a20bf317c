"""Third-party defenses, from a file or an installed package."""

import json
import pickle
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.cli import trusted_files
from textattack_defenses.cli.main import main
from textattack_defenses.defenses import plugins

PLUGIN_SOURCE = """
import textattack_defenses as td

open("executed", "a").write("x")


class VocabularyFilter(td.Restorer):
    key = "vocabulary"
    needs_training = True

    def __init__(self, victim, *, filler="_", **options):
        super().__init__(victim, **options)
        self.filler = filler

    def _learn(self, train, validation, attacked):
        self.words = sorted({word for text in train.texts for word in text.split()})

    def _restore(self, texts):
        return [self._filter_words(text) if isinstance(text, str) else text for text in texts]

    def _filter_words(self, text):
        return " ".join(word if word in self.words else self.filler for word in text.split())

    def _save_learned(self, directory):
        return super()._save_learned(directory) | {"words": self.words}

    def _load_learned(self, directory, learned):
        super()._load_learned(directory, learned)
        self.words = learned["words"]


defense = VocabularyFilter
"""
TEXTS = ["an estimable film", "a good film"]


def reset_plugin_state():
    """Simulate a new process, in which no plugin has been loaded."""
    plugins.trusted_classes.clear()
    for name in [name for name in sys.modules if name.startswith("_textattack_defenses_file_")]:
        del sys.modules[name]
    Path("executed").unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def plugin_file(isolate_working_directory, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("Plugin.py").write_text(PLUGIN_SOURCE)
    yield
    reset_plugin_state()


@pytest.fixture
def install_package(tmp_path, monkeypatch):
    def install_package(*entries):
        metadata_directory = tmp_path / "site" / "third_party-1.0.dist-info"
        metadata_directory.mkdir(parents=True)
        (metadata_directory / "METADATA").write_text(
            "Metadata-Version: 2.1\nName: third_party\nVersion: 1.0\n"
        )
        (metadata_directory / "entry_points.txt").write_text(
            "\n".join([f"[{plugins.ENTRY_POINT_GROUP}]", *entries])
        )
        (metadata_directory.parent / "third_party.py").write_text(PLUGIN_SOURCE)
        monkeypatch.syspath_prepend(metadata_directory.parent)

    yield install_package
    sys.modules.pop("third_party", None)


def run_evaluation(victim, defenses, **options):
    options |= {"threat_model": td.ThreatModel(toys.SYNONYMS), "synonyms": toys.SYNONYMS}
    return td.evaluate(
        victim,
        toys.TEST,
        train=toys.TRAIN,
        defenses=defenses,
        settings="sae",
        examples=6,
        **options,
    )


def test_plugin_file_supports_options_stacking_and_check_defense(victim):
    stack = td.build_defense("Plugin.py:filler=x+ranmask:rate=0", victim).fit(toys.TRAIN)
    assert stack.name == "vocabulary+ranmask"
    assert stack.restore(TEXTS) == ["x x film", "a good film"]
    td.check_defense("Plugin.py", filler="x")
    assert Path("executed").read_text() == "x"


def test_evaluate_fits_plugin_resumes_and_detects_changed_code(victim):
    defense_class = type(td.build_defense("Plugin.py", victim))
    defenses = {"name": "Plugin.py:filler=great", "path": Path("Plugin.py"), "class": defense_class}
    report = run_evaluation(victim, defenses, out="run")
    accuracies = {row.defense: row.clean_accuracy for row in report.rows}
    assert accuracies == {"none": 1, "name": 0.5, "path": 1, "class": 1}
    reset_plugin_state()
    assert run_evaluation(victim, defenses, out="run").rows == report.rows
    Path("Plugin.py").write_text(PLUGIN_SOURCE.replace('" ".join', '"  ".join'))
    with pytest.raises(td.InputError, match="differs in defenses"):
        run_evaluation(victim, defenses, out="run")


def test_evaluate_uses_model_file_as_prebuilt_defense(victim):
    Path("prebuilt.py").write_text(
        "from tests.support.toys import score_sentiment as defense\nmodel = defense\n"
    )
    assert run_evaluation(victim, ["prebuilt.py"]).config["defenses"] == {
        "prebuilt.py": [{"defense": "score_sentiment"}]
    }


def test_load_defense_does_not_execute_untrusted_file(victim):
    stack = td.build_defense("ranmask+Plugin.py", victim).fit(toys.TRAIN)
    stack.save("saved")
    reset_plugin_state()
    with pytest.raises(td.InputError, match=r"If you trust .*Plugin.py"):
        td.load_defense("saved", victim)
    assert not Path("executed").exists()
    Path("Plugin.py").rename("moved.py")
    loaded = td.load_defense("saved", victim, plugins=["moved.py"])
    assert loaded.inspect(TEXTS) == stack.inspect(TEXTS)


@pytest.mark.parametrize("plugin", [None, {"class": "VocabularyFilter", "file": None}])
def test_load_defense_rejects_file_path_as_defense_key(victim, plugin):
    td.RanMASK(victim).save("saved")
    manifest = Path("saved/defense.json")
    overrides = {"defense": "Plugin.py", "plugin": plugin}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | overrides))
    with pytest.raises(td.InputError):
        td.load_defense("saved", victim)
    assert not Path("executed").exists()


def test_load_defense_resolves_plugin_that_shares_builtin_key(victim):
    Path("Plugin.py").write_text(PLUGIN_SOURCE.replace('"vocabulary"', '"fgws"'))
    td.build_defense("Plugin.py", victim).save("saved")
    assert type(td.load_defense("saved", victim)).__name__ == "VocabularyFilter"


def test_fit_command_writes_model_file_that_loads_plugin(files):
    arguments = ["fit", "--model", str(files / "model.py"), "--train", str(files / "train.csv")]
    assert not main([*arguments, "--defense", "Plugin.py:filler=x", "--out", "fitted"])
    reset_plugin_state()
    assert td.load_victim("fitted/model.py").restore(TEXTS[:1]) == ["x x film"]
    assert trusted_files.is_trusted(str(Path("Plugin.py").resolve()))


def test_detect_command_executes_only_trusted_plugin(files, victim, capsys):
    td.build_defense("Plugin.py", victim).fit(toys.TRAIN).save("saved")
    arguments = ["detect", "saved", str(files / "test.csv"), "--model", str(files / "model.py")]
    reset_plugin_state()
    assert main(arguments)
    assert "--plugin" in capsys.readouterr().err
    assert not Path("executed").exists()
    assert not main([*arguments, "--plugin", "Plugin.py"])
    reset_plugin_state()
    trusted_files.trust_file(str(Path("Plugin.py").resolve()))
    assert not main(arguments)
    assert len(capsys.readouterr().out.splitlines()) == 2 * len(toys.TEST)


def test_pickled_plugin_loads_without_source_file(victim):
    defense = td.build_defense("Plugin.py", victim).fit(toys.TRAIN)
    payload = cloudpickle.dumps(defense)
    reset_plugin_state()
    Path("Plugin.py").unlink()
    np.testing.assert_allclose(pickle.loads(payload)(TEXTS), defense(TEXTS))


def test_entry_point_defense_builds_saves_and_evaluates(victim, install_package):
    install_package(
        "vocabulary = third_party:VocabularyFilter", "ranmask = third_party:VocabularyFilter"
    )
    stack = td.build_defense("vocabulary:filler=x+ranmask", victim).fit(toys.TRAIN)
    assert isinstance(stack.victim, td.RanMASK)
    stack.save("saved")
    reset_plugin_state()
    assert td.load_defense("saved", victim).inspect(TEXTS) == stack.inspect(TEXTS)
    Path("vocabulary").mkdir()
    assert (
        run_evaluation(victim, ["vocabulary"]).config["defenses"]["vocabulary"][0]["filler"] == "_"
    )


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            "vocabulary = absent:VocabularyFilter",
            "vocabulary = absent:VocabularyFilter failed with ModuleNotFoundError",
        ),
        ("other = third_party:VocabularyFilter", 'has the key "vocabulary"'),
        ("vocabulary = third_party:td", "must be a subclass of Defense"),
    ],
)
def test_build_defense_reports_invalid_entry_point(victim, install_package, entry, message):
    install_package(entry)
    with pytest.raises(td.InputError, match=message):
        td.build_defense(entry.split()[0], victim)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("defense = VocabularyFilter", "", 'Plugin.py does not define "defense"'),
        ("defense = VocabularyFilter", "defense = 3", "must be a subclass of Defense"),
        ("defense = VocabularyFilter", "defense =", "Plugin.py failed with SyntaxError"),
        ('key = "vocabulary"', "", "VocabularyFilter must define a lowercase `key`"),
        ("*, filler", "filler", "`filler` would not be saved"),
        ("self.filler = filler", "", "does not store its setting `filler`"),
    ],
)
def test_evaluate_reports_invalid_plugin_before_creating_run(victim, old, new, message):
    Path("Plugin.py").write_text(PLUGIN_SOURCE.replace(old, new))
    with pytest.raises(td.InputError, match=message):
        run_evaluation(victim, ["Plugin.py"], out="run")
    assert not Path("run").exists()
