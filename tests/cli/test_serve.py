"""The `serve` command."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3

import textattack_defenses as td
from textattack_defenses.cli.main import main

# It reports when it starts to score "wait", and finishes once standard input has a line.
MODEL_SOURCE = """
import sys
from tests.support.spam import score_spam

def model(texts):
    if "wait" in texts:
        print("scoring", flush=True)
        sys.stdin.readline()
    return score_spam(texts)
"""


@pytest.fixture(autouse=True)
def unset_token(monkeypatch):
    monkeypatch.delenv("TD_API_TOKEN", raising=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--host 0.0.0.0", "needs a token. Set TD_API_TOKEN"),
        ("--host :: --token-variable UNSET_NAME", "needs a token. Set UNSET_NAME"),
        ("--port 70000", "--port must be"),
        ("--max-texts 0", "--max-texts must be"),
        ("--max-queue-length 10", "would never be accepted"),
        ("--private-key key.pem", "needs --certificate"),
        ("--allowed-host *", "without a wildcard"),
    ],
)
def test_serve_rejects_invalid_options_before_loading(options, message, capsys):
    assert main(["serve", "absent", *options.split()]) == 1
    assert message in capsys.readouterr().err


def test_serve_reports_port_in_use(capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert main(["serve", "absent", "--port", str(listener.getsockname()[1])]) == 1
    assert "Cannot listen on 127.0.0.1" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="Windows has no catchable SIGTERM.")
def test_moved_directory_serves_detect_labels_and_finishes_request_on_sigterm(capsys):
    Path("model.py").write_text(MODEL_SOURCE)
    td.Threshold(td.load_victim("model.py"), positive_label=1, threshold=0.2).save("fitted")
    Path("fitted").rename("moved")
    texts = ["win", "see", "today"]
    Path("texts.txt").write_text("\n".join(texts))
    assert main(["detect", "moved", "texts.txt", "--model", "model.py"]) == 0
    verdicts = list(map(json.loads, capsys.readouterr().out.splitlines()))

    command = [sys.executable, "-m", "textattack_defenses", "serve", "moved", "--model", "model.py"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([*command, "--port", "0"], text=True, **pipes) as process,
    ):
        try:
            first_line = process.stderr.readline()
            [url] = re.findall(r"http://127\.0\.0\.1:\d+/predict", first_line)
            predictions = urllib3.request("POST", url, json={"texts": texts}).json()["predictions"]
            pending = pool.submit(
                urllib3.request, "POST", url, json={"texts": ["wait"]}, timeout=60
            )
            assert process.stdout.readline() == "scoring\n"
            process.send_signal(signal.SIGTERM)
            _, stderr = process.communicate("\n", timeout=60)
        finally:
            process.kill()
    # The probabilities are expit(7), expit(-1) = 0.27 and expit(-3.7).
    for records in (predictions, verdicts):
        decisions = [(record["label"], record["blocked"]) for record in records]
        assert decisions == [(1, True), (1, True), (0, False)]
    assert pending.result().status == 200
    assert (process.returncode, stderr) == (0, "Stopped.\n")
