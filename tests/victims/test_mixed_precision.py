import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import textattack_defenses as td
from tests.support import tiny_models, toys
from textattack_defenses.victims.context import get_context, use_precision
from textattack_defenses.victims.mixed_precision import MixedScorer

WORDS = sorted({word for text, _ in toys.TRAIN for word in text.split()})
TEXTS = [" ".join(row) for row in np.random.default_rng(0).choice(WORDS, (600, 6))]


def build_score_function(margins, errors):
    def score(texts):
        rows = list(map(int, texts))
        noise = np.array(errors)[rows] if get_context().precision == "fastest" else 0
        return np.column_stack([np.zeros(len(rows)), np.array(margins)[rows] + noise])

    return score


@given(st.lists(st.tuples(st.floats(-2, 2), st.floats(-0.3, 0.3)), min_size=1))
def test_labels_are_exact_if_errors_are_within_bound(pairs):
    margins, errors = zip(*pairs, strict=True)
    texts = list(map(str, range(len(pairs))))
    logits = MixedScorer(0.3).score_texts(build_score_function(margins, errors), texts)
    assert logits.argmax(axis=1).tolist() == [int(margin > 0) for margin in margins]


def test_larger_observed_error_widens_bound():
    score = build_score_function(margins=[1.0, -0.2, 5.0], errors=[-0.95, 1.0, 0.5])
    assert MixedScorer(0.1).score_texts(score, ["0", "1", "2"])[:, 1].tolist() == [1.0, -0.2, 5.5]


@pytest.mark.parametrize("options", [{}, {"positive_label": "positive", "threshold": 0.55}])
def test_mixed_victim_gives_exact_labels_from_approximate_scores(options):
    victim = td.load_victim(tiny_models.build_wide_victim(), **options)
    exact, mixed = victim.logits(TEXTS), victim.with_precision("mixed").logits(TEXTS)
    np.testing.assert_array_equal(mixed.argmax(axis=1), exact.argmax(axis=1))
    assert 0 < (mixed == exact).all(axis=1).mean() < 0.5
    with use_precision("exact"):
        np.testing.assert_array_equal(victim.with_precision("mixed").logits(TEXTS), exact)


def test_reduced_copy_follows_modified_weights():
    victim = tiny_models.build_wide_victim()
    with use_precision("fastest"):
        before = victim.logits(TEXTS[:3])
    with torch.no_grad():
        victim.model.classifier.bias += 3
    with use_precision("fastest"):
        np.testing.assert_allclose(victim.logits(TEXTS[:3]), before + 3, atol=0.01)


def test_overflow_of_reduced_copy_is_rescored():
    victim = tiny_models.build_wide_victim()
    with use_precision("half"):
        victim._get_active_model().classifier.bias.data.fill_(torch.inf)
        logits = victim.logits(TEXTS[:3])
    np.testing.assert_array_equal(logits, victim.logits(TEXTS[:3]))


def test_unknown_precision_is_rejected(victim):
    with pytest.raises(td.InputError, match="precision"):
        victim.with_precision("int4")
