"""Report tables in Markdown, LaTeX and CSV."""

import csv
import io
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from sklearn.metrics import roc_auc_score

from tests.support.runs import (
    CORRECT,
    INCORRECT,
    INJECTION_PAYLOAD,
    add_failure,
    build_audit_report,
    build_record,
    build_report,
)
from textattack_defenses.evaluation.results.report import Row
from textattack_defenses.reporting.api import render_report
from textattack_defenses.reporting.plots.roc import compute_roc_curve
from textattack_defenses.reporting.tables.formatting import format_table
from textattack_defenses.text.spreadsheet import unescape_formula

AUDIT_REPORT = build_audit_report()


def parse_markdown_tables(runs):
    """Return the cell texts of each Markdown table by heading, and assert that none has markup."""
    tables_by_heading, heading, previous_type = {}, None, None
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for token in parser.parse(render_report(runs, "markdown")):
        if token.type == "tr_open":
            tables_by_heading.setdefault(heading, []).append([])
        elif previous_type == "heading_open":
            heading = token.content
        elif previous_type in ("th_open", "td_open"):
            assert {child.type for child in token.children} <= {"text"}
            tables_by_heading[heading][-1].append(
                "".join(child.content for child in token.children)
            )
        previous_type = token.type
    return tables_by_heading


def strip_intervals(row):
    """Return the cells of `row` without their confidence intervals."""
    return [cell.split(" (")[0] for cell in row]


def build_two_attack_report(attack="hla"):
    weak_attack_records = [
        build_record(defense, attack, setting, index, on_perturbed=CORRECT if index else INCORRECT)
        for setting in ("sae", "tae")
        for defense in ("none", "fgws")
        for index in range(4)
    ]
    return build_report([*weak_attack_records, *AUDIT_REPORT.records])


def test_format_table_keeps_numbers_as_text_and_escapes_pipes():
    assert format_table(["Name", "Value"], [["007", "1.50"], ["a|b", "1e5"]]).splitlines() == [
        "| Name   |   Value |",
        "|:-------|--------:|",
        "| 007    |    1.50 |",
        r"| a\|b   |     1e5 |",
    ]


def test_format_table_rejects_row_of_wrong_length():
    with pytest.raises(ValueError, match="must have 2 cells"):
        format_table(["Name", "Value"], [["a"]])


def test_overview_has_one_column_per_stage():
    header, baseline_row, defended_row = parse_markdown_tables(AUDIT_REPORT)["Accuracy"]
    assert header == ["Defense", "Clean", "SAE", "TAE", "Audit", "Attacker knew"]
    assert strip_intervals(baseline_row) == ["none", "100.0", "0.0", "0.0", "0.0", "queries only"]
    assert strip_intervals(defended_row) == [
        "fgws",
        "100.0",
        "75.0",
        "50.0",
        "25.0",
        "design and victim",
    ]
    assert defended_row[2] == "75.0 (25-99)"


def test_overview_shows_strongest_attack_and_attack_table_shows_all():
    tables_by_heading = parse_markdown_tables(build_two_attack_report())
    assert strip_intervals(tables_by_heading["Accuracy"][1])[:4] == ["none", "100.0", "0.0", "0.0"]
    header, _, defended_row = tables_by_heading["Defense by attack"]
    assert header == ["Defense", "Clean", "hla SAE", "hla TAE", "pwws SAE", "pwws TAE", "Audit"]
    assert strip_intervals(defended_row) == [
        "fgws",
        "100.0",
        "75.0",
        "75.0",
        "75.0",
        "50.0",
        "25.0",
    ]


def test_detection_table_appears_only_with_detection_metrics():
    # Three of four attacked texts are flagged and no original: F1 is 6/7.
    detection_row = parse_markdown_tables(AUDIT_REPORT)["Detection"][1]
    assert strip_intervals(detection_row) == ["pwws", "fgws", "4", "85.7", "0.0", "75.0"]
    undefended_tables = parse_markdown_tables(build_report([build_record()]))
    assert "Detection" not in undefended_tables
    assert undefended_tables["Accuracy"][0] == ["Defense", "Clean", "SAE"]


def test_overview_combines_runs_and_marks_missing_stages():
    header, first_row, *other_rows = parse_markdown_tables(
        [build_report([build_record()]), AUDIT_REPORT]
    )["All runs"]
    assert header == ["Run", "Defense", "Clean", "SAE", "TAE", "Audit", "Attacker knew"]
    assert strip_intervals(first_row) == ["run 1", "none", "100.0", "0.0", "-", "-", "-"]
    assert [row[:2] for row in other_rows] == [["run 2", "none"], ["run 2", "fgws"]]


def test_overview_shows_certified_accuracy_where_defined():
    @dataclass(frozen=True)
    class CertifiedRow(Row):
        certified_accuracy: float | None = None

    rows = [
        CertifiedRow(**vars(row) | {"certified_accuracy": 0.125 if row.defense == "fgws" else None})
        for row in AUDIT_REPORT.rows
    ]
    table = parse_markdown_tables(replace(AUDIT_REPORT, rows=tuple(rows)))["Accuracy"]
    assert [row[5] for row in table] == ["Certified", "-", "12.5"]


@pytest.mark.parametrize("format", ["html", "markdown", "latex"])
def test_report_includes_warnings_and_footnotes(format):
    caveats = [
        "Mind the gap.",
        "An oracle",
        "broke the threat model",
        "failed with an error",
    ]
    records = [
        replace(AUDIT_REPORT.records[0], violations=("synonyms",)),
        *AUDIT_REPORT.records[1:],
    ]
    report_with_caveats = add_failure(build_report(records, ["Mind the gap."], oracles=["fgws"]))
    assert all(caveat in render_report(report_with_caveats, format) for caveat in caveats)
    assert not any(caveat in render_report(AUDIT_REPORT, format) for caveat in caveats)


def test_overview_notes_audit_without_adaptive_attack():
    adaptive_report = replace(
        AUDIT_REPORT, config=AUDIT_REPORT.config | {"attacks": {"mine": {"origin": "adaptive"}}}
    )
    assert "was not run" in render_report(AUDIT_REPORT, "markdown")
    assert "was not run" not in render_report(adaptive_report, "markdown")


@settings(max_examples=40)
@given(st.text("a1\\|*_`[]()<>&#;!~$=-+@'\",", min_size=1, max_size=8))
@example(INJECTION_PAYLOAD)
def test_names_round_trip_through_markdown_and_csv(name):
    report = replace(AUDIT_REPORT, rows=(replace(AUDIT_REPORT.rows[0], defense=name, attack=name),))
    assert parse_markdown_tables(report)["What each attack achieved and spent"][1][:3] == [
        name,
        "SAE",
        name,
    ]
    [csv_row] = csv.DictReader(io.StringIO(render_report(report, "csv")))
    assert csv_row["defense"][0] not in "=+-@"
    assert unescape_formula(csv_row["defense"]) == unescape_formula(csv_row["attack"]) == name


def test_csv_keeps_numbers_unescaped_and_unrounded():
    corrected_report = build_report([build_record(on_original=INCORRECT, on_perturbed=CORRECT)])
    buffer = io.StringIO(render_report([corrected_report, AUDIT_REPORT], "csv"))
    first_row, *audit_rows = csv.DictReader(buffer)
    values = first_row["run"], first_row["accuracy_shift"], first_row["auroc_low"]
    assert values == ("run 1", "-1.0", "")
    assert [
        tuple(float(csv_row[f"accuracy_fresh{suffix}"]) for suffix in ("", "_low", "_high"))
        for csv_row in audit_rows
    ] == [(row.accuracy_fresh, *row.intervals["accuracy_fresh"]) for row in AUDIT_REPORT.rows]


def test_latex_escapes_special_characters_and_comments_out_warnings():
    text = render_report(build_audit_report("[a]_b&c%\\d", warnings=["one\n\\input{x}"]), "latex")
    assert r"{[}a{]}\_b\&c\%\textbackslash{}d & 100.0 & 75.0 & 50.0 & 25.0" in text
    assert all(line.startswith("%") for line in text.splitlines() if "\\input" in line)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_special_characters_in_names():
    runs = [
        build_two_attack_report(INJECTION_PAYLOAD),
        build_audit_report("*[" + INJECTION_PAYLOAD, "[x]", oracles=["*[" + INJECTION_PAYLOAD]),
    ]
    Path("tables.tex").write_text(
        render_report(runs, "latex", title=INJECTION_PAYLOAD), encoding="utf-8"
    )
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{tables}\end{document}"
    )
    process = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True)
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize("format", ["html", "markdown", "latex", "csv"])
def test_report_redacts_secret_seeds(format):
    def build_seeded_report(seed):
        name = f"rsv:votes=3,seed={seed}+fgws"
        layers = {name: [{"defense": "rsv", "seed": "5eedd16e57"}]}
        report = build_audit_report(name, f"pwws:seed={seed}", [f"{name} is odd."], defenses=layers)
        return add_failure(report, f"{name} raised.")

    reports = map(build_seeded_report, [8675309, 5551212])
    text = render_report([*reports, build_audit_report("rsv:seed=0")], format)
    assert not re.search("8675309|5551212|5eedd16e57", text)
    assert all(name in text for name in ["=secret-1+fgws", "=secret-2+fgws", "rsv:seed=0"])


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=8))
def test_roc_curve_area_matches_sklearn_auroc(scores):
    clean_scores, attacked_scores = zip(*scores, strict=True)
    x, y = compute_roc_curve(
        build_record(
            on_original=replace(CORRECT, suspicion=clean_score),
            on_perturbed=replace(INCORRECT, suspicion=attacked_score),
        )
        for clean_score, attacked_score in scores
    )
    area = ((x[1:] - x[:-1]) * (y[1:] + y[:-1]) / 2).sum()
    labels = [0] * len(scores) + [1] * len(scores)
    assert area == pytest.approx(roc_auc_score(labels, clean_scores + attacked_scores))
