"""`load_examples`: labelled examples from files, datasets and Python objects."""

import os
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

from textattack_defenses.data import labels as labelling
from textattack_defenses.data import multi_label
from textattack_defenses.data.columns import TextColumns, extract_text
from textattack_defenses.data.examples import Example, Examples
from textattack_defenses.data.labels import Label, LabelMap
from textattack_defenses.data.multi_label import PositiveLabel
from textattack_defenses.data.presets import PRESETS, Preset
from textattack_defenses.data.readers import column_detection, hub
from textattack_defenses.data.readers.dispatch import read_table
from textattack_defenses.data.readers.layout import check_total_row
from textattack_defenses.data.tables import DEFAULT_ENCODING, ReadOptions, Row, Table, infer_format
from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.text.pairs import Text, get_parts, join_parts

#: What `load_examples` reads: a path, a name, a data frame, a dataset, or (text, label) tuples.
type ExampleSource = str | os.PathLike[str] | Iterable[object]

_PLACEHOLDER_NAME = re.compile(r"(label_)?\d+", re.IGNORECASE)

_MAX_LABEL_WORD_COUNT = 6


def load_examples(
    source: ExampleSource,
    *,
    text_column: str | int | Sequence[str | int] | None = None,
    label_column: str | int | None = None,
    label_map: LabelMap | None = None,
    split: str = "test",
    preset: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    file_format: str | None = None,
    header: bool = True,
    sheet: str | None = None,
    positive_label: PositiveLabel | None = None,
    label_names: Sequence[str] | None = None,
) -> Examples:
    """Load labelled examples.

    Args:
        source: A CSV, TSV, JSON, JSON Lines, Parquet, xlsx or label-then-text file, a preset's
            name, `"sample"`, a `datasets` name or object, a data frame, a TextAttack dataset, or
            (text, label) tuples.
        text_column: The text column, detected by default. Two columns form a pair, and
            `"title+body"` concatenates two. Without a header, columns are numbered from 1.
        label_column: The label column, detected by default.
        label_map: The new label for each old label, applied before any other conversion.
        split: The split to read from a source that has several.
        preset: The preset whose columns, cleaning and class names apply to a local copy.
        encoding: The encoding of a text file.
        file_format: The file's format, by default inferred from its name.
        header: False if the first row is an example, even if it resembles a header.
        sheet: The sheet of a workbook.
        positive_label: Reads multi-label data as "negative" and "positive": an example is positive
            if it has one of these labels. They are 0/1 columns, or are joined by bars or commas in
            the label column. An empty cell then means no label, and the row is kept.
        label_names: All labels of multi-label data, which `positive_label="any"` selects.

    Returns:
        The examples. Rows whose label is empty or -1 are dropped, and counted in
        `unlabelled_count`.

    Raises:
        InputError: If the source is missing, malformed, ambiguous or over a size limit.
    """
    selected: tuple[str, ...] = ()
    if positive_label is not None:
        selected = multi_label.resolve_labels(positive_label, label_names)
    elif label_names is not None:
        raise InputError("`label_names` needs `positive_label`.")
    if isinstance(source, Examples) and (selected or not label_map):
        if selected and label_map:
            raise InputError("Pass `label_map` and `positive_label` with the original source.")
        if selected:
            return multi_label.binarize_examples(source, selected, label_names or ())
        return source
    requested = [text_column] if isinstance(text_column, str | int) else text_column or ()
    text_names = list(map(str, requested))
    label_name = None if label_column is None else str(label_column)
    if isinstance(source, str) and source in PRESETS:
        preset, source = source, PRESETS[source].hub_name or ""
        if not source:
            raise InputError(f"{preset} is on Kaggle. Pass its CSV file, with `preset={preset!r}`.")

    config = None
    header_names = [*text_names, *filter(None, [label_name])]
    header_names += [name for name in selected if not name.isdigit()]
    if preset:
        check_choice("preset", preset, PRESETS)
        config = PRESETS[preset]
        header_names += [*config.text_columns, config.label_column]
        header_names += [name for name in chain(*config.original_columns) if not name.isdigit()]
    options = ReadOptions(encoding, file_format, header, sheet, split, tuple(header_names))
    table = open_source(source, options)

    original = config and column_detection.find_original_columns(table, config.original_columns)
    if original:
        text_names, label_name = text_names or ["+".join(original[1:3])], label_name or original[0]
    elif config and not text_names and all(map(table.find_column, config.text_columns)):
        text_names = ["+".join(config.text_columns)]
        label_name = label_name or table.find_column(config.label_column)
    columns = column_detection.find_text_columns(table, text_names, label_name)
    if selected:
        table = multi_label.classify_rows(
            table, columns, label_name, selected, label_names or (), label_map
        )
        examples = _read_rows(
            table, columns, multi_label.CLASS_COLUMN, multi_label.CLASS_NAMES, {}, ()
        )
        return _apply_preset(examples, config) if config else examples
    label_name = column_detection.find_label_column(table, label_name, columns)

    class_names = table.class_names.get(label_name) or getattr(source, "label_names", None)
    preset_names = config.label_names if config else ()
    if class_names and len(class_names) == len(preset_names):
        class_names = _resolve_placeholder_names(class_names, preset_names)
    examples = _read_rows(table, columns, label_name, class_names, label_map or {}, preset_names)
    if original and not (label_map or examples.label_names) and 0 not in examples.labels:
        items = tuple(Example(text, label - 1) for text, label in examples)
        examples = replace(examples, items=items)
    return _apply_preset(examples, config) if config else examples


def load_clean_examples(source: ExampleSource) -> Examples:
    """Load the data of `Defense.fit`, in which only a pair requires a label.

    Args:
        source: Any source of `load_examples`, or plain texts in a list, an array or a series.

    Returns:
        The examples. Plain texts get the label 0.

    Raises:
        InputError: If the data cannot be read, or appears to be pairs without labels.
    """
    is_flat = isinstance(source, list | tuple) or getattr(source, "ndim", None) == 1
    items = cast("Iterable[object]", source)
    if is_flat and all(isinstance(item, str) for item in items):
        source = [Example(str(text), 0) for text in items]
    examples = load_examples(source, split="train")
    label_names = examples.label_names or ()
    if is_flat and any(len(name.split()) > _MAX_LABEL_WORD_COUNT for name in label_names):
        raise InputError("The labels look like texts. Pass each pair as ((first, second), label).")
    return examples


def stream_texts(path: Path, options: ReadOptions) -> Iterator[tuple[int, Text]]:
    """Read the texts of a file or a pipe incrementally. No label column is required.

    Args:
        path: The file or pipe, or "-" for standard input.
        options: The read options, whose column names select the text columns.

    Yields:
        Each row's number and text, as soon as the row is available.

    Raises:
        InputError: If the input is missing or ambiguous, or a row is malformed.
    """
    table = read_table(path, replace(options, streamed=True))
    columns = column_detection.find_text_columns(table, options.column_names)
    for row_number, row in table.rows:
        yield row_number, extract_text(row, columns, f"{table.source}, row {row_number}")


def _resolve_placeholder_names(names: Sequence[str], preset_names: Sequence[str]) -> Sequence[str]:
    """Replace names such as `LABEL_0` or `1` with the preset's, in numerical order."""
    if not all(_PLACEHOLDER_NAME.fullmatch(str(name)) for name in names):
        return names
    ordered = sorted(names, key=lambda name: int(str(name).rpartition("_")[2]))
    return [preset_names[ordered.index(name)] for name in names]


def open_source(source: Any, options: ReadOptions) -> Table:
    """Open an `ExampleSource` with all its columns.

    Args:
        source: Any input of `load_examples`.
        options: How to read a file.

    Returns:
        The table.
    """
    split = options.split or "test"
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if name == "sample":
            # Film review sentences that a language model wrote and labelled for the quick start.
            check_choice("the sample's split", split, ("train", "test"))
            table = read_table(Path(__file__).with_name(f"sample_{split}.csv"), ReadOptions())
            return replace(table, source="the model-written sample reviews")
        path = Path(name)
        is_path = options.file_format or infer_format(path) or name.startswith((".", "/"))
        if path.is_file() or (is_path and not Path(name.partition(":")[0]).is_dir()):
            return read_table(path, options)
        return hub.read_dataset(hub.fetch_dataset(name, split), name)
    if hasattr(source, "column_names"):
        return hub.read_dataset(hub.select_split(source, split), "the data set")
    if hasattr(source, "to_records"):
        source = source.rename(columns=str).to_dict("records")
    elif hasattr(source, "input_columns"):
        source = [source[index] for index in range(len(source))]
    rows = [_convert_to_row(row_number, item) for row_number, item in enumerate(source, 1)]
    return Table("the examples", tuple(rows[0][1]) if rows else ("text", "label"), rows)


def _convert_to_row(row_number: int, item: object) -> Row:
    if isinstance(item, Mapping):
        return row_number, item
    if not (isinstance(item, tuple | list) and len(item) == 2):
        raise InputError(f"Example {row_number} is {reprlib.repr(item)}, not (text, label).")
    text, label = item
    parts = tuple(text.values()) if isinstance(text, Mapping) else text
    return row_number, {"text": parts, "label": label}


def _read_rows(
    table: Table,
    columns: TextColumns,
    label_column: str,
    class_names: Sequence[str] | None,
    label_map: LabelMap,
    preset_names: tuple[str, ...],
) -> Examples:
    map_label = labelling.build_label_mapper(label_map)
    texts: list[Text] = []
    labels: list[Label] = []
    row_numbers = []
    unlabelled_counts: Counter[Label | None] = Counter()
    for row_number, row in table.rows:
        location = f"{table.source}, row {row_number}"
        label = labelling.extract_label(row, label_column, location)
        # `label_map` may refer to a dataset's class by its name as well as by its index.
        if class_names and isinstance(label, int) and 0 <= label < len(class_names):
            name = class_names[label]
            if map_label(label) == label and (preset_names or map_label(name) != name):
                label = name
        if preset_names and isinstance(label, str) and not labelling.is_unlabelled(label):
            label = labelling.match_preset_name(label, preset_names, label_map, location)
        label = map_label(label)
        if label is None or labelling.is_unlabelled(label):
            unlabelled_counts[label] += 1
            continue
        texts.append(extract_text(row, columns, location))
        if len(get_parts(texts[-1])) != len(get_parts(texts[0])):
            raise InputError(f"{location}: single texts and pairs cannot be mixed.")
        labels.append(label)
        row_numbers.append(row_number)

    if not texts:
        raise InputError(f"{table.source} contains no labelled examples.")
    if len(texts) > 1 and not any(part for text in texts for part in get_parts(text)):
        raise InputError(f'{table.source}: "{columns[0][0]}" is empty. Pass another `text_column`.')
    if unlabelled_counts[-1] and set(labels) == {1} and not (class_names or label_map):
        raise InputError(
            f"{table.source}: the labels are -1 and 1, and -1 usually marks an unlabelled row. "
            "Pass `label_map={-1: 0}` if it is a class, or `label_map={-1: -1}` to drop those rows."
        )
    check_total_row(get_parts(texts[-1])[0], labels, f"{table.source}, row {row_numbers[-1]}")
    class_indices, label_names = labelling.encode_labels(
        labels, lambda index: f"{table.source}, row {row_numbers[index]}", preset_names
    )
    return Examples(
        tuple(map(Example, texts, class_indices, strict=False)),
        label_names or (tuple(class_names) if class_names and not label_map else None),
        table.source,
        _get_part_names(table, columns, len(get_parts(texts[0]))),
        tuple(row_numbers),
        unlabelled_counts.total(),
    )


def _get_part_names(table: Table, columns: TextColumns, part_count: int) -> tuple[str, ...]:
    """Name the parts of a text for TextAttack: by their columns, if each has exactly one."""
    names = tuple(chain(*columns))
    if table.column_samples is None and len(set(names)) == len(columns) == part_count:
        return names
    return ("text",) if part_count == 1 else tuple(f"text{i + 1}" for i in range(part_count))


def _apply_preset(examples: Examples, preset: Preset) -> Examples:
    texts = (join_parts(list(map(preset.clean_text, get_parts(text)))) for text in examples.texts)
    items = tuple(map(Example, texts, examples.labels, strict=True))
    has_preset_classes = set(examples.labels) <= set(range(len(preset.label_names)))
    label_names = examples.label_names or (preset.label_names if has_preset_classes else None)
    return replace(examples, items=items, label_names=label_names)
