"""The runs of a report, loaded, uniquely named and redacted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from textattack_defenses.errors import InputError
from textattack_defenses.evaluation.comparison.conclusions import Conclusion, draw_conclusions
from textattack_defenses.evaluation.results.failures import Failure
from textattack_defenses.evaluation.results.outcomes import format_title, get_seeds
from textattack_defenses.evaluation.results.records import WORST_CASE, WORST_CASES, Cell, Record
from textattack_defenses.evaluation.results.report import Report, Row
from textattack_defenses.evaluation.storage.saved_run import load_run
from textattack_defenses.reporting.redaction import redact_seeds
from textattack_defenses.storage import PathLike

type RunSource = Report | PathLike

AUDIT_STAGE = "Audit"
STAGES = ("SAE", "TAE", AUDIT_STAGE)


@dataclass(frozen=True)
class Run:
    """A run's report, with the derived values that the writers share.

    Args:
        name: The display name, unique among the runs of a report.
        report: The results of the run.
    """

    name: str
    report: Report

    @property
    def defenses(self) -> list[str]:
        """The distinct defense names, in row order."""
        return list(dict.fromkeys(row.defense for row in self.report.rows))

    @property
    def attacks(self) -> list[str]:
        """The distinct attack names in row order, without the audit's worst cases."""
        names = dict.fromkeys(row.attack for row in self.report.rows)
        return [name for name in names if name not in WORST_CASES]

    @cached_property
    def worst_cases(self) -> dict[str, str]:
        """The threat model of each worst-case row, by attack name. The values are distinct."""
        rows = [row for row in self.report.rows if row.attack in WORST_CASES]
        names = {row.attack: row.threat_model for row in rows}
        # A run whose own threat model is typos has two worst cases under `characters`.
        return {
            attack: name if list(names.values()).count(name) == 1 else f"{name} ({attack})"
            for attack, name in names.items()
        }

    @property
    def has_evasion_audit(self) -> bool:
        """Whether the audit has a worst case besides that of the run's own threat model."""
        return any(attack != WORST_CASE for attack in self.worst_cases)

    @property
    def has_unlimited_edits(self) -> bool:
        """Whether some threat model allows respelling every word, or padding."""
        return allows_unlimited_edits(self.threat_models)

    @property
    def seeds(self) -> list[int]:
        """The seeds that the rows are means over."""
        return get_seeds(self.report.config)

    @property
    def is_filter(self) -> bool:
        """Whether the run has a positive label."""
        return bool(self.report.config.get("filter"))

    @property
    def metric_name(self) -> str:
        """The metric that the run reports: `"recall"` for a filter, else `"accuracy"`."""
        return "recall" if self.is_filter else "accuracy"

    @property
    def threat_models(self) -> list[str]:
        """The distinct threat model names, in row order."""
        return list(dict.fromkeys(row.threat_model for row in self.report.rows))

    @property
    def class_names(self) -> list[str]:
        """The class names by label, or an empty list if the run stores none."""
        return list(map(str, self.report.config["sources"].get("label_names") or ()))

    @property
    def title(self) -> str:
        """The short names of the victim and the dataset."""
        return format_title(self.report.config)

    @cached_property
    def conclusions(self) -> tuple[Conclusion, ...]:
        """The lead of the best model under each threat model, starting with the one to quote."""
        return draw_conclusions(self.report)

    @cached_property
    def records_by_cell(self) -> dict[Cell, list[Record]]:
        """The records of each combination of defense, attack and setting."""
        records = defaultdict(list)
        for record in self.report.records:
            records[record.cell].append(record)
        return dict(records)

    @property
    def error_count(self) -> int:
        """The number of examples that are excluded because they raised an error."""
        return self.report.rows[0].errors

    @property
    def has_adaptive_attack(self) -> bool:
        """Whether the `adaptive` attack was run, under any name."""
        attacks = self.report.config.get("attacks", {}).values()
        return any(str(attack.get("origin")).partition(":")[0] == "adaptive" for attack in attacks)

    def get_class_name(self, label: int) -> str:
        """Look up the display name of a class.

        Args:
            label: The class index.

        Returns:
            The stored name, or the index as text if there is none.
        """
        return self.class_names[label] if label < len(self.class_names) else str(label)

    def get_attacker_knowledge(self, defense: str) -> str | None:
        """Look up what the audit or the adaptive attack knew about a defense.

        Args:
            defense: The defense name.

        Returns:
            `"design"` or `"queries"`. None for a run of other attacks, which only have queries.
        """
        is_audit = bool(self.worst_cases)
        is_targeted = any(row.setting == "tae" for row in self.report.rows)
        knowledge = self.report.config.get("knowledge", {}).get(defense)
        return knowledge if is_audit or (self.has_adaptive_attack and is_targeted) else None

    def is_oracle(self, defense: str) -> bool:
        """Check whether a defense is an oracle.

        Args:
            defense: The defense name.

        Returns:
            True if the defense has access to the clean test texts.
        """
        return defense in self.report.config.get("oracles", ())


def allows_unlimited_edits(threat_models: Iterable[str]) -> bool:
    """Check whether one of `threat_models` allows respelling every word, or padding."""
    names = {name.partition(",")[0] for name in threat_models}
    return not names.isdisjoint({"obfuscation", "padding", "any"})


def get_stage(cell: Cell | Row | Failure) -> str:
    """Classify a cell by its evaluation stage.

    Args:
        cell: A cell, or a row or failure that belongs to one.

    Returns:
        One of `STAGES`.
    """
    return AUDIT_STAGE if cell.attack in WORST_CASES else cell.setting.upper()


def get_display_rank(cell: Cell | Row) -> tuple[int, bool]:
    """Rank a cell so that the strongest evaluation sorts first.

    Args:
        cell: A cell, or a row that belongs to one.

    Returns:
        A sort key for the order `worst-case-any`, other worst cases, TAE, SAE.
    """
    return -STAGES.index(get_stage(cell)), WORST_CASES.get(cell.attack) != "any"


def load_runs(sources: Sequence[RunSource]) -> list[Run]:
    """Load runs, name them uniquely and redact their secret seeds.

    Args:
        sources: Reports or run directories.

    Returns:
        One run per source, in the same order.

    Raises:
        InputError: If `sources` is empty, has a duplicate, or has a run that cannot be loaded.
    """
    if not sources:
        raise InputError("`runs` is empty. Pass at least one run.")
    reports = [source if isinstance(source, Report) else load_run(source) for source in sources]
    secret_ids: dict[str, int] = {}
    reports = [redact_seeds(report, secret_ids) for report in reports]
    names = derive_run_names([report.folder for report in reports])
    return list(map(Run, names, reports, strict=True))


def derive_run_names(locations: Sequence[Path | None]) -> list[str]:
    """Name runs by the shortest suffixes of their paths that are all distinct.

    Args:
        locations: The path of each run, or `None` for one that is not stored.

    Returns:
        One name per run.

    Raises:
        InputError: If a path occurs twice.
    """
    paths = [
        location.resolve() if location else Path(f"run {run_number}")
        for run_number, location in enumerate(locations, 1)
    ]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
        if len(set(names)) == len(names):
            return names
    raise InputError(f"Duplicate run: {max(paths, key=paths.count)}. Pass each run once.")
