"""Look up training objectives by name."""

import os
from collections.abc import Callable
from pathlib import Path

from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.lexicon.sources import SynonymSource
from textattack_defenses.specs import check_options, get_option_names, load_variable, parse_spec
from textattack_defenses.storage import PathLike
from textattack_defenses.training.adversarial import AdversarialObjective
from textattack_defenses.training.objectives import (
    FloodingObjective,
    FreeLBObjective,
    Objective,
    compute_cross_entropy,
)
from textattack_defenses.victims.base import Victim

OBJECTIVES: dict[str, Callable[..., Objective]] = {
    "advtrain": AdversarialObjective,
    "freelb": FreeLBObjective,
    "flooding": FloodingObjective,
}


def uses_synonyms(spec: str | None) -> bool:
    """Check whether a spec names a built-in objective with a `synonyms` option.

    Args:
        spec: A spec, or `None` for cross-entropy.

    Returns:
        True if it does.
    """
    builder = OBJECTIVES.get(parse_spec(spec or "")[0])
    return builder is not None and "synonyms" in get_option_names(builder)


def load_objective(
    source: Objective | PathLike | None, synonyms: SynonymSource | None = None
) -> Objective:
    """Resolve an objective.

    Args:
        source: A spec such as `"freelb:steps=5"`, a Python file that defines `objective`, a
            function, or `None` for cross-entropy.
        synonyms: The default of a built-in objective's `synonyms` option.

    Returns:
        The objective.

    Raises:
        InputError: If a name, an option or a value is invalid, or the result is not a function.
    """
    if source is None:
        return compute_cross_entropy
    objective: object = source
    if isinstance(source, str | os.PathLike):
        spec = os.fspath(source)
        if spec.endswith(".py"):
            objective = load_variable(Path(spec), "objective")
        else:
            name, options = parse_spec(spec)
            check_choice("objective", name, OBJECTIVES)
            check_options(name, OBJECTIVES[name], options)
            defaults = {"synonyms": synonyms} if synonyms and uses_synonyms(spec) else {}
            objective = OBJECTIVES[name](**{**defaults, **options})
    if isinstance(objective, Victim | type) or not callable(objective):
        raise InputError(
            "`objective` must be a name, a Python file, or a function of the model, the texts and "
            f"the labels, not {objective!r}."
        )
    return objective
