from unittest.mock import Mock

import numpy as np
import pytest
from scipy.special import expit

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.victims.context import count_passes

TEXTS = ["a good film", "a dull story", "a bad cast", "a great movie"]


def compute_margins(texts):
    return toys.score_sentiment(texts)[:, 1]


@pytest.mark.parametrize(
    "function",
    [
        compute_margins,
        lambda texts: expit(compute_margins(texts)).tolist(),
        lambda texts: expit(compute_margins(texts))[:, None],
    ],
    ids=["logit", "probability", "column"],
)
def test_single_score_per_text_defines_two_classes(function):
    probabilities = expit(compute_margins(TEXTS))
    expected = np.c_[1 - probabilities, probabilities]
    np.testing.assert_allclose(td.load_victim(function)(TEXTS), expected)


def test_class_indices_are_rejected():
    with pytest.raises(td.InputError, match="one integer per text"):
        td.load_victim(lambda texts: [len(text) % 3 for text in texts])(TEXTS)


def test_sigmoid_rows_are_rejected_unless_declared_logits():
    def compute_sigmoids(texts):
        return expit(np.c_[compute_margins(texts), [len(text) / 10 for text in texts]])

    with pytest.raises(td.InputError, match=r'multi-label.*outputs="logits"'):
        td.load_victim(compute_sigmoids)(TEXTS)
    logits = td.load_victim(compute_sigmoids, outputs="logits").logits(TEXTS)
    np.testing.assert_array_equal(logits, compute_sigmoids(TEXTS))


def test_transient_timeout_is_retried_once():
    function = Mock(
        side_effect=[TimeoutError(), toys.score_sentiment(TEXTS)], spec=toys.score_sentiment
    )
    victim = td.load_victim(function, outputs="logits")
    with count_passes() as pass_counter:
        np.testing.assert_array_equal(victim.logits(TEXTS), toys.score_sentiment(TEXTS))
    assert (function.call_count, pass_counter[victim]) == (2, len(TEXTS))


def test_victim_error_names_no_text_if_only_batch_fails():
    def score_small_batches(texts):
        if len(texts) > 2:
            raise MemoryError
        return toys.score_sentiment(texts)

    with pytest.raises(td.VictimError, match="MemoryError, on a batch of 4 texts"):
        td.load_victim(score_small_batches)(TEXTS)


def test_label_names_do_not_mutate_argument(victim):
    named_victim = td.load_victim(victim, label_names=["neg", "pos"])
    assert (victim.label_names, named_victim.label_names) == (None, ("neg", "pos"))
