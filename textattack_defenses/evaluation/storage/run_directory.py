"""A run directory: the manifest, the finished records, the fitted defenses and the summary."""

import errno
import json
import re
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

import numpy as np
from filelock import FileLock, Timeout

from textattack_defenses.errors import Error, InputError, ResultWarning
from textattack_defenses.evaluation.results.failures import Failure
from textattack_defenses.evaluation.results.records import Record
from textattack_defenses.evaluation.results.report import Report
from textattack_defenses.evaluation.storage.json_lines import read_entries, truncate_partial_line
from textattack_defenses.seeds import compute_digest
from textattack_defenses.storage import JsonValue, read_json, read_manifest, to_json, write_manifest

#: A few outputs of each supplied model, or None for a model whose outputs are not repeatable.
type Probes = Mapping[str, list[list[float]] | None]

RUN_MANIFEST = "run.json"
RECORDS_FILE = "examples.jsonl"
SUMMARY_FILE = "summary.json"
#: The runs in a directory that was written with `seeds`.
SEED_RUN_PATTERN = f"seed-[0-9]*/{RUN_MANIFEST}"
_ERRORS_FILE = "errors.jsonl"
# What `create_directory_atomically` leaves when its process is killed.
_TEMPORARY_DEFENSE_PATTERN = "defenses/.*." + "[0-9a-f]" * 32
# Names, paths and versions may change without changing the results. Thresholds are reused.
_IGNORED_KEYS = ("sources", "versions", "log_odds")
# Far above the differences between processors, and far below those between models.
_PROBE_TOLERANCE = 1e-3


def to_file_name(name: str) -> str:
    """Convert a name to a portable file name.

    Args:
        name: Any name.

    Returns:
        A file name that differs for different names.
    """
    slug = re.sub(r"[^a-z0-9-]+", "-", name.lower()).strip("-")[-40:]
    return slug if slug == name else f"{slug}-{compute_digest(name)[:6]}"


def get_seed_path(path: Path, seed: int) -> Path:
    """Return the run directory of `seed` within the directory `path` of several seeds."""
    return path / f"seed-{seed}"


def check_seeds_directory(path: Path) -> None:
    """Check that a run with `seeds` can be written or resumed without overwriting anything else.

    Args:
        path: The directory, which need not exist.

    Raises:
        InputError: If `path` is a file, a run without `seeds`, or a directory of other files.
    """
    if (path / RUN_MANIFEST).exists():
        raise InputError(f"{path} contains a run without `seeds`. Pass another `out`.")
    has_other_files = any(not entry.match("seed-[0-9]*") for entry in path.glob("[!.]*"))
    if path.is_file() or (has_other_files and not any(path.glob(SEED_RUN_PATTERN))):
        raise InputError(f"{path} exists and is not a run. Pass another `out`.")


class RunDirectory:
    """Reads and writes the files of one run.

    Args:
        path: The directory, which need not exist.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def lock_run(
        self, config: Mapping[str, JsonValue], probes: Probes, probe_indices: Sequence[int]
    ) -> Iterator[None]:
        """Start or resume the run, and hold an exclusive lock on the directory.

        Args:
            config: The run's description.
            probes: The models' outputs for the first examples of `probe_indices`.
            probe_indices: The indices of the examples that the victim can score.

        Yields:
            Nothing, while the lock is held.

        Raises:
            InputError: If the directory is locked, is not a run, or contains a different run.
            Error: If the disk is full.
        """
        manifest_path = self.path / RUN_MANIFEST
        if manifest_path.exists():
            manifest = read_json(manifest_path)
            is_foreign = not (
                isinstance(manifest, dict) and {"format", "config"} <= manifest.keys()
            )
        else:
            is_foreign = self.path.is_file() or any(self.path.glob("[!.]*"))
        if is_foreign and any(self.path.glob(SEED_RUN_PATTERN)):
            raise InputError(f"{self.path} was run with `seeds`. Pass those, or another `out`.")
        if is_foreign:
            raise InputError(f"{self.path} exists and is not a run. Pass another `out`.")
        probe_indices = probe_indices[
            : max((len(rows or ()) for rows in probes.values()), default=0)
        ]
        with self._wrap_disk_full_errors(), self._acquire_lock():
            # A run that failed before it stored any result may be corrected and repeated.
            if self._has_results():
                manifest = read_manifest(manifest_path, "run")
                self._check_config(manifest["config"], config)
                self._check_probes(manifest, probes, probe_indices)
            else:
                (self.path / _ERRORS_FILE).unlink(missing_ok=True)
                write_manifest(manifest_path, config=config, probes=probes, probed=probe_indices)
            for name in (RECORDS_FILE, _ERRORS_FILE):
                truncate_partial_line(self.path / name)
            for temporary_path in self.path.glob(_TEMPORARY_DEFENSE_PATTERN):
                shutil.rmtree(temporary_path)
            yield

    def _has_results(self) -> bool:
        return any(self.path.glob("defenses/[!.]*")) or any(self.read_records())

    def read_description(self) -> JsonValue:
        """Read the description of the run that the stored results belong to.

        Returns:
            The `config` member of `run.json`, or `None` if there is no run to resume.
        """
        if not ((self.path / RUN_MANIFEST).is_file() and self._has_results()):
            return None
        return read_manifest(self.path / RUN_MANIFEST, "run")["config"]

    def _acquire_lock(self) -> AbstractContextManager[object]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}. Retry later.") from None

    @contextmanager
    def _wrap_disk_full_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise Error(
                f"{self.path} cannot be written ({error.strerror}). Finished examples are kept. "
                "Free some space, and repeat the command."
            ) from error

    def _check_config(self, stored_config: JsonValue, config: Mapping[str, JsonValue]) -> None:
        for key, value in json.loads(to_json(config)).items():
            if key not in _IGNORED_KEYS and stored_config.get(key) != value:
                self._reject_resume(f"the request differs in {key} from {RUN_MANIFEST}")
        if stored_config["versions"] != config["versions"]:
            message = f"{self.path} was started with other library versions. See {RUN_MANIFEST}."
            warnings.warn(message, ResultWarning, stacklevel=2)

    def _check_probes(self, manifest: JsonValue, probes: Probes, indices: Sequence[int]) -> None:
        stored_indices = manifest.get("probed", manifest["config"]["indices"])
        for name, outputs in probes.items():
            expected = dict(zip(stored_indices, manifest["probes"].get(name) or (), strict=False))
            for index, scores in zip(indices, outputs or (), strict=False):
                if index in expected and (
                    len(scores) != len(expected[index])
                    or not np.allclose(scores, expected[index], atol=_PROBE_TOLERANCE)
                ):
                    self._reject_resume(f'the outputs of "{name}" differ from {RUN_MANIFEST}')

    def _reject_resume(self, reason: str) -> NoReturn:
        raise InputError(f"Cannot resume {self.path}: {reason}. Revert that, or change `out`.")

    def get_defense_path(self, name: str) -> Path:
        """Locate a fitted defense.

        Args:
            name: The defense's row name.

        Returns:
            Its directory, which need not exist.
        """
        return self.path / "defenses" / to_file_name(name)

    def read_records(self) -> Iterator[Record]:
        """Read the stored records.

        Returns:
            An iterator over the records, in order of completion.
        """
        return read_entries(self.path / RECORDS_FILE, Record)

    def read_failed_indices(self) -> set[int]:
        """Read the error log.

        Returns:
            The indices of the examples that failed in any attempt.
        """
        return {failure.index for failure in read_entries(self.path / _ERRORS_FILE, Failure)}

    def append_entry(self, entry: Record | Failure) -> None:
        """Append a line to `examples.jsonl` or `errors.jsonl`.

        Args:
            entry: The record or failure.
        """
        name = RECORDS_FILE if isinstance(entry, Record) else _ERRORS_FILE
        with (self.path / name).open("a", encoding="utf-8", newline="") as file:
            file.write(json.dumps(asdict(entry)) + "\n")

    def write_summary(self, report: Report) -> None:
        """Write `summary.json`, which marks the run as finished.

        Args:
            report: The run's report.
        """
        write_manifest(
            self.path / SUMMARY_FILE,
            config=report.config,
            rows=[asdict(row) for row in report.rows],
            warnings=report.warnings,
            errors=[asdict(failure) for failure in report.errors],
        )
