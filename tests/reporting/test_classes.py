"""Per-class accuracy in each output format."""

import csv
import io
import json
from pathlib import Path

import pytest

import textattack_defenses as td
from tests.reporting.test_tables import parse_markdown_tables
from tests.support import toys
from tests.support.runs import build_record, build_report
from textattack_defenses.reporting.api import render_report
from textattack_defenses.reporting.writers.terminal import format_report

STORED_RUN = Path(__file__).parents[1] / "stored" / "format-1" / "run"


@pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")
def test_minority_class_accuracy_appears_in_every_format():
    # "dull" has an adversarial synonym, and "awful" and "great" have none.
    examples = [(f"a great film {index}", "ham") for index in range(26)] + [
        ("an awful film", "spam")
    ]
    examples += [(f"a dull film {index}", "spam") for index in range(3)]
    victim = td.load_victim(toys.score_sentiment, label_names=["spam", "ham"])
    options = {"threat_model": td.ThreatModel(toys.SYNONYMS), "out": "run", "progress": False}
    report = td.evaluate(victim, examples, defenses=[], settings="sae", **options)

    spam, ham = json.loads(Path("run/summary.json").read_text())["rows"][0]["per_class"]
    assert (spam["examples"], spam["clean_correct"], spam["attacked_correct"]) == (4, 4, 1)
    assert (ham["examples"], ham["accuracy_fresh"]) == (26, 1)
    # The 90% Clopper-Pearson interval of 1 in 4 is 1.3 to 75.1.
    expected = ["spam", "100.0 (47-100) 4/4", "25.0 (1-75) 1/4"]
    assert parse_markdown_tables(report)["Accuracy by class"][1][1:] == expected
    assert all(cell in format_report(report) for cell in expected)
    assert "[1, 75] 1/4" in render_report(report, "latex")
    assert ">1/4<" in render_report(report, "html")
    [csv_row] = csv.DictReader(io.StringIO(render_report(report, "csv")))
    assert (csv_row["class_0_name"], csv_row["class_0_attacked_correct"]) == ("spam", "1.0")
    assert float(csv_row["class_0_accuracy_fresh_high"]) == pytest.approx(0.751, abs=1e-3)


def test_format_report_prints_one_line_per_class():
    cells = [("pwws", "sae"), ("pwws", "tae"), ("hla", "tae"), ("worst-case", "tae")]
    records = [
        build_record("none", *cell, index=index, label=index % 24)
        for cell in cells
        for index in range(48)
    ]
    lines = format_report(build_report(records)).splitlines()
    assert sum(line.endswith("/2 |") for line in lines) == 24
    assert max(map(len, lines)) <= 100


def test_load_run_computes_class_rows_and_intervals_for_old_run():
    lines = (STORED_RUN / "examples.jsonl").read_text().splitlines()
    stored_records = [json.loads(line) for line in lines]
    report = td.load_run(STORED_RUN)
    for row in report.rows:
        labels = [
            fields["label"]
            for fields in stored_records
            if (fields["defense"], fields["attack"]) == (row.defense, row.attack)
        ]
        example_counts = {class_row.label: class_row.examples for class_row in row.per_class}
        assert example_counts == {label: labels.count(label) for label in labels}
        low, high = row.intervals["clean_accuracy"]
        assert high - low > 0.6
    assert "Accuracy by class" in parse_markdown_tables(STORED_RUN)
