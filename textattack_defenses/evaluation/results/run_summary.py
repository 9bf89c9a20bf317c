"""The rows of a whole run: threat model names, and the metrics that depend on them.

Only the configuration and the records are read, so a stored run can be summarized again.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from textattack_defenses.evaluation.results.metrics import summarize_cell
from textattack_defenses.evaluation.results.records import WORST_CASE, Cell, Record
from textattack_defenses.evaluation.results.report import Row
from textattack_defenses.lexicon.typos import TypoCandidates
from textattack_defenses.storage import JsonValue

type JsonObject = Mapping[str, JsonValue]

# Each attacked accuracy, with the metrics that are derived from it.
_BOUNDED_FIELDS = (
    ("accuracy_fresh", "accuracy_shift", "attack_success_rate"),
    ("accuracy_retried",),
    ("accuracy_as_run",),
)


def summarize_run(
    records_by_cell: Mapping[Cell, Sequence[Record]],
    config: JsonObject,
    error_count: int,
    covered_attacks: Collection[tuple[str, str]] = (),
) -> tuple[Row, ...]:
    """Summarize each cell, and name the threat model of its row.

    Args:
        records_by_cell: The records of each cell.
        config: The run's description, as in `run.json`.
        error_count: The number of examples that failed with an error.
        covered_attacks: The (defense, attack) pairs whose certificate covers the attack's limits.
            Every certificate covers the run's threat model.

    Returns:
        One row per cell.
    """
    cell_records = records_by_cell.values()
    rows = [summarize_cell(records, config["seed"], error_count) for records in cell_records]
    violating = {row.attack for row in rows if row.violations}
    has_criterion = "criterion" in config["threat_model"]
    targeted = {row.attack for row in rows if row.excluded and not has_criterion}
    run_name = _get_limits_name(config, config["threat_model"])

    def label_row(row: Row) -> Row:
        name = _get_threat_model_name(config, row.attack, row.attack in violating)
        is_covered = (row.defense, row.attack) in covered_attacks and row.attack not in violating
        if name != run_name and not is_covered:
            intervals = dict(row.intervals)
            intervals.pop("certified_accuracy", None)
            row = replace(row, certified_accuracy=None, intervals=intervals)
        return replace(row, threat_model=name + ", targeted" * (row.attack in targeted))

    rows = list(map(label_row, rows))
    comparable = [row for row in rows if row.threat_model == run_name]
    return tuple(
        _bound_worst_case(row, comparable) if row.attack == WORST_CASE else row for row in rows
    )


def _get_threat_model_name(config: JsonObject, attack: str, has_violations: bool) -> str:
    """Return the run's name only for an attack that has the run's limits and violated none."""
    run_limits = config["threat_model"]
    run_name = _get_limits_name(config, run_limits)
    if attack == WORST_CASE:
        return run_name
    description = config.get("attacks", {}).get(attack, {})
    if "log" in description:
        return "unknown"
    limits = description.get("threat_model", run_limits)
    name = _get_limits_name(config, limits)
    swaps_words = not description or attack in config["sources"].get("synonyms", {})
    if not swaps_words or (has_violations and name == run_name):
        return "custom"
    changed_keys = ", ".join(key for key, value in limits.items() if run_limits.get(key) != value)
    return f"{name} (other {changed_keys})" if changed_keys and name == run_name else name


def _get_limits_name(config: JsonObject, limits: JsonObject) -> str:
    perturbations = limits.get("perturbations") or _get_perturbation_name(config, limits)
    return ", ".join(filter(None, [perturbations, limits.get("criterion")]))


def _get_perturbation_name(config: JsonObject, limits: JsonObject) -> str:
    """Name the synonyms, of which `limits` has only a digest, through an attack that shares it."""
    typos, synonyms_digest = TypoCandidates(), limits.get("synonyms")
    if synonyms_digest == typos.digest:
        return "characters"
    for attack, description in config.get("attacks", {}).items():
        source_names = config["sources"].get("synonyms", {}).get(attack, "").split(" + ")
        shares_synonyms = description.get("threat_model", {}).get("synonyms") == synonyms_digest
        if shares_synonyms and typos.name in source_names:
            return "words+characters"
    return "words"


def _bound_worst_case(worst_case: Row, comparable_rows: Sequence[Row]) -> Row:
    """Lower each attacked accuracy to the minimum over the defense's comparable rows.

    Seed noise can give the selected texts a higher accuracy than one attack's. The minimum is
    taken over aggregates, because a minimum per example would select on the scoring seeds.
    """
    rows = [worst_case, *(row for row in comparable_rows if row.defense == worst_case.defense)]
    for names in _BOUNDED_FIELDS:
        min_row = min(rows, key=attrgetter(names[0]))
        intervals = {name: min_row.intervals[name] for name in names if name in min_row.intervals}
        values = {name: getattr(min_row, name) for name in names}
        worst_case = replace(worst_case, intervals={**worst_case.intervals, **intervals}, **values)
    per_class = tuple(
        min(candidates, key=attrgetter("attacked_correct"))
        for candidates in zip(*(row.per_class for row in rows), strict=True)
    )
    return replace(worst_case, per_class=per_class)
