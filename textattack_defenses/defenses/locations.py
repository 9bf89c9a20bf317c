"""References from a saved directory to files outside it, without absolute paths.

A reference stores a relative path, which survives moving the directory together with its target.
The user's cache directory records the absolute path, which survives moving the directory alone.
"""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from textattack_defenses.storage import get_user_cache_directory, hash_path

_SAMPLE_SIZE = 2**16
_WEIGHT_SUFFIXES = (".safetensors", ".bin")


@dataclass(frozen=True)
class Location:
    """A reference to a file or a model directory.

    Args:
        relative_path: The path from the saved directory, with forward slashes.
        path_hash: The key of the absolute path in the user's cache, or `None` for a bundled target.
        fingerprint: A hash of samples of the target's contents.
    """

    relative_path: str
    path_hash: str | None
    fingerprint: str

    @classmethod
    def record(cls, target: Path, directory: Path, *, is_bundled: bool = False) -> Location:
        """Create a reference, and record the target's absolute path if the cache is writable.

        Args:
            target: The file or model directory.
            directory: The saved directory, as an absolute path.
            is_bundled: Whether `target` moves with `directory`, so that nothing is recorded.

        Returns:
            The reference.
        """
        target = target.resolve()
        # A relative path through the root would spell out the absolute one.
        is_near = target.parts[:2] == directory.parts[:2]
        path = target.relative_to(directory, walk_up=True) if is_near else Path("..", target.name)
        path_hash = None if is_bundled else hash_path(target)
        if path_hash:
            with suppress(OSError, RuntimeError):
                record_path = _get_record_path(path_hash)
                record_path.parent.mkdir(parents=True, exist_ok=True)
                if _read_record(path_hash) != target:
                    record_path.write_bytes(os.fsencode(target))
        return cls(path.as_posix(), path_hash, _compute_fingerprint(target))

    def list_candidates(self, directory: Path) -> list[Path]:
        """List where the target may be.

        Args:
            directory: The saved directory, at its current path.

        Returns:
            One or two absolute paths. Unchanged targets come first, and missing ones last.
        """
        paths = [(directory / self.relative_path).resolve(), _read_record(self.path_hash)]
        candidates = list(dict.fromkeys(filter(None, paths)))
        if len(candidates) > 1:
            candidates.sort(key=lambda path: (not self.matches(path), not path.exists()))
        return candidates

    def matches(self, path: Path) -> bool:
        """Check whether a path has the contents that the target had.

        Args:
            path: A candidate.

        Returns:
            False if it is missing, or differs in its size or in a sampled part.
        """
        return _compute_fingerprint(path) == self.fingerprint


def _get_record_path(path_hash: str) -> Path:
    return get_user_cache_directory() / "locations" / path_hash


def _read_record(path_hash: str | None) -> Path | None:
    # The hash comes from an untrusted manifest, and must not select a file outside the cache.
    if path_hash and re.fullmatch(r"[0-9a-f]{64}", path_hash):
        with suppress(OSError, RuntimeError):
            path = Path(os.fsdecode(_get_record_path(path_hash).read_bytes()))
            return path if hash_path(path) == path_hash else None
    return None


def _compute_fingerprint(path: Path) -> str:
    """Hash the size, start, middle and end of a file, or of each weight file in a directory."""
    digest = hashlib.sha256()
    try:
        paths = [path]
        if not path.is_file():
            paths = sorted(child for child in path.iterdir() if child.suffix in _WEIGHT_SUFFIXES)
        for file_path in filter(Path.is_file, paths):
            size = file_path.stat().st_size
            digest.update(str(size).encode())
            with file_path.open("rb") as file:
                for offset in (0, size // 2, max(0, size - _SAMPLE_SIZE)):
                    file.seek(offset)
                    digest.update(file.read(_SAMPLE_SIZE))
    except OSError:
        return "missing"
    return digest.hexdigest()
