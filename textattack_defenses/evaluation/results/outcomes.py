"""A run's per-example outcomes without any text, which is all that a comparison reads."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import PurePath

import numpy as np

from textattack_defenses.evaluation.results.intervals import Array
from textattack_defenses.evaluation.results.records import BARE_VICTIM, WORST_CASES, Cell, Record
from textattack_defenses.evaluation.results.report import Report, Row
from textattack_defenses.storage import JsonValue


@dataclass(frozen=True)
class RunOutcomes:
    """The rows of a run, with the outcome matrices that they are means of.

    A matrix has one row per seed, and one column per entry of `config["indices"]`. NaN marks an
    example that failed with an error, or that the attack's goal does not apply to.

    Args:
        name: The run's display name.
        config: The run's description, as in `run.json`.
        rows: The metrics of each cell, pooled over seeds.
        clean: The matrix of clean accuracy, by defense.
        attacked: The matrix of attacked accuracy, by cell.
    """

    name: str
    config: Mapping[str, JsonValue] = field(repr=False)
    rows: tuple[Row, ...] = field(repr=False)
    clean: Mapping[str, Array] = field(repr=False)
    attacked: Mapping[Cell, Array] = field(repr=False)

    @classmethod
    def from_report(cls, report: Report, name: str = "") -> RunOutcomes:
        """Extract the outcomes of `report`, under the display name `name`."""
        reports = report.seed_reports or (report,)
        attacked = [_collect_attacked_outcomes(seed_report) for seed_report in reports]
        clean = [collect_outcomes(run, attrgetter("clean_accuracy")) for run in reports]
        return cls(
            name,
            report.config,
            report.rows,
            {cell.defense: np.array([run[cell] for run in clean]) for cell in reversed(clean[0])},
            {cell: np.array([run[cell] for run in attacked]) for cell in attacked[0]},
        )

    @property
    def defenses(self) -> list[str]:
        """The distinct defense names, in row order."""
        return list(dict.fromkeys(row.defense for row in self.rows))

    @property
    def metric_name(self) -> str:
        """`"recall"` for a filter, else `"accuracy"`."""
        return "recall" if self.config.get("filter") else "accuracy"

    @property
    def deployed_defenses(self) -> list[str]:
        """The models that a gate checks: the defenses, or the bare victim if there is none."""
        return [name for name in self.defenses if name != BARE_VICTIM] or [BARE_VICTIM]

    @property
    def title(self) -> str:
        """The short names of the victim and the dataset."""
        return format_title(self.config)


def get_seeds(config: Mapping[str, JsonValue]) -> list[int]:
    """List the seeds of the run that `config` describes."""
    return list(config.get("seeds", [config["seed"]]))


def format_title(config: Mapping[str, JsonValue]) -> str:
    """Name the victim and the dataset of the run that `config` describes."""
    return "{victim} on {dataset}".format_map(get_short_names(config))


def get_short_names(config: Mapping[str, JsonValue]) -> dict[str, str]:
    """Get the names of a run's `victim` and `dataset` without their leading directories."""
    victim, dataset = (PurePath(str(config["sources"][key])) for key in ("victim", "dataset"))
    # The file name is often only a split, such as test.csv, so the directory is included.
    return {
        "victim": victim.name,
        "dataset": PurePath(dataset.parent.name, dataset.name).as_posix(),
    }


def collect_outcomes(
    report: Report, get_outcome: Callable[[Record], float | None]
) -> dict[Cell, Array]:
    """Arrange one value per record in the order of the run's sample.

    Args:
        report: The report of one seed.
        get_outcome: Returns a record's value, or `None` if it has none.

    Returns:
        One vector per cell, with NaN for a missing value.
    """
    values: dict[Cell, dict[int, float | None]] = defaultdict(dict)
    for record in report.records:
        values[record.cell][record.index] = get_outcome(record)
    indices = report.config["indices"]
    return {
        cell: np.array([by_index.get(index) for index in indices], dtype=float)
        for cell, by_index in values.items()
    }


def drop_incomplete_examples(*matrices: Array) -> list[Array]:
    """Keep the columns that have no NaN in any of `matrices`."""
    is_complete = ~np.isnan(np.concatenate(matrices)).any(axis=0)
    return [matrix[:, is_complete] for matrix in matrices]


def _collect_attacked_outcomes(report: Report) -> dict[Cell, Array]:
    """Give a worst-case row that was lowered to another row's accuracy that row's outcomes."""
    outcomes = collect_outcomes(
        report, lambda record: None if record.excluded else record.accuracy_fresh
    )
    for row in report.rows:
        if row.attack in WORST_CASES and row.accuracy_fresh is not None:
            candidates = [other for other in report.rows if other.defense == row.defense]
            candidates.sort(
                key=lambda other: (other != row, other.threat_model != row.threat_model)
            )
            for other in candidates:
                if other.accuracy_fresh is not None and math.isclose(
                    np.nanmean(outcomes[other.cell]), row.accuracy_fresh
                ):
                    outcomes[row.cell] = outcomes[other.cell]
                    break
    return outcomes
