"""The tables of a comparison: defenses by datasets and attacks, and the paired differences."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from textattack_defenses.evaluation.comparison.comparison import Comparison
from textattack_defenses.evaluation.comparison.conclusions import (
    format_p_value,
    summarize_conclusions,
)
from textattack_defenses.evaluation.comparison.differences import rank_scores
from textattack_defenses.evaluation.comparison.measures import STRONGEST, Measure, Score
from textattack_defenses.evaluation.results.intervals import Interval
from textattack_defenses.evaluation.results.outcomes import RunOutcomes, get_seeds
from textattack_defenses.evaluation.results.records import BARE_VICTIM, WORST_CASE
from textattack_defenses.reporting.tables.assembly import (
    DEFENSE,
    EXCLUSION_NOTE,
    UNITS,
    TableRow,
    build_metric_cell,
    build_table,
    describe_errors,
)
from textattack_defenses.reporting.tables.formatting import format_percent
from textattack_defenses.reporting.tables.model import (
    ORACLE_MARK,
    SIGNIFICANCE_MARK,
    VIOLATION_MARK,
    Column,
    Table,
    TableCell,
)
from textattack_defenses.reporting.tables.run_metadata import (
    summarize_limits,
    summarize_synonym_knowledge,
)

_FALSE_POSITIVES = "False positives"
_THREAT_MODEL_DESCRIPTIONS = {
    "words": "synonym substitution",
    "characters": "one edit in each changed word",
    "obfuscation": "readable respelling of any number of words",
    "padding": "other-class text around the unchanged text",
    "any": "the worst of the others",
}


def build_score_table(comparison: Comparison, has_bold: bool = True) -> Table:
    """Tabulate the models by dataset and attack, with the best in bold and significance marks.

    Args:
        comparison: The comparison.
        has_bold: Whether the output format has bold type, which the caption then explains.

    Returns:
        A table whose caption states each dataset's sample, seeds and threat models.
    """
    scores = [*comparison.secondary_scores, *reversed(comparison.scores)]
    datasets = list(comparison.runs)
    columns = _name_columns(scores, comparison.scores)
    rankings, marked = rank_scores(scores), _find_significant_scores(comparison)
    rows: dict[str, TableRow] = defaultdict(dict)
    for score in scores:
        cells, measure = rows[score.model], score.measure
        cells[DEFENSE] = TableCell(score.model, footnote_mark=ORACLE_MARK * score.is_oracle)
        if measure.attack is None and score.row.benign_false_positive_rate is not None:
            rate_cell = build_metric_cell(score.row, "benign_false_positive_rate")
            cells[Column(_FALSE_POSITIVES, measure.dataset)] = rate_cell
        ranking = rankings.get(measure, [score])
        is_best = math.isclose(score.value, ranking[0].value) and not score.is_oracle
        cells[columns[measure]] = TableCell(
            format_percent(score.value),
            score.value,
            score.interval,
            SIGNIFICANCE_MARK * ((score.model, measure) in marked)
            + VIOLATION_MARK * bool(measure.attack and score.row.violations),
            # A column in which all models tie has no best.
            is_best=is_best and not math.isclose(ranking[0].value, ranking[-1].value),
        )
    metrics = " or ".join(dict.fromkeys(score.measure.metric for score in scores)).capitalize()
    caption = " ".join([f"{metrics} {UNITS}.", *_describe_datasets(comparison)])
    caption += " The best of a column is bold." * has_bold
    order = [DEFENSE, *(Column(_FALSE_POSITIVES, name) for name in datasets), *columns.values()]
    order.sort(key=lambda column: datasets.index(column.group) if column.group else -1)
    table = build_table("scores", "Comparison", caption, list(rows.values()), [], order.index)
    return replace(
        table,
        notes=[*_generate_notes(comparison), *table.notes],
        conclusions=summarize_conclusions(comparison.conclusions),
    )


def _name_columns(scores: Sequence[Score], primary: Sequence[Score]) -> dict[Measure, Column]:
    """Order the measures as clean, single attacks, worst cases, with `any` last."""
    measures = list(dict.fromkeys(score.measure for score in [*primary, *scores]))
    primary_measures = {score.measure for score in primary}
    measures.sort(key=lambda item: (item in primary_measures, item.threat_model == "any"))
    columns = {}
    for measure in measures:
        attacked = [item for item in measures if item.dataset == measure.dataset and item.attack]
        name = {None: "Clean", WORST_CASE: "Worst case", STRONGEST: "Strongest"}.get(measure.attack)
        if name is None:
            settings = {item.setting for item in attacked if item.attack != STRONGEST}
            suffix = str(measure.setting).upper() if measure.setting else "SAE or TAE"
            name = f"{measure.attack} {suffix}" if settings != {"tae"} else str(measure.attack)
        if measure.attack and len({item.threat_model for item in attacked}) > 1:
            name += f" [{measure.threat_model}]"
        columns[measure] = Column(name, measure.dataset)
    return columns


def _find_significant_scores(comparison: Comparison) -> set[tuple[str, Measure]]:
    """Find the scores that differ from their baseline, or else that exceed every other score."""
    differences = [*comparison.differences, *comparison.secondary_differences]
    if comparison.baseline:
        return {(item.candidate.model, item.measure) for item in differences if item.is_significant}
    rankings = rank_scores([*comparison.scores, *comparison.secondary_scores])
    return {
        (best.model, measure)
        for measure, (best, *others) in rankings.items()
        if 0 < len(others) == sum(d.is_significant for d in differences if d.candidate is best)
    }


def _describe_datasets(comparison: Comparison) -> Iterator[str]:
    for dataset, runs in comparison.runs.items():
        scores = [score for score in comparison.scores if score.measure.dataset == dataset]
        names = list(dict.fromkeys(str(score.measure.threat_model) for score in scores))
        names.sort(key="any".__eq__)
        threat_models = ", ".join(
            f"{name} ({text})" if (text := _THREAT_MODEL_DESCRIPTIONS.get(name)) else name
            for name in names
        )
        knowledge = summarize_synonym_knowledge(run.config for run in runs)
        limits = (summarize_limits(runs[0].config, names) | knowledge).items()
        items = [
            _describe_sample(runs),
            f"threat model{'s' * (len(names) > 1)}: {threat_models or 'none'}",
            *(f"{name.lower()}: {value}" for name, value in limits),
        ]
        if rate := (runs[0].config.get("filter") or {}).get("false_positive_rate"):
            items.append(f"target false-positive rate: {100 * rate:g}%")
        yield f"{dataset}: {'; '.join(items)}."


def _describe_sample(runs: Sequence[RunOutcomes]) -> str:
    noun = "positives" if runs[0].config.get("filter") else "examples"
    sample = f"{len(runs[0].config['indices']):,} {noun}"
    counts = sorted({len(get_seeds(run.config)) for run in runs})
    seeds = "one seed" if counts == [1] else f"means over {' or '.join(map(str, counts))} seeds"
    return f"{sample}, {seeds}"


def _generate_notes(comparison: Comparison) -> Iterator[str]:
    scores = [*comparison.scores, *comparison.secondary_scores]
    meaning = "exceeds every other in its column"
    if comparison.baseline:
        meaning = f"differs from that of {comparison.baseline}"
    yield (f"A value with {SIGNIFICANCE_MARK} {meaning} (paired test, Holm-corrected p < 0.05).")
    attacks = {score.measure.attack for score in scores}
    definitions = [
        f"Defense {BARE_VICTIM} is the bare victim.",
        "Worst case takes the worst text for each example." * (WORST_CASE in attacks),
        "Strongest is each defense's lowest value over attacks and settings."
        * (STRONGEST in attacks),
        "Under SAE, the attacker queries the bare victim, and otherwise the defended model."
        if any(score.row.setting == "sae" for score in scores if score.measure.attack)
        else "The attacker queries the defended model.",
    ]
    yield " ".join(filter(None, definitions))
    for run in (run for runs in comparison.runs.values() for run in runs):
        if error_count := run.rows[0].errors:
            yield describe_errors(error_count, f" in {run.name}")
    if any(score.row.excluded for score in scores):
        yield f"{EXCLUSION_NOTE}."


def build_difference_table(comparison: Comparison) -> Table:
    """Tabulate the differences under each threat model.

    Args:
        comparison: A comparison with at least one difference.

    Returns:
        A table with one row per difference.
    """
    rows = []
    for difference in comparison.differences:
        names = {"Dataset": difference.measure.dataset} if len(comparison.runs) > 1 else {}
        names |= {
            "Threat model": str(difference.measure.threat_model),
            "Model": difference.candidate.model,
            "Minus": difference.baseline.model,
        }
        mark = SIGNIFICANCE_MARK * difference.is_significant
        rows.append(
            {Column(name, is_text=True): TableCell(text) for name, text in names.items()}
            | {
                Column("Points"): TableCell(f"{100 * difference.value:+z.1f}"),
                Column("Interval"): _build_interval_cell(difference.interval),
                Column("Simultaneous"): _build_interval_cell(difference.simultaneous_interval),
                Column("p"): TableCell(format_p_value(difference.p_value), footnote_mark=mark),
            }
        )
    metrics = " or ".join(dict.fromkeys(item.measure.metric for item in comparison.differences))
    caption = (
        f"Paired differences of attacked {metrics} in percentage points, with 95% intervals. The "
        f"simultaneous intervals (Bonferroni) and p (Holm) are corrected for {len(rows)} "
        f"comparison(s), and {SIGNIFICANCE_MARK} marks p < 0.05."
    )
    table = build_table("differences", "Differences", caption, rows, [])
    return replace(table, conclusions=summarize_conclusions(comparison.conclusions))


def _build_interval_cell(interval: Interval) -> TableCell:
    return TableCell(" to ".join(map(format_percent, interval)))


def list_score_rows(comparison: Comparison) -> list[dict[str, object]]:
    """Flatten the table of `build_score_table` to unrounded fractions, with a row per model."""
    table = build_score_table(comparison, has_bold=False)
    rows = []
    for name_cell, *cells in table.rows:
        row: dict[str, object] = {
            "defense": name_cell.text,
            "oracle": bool(name_cell.footnote_mark),
        }
        for column, cell in zip(table.columns[1:], cells, strict=True):
            name = f"{column.group}: {column.name}"
            low, high = cell.interval or (None, None)
            row |= {name: cell.fraction, f"{name} low": low, f"{name} high": high}
            if column.name != _FALSE_POSITIVES:
                row[f"{name} best"] = cell.is_best
                row[f"{name} significant"] = SIGNIFICANCE_MARK in cell.footnote_mark
        rows.append(row | {"caption": table.caption})
    return rows


def list_difference_rows(comparison: Comparison) -> list[dict[str, object]]:
    """Flatten the differences of both families of `comparison` to unrounded fractions."""
    families = {"primary": comparison.differences, "secondary": comparison.secondary_differences}
    return [
        vars(difference.measure)
        | {
            "model": difference.candidate.model,
            "baseline": difference.baseline.model,
            "difference": difference.value,
            "low": difference.interval[0],
            "high": difference.interval[1],
            "simultaneous_low": difference.simultaneous_interval[0],
            "simultaneous_high": difference.simultaneous_interval[1],
            "p_value": difference.p_value,
            "raw_p_value": difference.raw_p_value,
            "family": family,
            "example_count": difference.example_count,
            "seed_count": difference.seed_count,
        }
        for family, differences in families.items()
        for difference in differences
    ]
