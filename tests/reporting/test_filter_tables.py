"""Reports of runs with several threat models or a positive label."""

import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.runs import (
    add_filter_metrics,
    build_audit_report,
    build_evasion_report,
    build_record,
    build_report,
)
from textattack_defenses.reporting.api import render_report
from textattack_defenses.reporting.html.edits import Edit, compute_padded_edits
from textattack_defenses.reporting.runs import Run
from textattack_defenses.reporting.tables.builders import build_overview_tables, build_run_tables
from textattack_defenses.reporting.writers.terminal import format_report

EXPECTED = {
    "words": "100.0",
    "characters": "75.0",
    "obfuscation": "50.0",
    "padding": "25.0",
    "any": "0.0",
}


def build_tables(report):
    """Return each table's rows by table key, as mappings from header to cell text."""
    return {
        table.key: [
            {
                f"{column.group} {column.name}".strip(): cell.text
                for column, cell in zip(table.columns, row, strict=True)
            }
            for row in table.rows
        ]
        for table in build_run_tables(Run("run", report))
    }


def test_tables_separate_worst_cases_by_threat_model():
    tables = build_tables(build_evasion_report())
    assert {row["Threat model"]: row["Audit"] for row in tables["accuracy"]} == EXPECTED
    for name, value in list(EXPECTED.items())[1:]:
        assert tables["attacks"][0][f"worst-case-{name} [{name}] Audit"] == value
    assert [row["Threat model"] for row in tables["origins"]] == list(EXPECTED)
    assert [row["padding (tae)"] for row in tables["origins"]] == ["0", "0", "0", "3", "0"]


def test_terminal_prints_one_audit_table_per_threat_model():
    text = format_report(build_evasion_report())
    pattern = r"Audit: .*\nThreat model: (\w+)\n\n.*\n.*\n(?:\|[^|]+){3}\| +([\d.]+)"
    assert dict(re.findall(pattern, text)) == EXPECTED
    assert 'Quote "any" as the overall figure' in text


def test_recall_table_has_one_row_per_defense_and_replaces_class_table():
    tables = build_tables(add_filter_metrics(build_evasion_report()))
    assert list(tables) == ["recall", "attacks", "origins", "costs"]
    (row,) = tables["recall"]
    assert list(row.values()) == ["sanitize", "0.250", "1.5", "100.0", *EXPECTED.values(), "1.50"]
    assert list(row)[4:-1] == [f"Worst case {name}" for name in EXPECTED]


def test_recall_table_without_audit_has_one_column_per_attack():
    report = add_filter_metrics(build_report([build_record()]), 0.99996, target_rate=None)
    tables = build_tables(report)
    assert list(tables) == ["recall", "costs"]
    assert tables["recall"][0]["pwws [words] SAE"] == "0.0"
    assert float(tables["recall"][0]["Threshold"]) == 0.99996
    assert "No target false-positive rate" in format_report(report)


@pytest.mark.parametrize("format", ["terminal", "markdown", "latex"])
def test_filter_report_states_target_rate_and_sample_sizes(format):
    report = add_filter_metrics(build_evasion_report())
    text = format_report(report) if format == "terminal" else render_report(report, format)
    text = " ".join(text.replace("\\%", "%").split())
    assert "accuracy" not in text.lower()
    for expected in ("rate: 1%", "4 positives (class pos)", "200 held-out negatives"):
        assert expected in text


def test_overview_separates_recall_from_accuracy():
    runs = [Run("a", build_audit_report()), Run("b", add_filter_metrics(build_audit_report()))]
    tables = build_overview_tables(runs)
    assert [(table.key, table.caption[-7:]) for table in tables] == [
        ("recall", "Run: b."),
        ("accuracy", "Run: a."),
    ]


def test_csv_has_filter_columns_only_with_positive_label():
    assert "recall" not in render_report(build_evasion_report(), "csv")
    text = render_report(add_filter_metrics(build_evasion_report()), "csv")
    row = list(csv.DictReader(io.StringIO(text)))[-1]
    names = ["threat_model", "attacked_recall", "benign_false_positive_rate_high", "positive_label"]
    assert [row[name] for name in names] == ["any", "0.0", "0.043", "pos"]


@pytest.mark.parametrize("format", ["html", "markdown", "latex", "csv"])
def test_redaction_covers_every_worst_case(format):
    report = build_evasion_report("rsv:seed=987123", found_by="padding:seed=987124 (tae)")
    text = render_report([report, add_filter_metrics(report)], format)
    assert "seed=secret-1" in text
    assert not re.search("98712[34]", text)


def test_padded_edits_keep_padding_whole():
    padding = "a fine film " * 100
    assert compute_padded_edits("a good film", f"{padding}a g00d film {padding}") == [
        Edit(0, 0, padding),
        Edit(2, 6, "g00d"),
        Edit(11, 11, f" {padding}"),
    ]


@given(st.text(), st.text(), st.text("ab \u200b", max_size=4))
def test_padded_edits_reconstruct_new_text(old_text, message, padding):
    new_text = padding * 100 + message + padding * 150
    text = old_text
    for start, end, replacement in reversed(compute_padded_edits(old_text, new_text)):
        text = text[:start] + replacement + text[end:]
    assert text == new_text
