"""The scored examples, with the original text and the group of each."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypedDict, Unpack

from textattack_defenses.data.examples import Examples, normalize_text
from textattack_defenses.data.labels import LabelMap
from textattack_defenses.data.loading import ExampleSource, load_examples, open_source
from textattack_defenses.data.presets import PRESETS
from textattack_defenses.data.tables import DEFAULT_ENCODING, ReadOptions, Table
from textattack_defenses.errors import InputError
from textattack_defenses.text.files import is_pipe
from textattack_defenses.text.pairs import get_parts

_ORIGINAL_COLUMN_NAMES = ("clean_text", "original_text", "original")

type ColumnNames = str | int | Sequence[str | int]


class LoadOptions(TypedDict, total=False):
    """The keyword arguments of `load_examples` that `score` forwards."""

    text_column: ColumnNames | None
    label_column: str | int | None
    label_map: LabelMap | None
    preset: str | None
    encoding: str
    file_format: str | None
    header: bool
    sheet: str | None


@dataclass(frozen=True)
class ScoringData:
    """Parallel sequences, with one item per scored row.

    Args:
        examples: The texts to score, which in a paired file are the perturbed ones.
        originals: The unperturbed texts of a paired file.
        groups: The values of the `group_by` column.
    """

    examples: Examples
    originals: Examples | None = None
    groups: Sequence[str] | None = None

    @property
    def all_examples(self) -> Examples:
        """The examples, followed by their originals."""
        return Examples(tuple(chain(self.examples, self.originals or ())))

    def exclude_texts(self, others: Examples) -> ScoringData:
        """Remove the rows whose text or original occurs in `others`, ignoring case and spacing.

        Args:
            others: The examples whose texts to exclude.

        Returns:
            The remaining rows.
        """
        excluded = set(map(normalize_text, others.texts))
        rows = zip(self.examples.texts, (self.originals or self.examples).texts, strict=True)
        indices = [i for i, row in enumerate(rows) if excluded.isdisjoint(map(normalize_text, row))]
        return ScoringData(
            self.examples.select(indices),
            self.originals and self.originals.select(indices),
            self.groups and [self.groups[index] for index in indices],
        )


def load_scoring_data(
    source: ExampleSource,
    original_column: ColumnNames | None,
    group_by: str | int | None,
    label_options: Mapping[str, Any],
    **options: Unpack[LoadOptions],
) -> ScoringData:
    """Load examples together with their originals and groups.

    Args:
        source: Any input of `load_examples`.
        original_column: The column of the unperturbed text, detected by default.
        group_by: The column of the group names, if any.
        label_options: The result of `get_label_options` for the victim.
        **options: Keyword arguments of `load_examples`.

    Returns:
        The data.

    Raises:
        InputError: If the source is invalid, or a requested column is missing.
    """
    source = list(source) if isinstance(source, Iterator) else source
    examples = load_examples(source, **options, **label_options)
    table = _reopen_table(source, options)
    if table is None:
        if original_column is not None or group_by is not None:
            raise InputError(
                "`original_column` and `group_by` need a file, a data frame or a data set, not a "
                "pipe, a preset or `Examples`."
            )
        return ScoringData(examples)
    if original_column is None and len(examples.columns) == 1:
        names = filter(None, map(table.find_column, _ORIGINAL_COLUMN_NAMES))
        original_column = next((name for name in names if name not in examples.columns), None)
    groups = None if group_by is None else _read_groups(table, str(group_by), examples)
    if original_column is None:
        return ScoringData(examples, groups=groups)
    options["text_column"] = original_column
    originals = load_examples(source, **options, **label_options)
    if len(get_parts(originals[0].text)) != len(get_parts(examples[0].text)):
        raise InputError("`original_column` and `text_column` must name equally many columns.")
    return ScoringData(examples, originals, groups)


def _reopen_table(source: ExampleSource, options: LoadOptions) -> Table | None:
    """Return all columns of `source`, or `None` if it cannot be read again."""
    if isinstance(source, Examples) or (isinstance(source, str) and source in PRESETS):
        return None
    if isinstance(source, str | os.PathLike) and is_pipe(Path(source)):
        return None
    text_column = options.get("text_column") or ()
    names = [text_column] if isinstance(text_column, str | int) else list(text_column)
    names += filter(None, [options.get("label_column")])
    read_options = ReadOptions(
        options.get("encoding", DEFAULT_ENCODING),
        options.get("file_format"),
        options.get("header", True),
        options.get("sheet"),
        "test",
        tuple(map(str, names)),
    )
    return open_source(source, read_options)


def _read_groups(table: Table, name: str, examples: Examples) -> list[str]:
    column = table.require_column(name)
    groups = {}
    for row_number, row in table.rows:
        cell = row.get(column)
        if cell is None or (isinstance(cell, float) and cell != cell):
            cell = ""

        groups[row_number] = str(cell).strip()
    return [groups[row_number] for row_number in examples.row_numbers]
