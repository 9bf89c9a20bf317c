"""The deepwordbug attack, for `textattack attack --attack-from-file`."""

import textattack_defenses as td


def attack(model):
    return td.build_attack("deepwordbug", model, td.ThreatModel())
