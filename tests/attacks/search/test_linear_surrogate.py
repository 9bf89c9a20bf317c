import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.attacks.linear_model import WORDS, compute_logits
from textattack_defenses.attacks.search.linear_surrogate import LinearSurrogate


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_surrogate_recovers_linear_model(seed):
    generator = np.random.default_rng(seed)
    words = WORDS[:12]
    surrogate = LinearSurrogate()
    for vocabulary_size in (6, 12, 12):
        texts = [" ".join(generator.choice(words[:vocabulary_size], 5)) for _ in range(300)]
        bags = surrogate.build_bags([text] for text in texts)
        surrogate.partial_fit(bags, compute_logits(texts)[:, :1])
    test_texts = [" ".join(generator.choice(words, 5)) for _ in range(5)]
    test_bags = surrogate.build_bags([text] for text in test_texts)
    predictions = surrogate.predict_margins(test_bags) + surrogate.intercepts
    np.testing.assert_allclose(predictions, compute_logits(test_texts)[:, :1], atol=0.2)


def test_surrogate_has_lower_uncertainty_for_observed_words():
    surrogate = LinearSurrogate()
    training_bags = surrogate.build_bags([["w1"], ["w2"]] * 50)
    surrogate.partial_fit(training_bags, np.array([[1.0], [-1.0]] * 50))
    test_bags = surrogate.build_bags([["w1"], ["w3"]])
    errors = surrogate.sample_errors(test_bags, 500, np.random.default_rng(0))
    observed_deviation, unobserved_deviation = errors.std(axis=1)
    assert 0 < observed_deviation < unobserved_deviation / 4


@given(st.sampled_from([0.2, 1.0, 5.0]))
def test_surrogate_rescales_prior_and_predicts_unobserved_words(prior_scale):
    generator = np.random.default_rng(0)
    surrogate = LinearSurrogate(prior=lambda words: prior_scale * compute_logits(words)[:, :1])
    texts = [" ".join(generator.choice(WORDS[:100], 5)) for _ in range(100)]
    bags = surrogate.build_bags([text] for text in texts)
    surrogate.partial_fit(bags, compute_logits(texts)[:, :1])
    predictions = surrogate.predict_margins(surrogate.build_bags([word] for word in WORDS[-9:]))
    np.testing.assert_allclose(predictions, compute_logits(WORDS[-9:])[:, :1], rtol=0.1)
