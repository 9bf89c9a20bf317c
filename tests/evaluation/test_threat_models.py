"""Threat model names, the worst case's upper bound, and the scope of certificates."""

import csv
import io

import numpy as np
import pytest
from textattack import Attack
from textattack.goal_functions import UntargetedClassification
from textattack.search_methods import GreedySearch

import textattack_defenses as td
from tests.reporting.test_tables import parse_markdown_tables, strip_intervals
from tests.support import toys
from textattack_defenses.attacks import parts
from textattack_defenses.reporting.api import render_report
from textattack_defenses.reporting.writers.terminal import format_report

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")


def run_evaluation(model=toys.score_sentiment, test=toys.TEST, **options):
    defaults = {"threat_model": td.ThreatModel(toys.SYNONYMS), "defenses": [], "settings": "tae"}
    return td.evaluate(model, test, synonyms=toys.SYNONYMS, progress=False, **defaults | options)


def build_antonym_attack(model):
    swap = parts.SynonymSwap(td.ThreatModel({"great": ["awful"], "awful": ["great"]}))
    return Attack(UntargetedClassification(model), [], swap, GreedySearch())


def test_reports_name_each_threat_model():
    attacks = {"pwws": "pwws", "typos": "typos", "antonyms": build_antonym_attack}
    report = run_evaluation(attacks=attacks, worst_case="also")
    # Synonyms flip 2 of 6 adjectives. A typo flips the 3 negative ones.
    header, *lines = parse_markdown_tables(report)["Accuracy"]
    assert header[:5] == ["Defense", "Threat model", "Clean", "TAE", "Audit"]
    assert [strip_intervals(line)[1:5] for line in lines] == [
        ["words", "100.0", "66.7", "66.7"],
        ["characters", "100.0", "50.0", "-"],
        ["custom", "100.0", "66.7", "-"],
    ]
    expected = ["words", "characters", "custom", "words"]
    assert [row.threat_model for row in report.rows] == expected
    csv_lines = csv.DictReader(io.StringIO(render_report(report, "csv")))
    assert [line["threat_model"] for line in csv_lines] == expected
    terminal = format_report(report)
    assert all(f"Threat model: {name}" in terminal for name in expected)
    for text in (
        render_report(report, output_format) for output_format in ("html", "markdown", "latex")
    ):
        assert "[characters]" in text.replace("\\", "").replace("{[}", "[").replace("{]}", "]")
        assert "still count" not in text


@pytest.mark.parametrize(
    ("synonyms", "attack", "expected"),
    [
        ("typos", "pwws", "characters"),
        ([toys.SYNONYMS, "typos"], "pwws", "words+characters"),
        (toys.SYNONYMS, "pso:population=4", "words"),
        (toys.SYNONYMS, "random-delete", "custom"),
        (toys.SYNONYMS, "random-substitute", "words (other max_perturbed)"),
    ],
)
def test_threat_model_name_follows_attack_limits(synonyms, attack, expected):
    report = run_evaluation(attacks=attack, threat_model=td.ThreatModel(synonyms), examples=2)
    assert report.rows[0].threat_model == expected


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_worst_case_is_bounded_without_selection_per_example(seed):
    def predict_randomly(texts):
        return np.random.normal(size=(len(texts), 2))  # noqa: NPY002

    test = [(f"a good film and a dull story, part {index}", index % 2) for index in range(60)]
    attacks = {"pwws": "pwws", "pso": "pso:population=2,iterations=1"}
    *attack_rows, worst_case_row = run_evaluation(
        predict_randomly, test, attacks=attacks, worst_case="also", seed=seed
    ).rows
    for field in ("accuracy_fresh", "accuracy_retried", "accuracy_as_run"):
        assert getattr(worst_case_row, field) <= min(getattr(row, field) for row in attack_rows)
    for label, class_row in enumerate(worst_case_row.per_class):
        assert class_row.accuracy_fresh <= min(
            row.per_class[label].accuracy_fresh for row in attack_rows
        )
    # The true accuracy is 0.5, with a standard error of 0.03. A minimum per example gives 0.35.
    assert worst_case_row.accuracy_fresh > 0.42


def test_certificate_is_reported_only_for_covered_attacks():
    safer, ranmask = "safer:size=none,votes=3", "ranmask:votes=3"
    attacks = {name: name for name in ("pwws", "typos", "random-delete", "random-substitute")}
    report = run_evaluation(
        defenses=[safer, ranmask],
        attacks=attacks | {"antonyms": build_antonym_attack},
        settings="sae",
        examples=6,
        test=toys.TEST[:6],
        certify=50,
    )
    certified = {
        (row.defense, row.attack) for row in report.rows if row.certified_accuracy is not None
    }
    assert certified == {(safer, "pwws"), (ranmask, "pwws"), (ranmask, "typos")}
    assert "certified_accuracy" not in report.row(safer, "typos").intervals
    [line] = [
        line
        for line in parse_markdown_tables(report)["Accuracy"]
        if line[:2] == [safer, "characters"]
    ]
    assert line[-1] == "-"
