"""The configuration that all examples share. Data flows one way: config, tasks, records, rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.evaluation.attackers.base import Attacker
from textattack_defenses.evaluation.results.records import BARE_VICTIM, Cell
from textattack_defenses.evaluation.storage.run_directory import Probes
from textattack_defenses.storage import PathLike
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.base import Victim

#: Attack names in the order to try them, each with the limits that its texts must obey.
type AttackLimits = Sequence[tuple[str, ThreatModel]]

_PACKAGE_PREFIX = f"{__name__.partition('.')[0]}."


@dataclass(frozen=True)
class EvaluationConfig:
    """The models, attacks and settings of a run. It has no data set, and workers get a copy.

    Args:
        models: The bare victim, under the name `none`, and each defense.
        attackers: The attacks, by name, in the order in which a worst case tries them.
        settings: `"sae"`, `"tae"` or both.
        threat_model: The limits of the worst case.
        seed: The run's seed.
        fresh_seeds: The number of additional seeds that a randomized model is scored with.
        worst_case: `None`, `"also"` or `"only"`, as for `evaluate`.
        certify: The number of samples per certificate, or `None` for no certificates.
        worst_cases: The attacks that each worst-case row selects from.
        probe_texts: Texts that the victim scored before the run.
        probes: The outputs of the supplied models for those texts.
        cache: The directory of the score cache, or `None`.
    """

    models: Mapping[str, Victim]
    attackers: Mapping[str, Attacker]
    settings: Sequence[str]
    threat_model: ThreatModel
    seed: int
    fresh_seeds: int
    worst_case: str | None = None
    certify: int | None = None
    worst_cases: Mapping[str, AttackLimits] = field(default_factory=dict)
    probe_texts: Sequence[Text] = ()
    probes: Probes = field(default_factory=dict)
    cache: PathLike | None = None

    @property
    def victim(self) -> Victim:
        """The bare victim."""
        return self.models[BARE_VICTIM]

    @property
    def concurrent_example_count(self) -> int:
        """How many examples one process interleaves. User code may not be reentrant."""
        layers = (
            layer
            for model in self.models.values()
            for layer in (*getattr(model, "layers", ()), model)
        )
        is_built_in = all(type(layer).__module__.startswith(_PACKAGE_PREFIX) for layer in layers)
        if not (is_built_in and all(item.is_reentrant for item in self.attackers.values())):
            return 1
        return min(model.bare.concurrent_example_count for model in self.models.values())

    @property
    def attack_cells(self) -> list[Cell]:
        """Every combination of an attack, a setting and a model."""
        return [
            Cell(defense, attack, setting)
            for attack in self.attackers
            for setting in self.settings
            for defense in self.models
        ]

    @property
    def cells(self) -> list[Cell]:
        """The cells that get records and rows."""
        audit_cells = [Cell(name, row, "tae") for row in self.worst_cases for name in self.models]
        return audit_cells if self.worst_case == "only" else self.attack_cells + audit_cells
