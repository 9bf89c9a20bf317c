"""Multi-label data as two classes: an example is positive if it has a selected label."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Number

from textattack_defenses.data.columns import TextColumns
from textattack_defenses.data.examples import Example, Examples
from textattack_defenses.data.labels import (
    Label,
    LabelMap,
    build_label_mapper,
    is_unlabelled,
    normalize_label,
    parse_label,
)
from textattack_defenses.data.readers import column_detection
from textattack_defenses.data.tables import Table, describe_cell
from textattack_defenses.errors import InputError

#: One label as a name or an index, several as a list or a comma-separated string, or "any".
type PositiveLabel = str | int | Sequence[str | int]

CLASS_NAMES = ("negative", "positive")
#: The key of a row's computed class. The NUL prevents a collision with a real column.
CLASS_COLUMN = "\0class"

_SEPARATOR = re.compile(r"[|,]")
_UNLABELLED = -1
_INDICATOR_VALUES = {"0": 0, "false": 0, "1": 1, "true": 1}


def resolve_labels(
    positive_label: PositiveLabel,
    label_names: Sequence[str] | None,
    parameter: str = "positive_label",
) -> tuple[str, ...]:
    """Convert a selection of labels to their names.

    Args:
        positive_label: The selection. A name in any case takes precedence over an index or "any".
        label_names: All labels in column order, or `None` to accept any name.
        parameter: The parameter's name, for error messages.

    Returns:
        The distinct names, in the order and spelling of `label_names`.

    Raises:
        InputError: If the selection is empty or has an unknown label, or if it is "any" and
            `label_names` is `None`.
    """
    names = {normalize_label(name): name for name in label_names or ()}
    requested: Iterable[object] = [positive_label]
    if isinstance(positive_label, list | tuple | set | frozenset):
        requested = positive_label
    elif isinstance(positive_label, str) and normalize_label(positive_label) not in names:
        requested = positive_label.split(",")
    labels = [label for label in map(parse_label, requested) if label is not None]
    if not labels:
        raise InputError(f"`{parameter}` must select at least one label, not {positive_label!r}.")
    if list(map(normalize_label, labels)) == ["any"] and "any" not in names:
        if not label_names:
            raise InputError(f'`{parameter}` is "any", which needs `label_names`.')
        return tuple(label_names)
    if not label_names:
        return tuple(dict.fromkeys(map(str, labels)))
    names = {str(index): name for index, name in enumerate(label_names)} | names
    for label in labels:
        if normalize_label(label) not in names:
            hint = " Name them with `label_names`." * all(map(str.isdigit, label_names))
            raise InputError(
                f"`{parameter}` has {label!r}, but the labels are {', '.join(label_names)}.{hint}"
            )
    selected = {names[normalize_label(label)] for label in labels}
    return tuple(name for name in label_names if name in selected)


def classify_rows(
    table: Table,
    text_columns: TextColumns,
    label_name: str | None,
    selected: Sequence[str],
    label_names: Sequence[str],
    label_map: LabelMap | None,
) -> Table:
    """Add `CLASS_COLUMN` to a multi-label table.

    Args:
        table: The table.
        text_columns: The columns of the text.
        label_name: The column of joined labels. By default 0/1 columns take precedence.
        selected: The selected labels.
        label_names: All known labels.
        label_map: The new label for each joined label.

    Returns:
        The table, with 1, 0 or -1 (unlabelled) in the new column.

    Raises:
        InputError: If the table has neither layout, or a cell is invalid.
    """
    rows = list(table.rows)
    located_rows = ((row, f"{table.source}, row {number}") for number, row in rows)
    has_indicators = table.column_samples is None and not label_name
    indicators = list(filter(None, map(table.find_column, selected))) if has_indicators else []
    if len(indicators) == len(selected):
        classes = [
            _classify_by_indicators(row, indicators, location) for row, location in located_rows
        ]
    else:
        try:
            column = column_detection.find_label_column(table, label_name, text_columns)
        except InputError as error:
            missing = ", ".join(name for name in selected if not table.find_column(name))
            hint = "" if label_name else f" Or add a 0/1 column for each of: {missing}."
            raise InputError(f"{error}{hint}") from None
        names = dict(enumerate(table.class_names.get(column, ())))
        label_lists = [
            [names.get(x, x) if isinstance(x, int) else x for x in labels]
            for labels in (
                _split_labels(row.get(column), location) for row, location in located_rows
            )
        ]
        classes = _classify_label_lists(
            label_lists, selected, label_names, label_map or {}, table.source
        )
    pairs = zip(rows, classes, strict=True)
    return replace(table, rows=((n, {**row, CLASS_COLUMN: label}) for (n, row), label in pairs))


def _classify_by_indicators(
    row: Mapping[str, object], columns: Sequence[str], location: str
) -> int:
    """Compute a row's class from its 0/1 columns. An empty or absent cell is 0.

    Args:
        row: The cells by column name.
        columns: The columns of the selected labels.
        location: The source and row number, for error messages.

    Returns:
        1 if a cell is 1, or else -1 (unlabelled) if a cell is -1, or else 0.

    Raises:
        InputError: If a cell has another value.
    """
    values = set()
    for column in columns:
        cell = row.get(column)
        is_scalar = isinstance(cell, str | Number | None) or getattr(cell, "ndim", None) == 0
        label = (parse_label(cell) or 0) if is_scalar else ""
        value = _UNLABELLED if is_unlabelled(label) else _INDICATOR_VALUES.get(str(label).lower())
        if value is None:
            raise InputError(
                f'{location}, column "{column}": expected 0 or 1, not {describe_cell(cell)}. Fix '
                "the row, or pass `label_column` to read a column of joined labels."
            )
        values.add(value)
    return 1 if 1 in values else min(values)


def _split_labels(cell: object, location: str) -> list[Label]:
    """Parse a cell that has any number of labels.

    Args:
        cell: A list of labels, or a string that joins them with bars or commas.
        location: The source and row number, for error messages.

    Returns:
        The labels. An empty cell has none.

    Raises:
        InputError: If an element is not a name or a number.
    """
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    parts: list[object] = [cell]
    if isinstance(cell, str):
        # A data frame writes a list to CSV as "['a', 'b']".
        is_list = cell.startswith("[") and cell.endswith("]")
        parts = [part.strip(" '\"") for part in _SEPARATOR.split(cell[1:-1] if is_list else cell)]
    elif isinstance(cell, list | tuple | set | frozenset):
        parts = list(cell)
    if not all(isinstance(part, str | Number | None) for part in parts):
        raise InputError(
            f"{location}: labels must be names or numbers, not {describe_cell(cell)}. Fix the row, "
            "or pass another `label_column`."
        )
    return [label for label in map(parse_label, parts) if label is not None]


def _classify_label_lists(
    label_lists: Sequence[Sequence[Label]],
    selected: Sequence[str],
    label_names: Collection[str],
    label_map: LabelMap,
    source: str,
) -> list[int]:
    """Compute the class of each example from its labels.

    Data that has only 0 and 1, or only "negative" and "positive", already has the two classes.

    Args:
        label_lists: The labels of each example.
        selected: The selected labels.
        label_names: All known labels.
        label_map: The new label for each old label, applied first.
        source: A description of the origin, for error messages.

    Returns:
        For each example 1, 0, or -1 if it is marked as unlabelled.

    Raises:
        InputError: If the data has several labels, and none of them is known.
    """
    map_label = build_label_mapper(label_map)
    mapped = [list(map(map_label, labels)) for labels in label_lists]
    key_sets = [{normalize_label(x) for x in labels if not is_unlabelled(x)} for labels in mapped]
    observed_keys = set[str]().union(*key_sets)
    positive_keys = set(map(normalize_label, selected))
    if observed_keys.isdisjoint(map(normalize_label, [*selected, *label_names])):
        is_binary = observed_keys <= {"0", "1"} or observed_keys <= set(CLASS_NAMES)
        if is_binary and all(len(labels) <= 1 for labels in mapped):
            positive_keys = {"1", CLASS_NAMES[1]}
        elif len(observed_keys) > 1 or is_binary:
            raise InputError(
                f"`positive_label` selects {', '.join(selected)}, but the labels of {source} are "
                f"{', '.join(sorted(observed_keys)[:12])}. Pass `label_map` or `label_column`."
            )
    return [
        _UNLABELLED if labels and not keys else int(not keys.isdisjoint(positive_keys))
        for labels, keys in zip(mapped, key_sets, strict=True)
    ]


def binarize_examples(
    examples: Examples, selected: Sequence[str], label_names: Collection[str]
) -> Examples:
    """Convert examples that were loaded without `positive_label` to the two classes.

    Args:
        examples: Examples whose class names are joined labels.
        selected: The selected labels.
        label_names: All known labels.

    Returns:
        The examples with `CLASS_NAMES`. Those that already have them are returned unchanged.

    Raises:
        InputError: If rows were dropped as unlabelled, or no label is known.
    """
    names, source = examples.label_names, examples.source
    if names == CLASS_NAMES:
        return examples
    if names and examples.unlabelled_count:
        raise InputError(
            f"{examples.unlabelled_count} rows of {source} were dropped as unlabelled, but in "
            "multi-label data an empty cell is a negative. Pass `positive_label` to "
            "`load_examples`."
        )
    label_lists = [_split_labels(names[x] if names else x, source) for x in examples.labels]
    classes = _classify_label_lists(label_lists, selected, label_names, {}, source)
    items = tuple(map(Example, examples.texts, classes, strict=True))
    return replace(examples, items=items, label_names=CLASS_NAMES)
