"""Input size limits. Each is far above realistic use, so it rejects only mistakes."""

from textattack_defenses.errors import InputError, check_count

#: Characters in a text, or in one part of a pair.
MAX_TEXT_LENGTH = 1_000_000
#: Characters in a line or a cell of a file, which allows for a pair, escapes and other fields.
MAX_LINE_LENGTH = 16 * MAX_TEXT_LENGTH
#: Bytes of a data file or an attack log that is loaded into memory, both stored and decompressed.
MAX_FILE_SIZE = 2 * 2**30
#: The same for a word-vector file.
MAX_VECTOR_FILE_SIZE = 8 * 2**30
#: Rows or lines of a file that is loaded into memory.
MAX_ROW_COUNT = 20_000_000
#: Sampled texts per input.
MAX_VOTE_COUNT = 10_000


def check_text_length(text: str, location: str) -> None:
    """Check a text against `MAX_TEXT_LENGTH`.

    Args:
        text: A single text, or one part of a pair.
        location: The text's origin, for the error message.

    Raises:
        InputError: If the text is too long.
    """
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(
            f"{location}: a text of {len(text):,} characters is over the limit of "
            f"{MAX_TEXT_LENGTH:,}. Shorten it or split it."
        )


def check_line_length(line: str, location: str) -> None:
    """Check a line of a file against `MAX_LINE_LENGTH`.

    Args:
        line: The line.
        location: The file and line number, for the error message.

    Raises:
        InputError: If the line is too long.
    """
    if len(line) > MAX_LINE_LENGTH:
        raise InputError(
            f"{location}: the line is over the limit of {MAX_LINE_LENGTH:,} characters. "
            "Put each row on a separate line."
        )


def check_file_size(size: int, limit: int, source: str, *, decompressed: bool = False) -> None:
    """Check a file's size against a limit.

    Args:
        size: The size in bytes.
        limit: The maximum size in bytes.
        source: The file's name, for the error message.
        decompressed: Whether `size` was measured after decompression.

    Raises:
        InputError: If the file is too large.
    """
    if size > limit:
        limit_text = f"{limit / 2**30:.3g} GiB{' once decompressed' if decompressed else ''}"
        raise InputError(f"{source} is over the limit of {limit_text}. Use a part of it.")


def check_row_count(row_count: int, source: str) -> None:
    """Check a file's row count against `MAX_ROW_COUNT`.

    Args:
        row_count: The number of rows or lines.
        source: The file's name, for the error message.

    Raises:
        InputError: If there are too many rows.
    """
    if row_count > MAX_ROW_COUNT:
        raise InputError(f"{source} is over the limit of {MAX_ROW_COUNT:,} rows. Use a part of it.")


def check_vote_count(votes: int, name: str = "votes") -> None:
    """Check that a vote count is an integer from 1 to `MAX_VOTE_COUNT`.

    Args:
        votes: The number of sampled texts per input.
        name: The parameter's name, for the error message.

    Raises:
        InputError: If `votes` is not an integer in that range.
    """
    check_count(name, votes)
    if votes > MAX_VOTE_COUNT:
        raise InputError(f"{name} is {votes:,}, over the limit of {MAX_VOTE_COUNT:,}. Reduce it.")
