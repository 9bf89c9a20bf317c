"""The files that may execute code: those of models and defenses that this user has named.

A saved defense is untrusted input, so `detect` and `serve` must not execute a file only because the
manifest references it. They may execute a Python file that the user has passed to `fit`. A pickle
must be named, and allowed, in every command.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import textattack_defenses as td
from textattack_defenses.specs import is_url
from textattack_defenses.storage import get_user_cache_directory, hash_path


def add_pickle_option(parser: argparse.ArgumentParser) -> None:
    """Add `--allow-pickle`, which `load_if_pickle` applies.

    Args:
        parser: The parser of a command that has `--model`.
    """
    parser.add_argument(
        "--allow-pickle",
        action="store_true",
        help="load --model from a joblib or pickle file, which can execute any code",
    )


def load_if_pickle(arguments: argparse.Namespace, model: str) -> str | td.Victim:
    """Load the value of `--model` now, if it is a file that `--allow-pickle` applies to.

    Args:
        arguments: The parsed command line.
        model: The value of `--model`.

    Returns:
        The victim, or else `model`.
    """
    if not arguments.allow_pickle or is_url(model) or not Path(model).is_file():
        return model
    return td.load_victim(
        model,
        allow_pickle=True,
        positive_label=getattr(arguments, "positive_label", None),
        threshold=getattr(arguments, "threshold", None),
    )


def _get_marker_path(path: str) -> Path:
    return get_user_cache_directory() / "named-files" / hash_path(path)


def trust_file(path: str) -> None:
    """Record in the user's cache directory that a file may be executed.

    Args:
        path: The absolute path of a Python file.
    """
    marker_path = _get_marker_path(path)
    marker_path.parent.mkdir(parents=True, exist_ok=True)
    marker_path.touch()


def is_trusted(path: str) -> bool:
    """Check whether a file may be executed.

    Args:
        path: The path, as a saved defense stores it.

    Returns:
        True if exactly this path has been recorded as trusted.
    """
    return _get_marker_path(path).exists()


def find_trusted(paths: Iterable[str]) -> str | None:
    """Select a file that may be executed.

    Args:
        paths: The candidates for one file, in order of preference.

    Returns:
        The first that exists and is trusted, or `None`.
    """
    return next((path for path in paths if is_trusted(path) and Path(path).is_file()), None)
