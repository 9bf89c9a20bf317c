"""The tables of `compare`, and conclusions in the reports of runs."""

import csv
import io
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

import textattack_defenses as td
from tests.support.comparisons import build_run, build_seeds_run
from tests.support.runs import INJECTION_PAYLOAD, add_filter_metrics, build_evasion_report
from textattack_defenses.reporting.api import render_report
from textattack_defenses.reporting.writers.terminal import format_report

COUNTS = {
    ("none", "pwws"): 20,
    ("rsv", "pwws"): 60,
    ("posterior", "pwws"): 80,
    ("none", "ga"): 10,
    ("rsv", "ga"): 51,
    ("posterior", "ga"): 50,
}


def parse_markdown(text):
    """Return each row's cells without their intervals, by the first cell and the header."""
    lines = [re.sub(r" \(\d+-\d+\)", "", line) for line in text.splitlines() if line[:1] == "|"]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {name: dict(zip(header[1:], cells, strict=True)) for name, *cells in rows}


def test_score_table_has_defenses_by_datasets_and_attacks():
    runs = {"A": build_seeds_run([COUNTS] * 3), "B": build_run({"none": 5, "rsv": 40}, 50)}
    text = td.format_comparison(td.compare(runs), "markdown")
    table = parse_markdown(text)
    assert table["posterior"] == {
        "A Clean": "100.0",
        "A pwws": r"**80.0**\*",
        "A ga": "50.0",
        "A Strongest": "50.0",
        "B Clean": "-",
        "B pwws": "-",
    }
    assert (table["rsv"]["A ga"], table["rsv"]["B pwws"]) == ("**51.0**", r"**80.0**\*")
    assert text.startswith("A: Under threat model words (strongest attack, TAE), there is no sig")
    assert "A: 100 examples, means over 3 seeds; threat model: words (synonym substitution)" in text


def test_marks_refer_to_baseline():
    text = td.format_comparison(td.compare(build_run(COUNTS), baseline="rsv"), "markdown")
    cells = [row["toy on reviews.csv ga"] for row in parse_markdown(text).values()]
    assert cells == [r"10.0\*", "**51.0**", "50.0"]


def test_csv_has_unrounded_values_and_no_formula():
    comparison = td.compare({"=A": build_run({"none": 1, "@b": 29}, 30)})
    _, row = csv.DictReader(io.StringIO(td.format_comparison(comparison, "csv")))
    assert (row["defense"], float(row["'=A: pwws"])) == ("'@b", 29 / 30)
    assert row["'=A: pwws best"] == row["'=A: pwws significant"] == "True"
    text = td.format_comparison(comparison, "csv", table="differences")
    row = next(csv.DictReader(io.StringIO(text)))
    assert (row["model"], float(row["difference"])) == ("'@b", pytest.approx(28 / 30))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_table_compiles_on_one_page():
    counts = COUNTS | {(INJECTION_PAYLOAD, attack): 5 for attack in ("pwws", "ga")}
    comparison = td.compare({"A & B": build_seeds_run([counts] * 3), "C_1": build_run(COUNTS)})
    text = td.write_comparison(comparison, "table.tex").read_text()
    assert text.count(r"\begin{table}") == 1
    assert r"\textbf{80.0}\textsuperscript{{*}}" in text
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{table}\end{document}"
    )
    process = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True)
    assert process.returncode == 0, process.stdout
    assert b"(1 page" in process.stdout
    assert b"Float too large" not in process.stdout


def test_write_comparison_keeps_existing_file():
    Path("table.md").write_text("mine")
    with pytest.raises(td.InputError, match="already exists"):
        td.write_comparison(td.compare(build_run(COUNTS)), "table.md")
    assert Path("table.md").read_text() == "mine"


@pytest.mark.parametrize("format", ["terminal", "markdown", "latex"])
def test_run_report_starts_with_conclusion(format):
    report = build_run({"none": 20, "rsv": 60})
    text = format_report(report) if format == "terminal" else render_report(report, format)
    head = " ".join(re.split(r"\n\||tabular", text)[0].split())
    assert "threat model words (pwws, TAE), rsv is ahead of the bare victim by 40.0 points" in head


def test_terminal_filter_tables_fit_120_columns():
    report = add_filter_metrics(build_evasion_report("sanitize+window:size=8,size_count=4"))
    for text in (format_report(report), td.format_comparison(td.compare(report))):
        assert max(map(len, text.splitlines())) <= 120
        assert all(value in text for value in ("1.5 (0-4)", "75.0", "50.0", "25.0"))


def test_docs_script_replaces_only_generated_table():
    td.export_summary(build_run(COUNTS), "docs/summaries/a.json")
    start, end = 'Before\n<!-- compare "My data=summaries/a.json" -->\n', "<!-- /compare -->\nAfter"
    (page := Path("docs/page.md")).write_text(f"{start}stale\n{end}")
    script = runpy.run_path(Path(__file__).parents[2] / "scripts/update_docs_tables.py")
    expected = td.format_comparison(td.compare({"My data": build_run(COUNTS)}), "markdown")
    assert script["render_page"](page) == f"{start}\n{expected}\n{end}"
