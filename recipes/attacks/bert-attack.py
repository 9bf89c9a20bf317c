"""BERT-Attack, for `textattack attack --attack-from-file`."""

import textattack_defenses as td


def attack(model):
    """Build the attack under the default threat model.

    Args:
        model: The model wrapper that TextAttack has loaded.

    Returns:
        The attack on `model`.
    """
    return td.build_attack("bert-attack", model, td.ThreatModel())
