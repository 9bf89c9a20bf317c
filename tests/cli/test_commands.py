"""The `evaluate`, `fit`, `detect` and `train` commands, run in this process."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import textattack_defenses as td
from textattack_defenses.cli.main import main


@pytest.fixture
def run_cli(files, capsys, monkeypatch, tmp_path):
    """Run a command line, and return its status, stdout and stderr. @ is the toy data directory."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run_command_line(command_line):
        try:
            status = main([token.replace("@", f"{files}/") for token in command_line.split()])
        except SystemExit as error:
            status = error.code
        return status, *capsys.readouterr()

    return run_command_line


EVALUATE_COMMAND = "evaluate --model @model.py --dataset @test.csv --synonyms @synonyms.json"
FIT_COMMAND = "fit --model @model.py --train @train.csv --synonyms @synonyms.json --out fitted"


def test_help_imports_no_heavy_dependency():
    script = (
        "import sys, textattack_defenses.cli.main as cli; cli.build_parser().format_help();"
        "sys.exit(', '.join({'torch', 'textattack', 'numpy', 'nltk'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_package_resolves_all_public_names():
    assert all(getattr(td, name).__name__ == name for name in td.__all__)


def test_evaluate_prints_both_settings_and_resumes_default_directory(run_cli):
    status, stdout, _ = run_cli(
        f"{EVALUATE_COMMAND} --defense rsv:rate=1,protected=0 --examples all"
    )
    assert status == 0
    assert "SAE:" in stdout
    assert "TAE:" in stdout
    assert "66.7 (" in stdout
    assert (
        run_cli(f"{EVALUATE_COMMAND} --defense rsv:rate=1,protected=0 --examples all")[1] == stdout
    )
    [run_directory] = Path("runs").iterdir()
    replay_command = (
        f"evaluate --model @model.py --attack-log {run_directory}/logs/none_pwws_sae.csv"
    )
    assert "Of the 24 texts from none_pwws_sae, 8 fool this victim" in run_cli(replay_command)[1]


def test_evaluate_passes_limits_to_threat_model(run_cli):
    run_cli(f"{EVALUATE_COMMAND} --examples 2 --max-perturbed none --query-budget 9 --out run")
    config = json.loads(Path("run/summary.json").read_text())["config"]
    threat_model = config["attacks"]["pwws"]["threat_model"]
    assert (threat_model["max_perturbed"], threat_model["query_budget"]) == (None, 9)


def test_fit_writes_relocatable_model_file_that_matches_detect(run_cli):
    assert run_cli(f"{FIT_COMMAND} --defense rsv:rate=1,protected=0")[0] == 0
    Path("texts.txt").write_text("a great film\n\nan estimable film\x1b[2J\n")
    _, stdout, _ = run_cli("detect fitted texts.txt")
    verdicts = [json.loads(line) for line in stdout.splitlines()]
    assert [verdict["flagged"] for verdict in verdicts] == [False, False, True]
    assert "\x1b" not in stdout
    Path("fitted").rename("moved")
    model = td.load_victim("moved/model.py")
    assert model([verdicts[2]["text"]])[0].tolist() == verdicts[2]["probabilities"]


def test_detect_does_not_execute_untrusted_model_file(run_cli, tmp_path):
    run_cli(FIT_COMMAND)
    Path("untrusted.py").write_text("open('executed', 'w')")
    manifest_path = Path("fitted/defense.json")
    override = {"victim": f"{tmp_path}/untrusted.py/"}
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | override))
    status, _, stderr = run_cli("detect fitted @test.csv")
    assert status == 1
    assert "--model" in stderr
    assert not Path("executed").exists()
    assert len(run_cli("detect fitted @test.csv --model @model.py")[1].splitlines()) == 24


def test_train_saves_victim_that_evaluate_loads(run_cli, tiny_model):
    assert run_cli(f"train --arch cnn --vectors {tiny_model()} --train @train.csv --out v")[0] == 0
    assert run_cli("evaluate --model v --dataset @test.csv --examples 2 --setting sae")[0] == 0


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("evaluate --model @model.py --dataset typo.csv", "typo.csv: no such file"),
        ("evaluate --model ./typo --dataset @test.csv", "typo: no such model directory"),
        ("evaluate --model @model.py", "both --model and --dataset"),
        (f"{EVALUATE_COMMAND} --text-column body", 'no column "body"'),
        (f"{EVALUATE_COMMAND} --label-map 1=5", "label 5 does not fit"),
        (f"{EVALUATE_COMMAND} --defense rsv:votez=3", '"votez" is not one of'),
        (f"{EVALUATE_COMMAND} --max-perturbed 25", "max_perturbed must be a number from 0 to 1"),
        (f"{EVALUATE_COMMAND} --query-budget lots", "--query-budget must be a number"),
        (f"{EVALUATE_COMMAND} --setting both", "invalid choice"),
        (f"{EVALUATE_COMMAND} --resources paper", "with the paper resources"),
        ("detect . @test.csv", "is not a saved defense"),
        ("train --arch cnn --train @train.csv --out @test.csv/v", "not a writable directory"),
        ("fit --model @model.py --out @", "already exists"),
    ],
)
def test_main_reports_invalid_input_with_one_message_and_nonzero_status(
    run_cli, command_line, expected_message
):
    status, stdout, stderr = run_cli(command_line)
    [error] = [line for line in stderr.splitlines() if not line.startswith("Loading")]
    assert status != 0
    assert expected_message in error
    assert not stdout
    assert not Path("runs").exists()
