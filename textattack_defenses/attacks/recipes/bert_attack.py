"""BERT-Attack (Li, Ma, Guo, Xue and Qiu, EMNLP 2020)."""

from dataclasses import replace

from textattack.search_methods import GreedyWordSwapWIR

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.constraints.limits import build_recipe_constraints
from textattack_defenses.attacks.synonyms.loading import MASKED_SOURCE
from textattack_defenses.attacks.synonyms.masked import PREDICTION_COUNT
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.attacks.transformations.synonym_swap import SynonymSwap
from textattack_defenses.victims.loading import VictimSource


def build_bert_attack(model: VictimSource, threat_model: ThreatModel) -> BoundedAttack:
    """Build the greedy attack that tries a masked language model's top 48 words.

    As in TextAttack's recipe, words are ranked by replacing them with `[UNK]`, and all of a word's
    candidates are scored. Unlike in the paper, each candidate is one token, and must pass the
    filters of the source `mlm`.

    Args:
        model: The model to attack.
        threat_model: The attacker's limits. Its `synonyms` default to `mlm`.

    Returns:
        The attack.
    """
    if threat_model.synonyms is None and threat_model.perturbations is None:
        threat_model = replace(threat_model, synonyms=MASKED_SOURCE)
    threat_model = threat_model.resolve_synonyms("wordnet")
    swap, search = SynonymSwap(threat_model, PREDICTION_COUNT), GreedyWordSwapWIR("unk")
    return BoundedAttack(model, threat_model, swap, build_recipe_constraints(), search)
