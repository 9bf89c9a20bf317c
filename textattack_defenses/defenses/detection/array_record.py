"""Fitted models as dataclasses of arrays, which can be saved without pickle."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from textattack_defenses.storage import read_arrays


@dataclass(frozen=True)
class ArrayRecord:
    """A dataclass whose fields are arrays. The field names are the keys of its npz file."""

    def save(self, path: Path) -> None:
        """Write every field.

        Args:
            path: The npz file to create.
        """
        np.savez(path, **asdict(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` wrote.

        Args:
            path: The npz file.

        Returns:
            The record.

        Raises:
            InputError: If the file is missing or corrupt.
        """
        return cls(**read_arrays(path, [field.name for field in fields(cls)]))
