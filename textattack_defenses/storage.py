"""File I/O shared by saved defenses, victims and runs: a format version, and atomic writes."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textattack_defenses.errors import InputError, wrap_exceptions

if TYPE_CHECKING:
    import numpy as np
    import torch

FORMAT_VERSION = 1

PathLike = str | os.PathLike[str]
#: Decoded JSON. Only the caller knows the schema, so the type checker cannot verify its use.
type JsonValue = Any


def read_json(path: Path) -> JsonValue:
    """Read a JSON file.

    Args:
        path: The file.

    Returns:
        The decoded document.

    Raises:
        InputError: If the file is not valid JSON.
    """
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def read_arrays(path: Path, required_names: Iterable[str] = ()) -> dict[str, np.ndarray]:
    """Read every array of an npz file.

    Args:
        path: The file.
        required_names: The arrays that the file must contain.

    Returns:
        The arrays by name.

    Raises:
        InputError: If the file is missing or corrupt, or lacks a required array.
    """
    import numpy as np

    with _wrap_read_errors(path), path.open("rb") as file, np.load(file) as archive:
        return {name: archive[name] for name in dict.fromkeys([*required_names, *archive])}


def read_tensors(path: Path, required_names: Iterable[str] = ()) -> dict[str, torch.Tensor]:
    """Read every tensor of a safetensors file.

    Args:
        path: The file.
        required_names: The tensors that the file must contain.

    Returns:
        The tensors by name.

    Raises:
        InputError: If the file is missing or corrupt, or lacks a required tensor.
    """
    from safetensors.torch import load_file

    with _wrap_read_errors(path):
        tensors = load_file(path)
        return {name: tensors[name] for name in [*required_names, *tensors]}


def _wrap_read_errors(path: Path) -> AbstractContextManager[None]:
    # Depending on the corrupt byte, zipfile, zlib and NumPy raise many unrelated exception types.
    return wrap_exceptions(f"{path} is missing, truncated or corrupt", "Copy or save it again.")


def to_json(content: object, indent: int | None = None) -> str:
    """Serialize a value as JSON.

    Args:
        content: The value. It may contain NumPy scalars, but no NaN or infinity.
        indent: The indentation width, or None for a single line.

    Returns:
        The JSON text.
    """
    return json.dumps(content, indent=indent, allow_nan=False, default=methodcaller("item"))


def write_json(path: Path, content: object, indent: int | None = None) -> None:
    """Write a JSON file atomically, so that an interruption leaves the old or the new version.

    Args:
        path: The file to create or replace.
        content: The value, as for `to_json`.
        indent: The indentation width, or None for a single line.
    """
    temporary_path = path.with_name(f".{path.name}.tmp")
    temporary_path.write_text(to_json(content, indent) + "\n", encoding="utf-8")
    temporary_path.replace(path)


def write_manifest(path: Path, **fields: object) -> None:
    """Write a JSON object that starts with the format version.

    Args:
        path: The file to create or replace.
        **fields: The object's other members.
    """
    write_json(path, {"format": FORMAT_VERSION, **fields}, indent=2)


def read_manifest(path: Path, artifact_type: str) -> dict[str, JsonValue]:
    """Read a file that `write_manifest` wrote.

    Args:
        path: The file.
        artifact_type: "defense", "victim" or "run", for the error message.

    Returns:
        The object's members.

    Raises:
        InputError: If the file is missing, is not valid JSON or has another format version.
    """
    if not path.is_file():
        raise InputError(f"{path.parent} is not a saved {artifact_type}: it has no {path.name}.")
    manifest = read_json(path)
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads format {FORMAT_VERSION}. "
            "Upgrade textattack-defenses."
        )
    return manifest


def get_user_cache_directory() -> Path:
    """Return this package's directory in `XDG_CACHE_HOME` or `~/.cache`. It may not exist."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "textattack-defenses")


def hash_path(path: PathLike) -> str:
    """Hash a path, for use as a file name in the user's cache directory.

    Args:
        path: An absolute path.

    Returns:
        The hexadecimal SHA-256 hash of the path, not of the file's contents.
    """
    return hashlib.sha256(os.fsencode(path)).hexdigest()


def check_output_directory(path: Path) -> None:
    """Check that an output directory can be created without overwriting anything.

    Args:
        path: The directory. It may already exist if it is empty.

    Raises:
        InputError: If `path` is a file or a non-empty directory, or its parent is not writable.
    """
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another directory, or remove it first.")
    ancestor = next(filter(Path.exists, path.resolve().parents))
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise InputError(f"{path} cannot be created: {ancestor} is not a writable directory.")


@contextmanager
def create_directory_atomically(path: PathLike) -> Iterator[Path]:
    """Create a directory that appears under its final name only if the block succeeds.

    Args:
        path: The directory's final path.

    Yields:
        The temporary directory to write into.

    Raises:
        InputError: If `check_output_directory` rejects `path`.
    """
    directory = Path(path).resolve()
    check_output_directory(directory)
    temporary_directory = directory.with_name(f".{directory.name}.{uuid.uuid4().hex}")
    temporary_directory.mkdir(parents=True)
    try:
        yield temporary_directory
        if directory.exists():
            directory.rmdir()
        temporary_directory.rename(directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
