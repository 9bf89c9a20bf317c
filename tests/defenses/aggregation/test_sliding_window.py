import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textattack_defenses as td
from tests.support import spam
from textattack_defenses.text.windows import split_windows

MESSAGE = "win free cash prize claim offer win free"
PADDING = " ".join(["lunch today"] * 300)


@pytest.fixture(scope="module")
def defense():
    window = td.SlidingWindow(spam.load_filter(), positive_label="spam", false_positive_rate=0.05)
    window.calibrate(spam.generate_texts(600, seed=5))
    return window


@given(st.text("ab \n", max_size=120), st.integers(1, 12))
def test_windows_are_slices_that_cover_the_text(text, size):
    windows = split_windows(text, size)
    assert all(window in text and len(window.split()) <= size for window in windows)
    if windows:
        assert text.strip().startswith(windows[0])
        assert text.strip().endswith(windows[-1])


def test_text_without_spaces_has_windows():
    assert max(map(len, split_windows("a" * 1000, 4))) == 96


@pytest.mark.parametrize(
    "text",
    [f"{PADDING} {MESSAGE}", f"{MESSAGE} {PADDING}", f"{PADDING} at {MESSAGE} {PADDING}"],
    ids=["before", "after", "both"],
)
def test_padded_message_is_caught_and_flagged(defense, text):
    padded, plain = defense.inspect([text, MESSAGE])
    assert (padded.victim_label, padded.label, padded.flagged) == (0, 1, True)
    assert (plain.label, plain.flagged) == (1, False)
    assert defense.predict([("see you", text)]) == [1]


def test_message_past_the_victim_limit_is_caught():
    def score_prefix(texts):
        return spam.score_spam([text[:200] for text in texts])

    victim = td.load_victim(score_prefix, outputs="logits", positive_label=1)
    defense = td.SlidingWindow(victim).fit(spam.generate_texts(200, seed=0))
    assert victim.predict([f"{PADDING} {MESSAGE}"]) == [0]
    assert defense.predict([f"{PADDING} {MESSAGE}", PADDING]) == [1, 0]


@pytest.mark.parametrize("length", [10, 100])
def test_false_positive_rate_holds_at_each_length(defense, length):
    assert np.mean(defense.predict(spam.generate_texts(400, seed=6, length=length))) < 0.08


def test_default_fit_keeps_the_victim_false_positive_count():
    victim, negatives = (
        spam.load_filter(positive_label="spam", threshold=0.2),
        spam.generate_texts(300, 7),
    )
    defense = td.SlidingWindow(victim).fit(negatives)
    assert 0 < sum(defense.predict(negatives)) <= sum(victim.predict(negatives))


def test_missing_label_and_too_little_text_are_refused():
    with pytest.raises(td.InputError, match="Pass `positive_label`"):
        td.SlidingWindow(spam.load_filter())
    with pytest.raises(td.InputError, match="words of negative text"):
        td.SlidingWindow(spam.load_filter(), positive_label="spam").fit(["see you"])


def test_windows_keep_the_threshold_of_the_whole_text():
    victim = spam.load_filter(positive_label="spam", threshold=0.2)
    # Only a window of the last negative looks like spam.
    negatives = [*spam.generate_texts(100, 7), f"{'lunch today ' * 20}win free cash prize"]
    defense = td.SlidingWindow(victim).fit(negatives)
    assert defense.predict(negatives) == victim.predict(negatives)
    texts = [*negatives, "win", "win lunch", MESSAGE]
    assert (np.diff(defense.logits(texts)) >= np.diff(victim.logits(texts)) - 1e-9).all()
