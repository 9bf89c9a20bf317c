"""`read_table`: dispatch to the reader for a file's format."""

from pathlib import Path

from textattack_defenses import limits
from textattack_defenses.data.readers.delimited import read_delimited_table
from textattack_defenses.data.readers.json_files import is_json_lines, read_json, read_json_lines
from textattack_defenses.data.readers.line_files import read_labelled_lines, read_txt
from textattack_defenses.data.tables import FORMATS, ReadOptions, Table, infer_format
from textattack_defenses.errors import InputError
from textattack_defenses.text.files import TextFile, check_file, is_pipe


def read_table(path: Path, options: ReadOptions) -> Table:
    """Open a file as a table.

    Args:
        path: The file or pipe, or "-" for standard input.
        options: The read options.

    Returns:
        The table. Its rows are read lazily, and can be iterated only once.

    Raises:
        InputError: If the file is missing, empty, malformed, ambiguous or over a size limit.
    """
    table = _dispatch_reader(path, options)
    if not table.columns:
        raise InputError(f"{table.source} is empty.")
    return table


def _dispatch_reader(path: Path, options: ReadOptions) -> Table:
    file_format = options.file_format or infer_format(path) or ("txt" if is_pipe(path) else None)
    if file_format is None:
        check_file(path, None)
        raise InputError(
            f"{path}: cannot infer the format from the file name. Save it as CSV or xlsx, or pass "
            f"`file_format` with one of {', '.join(FORMATS)}."
        )
    # pyarrow and openpyxl are slow to import, and most files need neither.
    if file_format == "parquet":
        from textattack_defenses.data.readers.parquet import read_parquet

        return read_parquet(path, options)
    if file_format == "xlsx":
        from textattack_defenses.data.readers.workbooks import read_workbook

        return read_workbook(path, options)

    file = TextFile(path, options.encoding)
    if not options.streamed:
        file.check_size(limits.MAX_FILE_SIZE)
    if file_format == "json" and (is_pipe(path) or not is_json_lines(file)):
        if options.streamed:
            # A JSON document is parsed in memory, so the limit also applies to a stream.
            file.check_size(limits.MAX_FILE_SIZE)
        return read_json(file, options)
    if file_format in ("json", "jsonl"):
        return read_json_lines(file, file.iterate_lines())
    if file_format == "label-text":
        return read_labelled_lines(file, file.iterate_lines())
    if file_format == "txt":
        return read_txt(file, options)
    expected_delimiter = "\t" if file_format == "tsv" else ","
    return read_delimited_table(file, file.iterate_lines(), options, expected_delimiter)
