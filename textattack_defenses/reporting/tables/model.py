"""The table model that the builders produce and the writers format."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from textattack_defenses.evaluation.results.report import Row

ORACLE_MARK, VIOLATION_MARK = "\N{DAGGER}", "\N{DOUBLE DAGGER}"
SIGNIFICANCE_MARK = "*"


@dataclass(frozen=True)
class TableCell:
    """A name or a formatted number, with its annotations.

    Args:
        text: The display text.
        fraction: The unrounded value, if `text` is a percentage that can be drawn as a bar.
        interval: The 95% confidence interval of `fraction`.
        footnote_mark: A symbol that refers to one of the table's notes.
        detail: Secondary text, which only the HTML page displays.
        source: The run name and the result row whose examples the cell links to.
        count_text: The correct and total example counts, such as `"1/4"`.
        is_best: Whether the value is the best of its column, and is set in bold.
    """

    text: str
    fraction: float | None = None
    interval: tuple[float, float] | None = None
    footnote_mark: str = ""
    detail: str = ""
    source: tuple[str, Row] | None = None
    count_text: str = ""
    is_best: bool = False


@dataclass(frozen=True)
class Column:
    """A column header.

    Args:
        name: The header text.
        group: A heading that spans the adjacent columns with the same value.
        is_text: Whether the column contains names rather than numbers.
    """

    name: str
    group: str = ""
    is_text: bool = False


@dataclass(frozen=True)
class Table:
    """A table, independent of the output format.

    Args:
        key: The identifier in HTML anchors, CSS classes and LaTeX labels.
        title: The heading.
        caption: The description of the values and their units.
        columns: The column headers.
        rows: One cell per column for each row.
        notes: Footnotes and caveats, which must accompany the table in every format.
        conclusions: Paragraphs that precede the caption, and say which defense is ahead.
    """

    key: str
    title: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[TableCell]]
    notes: Sequence[str] = ()
    conclusions: Sequence[str] = ()

    @property
    def column_groups(self) -> list[tuple[str, int]]:
        """Each group heading with its column span, or an empty list if no column has a group."""
        names = [column.group for column in self.columns]
        return [(name, len(list(group))) for name, group in groupby(names)] if any(names) else []
