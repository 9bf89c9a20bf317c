"""Loading of a finished run. This module neither writes files nor imports TextAttack."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import msgspec

from textattack_defenses.errors import InputError, summarize_exception
from textattack_defenses.evaluation.results.failures import Failure
from textattack_defenses.evaluation.results.pooling import pool_reports
from textattack_defenses.evaluation.results.records import VIOLATION_NOTE, Cell, Record
from textattack_defenses.evaluation.results.report import Report, Row
from textattack_defenses.evaluation.results.run_summary import summarize_run
from textattack_defenses.evaluation.storage.run_directory import (
    RECORDS_FILE,
    RUN_MANIFEST,
    SEED_RUN_PATTERN,
    SUMMARY_FILE,
    RunDirectory,
    get_seed_path,
)
from textattack_defenses.storage import PathLike, read_manifest

_DECODING_ERRORS = (ValueError, KeyError, TypeError, AttributeError, msgspec.ValidationError)
_LEGACY_VIOLATION_NOTE = "Those texts still count, so compare its rows with care."
_RESUME_HINT = "Unless it is still running, repeat its command to resume it."


def load_run(run_directory: PathLike) -> Report:
    """Load a finished run.

    Args:
        run_directory: The `out` directory of `evaluate` or `audit`.

    Returns:
        The report that the run returned.

    Raises:
        InputError: If the directory is not a run, or is unfinished or corrupt.
    """
    path = Path(run_directory)
    if not path.is_dir():
        raise InputError(f"{path} is not a directory. Pass one that evaluate or audit wrote.")
    if not (path / SUMMARY_FILE).exists():
        raise InputError(_explain_missing_summary(path))
    summary = read_manifest(path / SUMMARY_FILE, "run")
    try:
        config, warnings = summary["config"], tuple(summary.get("warnings", ()))
        rows = msgspec.convert(summary["rows"], tuple[Row, ...])
        errors = msgspec.convert(summary.get("errors", ()), tuple[Failure, ...])
        failed_indices = {failure.index for failure in errors}
        indices = [index for index in config["indices"] if index not in failed_indices]
        seed_paths = [get_seed_path(path, int(seed)) for seed in config.get("seeds", ())]
        sample_seed = config["sample_seed" if seed_paths else "seed"]
    except _DECODING_ERRORS as error:
        raise InputError(
            f"{path / SUMMARY_FILE} is corrupt ({summarize_exception(error)}). "
            "Repeat the run's command to write it again."
        ) from error
    if seed_paths:
        return pool_reports(list(map(load_run, seed_paths)), sample_seed, path)
    report = Report(rows, warnings, config, _read_records(path, rows, indices), path, errors)
    return report if all(row.per_class for row in rows) else _upgrade_report(report)


def _upgrade_report(report: Report) -> Report:
    """Recompute the rows of a 0.1.0 summary, which has bootstrap intervals and no classes."""
    groups = {cell: list(group) for cell, group in groupby(report.records, attrgetter("cell"))}
    rows = summarize_run(groups, report.config, len(report.errors))
    warnings = (text.replace(_LEGACY_VIOLATION_NOTE, VIOLATION_NOTE) for text in report.warnings)
    return replace(report, rows=rows, warnings=tuple(warnings))


def _explain_missing_summary(path: Path) -> str:
    if (path / RUN_MANIFEST).exists():
        record_count = sum(1 for _ in RunDirectory(path).read_records())
        return f"{path} is unfinished: it has {record_count:,} record(s) so far. {_RESUME_HINT}"
    if any(path.glob(SEED_RUN_PATTERN)):
        seed_count = len(list(path.glob(f"seed-*/{SUMMARY_FILE}")))
        return f"{path} is unfinished: {seed_count} of its seeds are complete. {_RESUME_HINT}"
    if runs := sorted(manifest.parent for manifest in path.glob(f"*/{RUN_MANIFEST}")):
        return f"{path} is not a run, but contains {len(runs)}. Pass those, such as {runs[0]}."
    return f"{path} is not a run: it has no {SUMMARY_FILE}, which evaluate and audit write."


def _read_records(path: Path, rows: Sequence[Row], indices: Sequence[int]) -> tuple[Record, ...]:
    """Read the records in the order of `rows` and `indices`, not in order of completion."""
    records = {(record.cell, record.index): record for record in RunDirectory(path).read_records()}
    cells = [Cell(row.defense, row.attack, row.setting) for row in rows]
    expected_keys = [(cell, index) for cell in cells for index in indices]
    if missing_count := sum(key not in records for key in expected_keys):
        raise InputError(
            f"{path} is unfinished: {RECORDS_FILE} lacks {missing_count:,} of its "
            f"{len(expected_keys):,} records. {_RESUME_HINT}"
        )
    return tuple(records[key] for key in expected_keys)
