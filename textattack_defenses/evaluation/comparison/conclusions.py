"""Which model is ahead, by how much, how surely, and under which threat model."""

from collections.abc import Sequence
from dataclasses import dataclass

from textattack_defenses.evaluation.comparison.differences import (
    Difference,
    compute_differences,
    generate_all_pairs,
)
from textattack_defenses.evaluation.comparison.measures import Score, score_threat_models
from textattack_defenses.evaluation.results.outcomes import RunOutcomes
from textattack_defenses.evaluation.results.records import BARE_VICTIM
from textattack_defenses.evaluation.results.report import Report


@dataclass(frozen=True)
class Conclusion:
    """The lead of one model over the next under one threat model.

    Args:
        leader: The model with the higher attacked accuracy or recall. It may be `"none"`.
        runner_up: The model that it is compared with.
        lead: The mean paired difference, as a fraction.
        interval: The 95% interval of `lead`.
        p_value: The two-sided p-value, after Holm's correction.
        is_significant: Whether `p_value` is below 0.05.
        threat_model: The threat model's name.
        metric: `"accuracy"` or `"recall"`.
        dataset: The heading of the victim and the examples.
        example_count: The number of paired examples.
        seed_count: The number of seeds.
        sentence: All of that as plain text, with its caveats.
    """

    leader: str
    runner_up: str
    lead: float
    interval: tuple[float, float]
    p_value: float
    is_significant: bool
    threat_model: str
    metric: str
    dataset: str
    example_count: int
    seed_count: int
    sentence: str


def draw_conclusions(report: Report) -> tuple[Conclusion, ...]:
    """Compare the best two models of a run under each of its threat models.

    The best two are selected from the data, so the correction covers all pairs of models.

    Args:
        report: The run's report.

    Returns:
        One conclusion per threat model, starting with the one to quote. There is none if the run
        has only one model besides oracles.
    """
    run = RunOutcomes.from_report(report)
    pairs = generate_all_pairs(score_threat_models(run, run.title))
    return conclude_rankings(compute_differences(pairs))


def conclude_rankings(differences: Sequence[Difference]) -> tuple[Conclusion, ...]:
    """Conclude each measure of `differences`, which are in the order of `generate_all_pairs`."""
    conclusions = []
    for measure in dict.fromkeys(difference.measure for difference in differences):
        first, *others = (item for item in differences if item.measure == measure)
        suffix = "".join(
            f" It leads the bare victim by {_format_points(item.value)} points "
            f"({_format_evidence(item, item.interval)})."
            for item in others
            if item.candidate is first.candidate
            and item.baseline.model == BARE_VICTIM
            and item.is_significant
        )
        conclusions.append(conclude_difference(first, suffix))
    return tuple(conclusions)


def conclude_difference(difference: Difference, suffix: str = "") -> Conclusion:
    """State one difference from the side of the model that is ahead.

    Args:
        difference: The difference, of either sign.
        suffix: Text to append to the sentence.

    Returns:
        The conclusion.
    """
    leader, runner_up, interval = difference.candidate, difference.baseline, difference.interval
    if difference.value < 0:
        leader, runner_up, interval = runner_up, leader, (-interval[1], -interval[0])
    measure, lead = difference.measure, abs(difference.value)
    first, second = _format_model(leader.model), _format_model(runner_up.model)
    values = f"{_format_points(leader.value)}% against {_format_points(runner_up.value)}%"
    amount = f"by {_format_points(lead)} points of attacked {measure.metric}, {values}"
    if difference.is_significant:
        claim = f"{first} is ahead of {second} {amount}"
    elif round(100 * lead, 1):
        claim = f"there is no significant lead: {first} exceeds {second} {amount}"
    else:
        value = f"{_format_points(leader.value)}% attacked {measure.metric}"
        claim = f"{first} and {second} tie at {value}, a difference of 0.0 points"
    sample = f"{difference.example_count:,} paired example{'s' * (difference.example_count != 1)}"
    sample += f", {difference.seed_count} seeds" * (difference.seed_count > 1)
    conditions = measure.describe_conditions()
    sentence = (
        f"{conditions[0].upper()}{conditions[1:]}, {claim} "
        f"({_format_evidence(difference, interval)}; {sample}).{suffix}"
        f"{_describe_false_positives(leader, runner_up)}"
    )
    if leader.is_oracle or runner_up.is_oracle:
        sentence += " An oracle has the clean test texts, as no deployed defense does."
    if measure.setting == "sae":
        sentence += " No attack adapted to a defense, so this is not evidence of robustness."
    return Conclusion(
        leader.model,
        runner_up.model,
        lead,
        interval,
        difference.p_value,
        difference.is_significant,
        str(measure.threat_model),
        measure.metric,
        measure.dataset,
        difference.example_count,
        difference.seed_count,
        sentence,
    )


def summarize_conclusions(conclusions: Sequence[Conclusion]) -> list[str]:
    """State the first conclusion of each dataset in full, and its others briefly.

    Args:
        conclusions: The conclusions of a run or a comparison.

    Returns:
        One paragraph per dataset, which is named if there are several.
    """
    datasets = dict.fromkeys(conclusion.dataset for conclusion in conclusions)
    paragraphs = []
    for dataset in datasets:
        first, *others = (item for item in conclusions if item.dataset == dataset)
        prefix = f"{dataset}: " * (len(datasets) > 1)
        sentences = [
            f"Under {item.threat_model}, {_format_model(item.leader)} is ahead of "
            f"{_format_model(item.runner_up)} by {_format_points(item.lead)} points "
            f"({_state_p_value(item.p_value)})."
            for item in others
            if item.is_significant
        ]
        if names := [item.threat_model for item in others if not item.is_significant]:
            sentences.append(f"There is no significant lead under {' or '.join(names)}.")
        paragraphs.append(prefix + " ".join([first.sentence, *sentences]))
    return paragraphs


def format_p_value(p_value: float) -> str:
    """Format `p_value` with three decimals, or as `< 0.001`."""
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _state_p_value(p_value: float) -> str:
    text = format_p_value(p_value)
    return f"p = {text}" if text[0].isdigit() else f"p {text}"


def _format_model(name: str) -> str:
    return "the bare victim" if name == BARE_VICTIM else name


def _format_points(fraction: float) -> str:
    return f"{100 * fraction:z.1f}"


def _format_evidence(difference: Difference, interval: tuple[float, float]) -> str:
    correction = "corrected " * (difference.family_size > 1)
    return (
        f"95% interval {' to '.join(map(_format_points, interval))}, "
        f"{correction}{_state_p_value(difference.p_value)}"
    )


def _describe_false_positives(leader: Score, runner_up: Score) -> str:
    """State the false-positive rates of two filters, since flagging more always raises recall."""
    name = "benign_false_positive_rate"
    if name not in leader.row.intervals:
        return ""
    first, second = (f"{_format_points(getattr(item.row, name))}%" for item in (leader, runner_up))
    if leader.row.intervals[name][0] > runner_up.row.intervals[name][1]:
        return (
            f" But {_format_model(leader.model)} flags {first} of the negatives and "
            f"{_format_model(runner_up.model)} {second}, so their recall is not comparable."
        )
    return f" False-positive rates: {first} and {second}."
