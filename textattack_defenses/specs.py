"""Specs that name a defense, attack or model: `rsv:votes=25,rate=0.6`, or a Python file."""

import hashlib
import inspect
import json
import os
import re
import runpy
import sys
from annotationlib import Format
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import cloudpickle

from textattack_defenses.errors import InputError, check_choice, summarize_exception

# Only a plus before a name or a Python file starts a layer: the one in `1e+3` or `c++` does not.
_LAYER_SEPARATOR = re.compile(r"(?<!\+)\+(?=\s*(?:[A-Za-z][\w-]*|[^+=]+?\.py)\s*(?:[:+]|$))")
_FILE_SPEC = re.compile(r"([^=]+?\.py)(?::(.*))?")
_MODULE_NAME_PREFIX = "_textattack_defenses_file_"
_KEYWORD_VALUES = {"none": None, "true": True, "false": False}


class SourceFile(NamedTuple):
    """A Python file that `import_file` executed.

    Args:
        path: The file's absolute path.
        digest: The SHA-256 hash of its contents at that time.
    """

    path: str
    digest: str


def split_stack(spec: str) -> list[str]:
    """Split the spec of a stack into the specs of its layers.

    Args:
        spec: A spec such as `jaccard:ngram=2+rsv`. The path of an existing file is never split.

    Returns:
        The layers' specs, outermost first.
    """
    return [spec] if os.path.isfile(spec) else _LAYER_SEPARATOR.split(spec)  # noqa: PTH113


def parse_spec(spec: str) -> tuple[str, dict[str, object]]:
    """Parse the spec of one layer or attack.

    Args:
        spec: A string of the form `name:key=value,...`.

    Returns:
        The name, in lower case unless it is a Python file, and the options.

    Raises:
        InputError: If an option has no value.
    """
    match = _FILE_SPEC.fullmatch(spec.strip())
    name, option_list = match.groups("") if match else spec.partition(":")[::2]
    options = {}
    for option in filter(None, option_list.split(",")):
        key, separator, value = option.partition("=")
        if not separator:
            raise InputError(f'"{option}" in "{spec}" has no value. Write {name}:option=value.')
        options[key.strip().replace("-", "_")] = _parse_value(value.strip())
    return name if match else name.strip().lower(), options


def _parse_value(value: str) -> object:
    try:
        return json.loads("0" + value if value.startswith(".") else value)
    except ValueError:
        return _KEYWORD_VALUES.get(value.lower(), value)


def get_option_names(builder: Callable[..., object]) -> list[str]:
    """List the options that a spec can set.

    Args:
        builder: A class or a factory function.

    Returns:
        Its keyword-only parameters and, for a class with `**options`, those of its base class.
    """
    parameters = inspect.signature(builder, annotation_format=Format.FORWARDREF).parameters
    kinds = {name: parameter.kind for name, parameter in parameters.items()}
    names = [name for name, kind in kinds.items() if kind is inspect.Parameter.KEYWORD_ONLY]
    if isinstance(builder, type) and inspect.Parameter.VAR_KEYWORD in kinds.values():
        names += [name for name in get_option_names(builder.__mro__[1]) if name not in names]
    return names


def check_options(name: str, builder: Callable[..., object], options: Iterable[str]) -> None:
    """Check that a builder accepts every option.

    Args:
        name: The defense's or attack's name, for the error message.
        builder: A class or a factory function.
        options: The option names to check.

    Raises:
        InputError: If an option is unknown.
    """
    accepted_names = get_option_names(builder)
    for option in options:
        if not accepted_names:
            raise InputError(f'{name} takes no options, but was given "{option}".')
        check_choice(f"{name} option", option, accepted_names)


def load_variable(path: Path, variable: str) -> object:
    """Execute a Python file and read one variable, as TextAttack's `--*-from-file` options do.

    Args:
        path: The user's file.
        variable: The name of a module-level variable.

    Returns:
        The variable's value.

    Raises:
        InputError: If the file is missing, raises an exception or does not define the variable.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        namespace = runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path} failed with {summarize_exception(error)}") from error
    if variable not in namespace:
        raise InputError(f'{path} does not define "{variable}". Add a variable of that name.')
    return namespace[variable]


def import_file(path: Path) -> ModuleType:
    """Import a Python file as a module, once for each version of its contents.

    Unlike with `load_variable`, its classes keep their identity across calls.

    Args:
        path: The user's file.

    Returns:
        The module.

    Raises:
        InputError: If the file is missing or raises an exception.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    source, filename = path.read_bytes(), str(path.resolve())
    name = _MODULE_NAME_PREFIX + hashlib.sha256(os.fsencode(filename) + b"\0" + source).hexdigest()
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = filename
        vars(module)["__source_file__"] = SourceFile(filename, hashlib.sha256(source).hexdigest())
        try:
            exec(compile(source, filename, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise InputError(f"{path} failed with {summarize_exception(error)}") from error
        # A worker cannot import the module by its name, and may not have the file.
        cloudpickle.register_pickle_by_value(module)
    return sys.modules[name]


def get_source_file(cls: type) -> SourceFile | None:
    """Return the user's file that defines a class.

    Args:
        cls: Any class.

    Returns:
        The file, or None if `import_file` did not import the class's module.
    """
    return getattr(sys.modules.get(cls.__module__), "__source_file__", None)


def is_url(source: str) -> bool:
    """Check whether `load_victim` treats a string as an endpoint.

    Args:
        source: A hub name, a path or a URL.

    Returns:
        True for an http:// or https:// URL.
    """
    return source.lower().startswith(("http://", "https://"))
