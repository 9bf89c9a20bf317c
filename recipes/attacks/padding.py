"""The padding attack, for `textattack attack --attack-from-file`.

It pads with the texts of class 0 in `TD_TRAIN`.
"""

import os

import textattack_defenses as td


def attack(model):
    """Build the attack with the default limits.

    Args:
        model: The model wrapper that TextAttack has loaded.

    Returns:
        The attack on `model`.
    """
    train = td.load_examples(os.environ.get("TD_TRAIN", "sample"), split="train")
    padding = td.Padding([text for text, label in train if label == 0])
    return td.build_attack("padding", model, td.ThreatModel(perturbations=padding))
