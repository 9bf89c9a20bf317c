import numpy as np
import pytest
import torch

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.victims.backends.word_cnn import CNNVictim, WordCNN
from textattack_defenses.victims.context import count_passes

TEXTS = ["it was a good film from the start", "a bad story", ""]


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "electra"])
def test_encoder_features_equal_last_hidden_state_of_class_token(tiny_model, model_type):
    victim = td.load_victim(tiny_model(model_type))
    with count_passes() as pass_counter:
        features = victim.features(TEXTS)
    for text, row in zip(TEXTS, features, strict=True):
        inputs = victim.tokenizer(text, return_tensors="pt").to(victim.model.device)
        expected = victim.model.base_model(**inputs).last_hidden_state[0, 0]
        np.testing.assert_allclose(row, expected.detach().cpu(), atol=1e-4)
    assert pass_counter[victim] == len(TEXTS)


def test_cnn_features_are_input_of_output_layer():
    torch.manual_seed(0)
    victim = CNNVictim(WordCNN(torch.randn(5, 4), 3), ["a", "good", "bad"], None)
    victim.model.train()
    features = torch.tensor(victim.features(TEXTS)).float().to(victim.model.bias.device)
    logits = victim.model.output(features).detach().cpu()
    np.testing.assert_allclose(logits, victim.logits(TEXTS), atol=1e-5)


def test_callable_features_raise_input_error(victim):
    with pytest.raises(
        td.InputError, match=f"{toys.score_sentiment.__name__} gives class scores only"
    ):
        victim.features(TEXTS)
