"""Multi-label data, read as two classes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import textattack_defenses as td

NAMES = ["rude", "threat", "advert"]
JOINED = 'text,label\none a,rude|threat\ntwo b,\nthree c,"advert, Threat"\nfour d,none\nfive e,-1\n'
INDICATORS = "text,rude,threat\none a,1,1\ntwo b,,\nthree c,0,1.0\nfour d,1,0\nfive e,-1,-1\n"


def write_csv(directory, content):
    path = directory / "data.csv"
    path.write_text(content)
    return path


@pytest.mark.parametrize("content", [JOINED, INDICATORS])
def test_load_examples_keeps_empty_cells_as_negatives(tmp_path, content):
    examples = td.load_examples(write_csv(tmp_path, content), positive_label="threat")
    assert examples.labels == [1, 0, 1, 0]
    assert examples.label_names == ("negative", "positive")
    assert examples.unlabelled_count == 1


@given(
    st.lists(st.lists(st.sampled_from(NAMES), unique=True), min_size=1, max_size=8),
    st.lists(st.sampled_from(NAMES), min_size=1),
)
def test_load_examples_gives_same_classes_for_every_layout(label_lists, selected):
    expected = [int(any(name in labels for name in selected)) for labels in label_lists]
    for to_cells in (
        lambda labels: {"labels": labels},
        lambda labels: {"labels": str(labels)},
        lambda labels: {"label": "|".join(labels)},
        lambda labels: {name: name in labels for name in NAMES},
    ):
        rows = [{"text": "a text", **to_cells(labels)} for labels in label_lists]
        examples = td.load_examples(rows, positive_label=",".join(selected), label_names=NAMES)
        assert examples.labels == expected


def test_load_examples_accepts_binary_labels_and_label_map():
    assert td.load_examples([("a", 0), ("b", 1)], positive_label="rude").labels == [0, 1]
    rows = [("a", "ok"), ("b", "ad|ok")]
    options = {"positive_label": "any", "label_names": NAMES, "label_map": {"ad": "advert"}}
    assert td.load_examples(rows, **options).labels == [0, 1]


def test_load_examples_converts_loaded_examples_unless_rows_were_dropped():
    rows = [("a", "none"), ("b", "rude|threat")]
    assert td.load_examples(td.load_examples(rows), positive_label="rude").labels == [0, 1]
    with pytest.raises(td.InputError, match="empty cell is a negative"):
        td.load_examples(td.load_examples([*rows, ("c", "")]), positive_label="rude")


@pytest.mark.parametrize(
    ("content", "positive_label", "message"),
    [
        (JOINED, "any", "needs `label_names`"),
        (JOINED, [], "at least one label"),
        (JOINED, "spam", "selects spam, but the labels"),
        (INDICATORS, "rude,advert", "0/1 column for each of: advert"),
        ("text,rude\none a,0.7\n", "rude", 'row 2, column "rude": expected 0 or 1'),
    ],
)
def test_load_examples_rejects_invalid_selection(tmp_path, content, positive_label, message):
    with pytest.raises(td.InputError, match=message):
        td.load_examples(write_csv(tmp_path, content), positive_label=positive_label)
