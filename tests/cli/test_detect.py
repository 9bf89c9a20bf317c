"""The `detect` command on files and pipes."""

import json
import os
import queue
import sys
import threading
from pathlib import Path

import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.cli.main import main
from textattack_defenses.data.streaming import iterate_available_batches

# Reached only if a test would otherwise hang.
TIMEOUT_SECONDS = 120


@pytest.fixture
def run_detect(files, victim):
    """Run `detect` with a saved RS&V, and return its exit status."""
    td.RSV(victim, votes=3, synonyms=toys.SYNONYMS, seed=0).save("saved")
    return lambda *arguments: main(
        ["detect", "saved", *arguments, "--model", str(files / "model.py")]
    )


@pytest.fixture
def pipe(monkeypatch):
    """The write end of standard input."""
    read_descriptor, write_descriptor = os.pipe()
    with (
        os.fdopen(read_descriptor) as stdin,
        os.fdopen(write_descriptor, "w", encoding="utf-8") as writer,
    ):
        monkeypatch.setattr(sys, "stdin", stdin)
        yield writer


class BufferedStdout:
    """A fake standard output that queues JSON lines only when it is flushed."""

    def __init__(self):
        self.buffer, self.records = "", queue.Queue()

    def write(self, text):
        self.buffer += text

    def flush(self):
        for line in self.buffer.splitlines():
            self.records.put(json.loads(line))
        self.buffer = ""


def read_output(capsys):
    """Return each printed verdict's row, text and label, and the standard error."""
    stdout, stderr = capsys.readouterr()
    verdicts = list(map(json.loads, stdout.splitlines()))
    return [(verdict["row"], verdict["text"], verdict["label"]) for verdict in verdicts], stderr


@pytest.mark.parametrize(
    ("options", "header", "line_template"),
    [
        ("", "", "{}\n"),
        ("--format txt", "", "{}\r\n"),
        ("", "", '{{"text": "{}"}}\n'),
        ("", "text,label\n", '"{}",1\n'),
        ("--format csv", "Inbox\n\nid;Text\n", "7;{}\n"),
        ("--text-column body", "id\tbody\n", "7\t{}\n"),
        ("--format tsv --no-header --text-column 2", "", "7\t{}\n"),
        ("--format label-text", "", "1 {}\n"),
    ],
)
def test_detect_flushes_each_verdict_before_next_pipe_input(
    run_detect, pipe, monkeypatch, options, header, line_template
):
    stdout, statuses = BufferedStdout(), []
    monkeypatch.setattr(sys, "stdout", stdout)
    thread = threading.Thread(
        target=lambda: statuses.append(run_detect("-", *options.split())), daemon=True
    )
    thread.start()
    pipe.write(header)
    for text, label in [("a great film", 1), ("awful, awful café", 0), ("superb", 1)]:
        pipe.write(line_template.format(text))
        pipe.flush()
        verdict = stdout.records.get(timeout=TIMEOUT_SECONDS)
        assert (verdict["text"], verdict["label"]) == (text, label)
    pipe.close()
    thread.join(TIMEOUT_SECONDS)
    assert statuses == [0]


def test_detect_prints_same_verdicts_for_pipe_and_file(run_detect, pipe, capsys):
    table = "text\tlabel\n" + "".join(f'"good {index}\t1\n' for index in range(150))
    Path("texts.tsv").write_text(table)
    pipe.write(table)
    pipe.close()
    assert run_detect("texts.tsv") == run_detect("-") == 0
    assert read_output(capsys)[0] == [(index + 2, f'"good {index}', 1) for index in range(150)] * 2


@pytest.mark.parametrize("source", ["texts.csv", "-"])
def test_detect_prints_verdicts_preceding_malformed_row(run_detect, pipe, capsys, source):
    table = "text,label\nsuperb,1\n\nawful,0\none,too,many\nfine,1\n"
    Path("texts.csv").write_text(table)
    pipe.write(table)
    pipe.close()
    assert run_detect(source) == 1
    verdicts, stderr = read_output(capsys)
    assert verdicts == [(2, "superb", 1), (4, "awful", 0)]
    assert "row 5: 3 fields" in stderr


def test_detect_requires_format_for_ambiguous_header(run_detect, capsys):
    Path("texts.txt").write_text("review\nsuperb\n")
    assert run_detect("texts.txt") == 1
    assert "--format csv if it is, or --format txt" in read_output(capsys)[1]
    assert run_detect("texts.txt", "--format", "csv") == 0
    assert run_detect("texts.txt", "--format", "txt") == 0
    assert [text for _, text, _ in read_output(capsys)[0]] == ["superb", "review", "superb"]


def test_detect_keeps_first_row_of_headerless_file(run_detect, capsys):
    Path("labelled.csv").write_text("1,superb\n0,awful\n")
    Path("unlabelled.csv").write_text("superb\nawful\n")
    assert run_detect("unlabelled.csv") == 1
    assert "--no-header" in read_output(capsys)[1]
    assert run_detect("unlabelled.csv", "--no-header") == run_detect("labelled.csv") == 0
    assert read_output(capsys)[0] == [(1, "superb", 1), (2, "awful", 0)] * 2


def test_detect_rejects_non_streaming_format_on_pipe(run_detect, pipe, capsys):
    assert run_detect("-", "--format", "parquet") == 1
    assert "Save it to a file" in read_output(capsys)[1]


def test_iterate_available_batches_bounds_read_ahead():
    consumed = []
    items = (consumed.append(index) or index for index in range(1000))
    received = []
    for batch in iterate_available_batches(items, 10):
        received += batch
        assert len(batch) <= 10
        assert len(consumed) <= len(received) + 11
    assert received == list(range(1000))
