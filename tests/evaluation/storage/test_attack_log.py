"""Parsing of TextAttack's CSV logs."""

import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import textattack_defenses as td
from textattack_defenses.text.spreadsheet import escape_formula


def load_single_row(original, perturbed, label="1.0"):
    with open("log.csv", "w", newline="") as file:  # noqa: PTH123
        header = ["ground_truth_output", "original_text", "perturbed_text"]
        csv.writer(file).writerows([header, [label, original, perturbed]])
    log = td.load_attack_log("log.csv")
    return log.examples[0].text, log.perturbed[0]


def test_load_log_removes_markers_and_restores_line_breaks():
    texts = load_single_row(
        "a [[good]] film<SPLIT>so [[fun]]", "a [[fine]] film<SPLIT>so [[merry]]"
    )
    assert texts == ("a good film\nso fun", "a fine film\nso merry")


@pytest.mark.parametrize("separator", ["<SPLIT>", ">>>>"])
def test_load_log_splits_pair_into_parts(separator):
    cell = f"[[[[Premise]]]]: It rains.{separator}[[[[Hypothesis]]]]: It is [[{{}}]]."
    texts = load_single_row(cell.format("wet"), cell.format("damp"))
    assert texts == (("It rains.", "It is wet."), ("It rains.", "It is damp."))


def test_load_log_keeps_literal_brackets():
    texts = load_single_row("[[notes]] are [[good]]", "[[notes]] are [[fine]]")
    assert texts == ("[[notes]] are good", "[[notes]] are fine")


def test_load_log_rejects_regression_labels():
    with pytest.raises(td.InputError, match=r'row 2: "3\.4" is not a class index'):
        load_single_row("a", "b", label="3.4")


def test_load_log_rejects_table_without_log_columns(files):
    with pytest.raises(td.InputError, match=r"is not an attack log.*'text', 'label'"):
        td.load_attack_log(files / "test.csv")


WORDS = st.sampled_from(["good", "NA", "007", "isn't", "caf\u00e9", "so-so"])
GAPS = st.sampled_from([" ", ", ", "\n", ' "', " [", "] ", " =", ";\t", " <br /> ", " [[notes]] "])


def generate_parts(edits):
    """Build a strategy for lists of (gap, word, replacement or None)."""
    return st.lists(st.tuples(GAPS, WORDS, edits), min_size=1, max_size=6)


def format_log_cell(text, variant, separator):
    """Return the original (`variant` 0) or perturbed (1) text, and TextAttack's CSV cell for it."""
    texts, cells = [], []
    for part in text:
        tokens = [
            (gap, (word, word if replacement is None else replacement)[variant], replacement)
            for gap, word, replacement in part
        ]
        texts.append("".join(gap + word for gap, word, _ in tokens))
        marked = [
            gap + (f"[[{word}]]" if word and replacement is not None else word)
            for gap, word, replacement in tokens
        ]
        cells.append("".join(marked).replace("\n", "<SPLIT>"))
    if len(text) == 1:
        return texts[0], escape_formula(cells[0])
    return tuple(texts), f"[[[[Premise]]]]: {cells[0]}{separator}[[[[Hypothesis]]]]: {cells[1]}"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        generate_parts(st.sampled_from([None, "fine", "na\u00efve", ""])), min_size=1, max_size=2
    ),
    st.sampled_from(["<SPLIT>", ">>>>"]),
)
def test_load_log_round_trips_swaps_and_deletions(text, separator):
    (original, original_cell), (perturbed, perturbed_cell) = (
        format_log_cell(text, variant, separator) for variant in (0, 1)
    )
    assert load_single_row(original_cell, perturbed_cell) == (original, perturbed)


def test_load_log_unescapes_formula():
    texts = load_single_row(escape_formula("=SUM([[good]])"), escape_formula("=SUM([[fine]])"))
    assert texts == ("=SUM(good)", "=SUM(fine)")


def test_load_log_unmarks_word_moved_by_swap_and_deletion():
    assert load_single_row("a [[good]] and [[fine]] film", "a [[fine]] and film") == (
        "a good and fine film",
        "a fine and film",
    )
