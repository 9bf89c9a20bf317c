"""One example's result in one cell: a line of `examples.jsonl`."""

from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from textattack_defenses.text.pairs import Text

BARE_VICTIM = "none"
SETTINGS = ("sae", "tae")
#: The attack name of an audit's rows.
WORST_CASE = "worst-case"
VIOLATION_NOTE = "Those texts count in that attack's own rows, and never in a worst case."


class Cell(NamedTuple):
    """One combination of a model, an attack and a setting, which gets one row.

    Args:
        defense: The name of the scored model.
        attack: The name of the attack.
        setting: `"sae"` or `"tae"`.
    """

    defense: str
    attack: str
    setting: str

    @property
    def target(self) -> str:
        """The name of the attacked model, which under SAE is the bare victim."""
        return self.defense if self.setting == "tae" else BARE_VICTIM


@dataclass(frozen=True)
class Prediction:
    """The output of a cell's model for one text.

    Args:
        probabilities: The class probabilities with the run's seed.
        fresh_labels: The label with each fresh seed, or `None` for a rejection.
        flagged: Whether the defense flagged the text, if it detects attacks.
        suspicion: The defense's detection score, if it has one.
        restored: The text that the defense restored, if it differs.
        rejected: Whether the model rejected the text with the run's seed.
        adversarial: Whether a custom criterion is met with the run's seed.
        fresh_adversarial: Whether it is met with each fresh seed.
    """

    probabilities: tuple[float, ...]
    fresh_labels: tuple[int | None, ...]
    flagged: bool | None = None
    suspicion: float | None = None
    restored: Text | None = None
    rejected: bool = False
    adversarial: bool | None = None
    fresh_adversarial: tuple[bool, ...] | None = None

    @property
    def label(self) -> int:
        """The most probable class."""
        return self.probabilities.index(max(self.probabilities))

    @property
    def decision(self) -> int | None:
        """The label, or `None` for a rejection."""
        return None if self.rejected else self.label


@dataclass(frozen=True)
class Record:
    """One example's result in one cell.

    Args:
        defense: The name of the scored model.
        attack: The name of the attack.
        setting: `"sae"` or `"tae"`.
        index: The example's zero-based index among the labelled examples of its data set.
        label: The true label.
        original: The clean text.
        perturbed: The attack's final text, or `original` if the attack skipped the example.
        outcome: `successful`, `failed` or `skipped`, against the attacked model, which under SAE is
            the bare victim.
        queries: The attack's query count, or `None` for a replayed log.
        victim_passes: The attack's victim pass count, if it is known.
        words: The word count of `original`.
        words_changed: The number of words that the attack changed.
        violations: The threat model's limits that the attack violated.
        on_original: The prediction for `original`.
        on_perturbed: The prediction for `perturbed`.
        found_by: In a worst-case record, the attack and setting that produced `perturbed`.
        certified: Whether `original` is proved to stay correctly classified under any attack in the
            run's threat model.
        excluded: Whether the attack's goal does not apply, as for an example in the target class.
    """

    defense: str
    attack: str
    setting: str
    index: int
    label: int
    original: Text
    perturbed: Text
    outcome: str
    queries: int | None
    victim_passes: int | None
    words: int
    words_changed: int
    violations: tuple[str, ...]
    on_original: Prediction
    on_perturbed: Prediction
    found_by: str | None = None
    certified: bool | None = None
    excluded: bool = False

    @property
    def cell(self) -> Cell:
        """The record's cell."""
        return Cell(self.defense, self.attack, self.setting)

    @property
    def clean_accuracy(self) -> float:
        """The accuracy on `original` over the fresh seeds. A rejection is an error."""
        return fmean(label == self.label for label in self.on_original.fresh_labels)

    @property
    def accuracy_fresh(self) -> float:
        """The proportion of fresh seeds under which the attack failed."""
        before, after = self.on_original.fresh_labels, self.on_perturbed.fresh_labels
        is_adversarial = self.on_perturbed.fresh_adversarial or [None] * len(after)
        return fmean(map(self._is_robust, before, after, is_adversarial, strict=True))

    @property
    def is_robust_as_run(self) -> bool:
        """Whether the attack failed under the run's seed."""
        before, after = self.on_original, self.on_perturbed
        return self._is_robust(before.decision, after.decision, after.adversarial)

    def _is_robust(self, before: int | None, after: int | None, adversarial: bool | None) -> bool:
        """Count a rejection, or an error outside the criterion, if the original is correct."""
        is_benign = after is None or (after != self.label and adversarial is False)
        return (before if is_benign else after) == self.label
