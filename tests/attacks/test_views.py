import numpy as np

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks import parts


def test_averaged_view_keeps_rejections(victim):
    # Every vote replaces "estimable" with a positive word, which contradicts the victim.
    defense = td.RSV(victim, synonyms=toys.SYNONYMS, rate=1, protected=0, votes=3, reject=True)
    view, texts = parts.Averaged(defense, 3), ["an estimable film", "a superb film"]
    outputs = view.query(texts)
    assert outputs.rejected.tolist() == [True, False]
    assert td.Misclassification(0).is_success(outputs).tolist() == [False, True]
    np.testing.assert_allclose(np.exp(outputs.logits), view(texts))


def test_shared_draws_sample_unchanged_words_identically(victim):
    defense = td.RSV(victim, synonyms=toys.SYNONYMS, protected=0, rate=0.6, seed=0)
    texts = "a good film with a dull story", "a fine film with a dull story"

    def sample_suffixes(model):
        return [[sample.split()[2:] for sample in model.sample_texts(text)] for text in texts]

    first, second = sample_suffixes(parts.shared_draws(defense))
    assert first == second != sample_suffixes(parts.shared_draws(defense, seed=1))[0]
    assert len(set(map(tuple, first))) > 3
    assert sample_suffixes(defense)[0] != sample_suffixes(defense)[1]
    assert sample_suffixes(parts.shared_draws(defense, votes=4))[0] == first[:4]


def test_shared_draws_are_unbiased(victim):
    defense = td.RSV(victim, synonyms=toys.SYNONYMS, protected=0, votes=4000, seed=0)
    texts = ["a good film with a dull story"]
    logits = [parts.shared_draws(defense, 4, seed).logits(texts) for seed in range(300)]
    np.testing.assert_allclose(np.mean(logits, axis=0), defense.logits(texts), atol=0.12)


def test_shared_draws_pool_probabilities_instead_of_labels(victim):
    defense = td.RSV(victim, synonyms={}, pool="labels")
    assert defense(["great"])[0, 1] == defense(["good"])[0, 1]
    view = parts.shared_draws(defense)
    assert view(["great"])[0, 1] > view(["good"])[0, 1]
