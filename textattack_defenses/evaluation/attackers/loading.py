"""Conversion of an `attacks` argument to an attacker."""

import copy
import hashlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from textattack import Attack

from textattack_defenses.attacks.registry import build_attack
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.errors import InputError
from textattack_defenses.evaluation.attackers.search import SearchAttacker
from textattack_defenses.specs import load_variable
from textattack_defenses.victims.base import Victim

#: A name, a Python file, a built attack, a recipe class, or a function from a wrapper to an attack.
type AttackSource = str | os.PathLike[str] | Attack | Callable[..., object]


def build_attacker(
    source: object, victim: Victim, threat_model: ThreatModel, name: str, steer: str | None = None
) -> SearchAttacker:
    """Create the attacker for one item of `evaluate`'s `attacks`.

    Args:
        source: An `AttackSource`.
        victim: The run's bare victim.
        threat_model: The run's threat model.
        name: The name of the attack's rows.
        steer: The precision of the approximate victim, for an attack that is specified by name.

    Returns:
        The attacker.

    Raises:
        InputError: If `source` is not an attack, or cannot be built.
    """
    attack, origin = source, None
    if isinstance(source, str | os.PathLike):
        origin = spec = os.fspath(source)
        if spec.endswith(".py"):
            attack = load_variable(Path(spec), "attack")
            origin = hashlib.sha256(Path(spec).read_bytes()).hexdigest()
        else:
            # Building resolves the recipe's default synonyms, which its texts are checked against.
            threat_model = build_attack(spec, victim, threat_model).threat_model
            attack = partial(build_attack, spec, threat_model=threat_model, steer=steer)
    if isinstance(attack, Attack):
        attack = partial(_retarget_attack, attack)
    if not callable(build := getattr(attack, "build", attack)):
        raise InputError(
            f"{attack!r} is not an attack. Pass a name, a Python file, a TextAttack recipe, an "
            "Attack, or a function from a model wrapper to an Attack."
        )
    return SearchAttacker(name, build, victim, threat_model, origin)


def _retarget_attack(attack: Attack, target: Victim) -> Attack:
    """Copy a built attack for another model, and leave the user's object unchanged."""
    goal = copy.copy(attack.goal_function)
    goal.model = target
    if (cache := goal._call_model_cache) is not None:
        goal._call_model_cache = type(cache)(cache.get_size())
    attack_copy = copy.copy(attack)
    constraints = [*attack.constraints, *attack.pre_transformation_constraints]
    # The constructor binds a search to its goal.
    search = copy.copy(attack.search_method)
    Attack.__init__(attack_copy, goal, constraints, attack.transformation, search)
    return attack_copy
