"""Functions that assemble and run attacks in tests."""

from textattack import Attack

from textattack_defenses.attacks import parts
from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.seeds import seed_global_generators


def run_attack(attack, text, label=1, seed=0):
    with seed_global_generators(seed):
        return attack.attack(SplicedText.from_text(text), label)


def build_stock_attack(goal, search, threat_model):
    return Attack(goal, parts.content_words_once(), parts.SynonymSwap(threat_model), search)
