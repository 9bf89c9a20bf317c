"""The `report` command."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.runs import build_audit_report, save_report
from textattack_defenses.cli.main import main
from textattack_defenses.reporting.api import write_report


@pytest.fixture(autouse=True)
def run_directory(tmp_path):
    return save_report(build_audit_report(), tmp_path / "first" / "run")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_report_avoids_heavy_imports_and_does_not_modify_run(run_directory, tmp_path):
    original_files = read_files(run_directory)
    program = (
        "import sys; from textattack_defenses.cli.main import main; "
        "assert main(['report', sys.argv[1], '--out', sys.argv[2]]) == 0; "
        "assert not {'torch', 'textattack', 'transformers', 'pandas'} & sys.modules.keys()"
    )
    repository_root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-c", program, run_directory, tmp_path / "a.html"],
        check=True,
        cwd=repository_root,
    )
    assert Path("a.html").read_bytes().startswith(b"<!doctype html>")
    assert read_files(run_directory) == original_files


def test_report_replaces_file_only_with_overwrite_flag(tmp_path, capsys):
    Path("report.html").write_text("mine")
    assert main(["report", "first/run"]) == 1
    error_message = capsys.readouterr().err
    assert "report.html already exists" in error_message
    assert "Choose another --out, or pass --overwrite." in error_message
    assert Path("report.html").read_text() == "mine"
    assert main(["report", "first/run", "--overwrite", "--title", "Ours"]) == 0
    assert b"<h1>Ours</h1>" in Path("report.html").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "report.html"]


@pytest.mark.parametrize(
    ("out", "format", "expected_prefix"),
    [("a.MD", "markdown", "# toy on"), ("a.tex", "latex", "% toy on"), ("b/a.csv", "csv", '"run"')],
)
def test_report_writes_same_text_to_file_and_stdout(capsys, out, format, expected_prefix):
    assert main(["report", "first/run", "--format", format]) == 0
    stdout = capsys.readouterr().out
    assert stdout.startswith(expected_prefix)
    assert write_report("first/run", out).read_text(encoding="utf-8") == stdout


def test_report_disambiguates_equal_run_names(tmp_path, capsys):
    save_report(build_audit_report(), tmp_path / "second" / "run")
    assert main(["report", "first/run", "second/run", "--format", "markdown"]) == 0
    assert {"## first/run", "## second/run"} <= set(capsys.readouterr().out.splitlines())


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("first/run --out a.pdf", "Cannot infer the format"),
        ("first/run --out first --overwrite", "first is not a file"),
        ("first/run first/../first/run", "Duplicate run"),
        ("first/run missing", "missing is not a directory"),
    ],
)
def test_report_rejects_invalid_input_without_writing(
    tmp_path, capsys, arguments, expected_message
):
    original_files = read_files(tmp_path)
    assert main(["report", *arguments.split()]) == 1
    assert expected_message in capsys.readouterr().err
    assert read_files(tmp_path) == original_files
