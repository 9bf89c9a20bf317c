"""JSON Lines, and JSON documents in the common shapes and in every pandas orientation."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from textattack_defenses import limits
from textattack_defenses.data.readers.layout import Layout, build_table, detect_layout
from textattack_defenses.data.tables import SAMPLE_ROW_COUNT, ReadOptions, Table, normalize_name
from textattack_defenses.errors import InputError
from textattack_defenses.text.files import TextFile, is_pipe

_MAX_FIRST_LINE_LENGTH = 2**20
_FORMAT_HINT = " If the file is one list of rows, pass `file_format='json'`."


def is_json_object(line: str) -> bool:
    """Test whether a line is a complete JSON object.

    Args:
        line: The line.

    Returns:
        True if it parses to a dictionary.
    """
    try:
        return isinstance(json.loads(line), dict)
    except ValueError, RecursionError:
        return False


def is_json_lines(file: TextFile) -> bool:
    """Detect JSON Lines, which `datasets`, among others, writes with the extension `.json`.

    Args:
        file: The file.

    Returns:
        True if the first line is a JSON object and more content follows.
    """
    first, _, rest = file.read(_MAX_FIRST_LINE_LENGTH).lstrip().replace("\r", "\n").partition("\n")
    return bool(rest.strip()) and is_json_object(first)


def read_json_lines(file: TextFile, lines: Iterator[str]) -> Table:
    """Read JSON Lines.

    Args:
        file: The file or pipe.
        lines: Its lines, from the first.

    Returns:
        The table, whose columns are the keys of the leading rows.

    Raises:
        InputError: If a line is not a JSON object or string. Later lines raise it during iteration.
    """
    values = (
        (row_number, _parse_json(line, f"{file}, row {row_number}", _FORMAT_HINT))
        for row_number, line in enumerate(lines, 1)
        if line.strip()
    )
    sample_size = 1 if is_pipe(file.path) else SAMPLE_ROW_COUNT
    return _read_objects(str(file), values, sample_size, _FORMAT_HINT)


def read_json(file: TextFile, options: ReadOptions) -> Table:
    """Read a JSON document.

    Args:
        file: The file.
        options: The read options, whose split selects among several lists of rows.

    Returns:
        The table.

    Raises:
        InputError: If the file is not valid JSON, or does not contain exactly one table.
    """
    content = file.read()
    document = _parse_json(content, str(file)) if content.strip() else []
    return _read_document(str(file), document, options)


def _parse_json(content: str, location: str, hint: str = "") -> object:
    try:
        return json.loads(content, object_pairs_hook=_build_unique_dict)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{location}: not valid JSON ({error}).{hint}") from error


def _build_unique_dict(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        duplicate_key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f'an object has the key "{duplicate_key[:40]}" twice')
    return members


def _read_objects(
    source: str, values: Iterable[tuple[int, object]], sample_size: int, hint: str = ""
) -> Table:
    def convert_to_row(row_number: int, value: object) -> dict[str, object]:
        if not isinstance(value, dict | str):
            raise InputError(f"{source}, row {row_number}: each row must be one JSON object.{hint}")
        return {"text": value} if isinstance(value, str) else value

    rows = ((row_number, convert_to_row(row_number, value)) for row_number, value in values)
    head = list(islice(rows, sample_size))
    columns = tuple(dict.fromkeys(name for _, row in head for name in row))
    return Table(source, columns, chain(head, rows))


def _read_document(source: str, document: object, options: ReadOptions) -> Table:
    if isinstance(document, list):
        limits.check_row_count(len(document), source)
        records = list(enumerate(document, 1))
        if _has_item_type(list, document):
            return build_table(source, detect_layout(records[:SAMPLE_ROW_COUNT], options), records)
        return _read_objects(source, records, SAMPLE_ROW_COUNT)
    if not isinstance(document, dict):
        raise InputError(f'{source} must contain a list, as in [{{"text": "...", "label": 1}}].')

    if isinstance(document.get("columns"), list) and _has_item_type(list, document.get("data")):
        header = tuple(map(str, document["columns"]))
        records = list(enumerate([header, *document["data"]]))
        return build_table(source, Layout(0, header, len(header)), records)
    keys = [key for key, value in document.items() if _has_item_type(dict, value)]
    keys = [key for key in keys if normalize_name(key) == options.split] or keys
    if len(keys) > 1:
        raise InputError(
            f"{source} contains several lists of rows: {', '.join(keys[:12])}. "
            "Save one of them in a separate file."
        )
    rows = document[keys[0]] if keys else _extract_rows(source, document)
    return _read_document(source, rows, options)


def _has_item_type(cls: type, value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, cls) for item in value)


def _extract_rows(source: str, document: dict[str, Any]) -> list[dict[str, object]]:
    """Extract the rows of an object that is keyed by column, keyed by row, or is the only row."""
    values = list(document.values())
    if all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) > 1:
            raise InputError(f"{source}: its lists differ in length. Give each a value per row.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return [document]
    keys = dict.fromkeys(key for value in values for key in value)
    if not all(map(str.isdigit, keys)):
        return values
    return [{name: cells[key] for name, cells in document.items() if key in cells} for key in keys]
