"""`load_run` on finished, unfinished and corrupt run directories."""

import json
from dataclasses import MISSING, fields, replace

import pytest

import textattack_defenses as td
from tests.support import toys
from tests.support.runs import (
    add_failure,
    build_audit_report,
    build_record,
    build_report,
    save_report,
)
from textattack_defenses.evaluation.results.records import Prediction, Record
from textattack_defenses.evaluation.storage.saved_run import load_run


@pytest.fixture
def run_directory(tmp_path):
    return save_report(build_audit_report(), tmp_path / "run")


def snapshot_directory(directory):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.iterdir()}


def drop_optional_fields(stored_fields, dataclass_type):
    return {
        field.name: stored_fields[field.name]
        for field in fields(dataclass_type)
        if field.default is MISSING
    }


@pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")
def test_load_run_returns_original_report(tmp_path):
    report = td.evaluate(
        toys.score_sentiment,
        toys.TEST[:4],
        defenses=["rsv:rate=1,protected=0,votes=3"],
        synonyms=toys.SYNONYMS,
        threat_model=td.ThreatModel(toys.SYNONYMS),
        worst_case="also",
        out=tmp_path / "run",
        progress=False,
    )
    assert load_run("run") == replace(
        report, config=json.loads(json.dumps(report.config)), folder=load_run("run").folder
    )


def test_load_run_ignores_record_order(run_directory):
    lines = (run_directory / "examples.jsonl").read_text().splitlines(keepends=True)
    (run_directory / "examples.jsonl").write_text("".join(reversed(lines)))
    assert load_run(run_directory).records == build_audit_report().records


def test_load_run_accepts_failed_example(tmp_path):
    report = add_failure(build_audit_report())
    assert replace(load_run(save_report(report, tmp_path / "run")), folder=None) == report


def test_load_run_accepts_missing_optional_fields(tmp_path):
    report = build_report([build_record()])
    run_directory = save_report(report, tmp_path / "run")
    stored_fields = drop_optional_fields(
        json.loads((run_directory / "examples.jsonl").read_text()), Record
    )
    stored_fields |= {
        key: drop_optional_fields(stored_fields[key], Prediction)
        for key in ("on_original", "on_perturbed")
    }
    (run_directory / "examples.jsonl").write_text(json.dumps(stored_fields) + "\n")
    summary = json.loads((run_directory / "summary.json").read_text())
    summary["rows"] = [drop_optional_fields(row, td.Row) for row in summary["rows"]]
    (run_directory / "summary.json").write_text(json.dumps(summary))
    assert (load_run(run_directory).rows, load_run(run_directory).records) == (
        report.rows,
        report.records,
    )


@pytest.mark.parametrize(
    ("has_summary", "message"), [(False, "it has 23 record"), (True, "lacks 1 of its 24 records")]
)
def test_load_run_rejects_unfinished_run_without_modifying_it(run_directory, has_summary, message):
    (run_directory / "examples.jsonl").write_bytes(
        (run_directory / "examples.jsonl").read_bytes()[:-20]
    )
    if not has_summary:
        (run_directory / "summary.json").unlink()
    original_files = snapshot_directory(run_directory)
    with pytest.raises(td.InputError, match=f"run is unfinished.*{message}.*repeat its command"):
        load_run(run_directory)
    assert snapshot_directory(run_directory) == original_files


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("examples.jsonl", "[1]\n", "line 1 is corrupt"),
        ("summary.json", '{"format": 1, "rows": []}', "summary.json is corrupt"),
        ("summary.json", '{"format": 99}', "Upgrade"),
        ("summary.json", "{", "not valid JSON"),
    ],
)
def test_load_run_names_corrupt_file(run_directory, name, text, message):
    (run_directory / name).write_text(text)
    with pytest.raises(td.InputError, match=message):
        load_run(run_directory)


def test_load_run_explains_path_that_is_not_a_run(run_directory):
    with pytest.raises(td.InputError, match=r"contains 1\. Pass those, such as .*run"):
        load_run(run_directory.parent)
    with pytest.raises(td.InputError, match="is not a directory"):
        load_run(run_directory / "summary.json")
