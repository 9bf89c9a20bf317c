"""The report formats, separate from their writers so that `--help` does not import those."""

from collections.abc import Mapping
from pathlib import Path

from textattack_defenses.errors import InputError

_BY_SUFFIX = {".html": "html", ".htm": "html", ".md": "markdown", ".tex": "latex", ".csv": "csv"}
FORMATS = tuple(dict.fromkeys(_BY_SUFFIX.values()))
COMPARISON_FORMATS = ("text", "markdown", "latex", "csv")
COMPARISON_TABLES = ("scores", "differences")
EXPORT_OUTCOMES = ("successful", "failed", "all")


def infer_format(path: Path) -> str:
    """Infer the report format from a file extension, ignoring case.

    Args:
        path: The output file.

    Returns:
        One of `FORMATS`.

    Raises:
        InputError: If the extension is unknown.
    """
    return _look_up_suffix(path, _BY_SUFFIX)


def infer_comparison_format(path: Path) -> str:
    """Infer one of `COMPARISON_FORMATS` from the extension of `path`, or raise `InputError`."""
    formats = {suffix: name for suffix, name in _BY_SUFFIX.items() if name in COMPARISON_FORMATS}
    return _look_up_suffix(path, formats | {".txt": "text"})


def _look_up_suffix(path: Path, formats: Mapping[str, str]) -> str:
    if path.suffix.lower() not in formats:
        raise InputError(
            f"Cannot infer the format of {path} from its extension. "
            f"Use one of {', '.join(formats)}, or pass `format`."
        )
    return formats[path.suffix.lower()]
