import csv
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

import textattack_defenses as td
from tests.support import tiny_models, toys

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Subprocesses must import the package under test, also where it is not installed.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(td.__file__).parents[1]), os.environ.get("PYTHONPATH")])
)


def pytest_addoption(parser):
    parser.addoption(
        "--fail-on-skip", action="store_true", help="fail a skipped browser or Ray test"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_required = any(map(item.get_closest_marker, ("browser", "ray")))
    if report.skipped and is_required and item.config.getoption("--fail-on-skip"):
        report.outcome, report.longrepr = "failed", f"--fail-on-skip: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def isolate_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def victim():
    return td.load_victim(toys.score_sentiment, outputs="logits")


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A directory with the toy model's Python file, its datasets and its synonyms."""
    directory = tmp_path_factory.mktemp("files")
    for split, rows in {"train": toys.TRAIN, "test": toys.TEST}.items():
        with (directory / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    (directory / "synonyms.json").write_text(json.dumps(toys.SYNONYMS))
    (directory / "model.py").write_text(
        f"import runpy\nmodel = runpy.run_path({toys.__file__!r})['score_sentiment']\n"
    )
    return directory


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A function that saves a small, randomly initialized classifier and returns its directory."""
    root = tmp_path_factory.mktemp("models")

    def build_model_directory(model_type="bert"):
        directory = root / model_type
        if not directory.exists():
            tiny_models.build_model(model_type).save_pretrained(directory)
            tiny_models.build_tokenizer(model_type).save_pretrained(directory)
        return directory

    return build_model_directory


@pytest.fixture(scope="session")
def threat_model(tiny_model):
    return td.ThreatModel(toys.SYNONYMS, encoder=str(tiny_model()))
