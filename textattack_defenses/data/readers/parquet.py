"""Parquet files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow
from pyarrow.parquet import ParquetFile

from textattack_defenses import limits
from textattack_defenses.data.tables import ReadOptions, Row, Table
from textattack_defenses.errors import wrap_exceptions
from textattack_defenses.text.files import check_file

# Small, because a dictionary-encoded text may be expanded in every row of a batch.
_BATCH_SIZE = 64
_BUFFER_SIZE = 2**20
_READ_ERRORS = (pyarrow.ArrowException, OSError, UnicodeError)


def read_parquet(path: Path, options: ReadOptions) -> Table:
    """Read a Parquet file.

    Args:
        path: The file.
        options: The read options.

    Returns:
        The table, with any class names that the `datasets` library stored.

    Raises:
        InputError: If the file is missing, corrupt or over a size limit.
    """
    check_file(path, None if options.streamed else limits.MAX_FILE_SIZE)
    with _open_file(path) as file:
        if not options.streamed:
            _check_size(file, str(path))
        schema = file.schema_arrow
    class_names = _get_class_names(schema)
    return Table(str(path), tuple(schema.names), _iterate_rows(path), class_names=class_names)


@contextmanager
def _open_file(path: Path) -> Iterator[ParquetFile]:
    with (
        wrap_exceptions(f"{path} is not a valid Parquet file", catch=_READ_ERRORS),
        ParquetFile(path, buffer_size=_BUFFER_SIZE, pre_buffer=False) as file,
    ):
        yield file


def _check_size(file: ParquetFile, source: str) -> None:
    limits.check_row_count(file.metadata.num_rows, source)
    row_groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    declared_size = sum(row_group.total_byte_size for row_group in row_groups)
    limits.check_file_size(declared_size, limits.MAX_FILE_SIZE, source, decompressed=True)
    # The declared size counts a repeated value only once.
    size = 0
    for batch in file.iter_batches(_BATCH_SIZE, use_threads=False):
        size += batch.nbytes
        limits.check_file_size(size, limits.MAX_FILE_SIZE, source, decompressed=True)


def _iterate_rows(path: Path) -> Iterator[Row]:
    with _open_file(path) as file:
        batches = file.iter_batches(_BATCH_SIZE, use_threads=False)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)


def _get_class_names(schema: pyarrow.Schema) -> dict[str, tuple[str, ...]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"].items()
        return {key: tuple(map(str, value["names"])) for key, value in features if "names" in value}
    except AttributeError, KeyError, TypeError, ValueError:
        return {}
