"""The search that fits a surrogate on a deterministic model."""

import numpy as np
import pytest
import torch
from textattack.attack_results import SuccessfulAttackResult

import textattack_defenses as td
from tests.attacks import linear_model
from tests.attacks.harness import run_attack
from textattack_defenses.victims.backends.word_cnn import CNNVictim, WordCNN

THREAT_MODEL = td.ThreatModel(linear_model.SYNONYMS)


@pytest.fixture(scope="module")
def cnn():
    """A Word-CNN whose logits are the highest sum of the linear weights of three adjacent words."""
    words = list(linear_model.WEIGHTS)
    vectors = np.array([np.zeros(3), np.zeros(3), *linear_model.WEIGHTS.values()])
    model = WordCNN(torch.tensor(vectors, dtype=torch.float32), 3)
    with torch.no_grad():
        for parameter in (model.taps.weight, model.bias, *model.output.parameters()):
            parameter.zero_()
        model.taps.weight.view(12, 100, 3)[:3, :3] = torch.eye(3)
        model.bias[:3] = 10
        model.output.weight[:, :3] = torch.eye(3)
    return CNNVictim(model, words, None)


def count_queries(spec, model, examples):
    results = [run_attack(td.build_attack(spec, model, THREAT_MODEL), *item) for item in examples]
    return [r.num_queries if isinstance(r, SuccessfulAttackResult) else np.inf for r in results]


@pytest.mark.slow
def test_gradients_reduce_queries(cnn):
    texts = [text for text, _ in linear_model.generate_examples(12)]
    examples = list(zip(texts, cnn.predict(texts), strict=True))
    with_gradients = count_queries("adaptive", cnn, examples)
    without_gradients = count_queries("adaptive:gradients=false", cnn, examples)
    assert np.isfinite(with_gradients).sum() >= np.isfinite(without_gradients).sum() > 6
    assert np.median(with_gradients) < np.median(without_gradients)


@pytest.mark.parametrize("budget", [2, 5, 10, 11, 13])
def test_gradients_stay_within_query_budget(cnn, budget):
    threat_model = td.ThreatModel(linear_model.SYNONYMS, query_budget=budget, max_perturbed=0.1)
    for text, _ in linear_model.generate_examples(3):
        attack = td.build_attack("adaptive", cnn, threat_model)
        assert run_attack(attack, text, cnn.predict([text])[0]).num_queries <= budget


def test_adaptive_attacks_network_that_is_not_differentiable(tiny_model, threat_model):
    victim, text = td.load_victim(tiny_model()), "we saw a good film"
    victim.model.classifier.register_forward_hook(lambda _, __, logits: logits.detach())
    attack = td.build_attack("adaptive", victim, threat_model)
    assert run_attack(attack, text, victim.predict([text])[0]).num_queries > 1
