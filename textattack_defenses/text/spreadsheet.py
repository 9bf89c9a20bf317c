"""Escaping that prevents a spreadsheet from evaluating a CSV cell as a formula."""

import re

# Apostrophes are part of the pattern so that escaping is exactly reversible.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape_formula(text: str) -> str:
    """Escape a text for a CSV cell.

    Args:
        text: The text.

    Returns:
        The text, with a leading apostrophe if it could start a formula.
    """
    return "'" + text if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    """Reverse `escape_formula`.

    Args:
        cell: The cell's content.

    Returns:
        The original text.
    """
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
