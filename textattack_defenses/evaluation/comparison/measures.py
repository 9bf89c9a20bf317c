"""What models are compared on: a threat model's strongest attack, one attack, or no attack."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from textattack_defenses.evaluation.results.intervals import Array, Interval
from textattack_defenses.evaluation.results.outcomes import RunOutcomes
from textattack_defenses.evaluation.results.records import WORST_CASE, WORST_CASES
from textattack_defenses.evaluation.results.report import Row

#: The attack name of a measure that takes each defense's lowest row, in a run without an audit.
STRONGEST = "strongest"


@dataclass(frozen=True)
class Measure:
    """An accuracy or recall that every compared model has: a column of the comparison.

    Args:
        dataset: The heading of the victim and the examples.
        metric: `"accuracy"`, or `"recall"` for a filter.
        threat_model: The threat model's name, or `None` for clean texts.
        attack: An attack's name, `"worst-case"` for an audit, `"strongest"` for each defense's
            lowest row in the threat model, or `None` for clean texts.
        setting: `"sae"` or `"tae"`, or `None` for clean texts and for a minimum over both.
    """

    dataset: str
    metric: str
    threat_model: str | None = None
    attack: str | None = None
    setting: str | None = None

    def describe_conditions(self) -> str:
        """Name the threat model and the attack, as a phrase that can follow the metric."""
        if self.attack is None:
            return "without an attack"
        attack = {WORST_CASE: "worst case", STRONGEST: "strongest attack"}.get(self.attack)
        details = [attack or self.attack]
        if self.setting and self.attack != WORST_CASE:
            details.append(self.setting.upper())
        return f"under threat model {self.threat_model} ({', '.join(details)})"


@dataclass(frozen=True)
class Score:
    """One model's result on one measure.

    Args:
        model: The display name: the defense's, with the run's if that is ambiguous.
        measure: The measure.
        value: The mean over seeds and examples.
        interval: Its 95% interval.
        row: The row that `value` comes from.
        outcomes: The outcome matrix.
        is_oracle: Whether the defense has the clean test texts, which excludes it from a ranking.
        run: The name of the run.
    """

    model: str
    measure: Measure
    value: float
    interval: Interval
    row: Row = field(repr=False)
    outcomes: Array = field(repr=False, compare=False)
    is_oracle: bool = False
    run: str = ""


def score_threat_models(run: RunOutcomes, dataset: str) -> list[Score]:
    """Score each defense on the strongest evaluation of each threat model.

    Args:
        run: The run.
        dataset: The heading for the measures.

    Returns:
        The scores, starting with the threat model to quote: `any`, then the other audited ones,
        then those with an attack on the defended model.
    """
    groups = defaultdict(list)
    for row in sorted(_select_scored_rows(run), key=_rank_row):
        groups[row.threat_model].append(row)
    scores = []
    for threat_model, group in groups.items():
        rows = [row for row in group if row.attack in WORST_CASES] or group
        attacks, settings = {row.attack for row in rows}, {row.setting for row in rows}
        attack = attacks.pop() if len(attacks) == 1 else STRONGEST
        attack = WORST_CASE if rows[0].attack in WORST_CASES else attack
        setting = settings.pop() if len(settings) == 1 else None
        measure = Measure(dataset, run.metric_name, threat_model, attack, setting)
        for defense in run.defenses:
            candidates = [_build_score(run, measure, row) for row in rows if row.defense == defense]
            scores += sorted(candidates, key=lambda score: score.value)[:1]
    return scores


def score_attacks(run: RunOutcomes, dataset: str, settings: Sequence[str] = ()) -> list[Score]:
    """Score each defense against each attack.

    Args:
        run: The run.
        dataset: The heading for the measures.
        settings: The settings to include. By default TAE, or SAE if the run has no TAE.

    Returns:
        The scores, in row order.
    """
    rows = [row for row in _select_scored_rows(run) if row.attack not in WORST_CASES]
    settings = settings or ["tae" if any(row.setting == "tae" for row in rows) else "sae"]
    return [
        _build_score(
            run, Measure(dataset, run.metric_name, row.threat_model, row.attack, row.setting), row
        )
        for row in rows
        if row.setting in settings
    ]


def score_clean_texts(run: RunOutcomes, dataset: str) -> list[Score]:
    """Score each defense of `run` without an attack, under the heading `dataset`."""
    first_rows = {row.defense: row for row in reversed(run.rows)}
    measure = Measure(dataset, run.metric_name)
    return [_build_score(run, measure, first_rows[defense]) for defense in run.defenses]


def _select_scored_rows(run: RunOutcomes) -> list[Row]:
    return [row for row in run.rows if row.accuracy_fresh is not None and row.cell in run.attacked]


def _rank_row(row: Row) -> tuple[bool, bool, bool]:
    is_audit = row.attack in WORST_CASES
    return WORST_CASES.get(row.attack) != "any", not is_audit, row.setting != "tae"


def _build_score(run: RunOutcomes, measure: Measure, row: Row) -> Score:
    name = "accuracy_fresh" if measure.attack else "clean_accuracy"
    outcomes = run.attacked[row.cell] if measure.attack else run.clean[row.defense]
    is_oracle = row.defense in run.config.get("oracles", ())
    value, interval = getattr(row, name), row.intervals[name]
    return Score(row.defense, measure, value, interval, row, outcomes, is_oracle, run.name)
