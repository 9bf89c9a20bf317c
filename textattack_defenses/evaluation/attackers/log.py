"""The attacker that replays a TextAttack log."""

from pathlib import Path
from typing import override

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.evaluation.attackers.base import Attacker, AttackOutcome
from textattack_defenses.evaluation.storage.attack_log import AttackLog
from textattack_defenses.evaluation.tasks import ExampleTask
from textattack_defenses.seeds import compute_digest
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import use_seed


class LogAttacker(Attacker):
    """Replays the attacked texts of a published log.

    Args:
        log: The log. Its texts reach `attack_example` through each task.
        threat_model: The run's threat model.
    """

    def __init__(self, log: AttackLog, threat_model: ThreatModel) -> None:
        self.name = Path(log.examples.source).name.removesuffix(".gz").removesuffix(".csv")
        self.threat_model = threat_model
        self._digest = compute_digest(log.perturbed)

    @override
    def attack_example(self, target: Victim, task: ExampleTask, seed: int) -> AttackOutcome:
        assert task.logged_text is not None
        with use_seed(seed, "attack", task.index):
            return self._evaluate_text(target, task, task.logged_text)

    @override
    def to_manifest(self) -> dict[str, object]:
        return {"log": self._digest}
