import csv
import gzip
import io
from collections import Counter

import datasets
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import textattack_defenses as td
from textattack_defenses.data.labels import align_labels

EXPECTED = [("good, really", 1), ("NA", 0), ("007", 1)]
CSV = 'text,label\n"good, really",1\nNA,0\n007,1\n'
VARIANTS = {
    "plain.csv": CSV,
    "bom.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "carriage-returns.csv": CSV.replace("\n", "\r"),
    "title.csv": "My reviews\n\n" + CSV + ",\n\n",
    "semicolons.csv": "Label;Text\n1.0;good, really\n0,0;NA\n1E+00;007\n",
    "exponents.csv": CSV.replace(",0", ",0E-01"),
    "padded.csv": 'text, label\n"good, really", 1\nNA, 0\n007, 1\n',
    "tabs.tsv": "sentence\tlabel\ngood, really\t1\nNA\t0\n007\t1\n",
    "lines.jsonl": '{"text": "good, really", "label": 1}\n\n{"text": "NA", "label": "0"}\n'
    '{"label": 1, "text": "007"}',
}


def write_and_load(tmp_path, content, name="data.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return td.load_examples(name, **options)


@pytest.mark.parametrize("name", VARIANTS)
def test_load_examples_reads_each_file_variant(tmp_path, name):
    assert list(write_and_load(tmp_path, VARIANTS[name], name)) == EXPECTED
    assert (
        list(write_and_load(tmp_path, gzip.compress(VARIANTS[name].encode()), name + ".gz"))
        == EXPECTED
    )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('ab ,;"\n\r\t\u00e9'), min_size=1, max_size=5))
def test_load_examples_round_trips_csv_writer_output(tmp_path, texts):
    buffer = io.StringIO()
    csv.writer(buffer).writerows([("text", "label"), *((text, 0) for text in ["x", *texts])])
    assert write_and_load(tmp_path, buffer.getvalue()).texts[1:] == texts


def test_load_examples_keeps_tsv_rows_with_unbalanced_quotes(tmp_path):
    examples = write_and_load(
        tmp_path, 'text\tlabel\n"so good\t1\nnot "fun"\t0\nthe end"\t1\n', "d.tsv"
    )
    assert examples.texts == ['"so good', 'not "fun"', 'the end"']


def test_load_examples_detects_pairs_by_column_names(tmp_path):
    examples = write_and_load(tmp_path, "gold_label,sentence1,sentence2\nyes,a,b\nno,c,d\n-,e,f\n")
    assert list(examples) == [(("a", "b"), 1), (("c", "d"), 0)]
    assert examples.label_names == ("no", "yes")


def test_load_examples_preserves_markup_and_formulas(tmp_path):
    texts = ["<script>alert(1)</script>", "=SUM(1)", "'=SUM(1)"]
    assert (
        write_and_load(tmp_path, "text,label\n" + "".join(f"{text},0\n" for text in texts)).texts
        == texts
    )


def test_load_examples_drops_and_counts_unlabelled_rows(tmp_path):
    examples = write_and_load(tmp_path, "text,label\na,0\nb,1\nc,-1\nd,1\ne,\n")
    assert (examples.labels, examples.unlabelled_count) == ([0, 1, 1], 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("body,label\na,1\n", "Its columns are 'body', 'label'. Select one with `text_column`"),
        ("review,comment,label\na,b,1\n", "could be in review or comment"),
        ("text,label\na,1\nb, c,0\n", "row 3: 3 fields where the header has 2"),
        ('text,label\n"a,1\nb,0\n', "row 2: .* quotation marks"),
        ("text,label\ncaf\u00e9,1\n".encode("cp1252"), "`encoding='cp1252'`"),
        ("text,label\na,1\nb,n/a\nc,0\n", 'row 3: label "n/a" is not a class index'),
        ("text,label\n,1\n,0\n", '"text" is empty'),
        ("text,label\n", "contains no labelled examples"),
        ("", "is empty"),
    ],
)
def test_invalid_file_error_names_the_file_and_cause(tmp_path, content, message):
    with pytest.raises(td.InputError, match=f"data.csv.*{message}"):
        write_and_load(tmp_path, content)


def test_load_examples_does_not_treat_a_missing_file_as_a_hub_name():
    with pytest.raises(td.InputError, match=r"reviews\.csv: no such file"):
        td.load_examples("reviews.csv")


def test_load_examples_reads_datasets_directories_and_frames(tmp_path):
    columns = {"sentence": ["a", "b"], "label": [1, 0]}
    dataset = datasets.Dataset.from_dict(columns).cast_column(
        "label", datasets.ClassLabel(names=["neg", "pos"])
    )
    splits = datasets.DatasetDict({"train": dataset.select([0]), "test": dataset})
    splits.save_to_disk("saved")
    (tmp_path / "repository").mkdir()
    dataset.to_parquet("repository/test.parquet")
    for source in (dataset, splits, "saved", "repository:test", pd.DataFrame(columns)):
        assert list(td.load_examples(source)) == [("a", 1), ("b", 0)]
    assert td.load_examples("saved:train").label_names == ("neg", "pos")


def test_preset_concatenates_and_cleans_its_columns():
    row = {"question_title": "Why?", "question_content": "One\\ntwo", "topic": 9}
    examples = td.load_examples([row], preset="yahoo-answers")
    assert list(examples) == [("Why? One two", 9)]
    assert examples.label_names[9] == "Politics & Government"
    speech = td.load_examples([{"phrase": "ow", "prompt": "Pain"}], preset="speech-transcripts")
    assert (list(speech), speech.label_names) == ([("ow", 0)], ("Pain",))
    assert td.load_examples([("a<br />b", 0)], preset="imdb").texts == ["a b"]


def test_align_labels_matches_classes_by_name():
    examples = td.load_examples([("a", "negative"), ("b", "Positive")])
    assert align_labels(examples, 2, ["POSITIVE", "NEGATIVE"]).labels == [1, 0]


def test_align_labels_reports_the_row_of_an_unknown_name(tmp_path):
    examples = write_and_load(tmp_path, "text,label\na,negative\nb,netural\n")
    with pytest.raises(td.InputError, match='row 3: label "netural" is not one of negative, pos'):
        align_labels(examples, 2, ["negative", "positive"])


def test_align_labels_rejects_one_based_labels_unless_mapped():
    rows = [(text, label) for label, text in enumerate("abcd", 1)]
    with pytest.raises(td.InputError, match=r"`label_map=\{1: 0, 2: 1, 3: 2, 4: 3\}`"):
        align_labels(td.load_examples(rows), 4)
    mapped = td.load_examples(rows, label_map={1: 0, 2: 1, 3: 2, 4: 3})
    assert align_labels(mapped, 4).labels == [0, 1, 2, 3]


def test_sample_indices_are_stratified_and_nested():
    examples = td.load_examples([(f"text {index}", index // 50) for index in range(200)])
    indices = examples.sample_indices(20, seed=0)
    assert Counter(examples.select(indices).labels) == dict.fromkeys(range(4), 5)
    assert set(examples.sample_indices(8, seed=0)) < set(indices)
    assert indices != examples.sample_indices(20, seed=1)


def test_split_keeps_duplicate_texts_on_one_side():
    rows = [(f"{word} {index}", index % 2) for index in range(20) for word in ("text", "TEXT ")]
    remaining, held_out = td.load_examples(rows).split(0.2, seed=0)
    assert Counter(held_out.labels) == {0: 4, 1: 4}
    assert len(remaining.exclude_texts(held_out)) == len(remaining) == 32


def test_packaged_sample_splits_are_disjoint():
    test, train = (td.load_examples("sample", split=split) for split in ("test", "train"))
    assert len(test.exclude_texts(train)) == len(test) == 40
