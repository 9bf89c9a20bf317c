"""The precision of a run's searches."""

from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.storage import JsonValue
from textattack_defenses.victims.base import Victim


def resolve_steer(
    precision: str | None, steer: str | None, victim: Victim, stored_description: JsonValue
) -> str | None:
    """Select the precision at which the attacks that are specified by name score candidates.

    Args:
        precision: `"exact"`, `"mixed"`, or `None` for that of the stored run, or else `"exact"`.
        steer: A specific reduced precision, or `None`.
        victim: The run's victim.
        stored_description: The `config` member of the `run.json` to resume, or `None`.

    Returns:
        The `steer` of `build_attack`.

    Raises:
        InputError: If `precision` is invalid or contradicts `steer`.
    """
    check_choice("precision", precision, (None, "exact", "mixed"))
    if precision == "exact" and steer:
        raise InputError(f'`steer="{steer}"` contradicts `precision="exact"`. Omit one of them.')
    if steer or precision == "exact" or not victim.bare.has_faster_precision:
        return steer
    if precision is None:
        attacks = (stored_description or {}).get("attacks", {}).values()
        parts = (part for attack in attacks for part in attack.get("parts", ()))
        return "fastest" if any(part.get("steer") == "fastest" for part in parts) else None
    return "fastest"
