"""Word-level edits, and the detection of suspicious characters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textattack_defenses.reporting.characters import (
    escape_invisible_characters,
    find_suspicious_indices,
)
from textattack_defenses.reporting.html.edits import compute_edits, find_inserted_homoglyphs

TEXT_STRATEGY = st.text("ab ,\n\u200b\u0435\u597d\U0001f642", max_size=30)


@given(TEXT_STRATEGY, TEXT_STRATEGY)
def test_compute_edits_transforms_old_text_into_new_text(old_text, new_text):
    edited_text = old_text
    for start, end, replacement in reversed(compute_edits(old_text, new_text)):
        edited_text = edited_text[:start] + replacement + edited_text[end:]
    assert edited_text == new_text


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected"),
    [
        ("A smart art show, part art.", "A smart craft show, part art.", [("art", "craft")]),
        ("a good, long film", "a fine, slow film", [("good", "fine"), ("long", "slow")]),
        ("a fine film", "a fi\u200bne film", [("fine", "fi\u200bne")]),
        ("\u5f88\u597d\u770b", "\u5f88\u96be\u770b", [("\u597d", "\u96be")]),
    ],
)
def test_compute_edits_spans_only_changed_words(old_text, new_text, expected):
    edits = compute_edits(old_text, new_text)
    assert [(old_text[start:end], replacement) for start, end, replacement in edits] == expected


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected"),
    [
        ("a great film", "a gr\u0435at film", "\u0435"),
        ("a bad film", "a b\u0251d film", "\u0251"),
        ("so so", "so \u0455\u043e", "\u0455\u043e"),
        ("top 7", "top \U0001d7d5", "\U0001d7d5"),
        ("a-b", "a\u02d7b", "\u02d7"),
        ("OK", "O\u212a", "\u212a"),
        ("\u043c\u043e\u0439 \u0441\u043e\u043d", "\u043c\u043e\u0439 co\u043d", "co"),
        ("caf\u00e9", "cafe\u0301", "\u0301"),
        ("a fine film", "a fi\u200bne\u00a0film\u202e\ufe0f", "\u200b\u00a0\u202e\ufe0f"),
        ("a gr\u0435at film", "a gr\u0435at movie", "\u0435"),
        # Benign texts in other languages.
        ("un bon film", "un g\u00e9nial film", ""),
        ("die Stra\u00dfe\r\nist\tgut", "die Stra\u00dfe\r\nist\tfein", ""),
        ("\u0441\u043e\u043d ok", "\u0434\u043e\u043c ok", ""),
        ("iPhone\u304c\u597d\u304d", "iPhone\u304c\u3059\u304d", ""),
    ],
)
def test_character_detection_finds_invisible_characters_and_homoglyphs(
    old_text, new_text, expected
):
    indices = {
        *find_suspicious_indices(new_text),
        *find_inserted_homoglyphs(old_text, compute_edits(old_text, new_text)),
    }
    assert "".join(new_text[index] for index in sorted(indices)) == expected


def test_escape_invisible_substitutes_code_points():
    assert (
        escape_invisible_characters("r\u200bsv\n\ud800 \u00e9")
        == "r[U+200B]sv[U+000A][U+D800] \u00e9"
    )
