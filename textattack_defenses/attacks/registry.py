"""The built-in attacks, by name."""

from collections.abc import Callable
from typing import cast

from textattack_defenses.attacks.base import BoundedAttack
from textattack_defenses.attacks.goals.confirming_goal import ConfirmingGoal
from textattack_defenses.attacks.recipes import (
    adaptive,
    bba,
    bert_attack,
    evasion,
    ga,
    hla,
    pso,
    pwws,
    random_edits,
    stock,
    textfooler,
)
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.limits import check_vote_count
from textattack_defenses.neural.precision import PRECISIONS
from textattack_defenses.specs import check_options, parse_spec
from textattack_defenses.victims.loading import VictimSource

ATTACKS: dict[str, Callable[..., BoundedAttack]] = {
    "pwws": pwws.build_pwws,
    "textfooler": textfooler.build_textfooler,
    "ga": ga.build_ga,
    "pso": pso.build_pso,
    "hla": hla.build_hla,
    "bba": bba.build_bba,
    "bert-attack": bert_attack.build_bert_attack,
    "adaptive": adaptive.build_adaptive,
    "typos": adaptive.build_typos,
    "random-insert": random_edits.build_random_insert,
    "random-delete": random_edits.build_random_delete,
    "random-substitute": random_edits.build_random_substitute,
    "charmer": evasion.build_charmer,
    "obfuscation": evasion.build_obfuscation,
    "padding": evasion.build_padding,
    "evasion": evasion.build_evasion,
    "fixed": evasion.build_fixed,
    "deepwordbug": stock.build_deepwordbug,
    "pruthi": stock.build_pruthi,
}


def build_attack(
    spec: str,
    model: VictimSource,
    threat_model: ThreatModel | None = None,
    *,
    steer: str | None = None,
    **options: object,
) -> BoundedAttack:
    """Build a named attack.

    Args:
        spec: The name with any options, such as `"pwws"` or `"ga:population=20"`.
        model: The model to attack, bare or defended.
        threat_model: The attacker's limits. Defaults to `ThreatModel()`.
        steer: `"int8"` or `"half"` scores candidates on a copy of a Hugging Face victim at that
            precision. The exact victim verifies each success.
        **options: The recipe's options. Those in `spec` take precedence. With `votes`, a plain
            attack scores a Voter's candidates on that many shared draws.

    Returns:
        The attack.

    Raises:
        InputError: If the name or an option is invalid, or the victim does not support `steer`.
    """
    name, spec_options = parse_spec(spec)
    check_choice("attack", name, ATTACKS)
    options |= spec_options
    precision = options.pop("steer", steer)
    votes = cast("int | None", options.pop("votes", None))
    check_options(name, ATTACKS[name], options)
    attack = ATTACKS[name](model, threat_model or ThreatModel(), **options)
    if precision is not None:
        check_choice("steer", precision, PRECISIONS)
        victim = attack.goal_function.model.bare
        if not victim.supports_precision:
            raise InputError(f"`steer` requires a Hugging Face victim, which {victim.name} is not.")
        attack.goal_function.steer = precision
    if votes is not None:
        check_vote_count(votes)
        if isinstance(attack.goal_function, ConfirmingGoal):
            raise InputError(f"{name} selects its own vote counts. Omit `votes`.")
        attack.goal_function.votes = votes
    return attack
