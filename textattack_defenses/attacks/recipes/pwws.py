"""Probability Weighted Word Saliency (Ren, Deng, He and Che, ACL 2019)."""

from textattack.search_methods import GreedyWordSwapWIR

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.constraints.limits import content_words_once
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.transformations.synonym_swap import SynonymSwap
from textattack_defenses.victims.loading import VictimSource


def build_pwws(model: VictimSource, threat_model: ThreatModel) -> BoundedAttack:
    """Build the greedy attack that orders words by saliency times their best synonym's effect.

    As in TextAttack's recipe, and unlike in the paper, named entities are not a special case.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits.

    Returns:
        The attack.
    """
    threat_model = threat_model.resolve_synonyms("wordnet")
    swap, search = SynonymSwap(threat_model), GreedyWordSwapWIR("weighted-saliency")
    return BoundedAttack(model, threat_model, swap, content_words_once(), search)
