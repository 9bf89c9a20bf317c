"""Detection of the title, header and total rows in a grid of cells, and conversion to a table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from textattack_defenses.data.labels import parse_label
from textattack_defenses.data.readers.column_detection import STANDARD_COLUMN_NAMES, is_label_column
from textattack_defenses.data.tables import (
    SAMPLE_ROW_COUNT,
    ReadOptions,
    Row,
    Table,
    normalize_name,
)
from textattack_defenses.errors import InputError

#: A row number, and the row's cells in column order.
type Record = tuple[int, Sequence[object]]

HEADER_SEARCH_ROW_COUNT = 30
#: The header score of one standard column name, and the score from which a header is certain.
WEAK_SCORE, CERTAIN_SCORE = 1, 2

# A larger integer above a column of integers is more likely a year than a class index.
_MAX_CLASS_COUNT = 1000
# A column contains sentences if more than this fraction of its cells have several words.
_MIN_SENTENCE_FRACTION = 0.9
_TOTAL_ROW_NAMES = ("total", "totals", "grand_total", "sum")


@dataclass(frozen=True)
class Layout:
    """The position and columns of a table within a grid.

    Args:
        first_row: The row number of the header or, without a header, of the first example.
        header: The column names, or None if there is no header.
        width: The number of columns.
        score: The strength of the evidence for this layout, on the scale of `score_header`.
    """

    first_row: int
    header: tuple[str, ...] | None
    width: int
    score: int = 0


def score_header(cells: Sequence[object], options: ReadOptions) -> int:
    """Score how much a row resembles a header.

    Args:
        cells: The row's cells.
        options: The read options, with the requested column names.

    Returns:
        `CERTAIN_SCORE` per requested name in the row, plus `WEAK_SCORE` per other standard name.
    """
    keys = set(map(normalize_name, cells))
    names = (name for spec in options.column_names for name in (spec, *spec.split("+")))
    # An integer selects a column by position, and may also be some row's label.
    requested = {normalize_name(name) for name in names if name.strip() and not name.isdigit()}
    standard = keys.intersection(STANDARD_COLUMN_NAMES) - requested
    return WEAK_SCORE * len(standard) + CERTAIN_SCORE * len(keys & requested)


def detect_layout(head: Sequence[Record], options: ReadOptions) -> Layout | None:
    """Detect where a table starts, and whether it has a header.

    Args:
        head: The leading rows of the grid.
        options: The read options.

    Returns:
        The layout, or None if all rows are blank.
    """
    body = _skip_title(head)
    if not body:
        return None
    first_row, first_cells = body[0]
    width = max(_measure_width(cells) for _, cells in body)
    if not options.header:
        return Layout(first_row, None, width)
    if len(body) > 1 and _is_range_header(first_cells):
        return Layout(body[1][0], None, width, WEAK_SCORE)

    ranks = [
        (min(score_header(cells, options), CERTAIN_SCORE), _measure_width(cells))
        for _, cells in head[:HEADER_SEARCH_ROW_COUNT]
    ]
    header_index = ranks.index(max(ranks))
    header_row, header = head[header_index]
    score = score_header(header, options)
    if score < CERTAIN_SCORE:
        if _is_first_row_example([cells for _, cells in body], width, options):
            return Layout(first_row, None, width, WEAK_SCORE)
        # One standard name could be a text or a label, so the rows above it must be a title.
        widths = [row_width for _, row_width in ranks[:header_index]]
        if not score or (widths and widths[-1] and max(widths) >= _measure_width(header)):
            header_row, header, score = first_row, first_cells, 0
    names = tuple("" if name is None else str(name).strip() for name in header)
    return Layout(header_row, names, len(names), score)


def check_total_row(last_text: str, labels: Sequence[object], location: str) -> None:
    """Check that the last example is not a spreadsheet's total row.

    Args:
        last_text: The last example's text, or the first part of it.
        labels: The labels of all examples.
        location: The last example's source and row number, for the error message.

    Raises:
        InputError: If the text is a word such as "Total" and no other row has its label.
    """
    if normalize_name(last_text).rstrip(":") in _TOTAL_ROW_NAMES and labels.count(labels[-1]) == 1:
        remedy = "Delete it or, if it is an example, move it up."
        raise InputError(f"{location} looks like a spreadsheet's total. {remedy}")


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _measure_width(cells: Sequence[object]) -> int:
    """Count the cells, excluding trailing blank ones."""
    return next((end for end in range(len(cells), 0, -1) if not _is_blank(cells[end - 1])), 0)


def _skip_title(head: Sequence[Record]) -> list[Record]:
    """Drop the blank rows, and any narrower leading rows that precede a blank row."""
    widths = [_measure_width(cells) for _, cells in head]
    counts = Counter(filter(None, widths))
    modal_width = max(counts, key=lambda width: (counts[width], width), default=0)
    start = 0
    for index, width in enumerate(widths[:HEADER_SEARCH_ROW_COUNT]):
        if width >= modal_width:
            break
        if not width:
            start = index
    return [record for record, width in zip(head[start:], widths[start:], strict=True) if width]


def _is_range_header(cells: Sequence[object]) -> bool:
    """Detect the header 0, 1, ... that pandas writes for a frame without column names."""
    names = [str(cell) for cell in cells if not _is_blank(cell)]
    return len(names) > 1 and names == list(map(str, range(len(names))))


def _is_first_row_example(rows: list[Sequence[object]], width: int, options: ReadOptions) -> bool:
    """Test whether a label column includes the first row, and that row names no other column."""
    first_cells = rows[0]
    other_rows = [cells for cells in rows[1:] if cells != first_cells]
    columns = _transpose_rows([first_cells, *other_rows], width if width > 1 else 0)
    for index, values in enumerate(columns):
        other_cells = [*first_cells[:index], *first_cells[index + 1 :]]
        if is_label_column(values) and not score_header(other_cells, options):
            label, *other_labels = map(parse_label, values)
            is_class_index = isinstance(label, int) and label < _MAX_CLASS_COUNT
            # In `body,spam`, the label column is named after one of its classes.
            is_repeated = label in other_labels and not any(map(_is_named_text_column, columns))
            if label is not None and (is_repeated or is_class_index):
                return True
    return False


def _is_named_text_column(column: Sequence[object]) -> bool:
    """Test whether a column is one identifier followed by sentences."""
    name, *texts = map(str, column)
    sentence_count = sum(" " in text for text in texts)
    return name.isidentifier() and sentence_count > _MIN_SENTENCE_FRACTION * len(texts)


def _transpose_rows(rows: Sequence[Sequence[object]], width: int) -> list[list[object]]:
    return [[row[index] if index < len(row) else None for row in rows] for index in range(width)]


def build_table(
    source: str,
    layout: Layout | None,
    records: Iterable[Record],
    delimiter: str | None = None,
    sample_size: int = SAMPLE_ROW_COUNT,
) -> Table:
    """Convert a grid of cells to a table.

    Args:
        source: A description of the origin, for messages.
        layout: The result of `detect_layout`.
        records: The grid's rows, consumed lazily.
        delimiter: The delimiter of a text file, whose rows must have equal lengths. If None,
            short rows are padded.
        sample_size: The number of rows to read in advance if there is no header.

    Returns:
        The table. Its iterator raises `InputError` at a delimited row of the wrong length.
    """
    if layout is None:
        return Table(source, (), ())
    body = (row for row in records if row[0] >= layout.first_row and _measure_width(row[1]))
    if layout.header is not None:
        next(body, None)
        rows = _iterate_rows(source, layout.header, body, delimiter, has_header=True)
        return Table(source, layout.header, rows, has_uncertain_header=layout.score < CERTAIN_SCORE)

    head = list(islice(body, sample_size))
    width = layout.width
    if delimiter:
        width = min(width, Counter(len(cells) for _, cells in head).most_common(1)[0][0])
    names = tuple(str(index + 1) for index in range(width))
    samples = dict(zip(names, _transpose_rows([cells for _, cells in head], width), strict=True))
    rows = _iterate_rows(source, names, chain(head, body), delimiter, has_header=False)
    return Table(source, names, rows, samples)


def _iterate_rows(
    source: str,
    columns: tuple[str, ...],
    records: Iterable[Record],
    delimiter: str | None,
    has_header: bool,
) -> Iterator[Row]:
    min_width = _measure_width(columns)
    keys = list(map(normalize_name, columns)) if has_header and min_width > 1 else None
    for row_number, cells in records:
        if delimiter and (len(cells) < min_width or _measure_width(cells) > len(columns)):
            raise InputError(
                f"{source}, row {row_number}: {len(cells)} fields where "
                f"{'the header has' if has_header else 'most rows have'} {len(columns)}. "
                f"Add the missing fields, or quote a text that contains {delimiter!r}."
            )
        # Concatenated files repeat their header.
        if keys and normalize_name(cells[0]) == keys[0] and [*map(normalize_name, cells)] == keys:
            continue
        yield row_number, dict(zip(columns, chain(cells, [""] * len(columns)), strict=False))
