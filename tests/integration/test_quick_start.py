"""The README's quick start, in a subprocess."""

import re
import subprocess
import sys

import pytest

EXPECTED_STDERR_PATTERN = re.compile(r"Loading \S+ \.\.\.|Evaluating:.*|warning: .*|")


@pytest.mark.slow
def test_quick_start_prints_report_and_no_third_party_diagnostics():
    command = [sys.executable, "-m", "textattack_defenses", "evaluate", "--examples", "2"]
    process = subprocess.run([*command, "--query-budget", "10"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith("Victim:   distilbert/")
    assert re.search(r"\| rsv +\| +100\.0 ", process.stdout)
    stderr_lines = process.stderr.splitlines()
    assert [line for line in stderr_lines if not EXPECTED_STDERR_PATTERN.fullmatch(line)] == []
