"""The serialized texts, decoded as the page's script decodes them."""

from hypothesis import given
from hypothesis import strategies as st

from textattack_defenses.reporting.html.text_store import TextStore

PART_STRATEGY = st.text("ab \n\u200b\u0435\U0001f642\U0001d428", max_size=20)
TEXT_STRATEGY = PART_STRATEGY | st.tuples(PART_STRATEGY, PART_STRATEGY)


def decode_utf16(store, text_id):
    entry = store.entries[text_id]
    if entry.base_id is None:
        return entry.content.encode("utf-16-le")
    encoded = decode_utf16(store, entry.base_id)
    for start, end, replacement in reversed(entry.content):
        encoded = encoded[: 2 * start] + replacement.encode("utf-16-le") + encoded[2 * end :]
    return encoded


@given(st.lists(TEXT_STRATEGY, min_size=3, max_size=3))
def test_text_store_round_trips_with_utf16_offsets(texts):
    store = TextStore(allows_padding=True)
    text_id = None
    for index, text in enumerate(texts):
        text_id = store.add_text(text, text_id, is_attack=index == 1)
        encoded, entry = decode_utf16(store, text_id), store.entries[text_id]
        starts = [0, *(offset + 1 for offset in entry.separator_offsets)]
        ends = [*entry.separator_offsets, len(encoded) // 2]
        parts = [
            encoded[2 * a : 2 * b].decode("utf-16-le") for a, b in zip(starts, ends, strict=True)
        ]
        assert parts == ([text] if isinstance(text, str) else list(text))
        for offset in entry.suspicious_offsets:
            assert encoded[2 * offset :].decode("utf-16-le")[0] in store.character_info
