"""Which libraries scoring imports, and how models relate to TextAttack, in fresh processes."""

import json
import subprocess
import sys

import pytest

import textattack_defenses as td
from tests.support import toys

pytestmark = pytest.mark.slow

ATTACK_LIBRARIES = {"textattack", "flair", "nltk", "datasets"}
OTHER_BACKEND_LIBRARIES = {"transformers", "pandas", "sklearn", "scipy", "sympy", "wordfreq"}
DETECT_SCRIPT = """
import json, sys
from textattack_defenses.cli.main import main
for directory in sys.argv[1:]:
    assert main(["detect", directory, "texts.txt"]) == 0
print(json.dumps([name.partition(".")[0] for name in sys.modules]))
"""
WRAPPER_SCRIPT = """
import sys
import textattack_defenses as td
defense = td.build_defense("window", lambda texts: [[0.2, 0.8]] * len(texts), positive_label=1)
assert "textattack" not in sys.modules
from textattack.models.wrappers import ModelWrapper
assert isinstance(defense, ModelWrapper) and issubclass(td.Defense, ModelWrapper)
assert all(hasattr(defense, name) for name in vars(ModelWrapper))

# Import the package again, this time after TextAttack.
for name in [name for name in sys.modules if name.startswith("textattack_defenses")]:
    del sys.modules[name]
import textattack_defenses
assert textattack_defenses.Defense is not td.Defense
assert issubclass(textattack_defenses.Defense, ModelWrapper)
"""


def run_script(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def list_detect_imports(tmp_path, victim, specs):
    (tmp_path / "texts.txt").write_text("a good film\n")
    for spec in specs:
        td.build_defense(spec, victim, synonyms=toys.SYNONYMS).fit(toys.TRAIN).save(spec)
    *verdict_lines, module_line = run_script(DETECT_SCRIPT, *specs)
    assert len(verdict_lines) == len(specs)
    return set(json.loads(module_line))


def test_detect_with_word_cnn_imports_only_torch(tmp_path, tiny_model):
    td.train_victim("cnn", toys.TRAIN, "cnn", epochs=1, vectors=tiny_model())
    victim = td.load_victim("cnn", positive_label=1, threshold=0.6)
    imported = list_detect_imports(tmp_path, victim, ["rsv", "posterior"])
    assert "torch" in imported
    assert imported & (ATTACK_LIBRARIES | OTHER_BACKEND_LIBRARIES) == set()


def test_detect_with_transformer_imports_no_attack_library(tmp_path, tiny_model):
    imported = list_detect_imports(tmp_path, td.load_victim(tiny_model()), ["rsv"])
    assert "transformers" in imported
    assert imported & ATTACK_LIBRARIES == set()


def test_defense_is_model_wrapper_in_either_import_order():
    run_script(WRAPPER_SCRIPT)
