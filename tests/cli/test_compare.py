"""The `compare` and `export` commands, and the gate's exit status."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import spam
from tests.support.comparisons import build_run
from tests.support.runs import INJECTION_PAYLOAD, save_report
from textattack_defenses.cli.main import main

TF_IDF_MODEL = """
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from tests.support import spam

model = make_pipeline(TfidfVectorizer(), MultinomialNB()).fit(*zip(*spam.TRAIN))
"""


@pytest.fixture
def run_cli(capsys):
    def run_command(command, expected_status=0):
        status, output = main(command.split()), capsys.readouterr()
        assert status == expected_status, output.out + output.err
        return output

    return run_command


@pytest.fixture
def runs(tmp_path):
    name = INJECTION_PAYLOAD + "\x01"
    save_report(build_run({"none": 20, name: 80}), tmp_path / "old")
    save_report(build_run({"none": 20, name: 50}), tmp_path / "lr=1")


def test_compare_prints_conclusion_and_writes_table(run_cli, runs):
    output = run_cli("compare Before=old After=lr=1 --out paper/table.tex").out
    assert output.startswith("Before: Under threat model words")
    assert "{After}" in Path("paper/table.tex").read_text()
    assert "--overwrite" in run_cli("compare old --out paper/table.tex", 1).err


def test_failed_gate_has_own_status_and_junit_report(run_cli, runs):
    run_cli("export old --summary --out baseline.json")
    command = "compare lr=1 --baseline baseline.json --junit-xml gate.xml --max-regression"
    assert "The gate failed 1 of 2" in run_cli(f"{command} 0.02", 3).out
    suite = ElementTree.parse("gate.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["2", "1", "1"]
    assert "is 30.0% (95% interval" in suite.find("testcase/failure").get("message")
    assert "too small to decide" in suite.find("testcase/skipped").get("message")
    output = run_cli(f"{command} 0.5 --format csv")
    assert "The gate passed" in output.err
    assert "gate" not in output.out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare old --max-regression 0.1", "Pass another run or defense as --baseline"),
        ("compare old --junit-xml gate.xml", "needs a limit"),
        ("compare old --fail-under 0.5 --junit-xml old/run.json", "not an .xml file"),
        ("compare old/summary.json", "Pass the run's directory"),
        ("compare missing", "missing is not a directory"),
        ("audit --model missing --dataset missing.csv --fail-under 70", "--fail-under, a fraction"),
        ("export old --summary --defense none --out a.json", "--summary has every row"),
    ],
)
def test_invalid_request_is_error_and_not_gate_failure(run_cli, runs, command, message):
    assert message in run_cli(command, 1).err


@pytest.mark.slow
def test_gate_passes_unchanged_filter_and_fails_one_without_sanitizer(run_cli):
    Path("spam.py").write_text(TF_IDF_MODEL)
    for name, rows in {"train": spam.TRAIN, "test": spam.TEST}.items():
        with Path(f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    evaluate = (
        "evaluate --model spam.py --dataset test.csv --train train.csv --positive-label spam "
        "--attack fixed --setting tae --examples 10 --query-budget 4 --fail-under 0.6"
    )
    run_cli(f"{evaluate} --defense sanitize --out baseline")
    run_cli(f"{evaluate} --defense sanitize --out unchanged")
    run_cli(f"{evaluate} --defense none --out removed", 3)
    run_cli("compare unchanged --baseline baseline --max-regression 0.05")
    output = run_cli("compare removed --baseline baseline --max-regression 0.05", 3).out
    assert "FAIL  none in removed: the loss of recall" in output
    run_cli("export removed --out attacked.csv")
    run_cli("score --model spam.py --dataset attacked.csv --positive-label spam --defense none")
