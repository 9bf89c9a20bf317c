"""Import defense classes on demand: from a module, a Python file or a package's entry point."""

import os
import pkgutil
import symtable
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from importlib.util import decode_source
from pathlib import Path

from textattack_defenses.defenses.base import Defense
from textattack_defenses.errors import InputError, summarize_exception
from textattack_defenses.specs import get_source_file, import_file

ENTRY_POINT_GROUP = "textattack_defenses.defenses"

#: The classes that the user has specified in this process, by file path, key and class name.
trusted_classes: dict[tuple[str | None, str, str], type[Defense]] = {}


class LazyClassMap(Mapping[str, type[Defense]]):
    """Defense classes by key. Each is imported on lookup, so no defense pays for another's imports.

    Args:
        paths: By key, `module:Class` relative to this package, as in `voting.rsv:RSV`.
    """

    def __init__(self, paths: Mapping[str, str]) -> None:
        self._paths = paths

    def __getitem__(self, key: str) -> type[Defense]:
        return pkgutil.resolve_name(f"{__package__}.{self._paths[key]}")

    def __contains__(self, key: object) -> bool:
        return key in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def list_entry_points() -> list[str]:
    """Return the sorted names of the defenses that installed packages declare."""
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def load_entry_point(name: str) -> type[Defense]:
    """Import an installed package's defense.

    Args:
        name: One of `list_entry_points()`.

    Returns:
        The class.

    Raises:
        InputError: If the name is ambiguous, the import fails, or the class or its key is invalid.
    """
    entries = {entry.value: entry for entry in entry_points(group=ENTRY_POINT_GROUP, name=name)}
    if len(entries) > 1:
        raise InputError(f'The defense "{name}" is both {" and ".join(entries)}. Uninstall one.')
    [entry] = entries.values()
    origin = f"The entry point {name} = {entry.value}"
    try:
        defense_class = entry.load()
    except Exception as error:
        raise InputError(f"{origin} failed with {summarize_exception(error)}") from error
    if _register_class(defense_class, origin).key != name:
        raise InputError(f'{origin} has the key "{defense_class.key}". Use one name for both.')
    return defense_class


def load_plugin(plugin: object) -> type[Defense]:
    """Load and validate a defense that the user specified.

    Args:
        plugin: A class, or the path of a Python file that assigns one to `defense`. The file is
            executed.

    Returns:
        The class.

    Raises:
        InputError: If the file fails or defines no `defense`, or the class is invalid.
    """
    if not isinstance(plugin, str | os.PathLike):
        return _register_class(plugin, repr(plugin))
    module = import_file(path := Path(plugin))
    if not hasattr(module, "defense"):
        raise InputError(
            f'{path} does not define "defense". Add `defense = YourClass`. Name a prebuilt model, '
            'which cannot be fitted or stacked, "model" instead.'
        )
    return _register_class(module.defense, f'"defense" in {path}')


def _register_class(candidate: object, origin: str) -> type[Defense]:
    if not (isinstance(candidate, type) and issubclass(candidate, Defense)):
        raise InputError(f"{origin} must be a subclass of Defense, such as of Voter or Restorer.")
    candidate.check_can_rebuild()
    file = get_source_file(candidate)
    trusted_classes[file.path if file else None, candidate.key, candidate.__name__] = candidate
    return candidate


def is_model_file(path: Path) -> bool:
    """Test whether a Python file defines a prebuilt model, without executing it.

    Args:
        path: The file.

    Returns:
        True if `model` is one of its module-level names.
    """
    try:
        source = decode_source(path.read_bytes())
        return "model" in symtable.symtable(source, str(path), "exec").get_identifiers()
    # Executing the file reports the error later.
    except OSError, SyntaxError, ValueError:
        return False
