"""Checks of a run's records, such as for attacks that a defense misled rather than stopped."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.results.records import BARE_VICTIM, VIOLATION_NOTE, Cell, Record
from textattack_defenses.victims.base import Victim

_MAX_UNREPRODUCED_RATE = 0.25
_MIN_SUCCESS_COUNT = 5


def collect_result_warnings(
    config: EvaluationConfig, records_by_cell: Mapping[Cell, Sequence[Record]]
) -> Iterator[str]:
    """Check a finished run's records.

    Args:
        config: The models, attacks and settings.
        records_by_cell: The records of each cell.

    Yields:
        One message per problem.
    """
    attack_cells = [cell for cell in records_by_cell if cell.attack in config.attackers]
    for cell in attack_cells:
        if cell.setting == ("tae" if cell.defense != BARE_VICTIM else config.settings[0]):
            yield from _check_limits(records_by_cell[cell], config.threat_model)
    label_only = [name for name, attacker in config.attackers.items() if attacker.reads_labels_only]
    for cell in attack_cells:
        if config.worst_case and cell.setting == "tae":
            yield from _check_audit_cell(cell, records_by_cell, label_only)


def check_truncation(victim: Victim) -> Iterator[str]:
    """Check whether a victim has truncated any text.

    Args:
        victim: The run's victim.

    Yields:
        A message if it has.
    """
    if token_count := victim.bare.truncation_length:
        yield (
            f"Some texts are longer than the {token_count} tokens that the victim reads. What "
            "follows is truncated, and changing it has no effect."
        )


def _check_limits(records: Sequence[Record], threat_model: ThreatModel) -> Iterator[str]:
    """Report exhausted budgets and violations in a cell whose model was the attack's target."""
    cell_name = f"{records[0].attack} against {records[0].defense}"
    attacked = [record for record in records if record.outcome != "skipped"]
    exhausted_count = sum(
        record.outcome == "failed" and record.queries == threat_model.get_max_queries(record.words)
        for record in attacked
    )
    if 2 * exhausted_count > len(attacked):
        yield (
            f"The query budget ended {exhausted_count} of {len(attacked)} searches by {cell_name}. "
            "More queries may find more successes: raise `query_budget`."
        )
    if violations := Counter(limit for record in records for limit in record.violations):
        counts = ", ".join(f"{limit} on {count}" for limit, count in sorted(violations.items()))
        yield (
            f"{cell_name} broke the threat model: {counts} of {len(records)} examples. "
            f"{VIOLATION_NOTE}"
        )


def _check_audit_cell(
    cell: Cell, records_by_cell: Mapping[Cell, Sequence[Record]], label_only: Sequence[str]
) -> Iterator[str]:
    """Compare a TAE cell with its fresh seeds, with SAE, and with the label-only attacks."""
    records, cell_name = records_by_cell[cell], f"{cell.attack} against {cell.defense}"
    accuracies = [record.accuracy_fresh for record in records if record.outcome == "successful"]
    if len(accuracies) >= _MIN_SUCCESS_COUNT and fmean(accuracies) > _MAX_UNREPRODUCED_RATE:
        yield (
            f"{fmean(accuracies):.0%} of the {len(accuracies)} successes of {cell_name} vanish on "
            "fresh seeds: they were sampling noise. Report the worst case, never accuracy as "
            "run, or give the attack a ConfirmingGoal."
        )
    sae_records = records_by_cell.get(cell._replace(setting="sae"))
    if sae_records and cell.defense != BARE_VICTIM and _is_weaker(records, sae_records):
        yield (
            f"TAE is weaker than SAE for {cell_name}, so the defense's scores mislead that search. "
            "Report the worst case, which includes the SAE texts."
        )
    for attack in label_only:
        baseline = records_by_cell.get(cell._replace(attack=attack))
        if baseline and cell.attack not in label_only and _is_weaker(records, baseline):
            yield (
                f"The label-only {attack} beats {cell_name}, so the scores mislead that search. "
                "Report the worst case, and raise `query_budget`: a label-only search needs "
                "many queries."
            )


def _is_weaker(records: Sequence[Record], baseline: Sequence[Record]) -> bool:
    """Check whether accuracy exceeds the baseline's by over one paired standard error."""
    differences = [
        record.accuracy_fresh - other.accuracy_fresh
        for record, other in zip(records, baseline, strict=True)
        if not (record.excluded or other.excluded)
    ]
    count = len(differences)
    return bool(count and np.sum(differences) > max(1, np.sqrt(count) * np.std(differences)))
