"""Atomic writes of output files, which replace an existing file only on request."""

import uuid
from pathlib import Path

from textattack_defenses.errors import InputError


def check_output_file(path: Path, overwrite: bool) -> None:
    """Check that `path` may be written.

    Args:
        path: The output file.
        overwrite: Whether to replace it if it exists.

    Raises:
        InputError: If `path` is not a regular file, or exists while `overwrite` is false.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file. Set `out` to a file path.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another `out`, or pass `overwrite=True`.")


def write_output_file(path: Path, text: str, overwrite: bool) -> None:
    """Write `text` as UTF-8, and create missing parent directories.

    Args:
        path: The output file.
        text: The content.
        overwrite: Whether to replace the file if it exists.

    Raises:
        InputError: If `check_output_file` rejects `path`.
    """
    check_output_file(path, overwrite)
    target_path = path.resolve()
    target_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target_path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(text.encode())
        if not overwrite:
            # Raises if the file was created after the check above.
            target_path.touch(exist_ok=False)
        temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)
