"""The synonym sources that a defense was given."""

from textattack_defenses.defenses.base import Defense
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.victims.base import Victim


def get_synonym_sources(model: Victim) -> tuple[Synonyms, ...]:
    """Collect the synonym sources among the settings of a model's layers.

    Args:
        model: A defense, a stack or a bare victim.

    Returns:
        The distinct sources, outermost layer first. A union is replaced by its members.
    """
    layers = model.layers if isinstance(model, Defense) else []
    settings = [value for layer in layers for value in layer.settings.values()]
    sources = [
        member for value in settings if isinstance(value, Synonyms) for member in value.members
    ]
    return tuple({source.digest: source for source in sources}.values())
