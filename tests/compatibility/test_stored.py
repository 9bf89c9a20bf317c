"""Backward compatibility with files that an earlier release stored. Never regenerate them."""

import copy
import json
import shutil
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import textattack_defenses as td
from textattack_defenses.defenses.conformance.sample_victim import build_sample_data

STORED_DIRECTORY = Path(__file__).parents[1] / "stored" / "format-1"
EXPECTED = json.loads((STORED_DIRECTORY / "expected.json").read_text())


@pytest.fixture(autouse=True)
def stored_files(tmp_path):
    shutil.copytree(STORED_DIRECTORY, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("name", EXPECTED["answers"])
def test_stored_model_reproduces_expected_outputs(name):
    if name.startswith("defenses/"):
        verdicts = td.load_defense(name).inspect(EXPECTED["texts"])
        outputs = [[*verdict.probabilities, verdict.score] for verdict in verdicts]
    else:
        outputs = td.load_victim(name)(EXPECTED["texts"])
    np.testing.assert_allclose(outputs, EXPECTED["answers"][name], atol=1e-3, rtol=1e-3)


def test_stored_run_loads_completely_and_renders_report():
    report = td.load_run("run")
    stored_rows = json.loads(Path("run/summary.json").read_text())["rows"]
    expected = [row["accuracy_fresh"] for row in stored_rows]
    assert [row.accuracy_fresh for row in report.rows] == expected
    assert len(report.records) == len(Path("run/examples.jsonl").read_text().splitlines()) == 12
    td.write_report(report, "page.html")
    assert "rsv:votes=3" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["cnn", "transformer"])
def test_loaded_victim_and_deep_copy_return_identical_logits(name):
    victim = td.load_victim(name)
    victim_copy = copy.deepcopy(victim)
    for text in EXPECTED["texts"]:
        np.testing.assert_array_equal(victim.logits([text]), victim_copy.logits([text]))


@pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")
def test_stored_run_resumes_to_its_stored_records():
    expected = td.load_run("run").records
    records_path = Path("run/examples.jsonl")
    kept_lines = "".join(records_path.read_text().splitlines(keepends=True)[:8])
    records_path.write_text(kept_lines)
    Path("run/summary.json").unlink()

    synonyms = {"good": ["fine", "estimable"], "dull": ["tedious", "bad"], "film": ["movie"]}
    report = td.audit(
        "cnn",
        build_sample_data()[0],
        defenses="rsv:votes=3",
        attacks="pwws",
        settings="tae",
        synonyms=synonyms,
        threat_model=td.ThreatModel(synonyms),
        examples=2,
        out="run",
        progress=False,
    )
    assert records_path.read_text().startswith(kept_lines)
    get_key_fields = attrgetter(
        "cell", "index", "perturbed", "outcome", "on_perturbed.fresh_labels"
    )
    assert list(map(get_key_fields, report.records)) == list(map(get_key_fields, expected))
