"""The filter, target and URL options of the commands."""

import csv
import json
from pathlib import Path

import pytest

import textattack_defenses as td
from tests.support import spam
from tests.support.http_server import serve_json
from textattack_defenses.cli.main import main

VALIDATION = spam.generate_examples(199, 5, seed=2)
EVALUATE = "evaluate --model spam.py --dataset test.csv --defense none --examples 2 --attack fixed"


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name, rows in {"train": spam.TRAIN, "test": spam.TEST, "validation": VALIDATION}.items():
        with Path(f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    Path("spam.py").write_text("from tests.support import spam\nmodel = spam.load_filter()\n")

    def run_command(command, expected_status=0):
        status, output = main(command.split()), capsys.readouterr()
        assert status == expected_status, output.err
        return output

    return run_command


def parse_labels(output):
    return [json.loads(line)["label"] for line in output.out.splitlines()]


def respond_with_scores(body):
    rows = spam.load_filter()(body["texts"]).tolist()
    return {"predictions": [{"probabilities": row} for row in rows]}


@pytest.mark.parametrize("defense", ["window", "threshold"])
def test_fit_with_rate_gives_same_decisions_in_detect_and_model_file(run_cli, defense):
    run_cli(
        f"fit --model spam.py --defense {defense} --train train.csv --validation validation.csv "
        "--positive-label spam --false-positive-rate 0.1 --out saved"
    )
    labels = parse_labels(run_cli("detect saved validation.csv"))
    assert labels == td.load_victim("saved/model.py").predict([text for text, _ in VALIDATION])
    # The conformal rule allows 0.1 * 200 - 1 false positives, and tied scores give fewer.
    assert 10 <= sum(labels[:199]) <= 19
    assert all(labels[199:])


def test_fit_with_rate_requires_validation(run_cli):
    output = run_cli("fit --model spam.py --positive-label 1 --false-positive-rate 0.1 --out x", 1)
    assert "needs --validation" in output.err


def test_detect_threshold_overrides_saved_decision(run_cli):
    run_cli("fit --model spam.py --defense threshold --positive-label spam --out saved")
    # The probabilities are expit(7) and expit(-1) = 0.27.
    Path("texts.txt").write_text("win\nsee\n")
    assert parse_labels(run_cli("detect saved texts.txt")) == [1, 0]
    command = "detect saved texts.txt --positive-label spam --threshold"
    assert parse_labels(run_cli(f"{command} 0.2")) == [1, 1]
    assert parse_labels(run_cli(f"{command} 0.9999")) == [0, 0]


def test_evaluate_uses_another_default_directory_for_each_new_option(run_cli):
    flags = ["", "--target-label ham", "--positive-label spam", "--positive-label 1 --threshold .9"]
    for flag in flags:
        run_cli(f"{EVALUATE} {flag}")
    assert len(list(Path("runs").iterdir())) == len(flags)


def test_audit_applies_threat_model_and_rate(run_cli):
    run_cli(
        "audit --model spam.py --dataset test.csv --defense none --examples 2 --out run "
        "--positive-label spam --false-positive-rate 0.05 --threat-model padding"
    )
    report = td.load_run("run")
    assert {row.attack for row in report.rows} == {"padding", "worst-case-padding"}
    assert report.config["filter"]["false_positive_rate"] == 0.05


def test_evaluate_rejects_target_label_with_positive_label(run_cli):
    output = run_cli(f"{EVALUATE} --target-label ham --positive-label spam", 1)
    assert "either --target-label or --positive-label" in output.err


def test_commands_neither_print_nor_store_url_query(run_cli, monkeypatch):
    with serve_json(respond_with_scores) as (url, _):
        model = f"--model {url}?key=secret-value --positive-label 1"
        outputs = [
            run_cli(f"{EVALUATE} {model}"),
            run_cli(f"score --dataset test.csv {model}"),
            run_cli(f"fit --defense threshold --out saved {model}"),
            run_cli(f"detect saved test.csv {model}"),
        ]
        monkeypatch.setenv("TD_MODEL_URL", f"{url}?key=secret-value")
        assert td.load_victim("saved/model.py").predict(["win", "home"]) == [1, 0]
    assert "secret-value" not in repr(outputs)
    paths = [path for path in Path().rglob("*") if path.is_file()]
    assert not [path for path in paths if b"secret-value" in path.read_bytes()]


def test_detect_does_not_contact_url_in_saved_directory(run_cli):
    run_cli("fit --model spam.py --defense threshold --positive-label spam --out saved")
    with serve_json(respond_with_scores) as (url, requests):
        defense = td.load_defense("saved", "spam.py")
        defense.bare.source = url
        defense.save("remote")
        assert "only if passed as --model" in run_cli("detect remote test.csv", 1).err
    assert not requests


def test_score_prints_groups_of_paired_file(run_cli):
    Path("pairs.csv").write_text("text,clean_text,label,kind\nw1n,win,spam,a\nfree,free,spam,b\n")
    output = run_cli(
        "score --model spam.py --dataset pairs.csv --group-by kind --validation validation.csv "
        "--positive-label spam --threshold 0.9"
    )
    lines = [line.split("|")[1:-1] for line in output.out.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line] for line in lines)
    recalls = {row[0]: row[header.index("Recall")].split()[0] for row in rows}
    assert recalls == {"(all)": "50.0", "a": "0.0", "b": "100.0"}
