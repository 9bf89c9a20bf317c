"""Plain-text formatting of numbers and tables."""

from collections.abc import Sequence

from tabulate import tabulate

from textattack_defenses.evaluation.results.report import Row

UNDEFINED = "-"


def format_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], text_column_count: int = 1
) -> str:
    """Format a table that is aligned in a terminal and valid as Markdown.

    Args:
        header: The column names.
        rows: The text of each cell. Numbers are not reformatted, and pipes are escaped.
        text_column_count: The number of leading columns to align left. The others align right.

    Returns:
        A pipe table without a trailing newline.

    Raises:
        ValueError: If a row's length differs from the header's.
    """
    # `tabulate` would silently drop or shift columns.
    if any(len(row) != len(header) for row in rows):
        raise ValueError(f"Each row must have {len(header)} cells, as `header` does.")
    header, *body = ([cell.replace("|", "\\|") for cell in row] for row in (header, *rows))
    alignments = ["left" if index < text_column_count else "right" for index in range(len(header))]
    return tabulate(body, header, "pipe", colalign=alignments, disable_numparse=True)


def format_percent(fraction: float | None) -> str:
    """Format a fraction as a percentage.

    Args:
        fraction: The value, where 1 is 100%.

    Returns:
        The percentage with one decimal and no unit, or `UNDEFINED` for None.
    """
    return UNDEFINED if fraction is None else f"{100 * fraction:z.1f}"


def format_integer(value: float | None) -> str:
    """Format a number rounded to an integer.

    Args:
        value: A count or a mean count.

    Returns:
        The integer with thousands separators, or `UNDEFINED` for None.
    """
    return UNDEFINED if value is None else f"{value:,.0f}"


def format_bounds(interval: tuple[float, float]) -> tuple[str, str]:
    """Format each bound of an interval.

    Args:
        interval: The lower and upper bounds, as fractions.

    Returns:
        Both bounds as integer percentages.
    """
    return f"{100 * interval[0]:z.0f}", f"{100 * interval[1]:z.0f}"


def format_interval(interval: tuple[float, float], separator: str = "-") -> str:
    """Format an interval as a range of integer percentages.

    Args:
        interval: The lower and upper bounds, as fractions.
        separator: The text between the bounds, unless the lower bound is negative.

    Returns:
        A range such as `25-99` or `-5 to 12`.
    """
    low, high = format_bounds(interval)
    return f"{low} to {high}" if low.startswith("-") else f"{low}{separator}{high}"


def format_estimate(fraction: float | None, interval: tuple[float, float] | None) -> str:
    """Format a percentage with its confidence interval.

    Args:
        fraction: The point estimate.
        interval: Its bounds, or None to omit them.

    Returns:
        Text such as `75.0 (25-99)`.
    """
    percentage = format_percent(fraction)
    return percentage if interval is None else f"{percentage} ({format_interval(interval)})"


def format_metric(row: Row, metric: str) -> str:
    """Format one metric of a row as a percentage with its confidence interval.

    Args:
        row: The results of one cell.
        metric: The name of a field of `row` that is a fraction.

    Returns:
        Text such as `75.0 (25-99)`.
    """
    return format_estimate(getattr(row, metric), row.intervals.get(metric))
