"""The evasion threat models by name."""

from collections.abc import Sequence
from dataclasses import replace

from textattack_defenses.attacks.evasion.perturbation_sets import (
    AnyEvasion,
    CharacterEdits,
    EvasionSet,
    Obfuscations,
    Padding,
)
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.errors import check_choice

PERTURBATION_SETS: dict[str, type[EvasionSet]] = {
    "characters": CharacterEdits,
    "obfuscation": Obfuscations,
    "padding": Padding,
    "any": AnyEvasion,
}


def derive_threat_model(
    name: str, base: ThreatModel, padding_texts: Sequence[str] = ()
) -> ThreatModel:
    """Replace the perturbation set of a threat model, and keep its criterion and query budget.

    The set enforces `base.max_perturbed` itself, and the result's `max_perturbed` is `None`:
    `ThreatModel` would count an inserted space as two changed words, and padding as hundreds.

    Args:
        name: `"characters"`, `"obfuscation"`, `"padding"` or `"any"`.
        base: The threat model to derive from. Its set is reused if it has the requested class and
            there are no `padding_texts`.
        padding_texts: Training texts of another class. By default those of the set of `base`.

    Returns:
        The derived threat model.

    Raises:
        InputError: `name` is unknown, or it is `"padding"` or `"any"` and there are no texts.
    """
    check_choice("`name`", name, PERTURBATION_SETS)
    current = base.perturbations
    if isinstance(current, PERTURBATION_SETS[name]) and not len(padding_texts):
        return replace(base, max_perturbed=None)
    max_perturbed = base.max_perturbed
    if isinstance(current, EvasionSet):
        padding_texts = padding_texts if len(padding_texts) else current.texts
        has_limit = current.rules.allows_edits
        max_perturbed = current.max_perturbed if has_limit else ThreatModel().max_perturbed
    perturbations: EvasionSet
    match name:
        case "characters":
            perturbations = CharacterEdits(max_perturbed)
        case "obfuscation":
            perturbations = Obfuscations()
        case "padding":
            perturbations = Padding(padding_texts)
        case _:
            words = replace(base, perturbations=None) if isinstance(current, EvasionSet) else base
            perturbations = AnyEvasion(padding_texts, words.perturbation_set, max_perturbed)
    return replace(base, perturbations=perturbations, max_perturbed=None)
