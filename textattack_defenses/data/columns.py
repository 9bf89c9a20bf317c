"""Extraction of a text from the columns of a table row."""

from collections.abc import Mapping, Sequence

from textattack_defenses.data.tables import describe_cell
from textattack_defenses.errors import InputError
from textattack_defenses.limits import check_text_length
from textattack_defenses.text.pairs import Text, join_parts

#: For each part of the text, the columns that are concatenated to form it.
type TextColumns = tuple[tuple[str, ...], ...]


def extract_text(row: Mapping[str, object], columns: TextColumns, location: str) -> Text:
    """Extract a row's text.

    Args:
        row: The cells by column name.
        columns: The columns of each part of the text.
        location: The source and row number, for error messages.

    Returns:
        A string, or a tuple of strings for a pair.

    Raises:
        InputError: If a cell is missing, is not text, or is too long.
    """
    parts: list[str] = []
    for group in columns:
        strings = [string for column in group for string in _extract_strings(row, column, location)]
        parts += strings if len(group) == 1 else [" ".join(filter(None, strings))]
    for part in parts:
        check_text_length(part, location)
    return join_parts(parts)


def _extract_strings(row: Mapping[str, object], column: str, location: str) -> Sequence[str]:
    if column not in row:
        raise InputError(f'{location} has no "{column}". Give every row the same keys.')
    value = row[column]
    if isinstance(value, str):
        return [value]
    if isinstance(value, tuple | list) and value and all(isinstance(part, str) for part in value):
        return value
    raise InputError(
        f'{location}, column "{column}": a text must be a string or a tuple of strings, not '
        f"{describe_cell(value)}. Store it as text, or pass another `text_column`."
    )
