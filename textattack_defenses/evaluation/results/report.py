"""The results of an evaluation: the contents of `summary.json`, as objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from textattack_defenses.errors import InputError
from textattack_defenses.evaluation.results.failures import Failure
from textattack_defenses.evaluation.results.records import Cell, Record
from textattack_defenses.storage import JsonValue


@dataclass(frozen=True)
class ClassRow:
    """A row's accuracy on the examples of one class.

    Args:
        label: The class index.
        examples: The number of examples in the class.
        excluded: The number that the attack's goal does not apply to. Only clean metrics count
            them.
        clean_correct: The number of correct clean predictions, averaged over fresh seeds.
        attacked_correct: The same number under attack.
        clean_accuracy: The accuracy without an attack.
        accuracy_fresh: The accuracy under attack, or `None` if every example is excluded.
        intervals: The 95% interval of each defined accuracy, by field name.
    """

    label: int
    examples: int
    excluded: int
    clean_correct: float
    attacked_correct: float
    clean_accuracy: float
    accuracy_fresh: float | None
    intervals: Mapping[str, tuple[float, float]] = field(repr=False)


@dataclass(frozen=True)
class Row:
    """The metrics of one defense, attack and setting.

    Proportions range from 0 to 1, and `None` means undefined.
    docs/reference/results.md defines every field.

    Args:
        intervals: The 95% interval of each defined metric, by field name.
        errors: The number of examples that failed in any cell. `examples` does not include them.
        threat_model: Attacked accuracies are comparable between rows with the same name here.
        excluded: The number of examples that the attack's goal does not apply to. Only
            `clean_accuracy` counts them.
        clean_recall: With a positive label, the proportion of positives that are caught. Without
            one, this field and the next four are `None`.
        attacked_recall: The same under attack.
        benign_false_positive_rate: The proportion of held-out negatives that are called positive.
        threshold: The model's threshold, on the scale of the bare victim's own probability.
        latency_ms: The median time for one clean text.
    """

    defense: str
    attack: str
    setting: str
    examples: int
    clean_accuracy: float
    accuracy_as_run: float | None
    accuracy_fresh: float | None
    accuracy_retried: float | None
    accuracy_shift: float | None
    attack_success_rate: float | None
    detection_f1: float | None
    detection_f1_against_failed: float | None
    false_positive_rate: float | None
    auroc: float | None
    queries: float | None
    victim_passes: float | None
    perturbed_share: float | None
    attacked: int
    fooled: int
    violations: int
    intervals: Mapping[str, tuple[float, float]] = field(repr=False)
    errors: int = 0
    certified_accuracy: float | None = None
    threat_model: str = "words"
    excluded: int = 0
    per_class: tuple[ClassRow, ...] = field(default=(), repr=False)
    clean_recall: float | None = None
    attacked_recall: float | None = None
    benign_false_positive_rate: float | None = None
    threshold: float | None = None
    latency_ms: float | None = field(default=None, compare=False)

    @property
    def cell(self) -> Cell:
        """The row's cell."""
        return Cell(self.defense, self.attack, self.setting)


@dataclass(frozen=True)
class Report:
    """The results of a run.

    Args:
        rows: The metrics of each cell.
        warnings: Reasons why the metrics may be misleading, each with its remedy.
        config: The run's description, as in `run.json`.
        records: The result of each example in each cell. With `seeds`, those of the first seed.
        folder: The run directory, if there is one.
        errors: The examples that failed with an error.
        seed_reports: With `seeds`, the report of each seed, which `rows` pools.
    """

    rows: tuple[Row, ...]
    warnings: tuple[str, ...]
    config: Mapping[str, JsonValue] = field(repr=False)
    records: tuple[Record, ...] = field(repr=False)
    folder: Path | None = None
    errors: tuple[Failure, ...] = field(default=(), repr=False)
    seed_reports: tuple[Report, ...] = field(default=(), repr=False)

    def row(self, defense: str, attack: str, setting: str = "sae") -> Row:
        """Look up the row of one cell.

        Args:
            defense: The name of the defense, or `"none"` for the bare victim.
            attack: The name of the attack.
            setting: `"sae"` or `"tae"`.

        Returns:
            The row.

        Raises:
            InputError: If the report has no such row.
        """
        for row in self.rows:
            if (row.defense, row.attack, row.setting) == (defense, attack, setting):
                return row
        raise InputError(f"The report has no row for {defense} against {attack} under {setting}.")
