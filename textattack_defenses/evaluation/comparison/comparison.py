"""A comparison of the models of one or more runs: which scores are paired, and the conclusions."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np

from textattack_defenses.errors import InputError
from textattack_defenses.evaluation.comparison import measures
from textattack_defenses.evaluation.comparison.comparability import check_comparable
from textattack_defenses.evaluation.comparison.conclusions import (
    Conclusion,
    conclude_difference,
    conclude_rankings,
)
from textattack_defenses.evaluation.comparison.differences import (
    Difference,
    ScorePair,
    compute_differences,
    generate_all_pairs,
)
from textattack_defenses.evaluation.comparison.measures import Score
from textattack_defenses.evaluation.results.outcomes import RunOutcomes
from textattack_defenses.evaluation.results.records import BARE_VICTIM

#: The name of a run, and that of one of its defenses.
type _ModelKey = tuple[str, str]


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Args:
        conclusions: One per dataset and threat model, starting with the one to quote.
        differences: The paired differences in each threat model's worst case, or under its
            strongest attack. They are one family for Holm's correction.
        secondary_differences: Those on clean texts and under each single attack: a second family.
        scores: The scores that `differences` compares.
        secondary_scores: The scores that `secondary_differences` compares.
        baseline: The defense or run that every difference subtracts, or `None` for all pairs.
        baseline_runs: The names of the runs that are baselines.
        runs: The compared runs, by dataset heading.
        has_explicit_baseline: Whether the caller named the baseline.
    """

    conclusions: tuple[Conclusion, ...]
    differences: tuple[Difference, ...] = field(repr=False)
    secondary_differences: tuple[Difference, ...] = field(repr=False)
    scores: tuple[Score, ...] = field(repr=False)
    secondary_scores: tuple[Score, ...] = field(repr=False)
    baseline: str | None
    baseline_runs: tuple[str, ...] = field(repr=False)
    runs: Mapping[str, Sequence[RunOutcomes]] = field(repr=False, compare=False)
    has_explicit_baseline: bool = field(default=False, repr=False)


def build_comparison(
    runs: Mapping[str, Sequence[RunOutcomes]],
    baseline: RunOutcomes | str | None = None,
    settings: Sequence[str] = (),
) -> Comparison:
    """Pair the models within each dataset.

    Args:
        runs: The runs of each dataset heading. Their names are distinct.
        baseline: One of the runs, or a defense's name. By default all models are paired with each
            other. Under a single heading, runs that repeat a defense or have different victims are
            paired with the first run instead.
        settings: The settings of the single attacks' scores, as for `score_attacks`.

    Returns:
        The comparison.

    Raises:
        InputError: If runs under one heading are not comparable, or lack `baseline`.
    """
    scores: tuple[list[Score], list[Score]] = [], []
    pairs: tuple[list[ScorePair], list[ScorePair]] = [], []
    baseline_names = []
    for first_run, *other_runs in runs.values():
        for run in other_runs:
            check_comparable(first_run, run)
    is_ambiguous = any(map(_needs_run_names, runs.values()))
    for dataset, group in runs.items():
        group_baseline = baseline or (group[0] if is_ambiguous and len(runs) == 1 else None)
        is_qualified = is_ambiguous or isinstance(group_baseline, RunOutcomes)
        names = _name_models(group, is_qualified)
        model_pairs = None
        if isinstance(group_baseline, RunOutcomes):
            baseline_names.append(group_baseline.name)
            model_pairs = list(_pair_with_run(group, group_baseline))
        elif group_baseline:
            baseline_names.append(_resolve_defense(group_baseline, group, dataset))
            model_pairs = list(_pair_with_defense(names, baseline_names[-1]))
        for index, family in enumerate(_score_models(group, dataset, settings, names)):
            scores[index].extend(family)
            pairs[index].extend(_pair_scores(family, model_pairs))
    differences, secondary_differences = map(compute_differences, pairs)
    conclusions = (
        _conclude_baselines(differences, by_magnitude=not isinstance(baseline, str))
        if baseline_names
        else conclude_rankings(differences)
    )
    return Comparison(
        conclusions,
        differences,
        secondary_differences,
        tuple(scores[0]),
        tuple(scores[1]),
        ", ".join(dict.fromkeys(baseline_names)) or None,
        () if isinstance(baseline, str) else tuple(baseline_names),
        runs,
        baseline is not None,
    )


def _needs_run_names(runs: Sequence[RunOutcomes]) -> bool:
    """Check whether the runs cannot be merged into one list of defenses of one victim."""
    counts = Counter(defense for run in runs for defense in run.deployed_defenses)
    bare_outcomes = [
        run.clean[BARE_VICTIM].mean(axis=0) for run in runs if BARE_VICTIM in run.clean
    ]
    is_same_victim = len({run.title for run in runs}) == 1 and all(
        not np.nan_to_num(outcomes - bare_outcomes[0]).any() for outcomes in bare_outcomes
    )
    return max(counts.values()) > 1 or not is_same_victim


def _name_models(runs: Sequence[RunOutcomes], is_qualified: bool) -> dict[_ModelKey, str]:
    """Name each model. Merged runs keep the first run's bare victim only."""
    keys: dict[str, _ModelKey] = {}
    for run in runs:
        for defense in run.defenses:
            name = f"{defense} in {run.name}" if is_qualified else defense
            keys.setdefault(name, (run.name, defense))
    return {key: name for name, key in keys.items()}


def _score_models(
    runs: Sequence[RunOutcomes],
    dataset: str,
    settings: Sequence[str],
    names: Mapping[_ModelKey, str],
) -> Iterator[list[Score]]:
    """Yield the primary scores, and then the secondary ones that are not among them."""
    primary_measures = set()
    score_attacks = partial(measures.score_attacks, settings=settings)
    families: list[list[Callable[[RunOutcomes, str], Iterable[Score]]]] = [
        [measures.score_threat_models],
        [measures.score_clean_texts, score_attacks],
    ]
    for scorers in families:
        family = [
            replace(score, model=names[_get_key(score)])
            for score_run in scorers
            for run in runs
            for score in score_run(run, dataset)
            if _get_key(score) in names and score.measure not in primary_measures
        ]
        primary_measures = {score.measure for score in family}
        yield family


def _get_key(score: Score) -> _ModelKey:
    return score.run, score.row.defense


def _resolve_defense(name: str, runs: Sequence[RunOutcomes], dataset: str) -> str:
    """Accept a name without its options, such as `rsv` for `rsv:votes=10`, if that is unique."""
    defenses = list(dict.fromkeys(defense for run in runs for defense in run.defenses))
    matches = [name] if name in defenses else [d for d in defenses if d.partition(":")[0] == name]
    if len(matches) != 1:
        raise InputError(
            f'`baseline` is "{name}", which is neither a run nor exactly one defense of {dataset}. '
            f"Its defenses are {', '.join(defenses)}."
        )
    return matches[0]


def _pair_with_defense(
    names: Mapping[_ModelKey, str], defense: str
) -> Iterator[tuple[_ModelKey, _ModelKey]]:
    """Pair each model with `defense` of its own run, or else of the first run that has it."""
    fallback = next(key for key in names if key[1] == defense)
    for key in names:
        if key[1] != defense:
            yield key, (key[0], defense) if (key[0], defense) in names else fallback


def _pair_with_run(
    runs: Sequence[RunOutcomes], baseline: RunOutcomes
) -> Iterator[tuple[_ModelKey, _ModelKey]]:
    """Pair models by name. A removed defense is paired with each added one, or the bare victim."""
    for run in runs:
        if run is baseline:
            continue
        old, new = baseline.deployed_defenses, run.deployed_defenses
        removed = [name for name in old if name not in new]
        added = [name for name in new if name not in old]
        pairs = [(name, name) for name in new if name in old]
        if removed or added:
            pairs += product(added or [BARE_VICTIM], removed or [BARE_VICTIM])
        for name, baseline_name in pairs:
            yield (run.name, name), (baseline.name, baseline_name)


def _pair_scores(
    scores: Sequence[Score], model_pairs: Sequence[tuple[_ModelKey, _ModelKey]] | None
) -> Iterator[ScorePair]:
    if model_pairs is None:
        yield from generate_all_pairs(scores)
        return
    for measure in dict.fromkeys(score.measure for score in scores):
        by_key = {_get_key(score): score for score in scores if score.measure == measure}
        for key, baseline_key in model_pairs:
            if key in by_key and baseline_key in by_key:
                yield by_key[key], by_key[baseline_key]


def _conclude_baselines(
    differences: Sequence[Difference], by_magnitude: bool
) -> tuple[Conclusion, ...]:
    """Conclude on the largest change between runs, or on the best rival of a baseline defense."""

    def get_rank(difference: Difference) -> tuple[bool, float]:
        value = abs(difference.value) if by_magnitude else difference.value
        return not difference.candidate.is_oracle, value

    return tuple(
        conclude_difference(max((d for d in differences if d.measure == measure), key=get_rank))
        for measure in dict.fromkeys(difference.measure for difference in differences)
    )
