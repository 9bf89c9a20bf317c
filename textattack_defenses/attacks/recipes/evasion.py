"""The attacks of the `characters`, `obfuscation`, `padding` and `any` threat models."""

from collections.abc import Sequence

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.evasion.charmer_search import CharmerSearch
from textattack_defenses.attacks.evasion.perturbation_sets import EvasionSet
from textattack_defenses.attacks.evasion.search import EvasionSearch
from textattack_defenses.attacks.evasion.threat_models import derive_threat_model
from textattack_defenses.attacks.evasion.transformations import (
    OBFUSCATION_NAMES,
    PADDING_NAMES,
    TRANSFORMATION_NAMES,
    QueryFreeTransformations,
)
from textattack_defenses.attacks.goals.confirming_goal import ConfirmingGoal
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.errors import check_choice, check_count
from textattack_defenses.victims.loading import VictimSource


def build_charmer(
    model: VictimSource, threat_model: ThreatModel, *, positions: int = 20
) -> BoundedAttack:
    """Build Charmer (Abad Rocamora et al. 2024). `CharmerSearch` lists the departures.

    Args:
        model: The attacked model.
        threat_model: The base of the `characters` threat model.
        positions: The number of top positions at which a round tries edits.

    Returns:
        The attack.

    Raises:
        InputError: `positions` is not a positive integer.
    """
    check_count("`positions`", positions)
    threat_model = derive_threat_model("characters", threat_model)
    transformations, search = QueryFreeTransformations(()), CharmerSearch(positions)
    return BoundedAttack(model, threat_model, transformations, [], search, goal=ConfirmingGoal)


def build_obfuscation(model: VictimSource, threat_model: ThreatModel) -> BoundedAttack:
    """Build the search for readable respellings that the model fails to repair.

    Args:
        model: The attacked model.
        threat_model: The base of the `obfuscation` threat model.

    Returns:
        The attack.
    """
    return _build_attack(model, derive_threat_model("obfuscation", threat_model), OBFUSCATION_NAMES)


def build_padding(model: VictimSource, threat_model: ThreatModel) -> BoundedAttack:
    """Build the search for words to put before and after the text.

    Args:
        model: The attacked model.
        threat_model: A threat model whose `perturbations` is a `Padding` or an `AnyEvasion`.

    Returns:
        The attack.

    Raises:
        InputError: `threat_model` has no padding texts.
    """
    return _build_attack(model, derive_threat_model("padding", threat_model), PADDING_NAMES)


def build_evasion(model: VictimSource, threat_model: ThreatModel) -> BoundedAttack:
    """Build the search for compositions of synonyms, edits, respellings and padding.

    Args:
        model: The attacked model.
        threat_model: A threat model whose `perturbations` is a `Padding` or an `AnyEvasion`.

    Returns:
        The attack.

    Raises:
        InputError: `threat_model` has no padding texts.
    """
    return _build_attack(model, derive_threat_model("any", threat_model), TRANSFORMATION_NAMES)


def build_fixed(
    model: VictimSource, threat_model: ThreatModel, *, transformation: str = "zero-width"
) -> BoundedAttack:
    """Build an attack that applies one query-free transformation.

    Args:
        model: The attacked model.
        threat_model: The base of the `obfuscation` or `padding` threat model.
        transformation: One of `TRANSFORMATION_NAMES`.

    Returns:
        The attack.

    Raises:
        InputError: `transformation` is unknown, or it pads and `threat_model` has no padding texts.
    """
    check_choice("`transformation`", transformation, TRANSFORMATION_NAMES)
    name = "padding" if transformation in PADDING_NAMES else "obfuscation"
    return _build_attack(model, derive_threat_model(name, threat_model), [transformation], False)


def _build_attack(
    model: VictimSource, threat_model: ThreatModel, names: Sequence[str], is_adaptive: bool = True
) -> BoundedAttack:
    assert isinstance(threat_model.perturbations, EvasionSet)
    transformations = QueryFreeTransformations(names, threat_model.perturbations.texts)
    search = EvasionSearch(transformations, is_adaptive)
    return BoundedAttack(model, threat_model, transformations, [], search, goal=ConfirmingGoal)
