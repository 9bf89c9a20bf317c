from pathlib import Path

import pytest
from datasets import ClassLabel, Dataset

import textattack_defenses as td
from textattack_defenses.data.labels import align_labels


def build_dataset(names):
    rows = {"text": [f"text {name}" for name in names], "label": list(range(len(names)))}
    return Dataset.from_dict(rows).cast_column("label", ClassLabel(names=names))


def build_rows(labels):
    return [(f"text {index}", label) for index, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("names", "label_map", "expected"),
    [
        (["pos", "neg"], None, [1, 0]),
        (["neg", "pos"], None, [0, 1]),
        (["POSITIVE", "Negative"], None, [1, 0]),
        (["LABEL_0", "LABEL_1"], None, [0, 1]),
        (["pos", "neg"], {"unsup": -1}, [1, 0]),
        (["pos", "neg"], {0: 1, 1: 0}, [1, 0]),
        (["neg", "pos"], {"negative": 1, "positive": 0}, [1, 0]),
        (["fresh", "neg"], {"fresh": "positive"}, [1, 0]),
    ],
)
def test_preset_matches_class_labels_by_name(names, label_map, expected):
    examples = td.load_examples(build_dataset(names), preset="imdb", label_map=label_map)
    assert (examples.labels, examples.label_names) == (expected, ("negative", "positive"))


@pytest.mark.parametrize("header", ["label,text", "Class Index,Title,Description"])
def test_preset_indexes_csv_class_names_in_preset_order(header):
    cells = ",a text" * header.count(",")
    for labels, expected in [("World Business", [0, 2]), ("sci_tech SPORTS", [3, 1])]:
        lines = [header, *(label + cells for label in labels.split())]
        Path("news.csv").write_text("\n".join(lines))
        assert td.load_examples("news.csv", preset="ag-news").labels == expected


def test_preset_rejects_an_unknown_class_name():
    for source in (build_dataset(["neg", "fresh"]), build_rows(["neg", "fresh"])):
        with pytest.raises(td.InputError, match='row 2: label "fresh" is not one of the preset'):
            td.load_examples(source, preset="imdb")


def test_preset_labels_match_a_model_with_abbreviated_names():
    examples = td.load_examples(build_rows(["neg", "pos"]), preset="imdb")
    assert align_labels(examples, 2, ["pos", "neg"]).labels == [1, 0]


@pytest.mark.parametrize("variant", ["ham.", "ham ;", "'ham'", "\u201cham\u201d", "ham\u200b"])
def test_label_with_extra_punctuation_is_reported_with_its_row(victim, variant):
    rows = build_rows(["ham", "Ham", variant, "spam"])
    message = f'row 3: label "{variant}" differs from "ham"'
    with pytest.raises(td.InputError, match=message):
        td.evaluate(victim, rows, defenses=[])
    with pytest.raises(td.InputError, match=message):
        td.train_victim("cnn", rows, "cnn")
    assert td.load_examples(rows, label_map={variant: "ham"}).labels == [0, 0, 0, 1]


def test_rarer_word_separator_is_reported():
    with pytest.raises(td.InputError, match='row 1: label "not_spam" differs from "not spam"'):
        td.load_examples(build_rows(["not_spam", "not spam", "not spam", "spam"]))


@pytest.mark.parametrize("labels", ["C C++ C#", "A A+ A- A'", ". ? !", ".NET NET", "v1.0 v10"])
def test_labels_with_meaningful_symbols_stay_distinct(labels):
    assert set(td.load_examples(build_rows(labels.split())).label_names) == set(labels.split())


def test_surplus_label_error_names_the_rarest_label():
    examples = td.load_examples(build_rows(["ham", "spam", "hma", "ham", "spam"]))
    with pytest.raises(td.InputError, match='row 3: label "hma" is the rarest of 3 labels'):
        align_labels(examples, 2)


@pytest.mark.parametrize("share", [20, 1, 0, -0.1, float("nan"), "0.2"])
def test_split_rejects_a_share_outside_zero_to_one(share):
    with pytest.raises(td.InputError, match="share must be above 0 and below 1"):
        td.load_examples(build_rows([0, 1] * 5)).split(share, seed=0)
