"""The table that every reader returns, and the options that every reader takes."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from pathlib import Path

from textattack_defenses.errors import InputError, check_choice

DEFAULT_ENCODING = "utf-8"
FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "xlsx", "txt", "label-text")
#: The number of leading rows from which a file's layout is detected.
SAMPLE_ROW_COUNT = 1000

_FORMAT_ALIASES = {"ndjson": "jsonl", "tab": "tsv", "pq": "parquet", "xlsm": "xlsx"}

#: A row number, and the row's cells by column name.
type Row = tuple[int, Mapping[str, object]]


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading a file.

    Args:
        encoding: The encoding of a text file.
        file_format: One of `FORMATS`, or None to infer it from the file name.
        header: False if the first row is an example, even if it resembles a header.
        sheet: The sheet of a workbook.
        split: Selects among sheets or JSON keys that are named after splits.
        column_names: The names that the user or a preset specified, which identify the header.
        streamed: Whether each row is discarded after use, so that no file size limit applies.

    Raises:
        InputError: If `file_format` is unknown.
    """

    encoding: str = DEFAULT_ENCODING
    file_format: str | None = None
    header: bool = True
    sheet: str | None = None
    split: str | None = None
    column_names: tuple[str, ...] = ()
    streamed: bool = False

    def __post_init__(self) -> None:
        if self.file_format is not None:
            check_choice("format", self.file_format, FORMATS)


@dataclass(frozen=True)
class UnreadableCell:
    """A placeholder for a cell without a usable value. It is an error only if its column is used.

    Args:
        description: What the cell contains, for the error message.
    """

    description: str


def describe_cell(cell: object) -> str:
    """Describe an invalid cell for an error message.

    Args:
        cell: The cell's value.

    Returns:
        A short description.
    """
    if isinstance(cell, date | time):
        return f"the date or time {cell}"
    return cell.description if isinstance(cell, UnreadableCell) else reprlib.repr(cell)


@dataclass(frozen=True)
class Table:
    """Rows with named columns.

    Args:
        source: A description of the origin, for messages.
        columns: The column names. Without a header, they are "1", "2", ...
        rows: The rows, possibly a one-shot iterator. In a text file, a row's number is that of
            its first line.
        column_samples: The leading values of each column if there is no header, or else None.
        class_names: The class names of each column for which the source stores them.
        has_uncertain_header: Whether the row that was used as the header could be an example.
    """

    source: str
    columns: tuple[str, ...]
    rows: Iterable[Row]
    column_samples: Mapping[str, list[object]] | None = None
    class_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    has_uncertain_header: bool = False

    def find_column(self, name: str) -> str | None:
        """Find a column by its exact name, or else ignoring case and spacing.

        Args:
            name: The requested name.

        Returns:
            The column's name in the table, or None if there is no such column.

        Raises:
            InputError: If several columns match.
        """
        normalize = str if name in self.columns else normalize_name
        matches = [column for column in self.columns if normalize(column) == normalize(name)]
        if len(matches) > 1:
            raise InputError(f'{self.source} has several columns named "{name}". Rename one.')
        return matches[0] if matches else None

    def require_column(self, name: str) -> str:
        """Find a column that must exist.

        Args:
            name: The requested name.

        Returns:
            The column's name in the table.

        Raises:
            InputError: If no column matches, or several do.
        """
        if (column := self.find_column(name)) is None:
            details = self.describe_columns() + self.header_hint
            raise InputError(f'{self.source} has no column "{name}". {details}')
        return column

    def describe_columns(self) -> str:
        """Describe the columns for an error message.

        Returns:
            A sentence that lists up to 12 columns, with their first values if there is no header.
        """
        if self.column_samples is None:
            names = [repr(str(name)[:40]) for name in self.columns[:12]]
            return f"Its columns are {', '.join(names)}."
        names = [f"{name} ({str(cells[0])[:30]!r})" for name, cells in self.column_samples.items()]
        return f"It has no header, so its columns are {', '.join(names[:12])}."

    @property
    def header_hint(self) -> str:
        """A sentence to append to an error message if the header is uncertain, or else ""."""
        hint = " If the first row is an example, pass `header=False`."
        return hint if self.has_uncertain_header else ""


def normalize_name(name: object) -> str:
    """Compute the key by which the names of columns, sheets and splits are compared.

    Args:
        name: A name, or a cell that could be one.

    Returns:
        The case-folded name, with underscores for spaces and without a byte-order mark.
    """
    return "_".join(str(name).lstrip("\ufeff").casefold().split())


def infer_format(path: Path) -> str | None:
    """Infer a file's format from its extension, ignoring a final `.gz`.

    Args:
        path: The file.

    Returns:
        One of `FORMATS`, or None if the extension is unknown.
    """
    extension = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    return extension if extension in FORMATS else _FORMAT_ALIASES.get(extension)
