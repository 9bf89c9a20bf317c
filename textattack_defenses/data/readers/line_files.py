"""`.txt` files and pipes: one text per line, a label and a text per line, or a table."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from textattack_defenses.data.labels import parse_label
from textattack_defenses.data.readers.column_detection import is_label_column
from textattack_defenses.data.readers.delimited import read_delimited_table, score_header_line
from textattack_defenses.data.readers.json_files import is_json_object, read_json_lines
from textattack_defenses.data.readers.layout import CERTAIN_SCORE, HEADER_SEARCH_ROW_COUNT
from textattack_defenses.data.tables import SAMPLE_ROW_COUNT, ReadOptions, Row, Table
from textattack_defenses.errors import InputError
from textattack_defenses.text.files import TextFile, is_pipe

_FASTTEXT_PREFIX = "__label__"
_CLASS_NAME = re.compile(r"\w[\w/-]*")
_QUOTED_TEXT = re.compile(r'"((?:[^"]++|"")*+)"')
# Among the first words of ordinary sentences, far more than this fraction occur only once.
_MAX_SINGLETON_FRACTION = 0.05


def read_txt(file: TextFile, options: ReadOptions) -> Table:
    """Detect the format of a `.txt` file or a pipe, and read it.

    Args:
        file: The file or pipe.
        options: The read options. Only a stream can have one unlabelled text per line.

    Returns:
        The table.

    Raises:
        InputError: If the format is ambiguous, or no labels are detected.
    """
    lines = file.iterate_lines()
    if options.streamed and options.file_format:
        return _read_plain_lines(file, lines)
    head = list(islice(lines, 1 if options.streamed else SAMPLE_ROW_COUNT))
    lines = chain(head, lines)
    sample = [line for line in head if line.strip()]
    if sample and is_json_object(sample[0]):
        return read_json_lines(file, lines)
    scores = (score_header_line(line, options) for line in sample[:HEADER_SEARCH_ROW_COUNT])
    score = max(scores, default=0)
    has_tabs = 2 * sum("\t" in line.strip() for line in sample) > len(sample)
    has_requested_columns = any(options.streamed or name.isdigit() for name in options.column_names)
    is_table = score >= CERTAIN_SCORE or has_requested_columns
    if options.streamed and not is_table:
        if score:
            raise InputError(
                f"{file}: the first line, {sample[0].strip()[:60]!r}, could be a header. Pass "
                "`file_format='csv'` if it is, or `file_format='txt'` if each line is a text."
            )
        return _read_plain_lines(file, lines)
    is_fasttext = bool(sample) and sample[0].startswith(_FASTTEXT_PREFIX)
    if is_fasttext or (not is_table and not has_tabs and _has_leading_labels(sample)):
        return read_labelled_lines(file, lines)
    table = read_delimited_table(file, lines, options, "\t" if has_tabs else ",")
    if table.columns and table.column_samples is None and not (is_table or has_tabs or score):
        raise InputError(
            f"{file}: no labels were found. If each line is a label and then a text, pass "
            "`file_format='label-text'`. If it is a table, pass `file_format='csv'`."
        )
    return table


def read_labelled_lines(file: TextFile, lines: Iterator[str]) -> Table:
    """Read lines such as `1 a fine film`, or fastText's `__label__good a fine film`.

    Args:
        file: The file or pipe.
        lines: Its lines, from the first.

    Returns:
        The table. Its iterator raises `InputError` at a line with several fastText labels.
    """
    return Table(str(file), ("label", "text"), _iterate_labelled_rows(file, lines))


def _read_plain_lines(file: TextFile, lines: Iterator[str]) -> Table:
    rows = enumerate(({"text": line.rstrip("\r\n")} for line in lines), 1)
    return Table(str(file), ("text",), rows)


def _split_label(line: str) -> tuple[str, str]:
    label, *text = line.strip().split(maxsplit=1)
    return label, "".join(text)


def _has_leading_labels(lines: Sequence[str]) -> bool:
    words = [_split_label(line)[0] for line in lines]
    if not is_label_column(words):
        return False
    if all(isinstance(parse_label(word), int) for word in words):
        return True
    counts = Counter(map(str.casefold, words))
    singleton_count = sum(count == 1 for count in counts.values())
    are_names = len(counts) > 1 and all(map(_CLASS_NAME.fullmatch, counts))
    return are_names and singleton_count <= _MAX_SINGLETON_FRACTION * len(words)


def _iterate_labelled_rows(file: TextFile, lines: Iterator[str]) -> Iterator[Row]:
    rows = ((number, *_split_label(line)) for number, line in enumerate(lines, 1) if line.strip())
    head = list(islice(rows, 1 if is_pipe(file.path) else SAMPLE_ROW_COUNT))
    # In a file that was converted from CSV, every text that required quoting is still quoted.
    texts = [text for *_, text in head if "," in text or '"' in text]
    is_quoted = any("," in text for text in texts) and all(map(_QUOTED_TEXT.fullmatch, texts))
    for row_number, label, text in chain(head, rows):
        if text.startswith(_FASTTEXT_PREFIX):
            raise InputError(f"{file}, row {row_number} has several labels. Keep one on each line.")
        if is_quoted and (match := _QUOTED_TEXT.fullmatch(text)):
            text = match[1].replace('""', '"')
        yield row_number, {"label": label.removeprefix(_FASTTEXT_PREFIX), "text": text}
