"""The `Text` type: a string, or a tuple of strings such as a premise and a hypothesis."""

import reprlib
from collections.abc import Iterable, Sequence

from textattack_defenses.errors import InputError
from textattack_defenses.limits import MAX_TEXT_LENGTH, check_text_length

Text = str | tuple[str, ...]


def get_parts(text: Text) -> tuple[str, ...]:
    """Return the parts of a text.

    Args:
        text: A single text or a pair.

    Returns:
        A tuple, with one element for a single text.
    """
    return (text,) if isinstance(text, str) else text


def join_parts(parts: Sequence[str]) -> Text:
    """Build a text from its parts. This is the inverse of `get_parts`.

    Args:
        parts: One or more strings.

    Returns:
        The only part, or a tuple of the parts.
    """
    return parts[0] if len(parts) == 1 else tuple(parts)


def to_text(value: object) -> Text:
    """Validate and convert one text.

    Args:
        value: A string, or a tuple or list of strings. JSON stores a pair as a list.

    Returns:
        The text.

    Raises:
        InputError: If `value` has another type or is an empty sequence.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, tuple | list) and value and all(isinstance(part, str) for part in value):
        return join_parts(value)
    raise InputError(f"A text must be a string or a tuple of strings, not {reprlib.repr(value)}.")


def to_texts(values: Iterable[object]) -> list[Text]:
    """Validate and convert a batch of texts.

    Args:
        values: The values, as for `to_text`.

    Returns:
        The texts.

    Raises:
        InputError: If `values` is itself a string, or an element is not a text or is too long.
    """
    if isinstance(values, str):
        excerpt = format_excerpt(values)
        raise InputError(f"Expected a list of texts, not one string. Pass [{excerpt}].")
    texts = [value if isinstance(value, str) else to_text(value) for value in values]
    for text in texts:
        if len(text) > MAX_TEXT_LENGTH or not isinstance(text, str):
            for part in get_parts(text):
                check_text_length(part, "The input")
    return texts


def format_excerpt(text: Text, max_length: int = 70) -> str:
    """Format the start of a text for a message.

    Args:
        text: A single text or a pair.
        max_length: The number of characters after which the text is truncated.

    Returns:
        The excerpt, quoted and escaped so that it is safe to print.
    """
    joined = " | ".join(get_parts(text))
    return repr(joined if len(joined) <= max_length else joined[:max_length] + "...")
