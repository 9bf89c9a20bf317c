"""The interface between an evaluation and its attacks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.evaluation.results.records import Record
from textattack_defenses.evaluation.tasks import ExampleTask
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.outputs import ModelOutputs, Scores


@dataclass(frozen=True)
class AttackOutcome:
    """The result of one attack on one example. Unlisted fields are those of a `Record`.

    Args:
        status: `"successful"`, `"failed"` or `"skipped"`.
        probabilities: What the attack observed for the original and for `perturbed`, which a noisy
            model may not repeat. `None` if it observed neither under the run's own seed.
    """

    perturbed: Text
    status: str
    probabilities: tuple[tuple[float, ...], ...] | None
    queries: int | None = None
    victim_passes: int | None = None
    violations: tuple[str, ...] = ()
    found_by: str | None = None
    excluded: bool = False

    @classmethod
    def from_record(cls, record: Record) -> AttackOutcome:
        """Recover the outcome of an attack on the record's own model.

        Args:
            record: A stored record.

        Returns:
            The outcome.
        """
        probabilities = record.on_original.probabilities, record.on_perturbed.probabilities
        costs = record.queries, record.victim_passes
        outcome = cls(record.perturbed, record.outcome, probabilities, *costs, record.violations)
        return replace(outcome, excluded=record.excluded)


class Attacker(ABC):
    """A source of attacked texts.

    `threat_model` has the limits and the criterion that the attack declares, or else the run's.
    """

    name: str
    threat_model: ThreatModel
    reads_labels_only = False
    swaps_synonyms = False
    steer: str | None = None
    #: Whether `attack_example` may be called again while an earlier call waits for the victim.
    is_reentrant = False

    @abstractmethod
    def attack_example(self, target: Victim, task: ExampleTask, seed: int) -> AttackOutcome:
        """Attack one example.

        Args:
            target: The model to attack.
            task: The example.
            seed: The run's seed.

        Returns:
            The outcome.

        Raises:
            InputError: If the attack raises an exception.
        """

    @abstractmethod
    def to_manifest(self) -> dict[str, object]:
        """Describe the attacker for `run.json`.

        Returns:
            The JSON object that a resumed run compares.
        """

    def _evaluate_text(self, target: Victim, task: ExampleTask, perturbed: Text) -> AttackOutcome:
        outputs = target.query([task.example.text, perturbed])
        return self._classify_outputs(task, perturbed, outputs, outputs.probabilities)

    def _classify_outputs(
        self, task: ExampleTask, perturbed: Text, outputs: ModelOutputs, probabilities: Scores
    ) -> AttackOutcome:
        """Apply the criterion to the outputs for the original and the perturbed text.

        A user-defined goal may report any result as a success, so its status is ignored.
        """
        criterion = self.threat_model.criterion(task.example.label)
        on_original, on_perturbed = map(tuple, probabilities.tolist())
        is_excluded = not criterion.is_applicable(len(on_original))
        if is_excluded or criterion.should_skip(outputs)[0]:
            observed = on_original, on_original
            return AttackOutcome(task.example.text, "skipped", observed, excluded=is_excluded)
        status = "successful" if criterion.is_success(outputs)[1] else "failed"
        return AttackOutcome(perturbed, status, (on_original, on_perturbed))
