"""Reading of a user's text file, gzip file or pipe."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from textattack_defenses import limits
from textattack_defenses.errors import InputError, wrap_exceptions

STANDARD_INPUT = Path("-")

_CHUNK_SIZE = 2**20
_GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)


def is_pipe(path: Path) -> bool:
    """Test whether a path can be read only once, with reads that may block.

    Args:
        path: The path, or "-" for standard input.

    Returns:
        True for standard input, a FIFO or a character device.
    """
    return path == STANDARD_INPUT or path.is_fifo() or path.is_char_device()


def check_file(path: Path, max_size: int | None) -> None:
    """Check that a path is a regular file within a size limit.

    Args:
        path: The path.
        max_size: The maximum stored size in bytes, or None for no limit.

    Raises:
        InputError: If the path is a pipe, is not a file, or is too large.
    """
    if is_pipe(path):
        raise InputError(f"{path} is a pipe, and this input cannot be streamed. Save it to a file.")
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if max_size is not None:
        limits.check_file_size(path.stat().st_size, max_size, str(path))


@dataclass(frozen=True)
class TextFile:
    """A text file or pipe. A `.gz` file is decompressed, and a byte-order mark is removed.

    Args:
        path: The path, or "-" for standard input.
        encoding: The encoding, or None for a file type that must be UTF-8.
    """

    path: Path
    encoding: str | None = None

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else str(self.path)

    def check_size(self, max_size: int) -> None:
        """Check the file's size and line count without loading it into memory.

        A gzip file is decompressed to measure it, because its size field overflows at 4 GiB.

        Args:
            max_size: The maximum size in bytes, both stored and decompressed.

        Raises:
            InputError: If the file is a pipe, is missing or corrupt, or is over a limit.
        """
        check_file(self.path, max_size)
        size = line_count = 0
        with self._open_stream("rb") as stream:
            while chunk := stream.read(_CHUNK_SIZE):
                size += len(chunk)
                line_count += chunk.count(b"\n") or chunk.count(b"\r")
                limits.check_file_size(size, max_size, str(self), decompressed=True)
                limits.check_row_count(line_count, str(self))

    def read(self, max_length: int = -1) -> str:
        """Read the file from its start.

        Args:
            max_length: The maximum number of characters, or -1 for all.

        Returns:
            The decoded text, with its line endings unchanged.

        Raises:
            InputError: If the file is missing or cannot be decoded.
        """
        with self._open_text() as stream:
            return stream.read(max_length).removeprefix("\ufeff")

    def iterate_lines(self) -> Iterator[str]:
        """Read the file line by line.

        Yields:
            Each line with its line ending, as soon as it is available.

        Raises:
            InputError: If the file is missing or cannot be decoded, or a line is too long.
        """
        with self._open_text() as stream:
            read_line = partial(stream.readline, limits.MAX_LINE_LENGTH + 1)
            for line_number, line in enumerate(iter(read_line, ""), 1):
                limits.check_line_length(line, f"{self}, line {line_number}")
                yield line.removeprefix("\ufeff") if line_number == 1 else line

    @contextmanager
    def _open_text(self) -> Iterator[IO[str]]:
        encoding = self.encoding or "utf-8"
        try:
            with self._open_stream("rt", encoding=encoding, newline="") as stream:
                yield stream
        except UnicodeError as error:
            hint = ", or pass its encoding, as in `encoding='cp1252'` or `encoding='utf-16'`"
            remedy = f"Save it as UTF-8{hint if self.encoding else ''}."
            raise InputError(f"{self} is not {encoding} text. {remedy}") from error

    @contextmanager
    def _open_stream(self, mode: str, **options: str) -> Iterator[IO[Any]]:
        opener: Any = partial(gzip.open if self.path.suffix.lower() == ".gz" else open, self.path)
        if self.path == STANDARD_INPUT:
            # Python aborts at exit if a thread is still blocked on `sys.stdin` itself.
            opener = partial(open, sys.stdin.fileno(), closefd=False)
        elif not is_pipe(self.path):
            check_file(self.path, None)
        problem = f"{self} is not a valid gzip file"
        with wrap_exceptions(problem, catch=_GZIP_ERRORS), opener(mode, **options) as stream:
            yield stream
