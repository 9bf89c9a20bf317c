"""Which attacks each threat model of an audit runs, and which worst-case rows they feed."""

import os
from collections.abc import Collection, Mapping, Sequence

from textattack_defenses.attacks.evasion.threat_models import derive_threat_model
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.evaluation.config import AttackLimits
from textattack_defenses.evaluation.results.records import WORST_CASE, get_worst_case_name
from textattack_defenses.specs import parse_spec

THREAT_MODEL_NAMES = ("words", "characters", "obfuscation", "padding")
# In the order in which `worst-case-any` tries them: the most often successful first.
_ATTACKS = {
    "any": "evasion",
    "padding": "padding",
    "obfuscation": "obfuscation",
    "characters": "charmer",
}
_PADDING_ATTACKS = ("evasion", "padding", "fixed")
# HLA's generations only improve the similarity of a success, which changes no accuracy.
_FULL_VOTE_ATTACKS = {
    "pwws": "pwws",
    "textfooler": "textfooler",
    "hla": "hla:generations=0,tries=100",
}
# Under a Voter's full vote, these attacks would cost four fifths of an audit's victim passes.
_WORD_ATTACKS = {
    "pwws": "pwws:votes=3",
    "textfooler": "textfooler:votes=3",
    "hla": "hla:generations=0,tries=100,votes=3",
}


def resolve_threat_model_names(names: str | Sequence[str], is_filter: bool) -> list[str]:
    """Check the names of an audit's threat models.

    Args:
        names: Any of `THREAT_MODEL_NAMES`. `"default"` is `"words"`, or all for a filter.
        is_filter: Whether the run has a positive label.

    Returns:
        The names in standard order. All four are followed by `"any"`, for their compositions.

    Raises:
        InputError: A name is unknown, or padding has no positive label.
    """
    if names == "default":
        names = THREAT_MODEL_NAMES if is_filter else "words"
    requested = [names] if isinstance(names, str) else list(names)
    for name in requested or [""]:
        check_choice("`threat_models`", name, THREAT_MODEL_NAMES)
    if "padding" in requested and not is_filter:
        raise InputError("Padding can change a text's true class. It needs `positive_label`.")
    ordered = [name for name in THREAT_MODEL_NAMES if name in requested]
    return [*ordered, "any"] if len(ordered) == len(THREAT_MODEL_NAMES) else ordered


def select_attacks(
    names: Sequence[str],
    extra: Mapping[str, object] | None,
    stored_origins: Collection[object] = (),
) -> dict[str, object]:
    """List the attacks of an audit.

    Args:
        names: The result of `resolve_threat_model_names`.
        extra: The user's attacks, which replace PWWS, TextFooler and HLA.
        stored_origins: The `origin` of each attack of the run that is resumed. A run that was
            started with full votes continues with them.

    Returns:
        The attacks by row name.
    """
    attacks: dict[str, object] = {
        attack: attack for name, attack in _ATTACKS.items() if name in names
    }
    if "words" in names:
        uses_full_votes = _FULL_VOTE_ATTACKS["hla"] in stored_origins
        defaults = _FULL_VOTE_ATTACKS if uses_full_votes else _WORD_ATTACKS
        attacks |= {"adaptive": "adaptive", **(defaults if extra is None else {})}
    return attacks | dict(extra or {})


def select_limits(source: object, base: ThreatModel, padding_texts: Sequence[str]) -> ThreatModel:
    """Choose the threat model that an attack is built with.

    Args:
        source: One item of `evaluate`'s `attacks`.
        base: The run's threat model.
        padding_texts: Negative texts, if the run has a positive label.

    Returns:
        `base`, with the texts added for a recipe that pads.
    """
    is_named = isinstance(source, str | os.PathLike)
    if padding_texts and is_named and parse_spec(str(source))[0] in _PADDING_ATTACKS:
        return derive_threat_model("any", base, padding_texts)
    return base


def plan_worst_cases(
    names: Sequence[str], attacks: Sequence[str], base: ThreatModel, padding_texts: Sequence[str]
) -> dict[str, AttackLimits]:
    """Assign attacks to worst-case rows.

    Args:
        names: The result of `resolve_threat_model_names`.
        attacks: The names of the run's attacks.
        base: The run's threat model.
        padding_texts: Negative texts.

    Returns:
        For each row, the attacks whose texts it selects from, each with the limits to check.
    """
    if list(names) == ["words"]:
        return {WORST_CASE: [(attack, base) for attack in attacks]}
    word_attacks = [attack for attack in attacks if attack not in _ATTACKS.values()]
    user_attacks = [attack for attack in word_attacks if attack not in ("adaptive", *_WORD_ATTACKS)]
    plan: dict[str, AttackLimits] = {}
    for name in names:
        if name == "words":
            plan[WORST_CASE] = [(attack, base) for attack in word_attacks]
        else:
            limits = derive_threat_model(name, base, padding_texts)
            members = [attack for attack in (_ATTACKS[name], *user_attacks) if attack in attacks]
            plan[get_worst_case_name(name)] = [(attack, limits) for attack in members]
    if len(plan) > 1:
        pairs = [pair for members in plan.values() for pair in members]
        plan[get_worst_case_name("any")] = sorted(pairs, key=lambda pair: attacks.index(pair[0]))
    return plan
