"""The files in `recipes/`, through TextAttack's own command line."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from textattack.commands import textattack_cli

import textattack_defenses as td
from textattack_defenses.attacks.registry import ATTACKS
from textattack_defenses.cli.main import main
from textattack_defenses.data.presets import SAMPLE_VICTIM
from textattack_defenses.defenses.registry import DEFENSES

RECIPE_DIRECTORY = Path(__file__).parents[2] / "recipes"


def build_attack_arguments(model_path, attack):
    return [
        "attack",
        *("--model-from-file", str(model_path)),
        *("--attack-from-file", str(RECIPE_DIRECTORY / "attacks" / f"{attack}.py")),
        *("--dataset-from-file", str(RECIPE_DIRECTORY / "datasets" / "sample.py")),
        *("--num-examples", "3", "--query-budget", "30", "--log-to-csv", "log.csv"),
    ]


def assert_log_matches_model(model_path):
    """Assert that the logged predictions are the model's, and that the attack made queries."""
    log_frame, attack_log = pd.read_csv("log.csv"), td.load_attack_log("log.csv")
    assert attack_log.examples.texts == td.load_examples("sample").texts[:3]
    expected_labels = td.load_victim(model_path).predict(attack_log.perturbed)
    assert list(log_frame.perturbed_output) == expected_labels
    assert 1 < log_frame.num_queries.max() <= 30


@pytest.mark.parametrize(
    ("defense", "attack"),
    [*((name, "pwws") for name in ("none", *DEFENSES)), *(("rsv", name) for name in ATTACKS)],
)
@pytest.mark.filterwarnings("ignore:.*set its threshold on")
@pytest.mark.slow
def test_stock_command_runs_recipe_files(files, tiny_model, monkeypatch, defense, attack):
    Path("train.csv").write_text("text,label\na good film,1\na bad story,0\na dull cast,0\n")
    monkeypatch.setenv("TD_MODEL", str(files / "model.py"))
    monkeypatch.setenv("TD_TRAIN", "train.csv")
    if issubclass(DEFENSES.get(defense, object), td.Detector | td.SlidingWindow):
        # train.csv is too small to calibrate these defenses.
        monkeypatch.setenv("TD_TRAIN", "sample")
    if issubclass(DEFENSES.get(defense, object), td.RDE | td.Retrainer):
        monkeypatch.setenv("TD_MODEL", str(tiny_model()))
    model_path = RECIPE_DIRECTORY / "models" / f"{defense}.py"
    monkeypatch.setattr(sys, "argv", ["textattack", *build_attack_arguments(model_path, attack)])
    textattack_cli.main()
    assert_log_matches_model(model_path)


@pytest.mark.slow
def test_stock_command_attacks_fitted_defense_after_setup(files, tmp_path):
    main(["fit", "--model", str(files / "model.py"), "--out", "fitted"])
    # With this `sys.prefix`, `setup` writes to `tmp_path` instead of the test environment.
    setup_script = (
        f"import sys; sys.prefix = {str(tmp_path)!r};"
        "from textattack_defenses.cli.main import main; sys.exit(main(['setup']))"
    )
    environment = os.environ | {"NLTK_DATA": str(tmp_path / "nltk_data")}
    subprocess.run([sys.executable, "-c", setup_script], env=environment, check=True)
    arguments = build_attack_arguments("fitted/model.py", "pwws")
    subprocess.run([sys.executable, "-m", "textattack", *arguments], env=environment, check=True)
    assert_log_matches_model("fitted/model.py")


def test_recipe_files_import_no_internal_module():
    paths = RECIPE_DIRECTORY.glob("*/*.py")
    assert [path for path in paths if "textattack_defenses." in path.read_text()] == []


def test_model_recipes_default_to_quick_start_victim():
    paths = RECIPE_DIRECTORY.glob("models/*.py")
    assert [path for path in paths if f'"{SAMPLE_VICTIM}"' not in path.read_text()] == []
