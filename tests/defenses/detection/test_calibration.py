"""Detectors are calibrated on texts that the victim was not trained on."""

import json
from pathlib import Path

import pandas as pd
import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.cli.main import main
from textattack_defenses.evaluation.fitting import DefenseFitter

PLUGIN = """
import textattack_defenses as td

class NumberDetector(td.Detector):
    key = "number"

    def _suspicion(self, texts):
        return [float(text.split()[0]) for text in texts]

defense = NumberDetector
"""


def create_examples(numbers):
    return [(f"{number} {['bad', 'good'][number % 2]} film", number % 2) for number in numbers]


# As with a victim that has memorized its training texts, every other text is more suspicious.
TRAIN, UNSEEN = create_examples(range(400)), create_examples(range(1000, 1039))


@pytest.fixture(autouse=True)
def write_inputs(isolate_working_directory):
    Path("number.py").write_text(PLUGIN)
    for name, rows in {"train.csv": TRAIN, "unseen.csv": UNSEEN}.items():
        pd.DataFrame(rows, columns=["text", "label"]).to_csv(name, index=False)


def get_flagged_texts(directory, victim, examples):
    texts = [text for text, _ in examples]
    verdicts = td.load_defense(directory, victim, plugins=["number.py"]).inspect(texts)
    return [text for text, verdict in zip(texts, verdicts, strict=True) if verdict.flagged]


@pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")
def test_evaluate_calibrates_on_unevaluated_test_examples(victim):
    report = td.evaluate(
        victim,
        UNSEEN,
        train=TRAIN,
        defenses=["number.py"],
        threat_model=td.ThreatModel(toys.SYNONYMS),
        settings="sae",
        examples=10,
        out="run",
        progress=False,
    )
    numbers = [1000 + index for index in range(39) if index not in report.config["indices"]]
    [manifest] = Path("run/defenses").glob("*/defense.json")
    assert json.loads(manifest.read_text())["learned"]["centre"] == pytest.approx(sum(numbers) / 29)


def test_fit_command_calibrates_on_validation_file(victim, files):
    arguments = f"--model {files / 'model.py'} --defense number.py --train train.csv --out saved"
    main(["fit", *arguments.split(), "--validation", "unseen.csv"])
    # The threshold is the second highest of 39 scores, since 0.05 * 40 = 2.
    assert get_flagged_texts("saved", victim, UNSEEN) == ["1038 bad film"]


@pytest.mark.parametrize("example_count", [None, 300])
def test_fit_command_recovers_held_out_training_examples(example_count):
    Path("vectors.txt").write_text("good 1 0\nbad 0 1\nfilm 1 1\n")
    options = {"vectors": "vectors.txt", "examples": example_count, "seed": 3, "epochs": 1}
    td.train_victim("cnn", TRAIN, "cnn", **options)
    sample = td.load_examples(TRAIN).sample(example_count, 3)
    trained_texts = set(sample.split(0.1, 3)[0].texts)
    main(["fit", "--model=cnn", "--defense=number.py", "--train=train.csv", "--out=saved"])
    numbers = [int(text.split()[0]) for text, _ in TRAIN if text not in trained_texts]
    learned = json.loads(Path("saved/defense.json").read_text())["learned"]
    assert learned["centre"] == pytest.approx(sum(numbers) / len(numbers))


def test_fitter_warns_when_calibrating_on_training_texts(victim):
    train = td.load_examples(TRAIN)
    fitter = DefenseFitter(victim, train, td.ThreatModel({}), 0, False, train[:50])
    with pytest.warns(td.ResultWarning, match="calibrated on training texts.* fewer than 19"):
        fitter.fit(td.build_defense("number.py", victim, seed=0))
