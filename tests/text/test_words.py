from hypothesis import given
from hypothesis import strategies as st

from textattack_defenses.seeds import create_generator
from textattack_defenses.text.spreadsheet import escape_formula, unescape_formula
from textattack_defenses.text.typos import misspell_word
from textattack_defenses.text.words import TokenizedText, split_words

TEXTS = st.text() | st.text("ab '-,\n\u0301\u200b\u0130\U0001f642\u5f88")


def test_replace_changes_only_the_indexed_word():
    tokens = TokenizedText("A smart art show, part art.")
    assert tokens.replace({2: "craft"}) == "A smart craft show, part art."


def test_replace_preserves_case():
    tokens = TokenizedText("GOOD, Good, good")
    assert tokens.replace(dict.fromkeys(range(3), "fine")) == "FINE, Fine, fine"


def test_split_words_keeps_accents_apostrophes_and_invisible_characters():
    text = "cafe\u0301 fi\u200bne don't 'well-made'"
    assert split_words(text) == ["cafe\u0301", "fi\u200bne", "don't", "well-made"]


def test_word_indices_continue_across_a_pair():
    pair = ("Is it late", "I think IT is")
    assert TokenizedText(pair).replace({1: "that", 5: "so"}) == ("Is that late", "I think SO is")


@given(TEXTS | st.tuples(TEXTS, TEXTS))
def test_replace_without_edits_returns_the_original_text(text):
    assert TokenizedText(text).replace({}) == text


@given(TEXTS, TEXTS)
def test_replace_preserves_the_surrounding_text(prefix, suffix):
    tokens = TokenizedText(f"{prefix} old {suffix}")
    assert tokens.replace({len(split_words(prefix)): "new"}) == f"{prefix} new {suffix}"


@given(st.text("abc", min_size=1), st.integers(0, 99))
def test_misspell_changes_length_by_at_most_one(word, seed):
    typo = misspell_word(word, create_generator(seed))
    assert typo not in ("", word)
    assert abs(len(typo) - len(word)) <= 1


@given(st.text("'=+-@ a\t"))
def test_escape_formula_disables_formulas_and_round_trips(text):
    assert not escape_formula(text).startswith(("=", "+", "-", "@", "\t"))
    assert unescape_formula(escape_formula(text)) == text
