"""Excel workbooks."""

import zipfile
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl import Workbook, load_workbook
from openpyxl.utils.escape import unescape

from textattack_defenses import limits
from textattack_defenses.data import tables
from textattack_defenses.data.readers.layout import Layout, Record, build_table, detect_layout
from textattack_defenses.data.tables import ReadOptions, Table, UnreadableCell, normalize_name
from textattack_defenses.errors import InputError, check_choice, wrap_exceptions
from textattack_defenses.text.files import check_file

# Any other number format may display a number as 007, 10% or 1/2.
_PLAIN_NUMBER_FORMATS = ("General", "@", "0")


def read_workbook(path: Path, options: ReadOptions) -> Table:
    """Read one sheet of an xlsx workbook.

    Args:
        path: The file.
        options: The read options. Without a sheet name, the sheet is detected.

    Returns:
        The table. Formulas have their cached results.

    Raises:
        InputError: If the file is missing, corrupt or over a size limit, or the sheet is unknown
            or ambiguous.
    """
    # openpyxl loads all of a workbook's strings at once, so the limit also applies to a stream.
    check_file(path, limits.MAX_FILE_SIZE)
    with _wrap_read_errors(path), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.check_file_size(size, limits.MAX_FILE_SIZE, str(path), decompressed=True)
    with _open_workbook(path) as workbook:
        name, layout = _select_sheet(path, workbook, options)
        source = f'{path}, sheet "{name}"' if len(workbook.worksheets) > 1 else str(path)
    return build_table(source, layout, _read_sheet(path, name))


def _wrap_read_errors(path: Path) -> AbstractContextManager[None]:
    # openpyxl propagates whatever its zip and XML parsers raise.
    remedy = "Save it again as xlsx or CSV, with no password."
    return wrap_exceptions(f"{path} is not a valid xlsx workbook", remedy)


@contextmanager
def _open_workbook(path: Path, data_only: bool = False) -> Iterator[Workbook]:
    with _wrap_read_errors(path), path.open("rb") as stream:
        yield load_workbook(stream, read_only=True, data_only=data_only, keep_links=False)


def _select_sheet(path: Path, book: Workbook, options: ReadOptions) -> tuple[str, Layout | None]:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if options.sheet is not None:
        names = [name for name in sheets if normalize_name(name) == normalize_name(options.sheet)]
        check_choice(f"{path}: sheet", names[0] if names else options.sheet, sheets)
    else:
        names = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
        names = [name for name in names if normalize_name(name) == options.split] or names
    layouts = {}
    for name in names:
        with closing(_iterate_records(path, sheets[name])) as records:
            if layout := detect_layout(list(islice(records, tables.SAMPLE_ROW_COUNT)), options):
                layouts[name] = layout
    candidates = [name for name, layout in layouts.items() if layout.score] or list(layouts)
    if len(candidates) > 1:
        raise InputError(
            f"{path} has several sheets that could contain the examples: {', '.join(candidates)}. "
            "Select one with `sheet`."
        )
    return (candidates[0], layouts[candidates[0]]) if candidates else ("", None)


def _read_sheet(path: Path, name: str) -> Iterator[Record]:
    with _open_workbook(path) as workbook:
        yield from _iterate_records(path, workbook[name])


def _enumerate_rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    # Some programs write incorrect dimensions, at which openpyxl would stop reading.
    sheet.reset_dimensions()
    return enumerate(sheet.iter_rows(), 1)


def _iterate_cached_rows(path: Path, name: str) -> Generator[tuple[int, Any]]:
    with _open_workbook(path, data_only=True) as workbook:
        yield from _enumerate_rows(workbook[name])


def _iterate_records(path: Path, sheet: Any) -> Generator[Record]:
    """Yield a sheet's values. Only a formula causes a second open, for the cached results."""
    with closing(_iterate_cached_rows(path, sheet.title)) as cached_rows:
        for row_number, cells in _enumerate_rows(sheet):
            limits.check_row_count(row_number, str(path))
            cached_cells = cells
            if any(cell.data_type == "f" for cell in cells):
                cached_cells = next(row for number, row in cached_rows if number == row_number)
            yield row_number, list(map(_get_displayed_value, cells, cached_cells, strict=False))


def _get_displayed_value(cell: Any, cached_cell: Any) -> object:
    """Return the text that a cell displays. A date or a formatted number keeps its type."""
    value = cached_cell.value
    if cached_cell.data_type == "e":
        return UnreadableCell(f"the spreadsheet error {value}")
    if value is None:
        is_uncached = cell.data_type == "f" and cached_cell.data_type != "str"
        return UnreadableCell("a formula with no saved result") if is_uncached else ""
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and cached_cell.number_format in _PLAIN_NUMBER_FORMATS:
        return str(value)
    return value
