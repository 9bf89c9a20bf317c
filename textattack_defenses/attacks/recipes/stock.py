"""TextAttack's recipes that need no download, under the `characters` threat model."""

from textattack.attack_recipes import AttackRecipe, DeepWordBugGao2018, Pruthi2019

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.evasion.threat_models import derive_threat_model
from textattack_defenses.attacks.goals.criterion_goal import silence_textattack
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.victims.loading import VictimSource, load_victim


def build_deepwordbug(model: VictimSource, threat_model: ThreatModel) -> BoundedAttack:
    """Build DeepWordBug (Gao et al. 2018): random edits, in the order of word importance.

    Args:
        model: The attacked model.
        threat_model: The base of the `characters` threat model.

    Returns:
        The attack.
    """
    return _adapt_recipe(DeepWordBugGao2018, model, threat_model)


def build_pruthi(model: VictimSource, threat_model: ThreatModel) -> BoundedAttack:
    """Build the attack of Pruthi et al. (2019): the best keyboard typo inside one word.

    Args:
        model: The attacked model.
        threat_model: The base of the `characters` threat model.

    Returns:
        The attack.
    """
    return _adapt_recipe(Pruthi2019, model, threat_model)


def _adapt_recipe(
    recipe: type[AttackRecipe], model: VictimSource, threat_model: ThreatModel
) -> BoundedAttack:
    victim = load_victim(model)
    with silence_textattack():
        stock = recipe.build(victim)
    constraints = [*stock.pre_transformation_constraints, *stock.constraints]
    threat_model = derive_threat_model("characters", threat_model)
    return BoundedAttack(
        victim, threat_model, stock.transformation, constraints, stock.search_method
    )
