"""Input over a documented limit is rejected, and input within it is accepted."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

import textattack_defenses as td
from textattack_defenses import limits
from textattack_defenses.data.loading import stream_texts
from textattack_defenses.data.tables import ReadOptions

SMALL_LIMIT = 20_000
FRAME = pd.DataFrame({"text": ["a good film " * 20] * 200, "label": 1})
WRITERS = {
    "a.csv.gz": lambda name: FRAME.to_csv(name),
    "a.jsonl.gz": lambda name: FRAME.to_json(name, orient="records", lines=True),
    "a.json.gz": lambda name: FRAME.to_json(name),
    "a.parquet": lambda name: FRAME.to_parquet(name),
    "plain.parquet": lambda name: FRAME.to_parquet(name, use_dictionary=False),
    "a.xlsx": lambda name: FRAME.to_excel(name),
}


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_SIZE", SMALL_LIMIT)
    monkeypatch.setattr(limits, "MAX_VECTOR_FILE_SIZE", SMALL_LIMIT)


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.parquet", "a.xlsx", "a.txt"])
def test_load_examples_rejects_an_oversized_file_before_reading(name):
    with Path(name).open("wb") as file:
        file.truncate(limits.MAX_FILE_SIZE + 1)
    with pytest.raises(td.InputError, match=f"{name} is over the limit of 2 GiB. Use a part"):
        td.load_examples(name)


@pytest.mark.parametrize("name", WRITERS)
def test_load_examples_rejects_an_oversized_decompressed_file(name, small_limits):
    WRITERS[name](name)
    assert Path(name).stat().st_size < SMALL_LIMIT
    with pytest.raises(td.InputError, match=f"{name} is over the limit .* once decompressed"):
        td.load_examples(name)


@pytest.mark.parametrize("load_file", [td.load_attack_log, td.load_synonyms])
def test_size_check_sums_all_gzip_members(load_file, small_limits):
    # The trailing size field of this file covers only its last, one-byte member.
    Path("a.csv.gz").write_bytes(gzip.compress(b"a" * SMALL_LIMIT) + gzip.compress(b"\n"))
    with pytest.raises(td.InputError, match="once decompressed"):
        load_file("a.csv.gz")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.json.gz", "a.parquet", "a.xlsx"])
def test_load_examples_rejects_too_many_rows(name, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_COUNT", 100)
    WRITERS[name](name)
    with pytest.raises(td.InputError, match="over the limit of 100 rows"):
        td.load_examples(name)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz", "a.parquet"])
def test_stream_texts_ignores_size_and_row_limits(name, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_SIZE", 10)
    monkeypatch.setattr(limits, "MAX_ROW_COUNT", 10)
    WRITERS[name](name)
    assert [text for _, text in stream_texts(Path(name), ReadOptions())] == list(FRAME.text)


def test_text_length_limit_is_inclusive():
    longest_text = "é" * limits.MAX_TEXT_LENGTH
    Path("a.jsonl").write_text(json.dumps({"text": [longest_text, longest_text], "label": 0}))
    assert td.load_examples("a.jsonl").texts == [(longest_text, longest_text)]
    Path("a.csv").write_text(f"text,label\na,0\n{longest_text}!,1\n", encoding="utf-8")
    with pytest.raises(td.InputError, match=r"a\.csv, row 3: .*1,000,001 characters is over"):
        td.load_examples("a.csv")


def test_stream_texts_rejects_an_overlong_line(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_LENGTH", 100)
    Path("a.txt").write_text("fine\n" + "a" * 1000)
    with pytest.raises(td.InputError, match="line 2: the line is over the limit"):
        list(stream_texts(Path("a.txt"), ReadOptions()))


def test_vote_count_limit_is_inclusive():
    limits.check_vote_count(limits.MAX_VOTE_COUNT)
    with pytest.raises(td.InputError, match="votes is 10,001, over the limit of 10,000"):
        limits.check_vote_count(limits.MAX_VOTE_COUNT + 1)
