"""The commands on a multi-label victim, with one 0/1 column per label."""

from pathlib import Path

import pandas as pd
import pytest

import textattack_defenses as td
from tests.support import spam
from textattack_defenses.cli.main import main

MODEL_CODE = """
import numpy as np
from scipy.special import expit
from tests.support import spam
import textattack_defenses as td

def score_labels(texts):
    is_lunch = [0.9 if "lunch" in text else 0.1 for text in texts]
    return np.column_stack([is_lunch, expit(spam.score_spam(texts)[:, 1])])

model = td.load_victim(
    score_labels, outputs="sigmoid", label_names=["lunch", "spam"], positive_label="lunch"
)
"""
OPTIONS = ["--model", "model.py", "--positive-label", "spam", "--false-positive-rate", "0.05"]


@pytest.fixture(autouse=True)
def write_files(isolate_working_directory):
    Path("model.py").write_text(MODEL_CODE)
    for name, examples in {"train": spam.TRAIN, "test": spam.TEST}.items():
        rows = [(text, int("lunch" in text), int(label == "spam")) for text, label in examples]
        pd.DataFrame(rows, columns=["text", "lunch", "spam"]).to_csv(f"{name}.csv", index=False)


def test_evaluate_reads_label_columns():
    arguments = ["--dataset", "test.csv", "--defense", "none", "--attack", "fixed", "--out", "run"]
    assert main(["evaluate", *OPTIONS, *arguments, "--workers", "1"]) == 0
    row = td.load_run("run").row("none", "fixed")
    assert (row.examples, row.clean_recall) == (20, 1)


def test_fitted_model_file_keeps_the_selected_label():
    arguments = ["--train", "train.csv", "--validation", "test.csv", "--defense", "window"]
    assert main(["fit", *OPTIONS, *arguments, "--out", "fitted"]) == 0
    assert td.load_victim("fitted/model.py").predict(["lunch today", "win free cash"]) == [0, 1]
