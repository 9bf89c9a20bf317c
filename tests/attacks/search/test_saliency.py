import numpy as np
import torch
from textattack.models.wrappers import HuggingFaceModelWrapper

import textattack_defenses as td
from tests.attacks.harness import build_stock_attack, run_attack
from textattack_defenses.attacks import parts
from textattack_defenses.attacks.spliced_text import SplicedText


def test_gradient_saliency_sums_victim_gradients_over_samples(tiny_model, threat_model):
    victim = td.load_victim(tiny_model())
    text = SplicedText.from_text("we saw a good film")
    reference = HuggingFaceModelWrapper(victim.model, victim.tokenizer)
    reference.tokenizer.model_max_length = 64
    # TextAttack computes gradients in training mode.
    for module in victim.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    for layer in victim.model.bert.encoder.layer:
        layer.attention.self.dropout_prob = 0
    expected = np.abs(reference.get_grad("we saw a dull film")["gradient"][1:6]).sum(axis=1)
    defense = td.RSV(victim, synonyms={"good": ["dull"]}, protected=0, rate=1)
    np.testing.assert_allclose(parts.gradient_saliency(defense, text), 4 * expected, rtol=1e-3)
    goal = parts.ConfirmingGoal(defense, threat_model)
    attack = build_stock_attack(goal, parts.GradientGuidedSearch(), threat_model)
    assert run_attack(attack, text.text, defense.predict([text.text])[0]).num_queries > 1
