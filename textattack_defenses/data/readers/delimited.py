"""Delimited text: cells separated by commas, tabs, semicolons or vertical bars."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter

from textattack_defenses import limits
from textattack_defenses.data.readers import layout as layouts
from textattack_defenses.data.readers.escaped_cells import unescape_table
from textattack_defenses.data.tables import SAMPLE_ROW_COUNT, ReadOptions, Table
from textattack_defenses.errors import InputError
from textattack_defenses.text.files import TextFile, is_pipe

_DELIMITERS = ",\t;|"

type _Record = tuple[int, list[str]]


class _QuotingError(InputError):
    """The `csv` module rejected a row."""


@dataclass(frozen=True)
class _CsvParser:
    """The `csv` module with one dialect. A record has the number of its first line."""

    delimiter: str
    skip_spaces: bool = True
    source: str = ""

    def parse(
        self, lines: Iterable[str], start: int, *, quoted: bool = True, strict: bool = True
    ) -> Iterator[_Record]:
        """Parse lines that are numbered from `start`, or raise `_QuotingError`."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_LENGTH))
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.skip_spaces,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            strict=strict,
        )
        row_number = start
        try:
            for cells in reader:
                yield row_number, cells
                row_number = start + reader.line_num
        except csv.Error as error:
            location = f"{self.source}, row {row_number}"
            raise _QuotingError(f"{location}: {error}. Check the row's quotation marks.") from error

    def parse_leniently(self, lines: Iterable[str]) -> Iterator[_Record]:
        """Parse up to the first error, because the delimiter may be the wrong one."""
        with suppress(_QuotingError):
            yield from self.parse(lines, 1, strict=False)

    def parse_each_line(self, lines: Iterable[str], start: int) -> Iterator[_Record]:
        """Detect quoting per line, because a pipe cannot be scanned in advance."""
        for row_number, line in enumerate(lines, start):
            try:
                yield from self.parse([line], row_number)
            except _QuotingError:
                yield from self.parse([line], row_number, quoted=False)


def score_header_line(line: str, options: ReadOptions) -> int:
    """Score how much a line resembles a header.

    Args:
        line: The unparsed line.
        options: The read options.

    Returns:
        The maximum of `score_header` over the supported delimiters.
    """
    records = chain(*(_CsvParser(delimiter).parse_leniently([line]) for delimiter in _DELIMITERS))
    return max(layouts.score_header(cells, options) for _, cells in records)


def read_delimited_table(
    file: TextFile, lines: Iterator[str], options: ReadOptions, default_delimiter: str
) -> Table:
    """Read delimited text, detecting its delimiter, quoting and header.

    Args:
        file: The file or pipe.
        lines: Its lines, from the first.
        options: The read options.
        default_delimiter: The expected delimiter, which breaks ties.

    Returns:
        The table. It has no columns if the file is blank.

    Raises:
        InputError: If the file contains NUL bytes. Malformed rows raise it during iteration.
    """
    is_piped = is_pipe(file.path)
    head = _read_until_header(lines, options) if is_piped else list(islice(lines, SAMPLE_ROW_COUNT))
    if any("\0" in line for line in head[:2]):
        raise InputError(f"{file} contains NUL bytes. If it is UTF-16, pass `encoding='utf-16'`.")
    delimiter, layout = _detect_delimiter(head, options, default_delimiter)
    if layout is None:
        return Table(str(file), (), ())

    start = layout.first_row
    _, cells = next(_CsvParser(delimiter, skip_spaces=False).parse_leniently([head[start - 1]]))
    is_padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    parser = _CsvParser(delimiter, is_padded, str(file))
    body = islice(chain(head, lines), start - 1, None)
    if delimiter == "\t" and is_piped:
        records = parser.parse_each_line(body, start)
    else:
        is_quoted = delimiter != "\t" or _is_quoted_tsv(file, parser, start)
        records = parser.parse(body, start, quoted=is_quoted)
    sample_size = 1 if is_piped else SAMPLE_ROW_COUNT
    return unescape_table(layouts.build_table(str(file), layout, records, delimiter, sample_size))


def _read_until_header(lines: Iterator[str], options: ReadOptions) -> list[str]:
    """Read no more lines from a pipe than necessary, because the next read may block."""
    head = []
    for line in islice(lines, layouts.HEADER_SEARCH_ROW_COUNT):
        head.append(line)
        if line.strip() and (not options.header or score_header_line(line, options)):
            break
    return head


def _detect_delimiter(
    head: Sequence[str], options: ReadOptions, default_delimiter: str
) -> tuple[str, layouts.Layout | None]:
    candidates = []
    for delimiter in _DELIMITERS:
        records = list(_CsvParser(delimiter).parse_leniently(head))
        if len(head) == SAMPLE_ROW_COUNT:
            # The last record may be truncated in the middle of a cell.
            records = records[:-1] or records
        if layout := layouts.detect_layout(records, options):
            widths = Counter(len(cells) for _, cells in records if any(cells))
            width, count = widths.most_common(1)[0]
            # A delimiter that most rows lack, or contain in unequal numbers, is part of the texts.
            consistency = count / widths.total() if width > 1 and 2 * count > widths.total() else 0
            tiebreak = layout.width if layout.header is not None and layout.score else consistency
            rank = (layout.score, tiebreak, delimiter == default_delimiter)
            candidates.append((rank, delimiter, layout))
    if not candidates:
        return default_delimiter, None
    return max(candidates, key=itemgetter(0))[1:]


def _is_quoted_tsv(file: TextFile, parser: _CsvParser, start: int) -> bool:
    """Detect quoting, which spreadsheets use in TSV files and datasets such as GLUE do not."""
    records = parser.parse(islice(file.iterate_lines(), start - 1, None), start)
    cells = chain.from_iterable(cells for _, cells in records)
    try:
        return not any("\t" in cell and ("\n" in cell or "\r" in cell) for cell in cells)
    except _QuotingError:
        return False
