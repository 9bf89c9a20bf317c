from itertools import compress

import pytest

from textattack_defenses.text.quantities import extract_quantities, mark_quantities


@pytest.mark.parametrize(
    "text",
    [
        "500mg 10g 1tab 3puffs 10-day 1st \u00bd twenty-five",
        "B12 b12 H1N1 COVID-19 HbA1c SpO2 HER2 IL1 q8h stage4 ps4",
        "20 mcg per kg",
        "5 MILLION Dollars",
        "vitamin D",
        "\u03bcg",
    ],
)
def test_mark_quantities_marks_numbers_units_and_codes(text):
    assert all(mark_quantities(text.split()))


@pytest.mark.parametrize(
    "word",
    ["terrible", "terible", "fr33", "FR33", "v1agra", "5terrible", "great7", "ter7rible", "mg-bad"],
)
def test_number_does_not_protect_the_next_ordinary_word(word):
    assert mark_quantities(["10", word, "days"]) == [True, False, False]


def test_ambiguous_unit_is_protected_only_after_a_number():
    words = ["a", "second", "film", "of", "30", "seconds"]
    assert list(compress(words, mark_quantities(words))) == ["30", "seconds"]


def test_extract_quantities_keeps_signs_and_separators():
    text = ("Take 2.5MG for -3 days, at $5 or 10%.", "fr33 film")
    assert extract_quantities(text) == [["2.5", "mg", "-3", "days", "$5", "10%"], []]
