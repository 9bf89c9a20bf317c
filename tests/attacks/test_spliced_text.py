from collections import OrderedDict

from hypothesis import given
from hypothesis import strategies as st
from textattack.shared import AttackedText

from textattack_defenses.attacks.spliced_text import SplicedText

FRAGMENTS = [
    "art",
    "smart",
    "don't",
    "a-b",
    " ",
    " ",
    "  ",
    ", ",
    "'",
    "\n",
    "\u00e9",
    "\U0001f642",
]
COLUMN_TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)
COLUMNS = st.lists(COLUMN_TEXTS, min_size=1, max_size=2).map(
    lambda texts: OrderedDict(zip("pq", texts, strict=False))
)
REPLACEMENTS = st.sampled_from(["new", "art", "", "two words", "art show", "[UNK]", "x-y"])


def get_state(text):
    attributes = text.attack_attrs
    return (
        text.tokenizer_input,
        text.words,
        attributes["modified_indices"],
        attributes.get("newly_modified_indices"),
        list(attributes["original_index_map"]),
    )


@given(COLUMNS, st.lists(st.tuples(st.integers(0, 99), REPLACEMENTS), max_size=4))
def test_sequential_edits_match_attacked_text(columns, edits):
    reference, spliced = AttackedText(columns), SplicedText(columns)
    for raw_index, word in edits:
        if reference.words:
            index = raw_index % len(reference.words)
            reference, spliced = (
                text.replace_word_at_index(index, word) for text in (reference, spliced)
            )
    assert get_state(spliced) == get_state(reference)


@given(COLUMNS, st.dictionaries(st.integers(0, 9), st.sampled_from(["new", "art", "x-y"])))
def test_simultaneous_swaps_match_attacked_text(columns, swaps):
    reference, spliced = AttackedText(columns), SplicedText(columns)
    words = [swaps.get(index, word) for index, word in enumerate(reference.words)]
    expected_state = get_state(reference.generate_new_attacked_text(words))
    assert get_state(spliced.generate_new_attacked_text(words)) == expected_state
    for index in range(reference.num_words):
        expected_window = reference.text_window_around_index(index, 3)
        assert spliced.text_window_around_index(index, 3) == expected_window


def test_literal_split_marker_is_preserved():
    text = SplicedText.from_text(("one <SPLIT> two", "three"))
    assert text.replace_word_at_index(2, "2").tokenizer_input == ("one <SPLIT> 2", "three")
