"""Resolution of `target_label` to a targeted criterion."""

from dataclasses import replace
from functools import partial

from textattack_defenses.attacks.threat_models.criteria import Misclassification, TargetClass
from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.data.examples import Examples
from textattack_defenses.data.labels import normalize_label, parse_label
from textattack_defenses.errors import InputError
from textattack_defenses.victims.base import Victim


def apply_target_label(
    threat_model: ThreatModel, target_label: str | int, victim: Victim, test: Examples
) -> ThreatModel:
    """Restrict the successes of a threat model to one class.

    Args:
        threat_model: The attacker's limits.
        target_label: A class index, or a string: a class name in any case, or else an index.
        victim: The victim. If its number of classes is unknown, it scores one text.
        test: The test set, with the victim's class indices and names.

    Returns:
        A copy of `threat_model` whose criterion is `TargetClass`.

    Raises:
        InputError: If the class is unknown, or a positive label or a criterion sets another goal.
    """
    if victim.bare.operating_point:
        raise InputError("Pass either `target_label` or `positive_label`, not both.")
    if threat_model.criterion is not Misclassification:
        raise InputError("Pass either `target_label` or a `threat_model` with a `criterion`.")
    class_count = victim.bare.class_count or victim.bare.logits(test.texts[:1]).shape[1]
    index, names = parse_label(target_label), list(map(normalize_label, test.label_names or ()))
    if isinstance(target_label, str) and normalize_label(index) in names:
        index = names.index(normalize_label(index))
    if not isinstance(index, int) or not 0 <= index < class_count:
        choices = f"one of {', '.join(test.label_names)}, or " if test.label_names else ""
        raise InputError(
            f"`target_label` must be {choices}a class index from 0 to {class_count - 1}, "
            f"not {target_label!r}."
        )
    return replace(threat_model, criterion=partial(TargetClass, target=index))
