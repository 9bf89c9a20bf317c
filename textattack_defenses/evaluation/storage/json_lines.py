"""The append-only JSON Lines files of a run directory."""

import json
from collections.abc import Iterator
from pathlib import Path

import msgspec

from textattack_defenses.errors import InputError


def read_entries[Entry](path: Path, entry_type: type[Entry]) -> Iterator[Entry]:
    """Decode a file's lines, except an unterminated last one, which is still incomplete.

    Args:
        path: The file, which need not exist.
        entry_type: The dataclass of a line.

    Yields:
        One entry per line.

    Raises:
        InputError: If a complete line is not a valid entry.
    """
    if not path.exists():
        return
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            if line.endswith(b"\n") and not line.isspace():
                try:
                    # msgspec's own JSON parser rejects the lone surrogates that a text can contain.
                    yield msgspec.convert(json.loads(line), entry_type)
                except (ValueError, msgspec.ValidationError) as error:
                    raise InputError(
                        f"{path}, line {line_number} is corrupt. Delete the line and repeat the "
                        "run's command to evaluate that example again."
                    ) from error


def truncate_partial_line(path: Path) -> None:
    """Remove a last line that an interruption has left incomplete.

    Args:
        path: The file, which need not exist.
    """
    if path.exists():
        with path.open("rb+") as file:
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
