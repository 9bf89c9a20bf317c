"""Lets a constructor skip expensive defaults that `load_defense` is about to replace."""

from contextvars import ContextVar

#: The built-in class that `load_defense` is constructing, if `_load_learned` will follow.
restored_class: ContextVar[type | None] = ContextVar("restored_class", default=None)


def will_load_fitted_state(defense: object) -> bool:
    """Check, inside a constructor, whether `_load_learned` will be called next.

    Args:
        defense: The defense under construction.

    Returns:
        True if the state of an unfitted defense would never be used.
    """
    return restored_class.get() is type(defense)
