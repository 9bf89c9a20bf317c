"""A run's summary as one JSON file: the rows and per-example outcomes, and no text of the data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path, PurePath

import msgspec
import numpy as np

from textattack_defenses.errors import InputError, wrap_exceptions
from textattack_defenses.evaluation.results.intervals import Array
from textattack_defenses.evaluation.results.outcomes import RunOutcomes, get_seeds, get_short_names
from textattack_defenses.evaluation.results.report import Row
from textattack_defenses.storage import FORMAT_VERSION, JsonValue, read_manifest, to_json

# An allowlist, so that a new key of `run.json` cannot leak a text or a path.
_CONFIG_KEYS = (
    *("seed", "seeds", "sample_seed", "fresh_seeds", "settings", "worst_case", "worst_cases"),
    *("filter", "knowledge", "resources", "threat_model", "examples", "indices", "oracles"),
    *("attacks", "versions"),
)
_DECODING_ERRORS = (ValueError, KeyError, TypeError, AttributeError, msgspec.ValidationError)


def format_outcomes(run: RunOutcomes) -> str:
    """Serialize a run for `read_outcomes`.

    Args:
        run: The run's outcomes.

    Returns:
        JSON in which the victim, the dataset and the rows have only their short names.
    """
    config = {key: run.config[key] for key in _CONFIG_KEYS if key in run.config}
    knowledge = run.config["sources"].get("synonym_knowledge", {})
    config["sources"] = {**get_short_names(run.config), "synonym_knowledge": knowledge}
    content = {
        "format": FORMAT_VERSION,
        "config": config,
        "rows": [asdict(row) for row in run.rows],
        "clean": {name: _encode_matrix(matrix) for name, matrix in run.clean.items()},
        "attacked": [_encode_matrix(run.attacked[row.cell]) for row in run.rows],
    }
    return _shorten_row_names(to_json(content), run.rows) + "\n"


def _shorten_row_names(text: str, rows: Sequence[Row]) -> str:
    """Replace each defense or attack that is named by an absolute path with its file name."""
    names = list(dict.fromkeys(name for row in rows for name in (row.defense, row.attack)))
    counts = Counter(PurePath(name).name for name in names)
    for index, name in enumerate(names):
        if (path := PurePath(name)).is_absolute():
            short_name = path.name if counts[path.name] == 1 else f"{path.name} ({index})"
            text = text.replace(to_json(name), to_json(short_name))
    return text


def read_outcomes(path: Path) -> RunOutcomes:
    """Read a file that `export --summary` wrote.

    Args:
        path: The file.

    Returns:
        The outcomes, named after the file.

    Raises:
        InputError: If the file is not such a summary, or is corrupt.
    """
    content = read_manifest(path, "run")
    if "attacked" not in content:
        raise InputError(
            f"{path} has no per-example outcomes. Pass the run's directory, or the file from "
            "`export --summary`."
        )
    with wrap_exceptions(f"{path} is corrupt", "Export it again.", catch=_DECODING_ERRORS):
        config, rows = content["config"], msgspec.convert(content["rows"], tuple[Row, ...])
        shape = len(get_seeds(config)), len(config["indices"])
        if not rows or config["sources"].keys() < {"victim", "dataset"}:
            raise ValueError("rows or sources are missing")
        clean = {row.defense: _decode_matrix(content["clean"][row.defense], shape) for row in rows}
        attacked = {
            row.cell: _decode_matrix(values, shape)
            for row, values in zip(rows, content["attacked"], strict=True)
        }
    return RunOutcomes(path.name, config, rows, clean, attacked)


def _encode_matrix(matrix: Array) -> list[list[float | None]]:
    def encode_value(value: float) -> float | None:
        return None if np.isnan(value) else int(value) if value.is_integer() else value

    return [list(map(encode_value, values)) for values in matrix.tolist()]


def _decode_matrix(values: JsonValue, shape: tuple[int, int]) -> Array:
    matrix = np.array(values, dtype=float)
    if matrix.shape != shape or (matrix < 0).any() or (matrix > 1).any():
        raise ValueError(f"expected {shape[0]} lists of {shape[1]} outcomes from 0 to 1")
    return matrix
