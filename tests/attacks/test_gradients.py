"""Word weights from gradients."""

from functools import partial

import numpy as np
import pytest
import torch

import textattack_defenses as td
from tests.support import tiny_models
from textattack_defenses.attacks.gradients import GradientPrior, has_gradients
from textattack_defenses.attacks.threat_models.criteria import Misclassification
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim
from textattack_defenses.victims.backends.word_cnn import CNNVictim, WordCNN
from textattack_defenses.victims.context import count_passes

WORDS = ["good", "dull", "film", "story", "cast"]


def build_cnn():
    torch.manual_seed(0)
    model = WordCNN(torch.randn(len(WORDS) + 2, 8), 3).double()
    return CNNVictim(model, WORDS, None), model.vectors, lambda word: WORDS.index(word) + 2


def build_transformer():
    model = tiny_models.build_model(id2label=dict(enumerate("abc"))).double()
    victim = HuggingFaceVictim(model, tiny_models.build_tokenizer())
    return victim, model.get_input_embeddings().weight, tiny_models.VOCABULARY.index


@pytest.mark.parametrize("criterion", [Misclassification, partial(td.TargetClass, target=2)])
@pytest.mark.parametrize("build_victim", [build_cnn, build_transformer])
def test_prior_equals_finite_difference_of_margins(build_victim, criterion):
    victim, embeddings, get_id = build_victim()
    text, step = "good film story", 1e-6
    [encoded] = victim.encode([text])
    ids = encoded if isinstance(encoded, list) else encoded["input_ids"]

    def compute_margins():
        victim.model.eval()
        logits = victim.forward([encoded]).detach().numpy()
        return criterion(0).compute_class_margins(td.ModelOutputs(logits))[0]

    weights = GradientPrior(victim, criterion(0), text)(["dull", "cast"])
    initial_margins = compute_margins()
    with torch.no_grad():
        embeddings[ids] += step * (embeddings[get_id("dull")] - embeddings[get_id("cast")])
    expected = (compute_margins() - initial_margins) / step / len(ids)
    np.testing.assert_allclose(weights[0] - weights[1], expected, rtol=1e-2, atol=1e-5)


def test_prior_counts_forward_and_backward_passes():
    victim = build_cnn()[0]
    with count_passes() as passes, torch.inference_mode():
        prior = GradientPrior(victim, Misclassification(0), "good film")
    assert prior.pass_count == passes[victim] == 3


def test_prior_gives_no_weight_to_string_without_tokens():
    prior = GradientPrior(build_cnn()[0], Misclassification(0), "good film")
    weights = prior(["", "good"])
    assert not weights[0].any()
    assert weights[1].all()


def test_function_victim_has_no_gradients(victim):
    assert not has_gradients(victim)
