"""Exports of attacked texts and of summaries."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import textattack_defenses as td
from tests.support import toys
from tests.support.comparisons import build_seeds_run
from tests.support.runs import CORRECT, INCORRECT, add_failure, build_record, build_report

TEXTS = st.text(st.sampled_from("'=+-@\t\r\n\",; a\u200b\ufeff\u2028\xe9"), min_size=1, max_size=6)


def build_text_report(texts, **config):
    records = [build_record(index=index, perturbed=text) for index, text in enumerate(texts)]
    return build_report(records, **config)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["fooled", "other defense"]),
        ({"defenses": ["rsv"]}, ["other defense", "fooled"]),
        ({"outcome": "failed"}, ["lucky draw"]),
        ({"outcome": "all", "defenses": ["none"]}, ["fooled", "lucky draw", "wrong original"]),
    ],
)
def test_export_selects_distinct_texts_by_outcome_on_fresh_seeds(options, expected):
    variants = [
        {"perturbed": "fooled"},
        {
            "perturbed": "lucky draw",
            "on_perturbed": replace(INCORRECT, fresh_labels=(0, 0, 1, 1, 1)),
        },
        {"perturbed": "wrong original", "on_original": INCORRECT},
        {"perturbed": "violation", "violations": ("max_perturbed",)},
        {"perturbed": "same", "original": "same", "on_perturbed": CORRECT},
        {"perturbed": "other defense", "defense": "rsv"},
        {"perturbed": "fooled", "defense": "rsv"},
    ]
    report = build_report([build_record(index=i, **fields) for i, fields in enumerate(variants)])
    assert td.export_examples(report, "out.csv", **options) == len(expected)
    assert list(td.load_examples("out.csv")) == [(text, 1) for text in expected]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@settings(max_examples=40)
@given(texts=st.lists(TEXTS, min_size=1, max_size=4, unique=True))
@example(texts=toys.EDGE_CASE_TEXTS)
@example(texts=[("=a", "'-b"), ("c", "@d")])
def test_exported_texts_read_back_unchanged_and_are_no_formulas(name, texts):
    td.export_examples(build_text_report(texts), name, overwrite=True)
    assert list(td.load_examples(name).texts) == texts
    if name == "out.csv":
        with Path(name).open(newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in cells)


def test_unmarked_rows_keep_leading_apostrophe():
    Path("a.csv").write_text("text,label,formulas_escaped\n'-a,0,TRUE\n'-b,1,\n")
    Path("b.csv").write_text("text,label\n'-a,0\n")
    assert list(td.load_examples("a.csv").texts) == ["-a", "'-b"]
    assert list(td.load_examples("b.csv").texts) == ["'-a"]


def test_score_reads_export_with_originals(victim):
    td.export_examples(build_text_report(["=a estimable film", "-an estimable one"]), "out.csv")
    row = td.score(victim, "out.csv", defenses=[]).get_row("none")
    assert (row.accuracy, row.original_accuracy) == (0, 1)


def test_export_writes_integer_class_names_as_labels():
    sources = {"victim": "toy", "dataset": "a.csv", "label_names": ["1", "2"]}
    td.export_examples(build_text_report(["a"], sources=sources), "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text())["label"] == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a\ud800", {"out": "out.csv"}, "Set `out` to a .jsonl file"),
        ("a", {"out": "out.xlsx"}, "not one of .csv, .jsonl"),
        ("a", {"out": "out.csv", "defenses": ["rsv"]}, '"rsv" is not one of none'),
        ("a", {"out": "out.csv", "outcome": "failed"}, "nothing was written"),
    ],
)
def test_failed_export_writes_nothing(text, options, message):
    with pytest.raises(td.InputError, match=message):
        td.export_examples(build_text_report([text]), **options)
    assert list(Path().iterdir()) == []


def test_summary_shortens_row_names_that_are_absolute_paths(victim, threat_model):
    defenses = {"/home/a/fitted": victim.reseeded(0), "/home/b/fitted": victim.reseeded(0)}
    options = {"threat_model": threat_model, "examples": 2, "progress": False}
    td.export_summary(td.evaluate(victim, toys.TEST, defenses=defenses, **options), "summary.json")
    assert "/home" not in Path("summary.json").read_text()
    assert len({score.model for score in td.compare("summary.json").scores}) == 3


def test_summary_reproduces_comparison_without_texts_or_secrets():
    sources = {"victim": "/home/me/toy", "dataset": "/home/me/data/test.csv"}
    counts = [{"none": 2, "rsv:seed=987123": count} for count in (5, 7, 8)]
    report = build_seeds_run(counts, 10, sources=sources)
    report = replace(report, warnings=("about a good film",), errors=add_failure(report).errors)
    text = td.export_summary(report, "summary.json").read_text()
    assert not any(secret in text for secret in ("film", "pair", "987123", "/home"))
    actual, expected = (td.format_comparison(td.compare(run)) for run in ("summary.json", report))
    assert actual == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"attacked": [[[2]]]}, "corrupt .*outcomes from 0 to 1"),
        ({"attacked": [[[1, 1]]]}, "corrupt .*1 lists of 1"),
        ({"rows": []}, "corrupt"),
        ({"config": {}}, "corrupt"),
        ({"format": 9}, "has format 9"),
    ],
)
def test_corrupt_summary_is_refused(change, message):
    path = td.export_summary(build_text_report(["a"]), "summary.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(td.InputError, match=message):
        td.compare(path)
