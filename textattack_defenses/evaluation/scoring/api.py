"""`score`: the bare victim and each defense on given texts, without an attack."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.data.examples import Examples
from textattack_defenses.data.loading import ExampleSource, load_examples
from textattack_defenses.data.multi_label import PositiveLabel
from textattack_defenses.defenses.base import Defense
from textattack_defenses.defenses.registry import DefenseSpec
from textattack_defenses.errors import InputError, check_count
from textattack_defenses.evaluation import fitting
from textattack_defenses.evaluation.api import OneOrMany
from textattack_defenses.evaluation.diagnostics.checks import warn_dropped_rows
from textattack_defenses.evaluation.filters import FilterData
from textattack_defenses.evaluation.planning import to_named_mapping
from textattack_defenses.evaluation.results.records import BARE_VICTIM
from textattack_defenses.evaluation.scoring.data import ColumnNames, LoadOptions, load_scoring_data
from textattack_defenses.evaluation.scoring.results import Outcomes, ScoreReport, summarize_outcomes
from textattack_defenses.evaluation.validation import build_filter_data
from textattack_defenses.lexicon.sources import SynonymSource
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.context import use_seed
from textattack_defenses.victims.label_selection import Thresholds
from textattack_defenses.victims.loading import (
    VictimSource,
    align_examples,
    get_label_options,
    load_victim,
)

# Bounds the memory of a defense that expands each text into many samples or windows.
_BATCH_SIZE = 256
_logger = logging.getLogger(__name__)


def score(
    victim: VictimSource,
    test: ExampleSource,
    *,
    train: ExampleSource | None = None,
    validation: ExampleSource | None = None,
    defenses: OneOrMany[VictimSource] = (),
    label_names: Sequence[str] | None = None,
    positive_label: PositiveLabel | None = None,
    threshold: Thresholds | None = None,
    false_positive_rate: float | None = None,
    original_column: ColumnNames | None = None,
    group_by: str | int | None = None,
    seed: int = 0,
    synonyms: SynonymSource | None = None,
    resources: str = "portable",
    progress: bool = True,
    **load_options: Unpack[LoadOptions],
) -> ScoreReport:
    """Score every row of `test` under the bare victim and each defense.

    Args:
        victim: Any input of `load_victim`.
        test: Any input of `load_examples`. It may contain a single class.
        train: The data to fit defenses on, from which scored texts are removed.
        validation: Examples that the victim was not trained on, to calibrate thresholds. Scored
            texts are removed.
        defenses: As for `evaluate`.
        label_names: The names of the victim's classes or multi-label columns, in order.
        positive_label: For a filter, the class to catch. For a multi-label victim, one label,
            several, or `"any"`.
        threshold: The victim's probability of that class from which a text is positive. For a
            multi-label victim also a mapping by label, which `false_positive_rate` may then shift.
        false_positive_rate: Instead of `threshold`, the rate that every model is calibrated to.
            Without `validation`, some negatives of `test` calibrate it and are not scored.
        original_column: The column of each text's unperturbed original. By default `clean_text`,
            `original_text` or `original`, if there is one.
        group_by: A column whose values each get their own rows.
        seed: The seed of the defenses that are built, and of their fitting.
        synonyms: The defenses' synonym source.
        resources: `"portable"` or `"paper"`.
        progress: Whether fitting shows progress bars.
        **load_options: Keyword arguments of `load_examples`, for `test`.

    Returns:
        The report.

    Raises:
        InputError: If an argument is invalid, or no unscored text remains for fitting.
    """
    check_count("seed", seed, minimum=0)
    if not isinstance(threshold, Mapping | None) and false_positive_rate is not None:
        raise InputError("Pass either `threshold` or `false_positive_rate`, not both.")
    victim = load_victim(
        victim, label_names=label_names, positive_label=positive_label, threshold=threshold
    )
    # Whether an empty label cell is a negative depends on the victim.
    data = load_scoring_data(
        test, original_column, group_by, get_label_options(victim), **load_options
    )
    warn_dropped_rows(data.examples)
    data = replace(data, examples=align_examples(victim, data.examples))
    preset = load_options.get("preset")
    full_train = _load_aligned_examples(victim, train, "train", preset)
    train_set = full_train and full_train.exclude_texts(data.all_examples)
    unseen_examples = _load_aligned_examples(victim, validation, "validation", preset)
    unseen_examples = unseen_examples and unseen_examples.exclude_texts(data.all_examples)

    rate, point = false_positive_rate, victim.bare.operating_point
    if point and rate is not None and validation is None:
        clean = align_examples(victim, data.originals) if data.originals else data.examples
        unseen_examples = _split_calibration_set(
            clean, full_train, point.positive_index, rate, seed
        )
        data = data.exclude_texts(unseen_examples)
    filter_data = build_filter_data(victim, unseen_examples, full_train, rate, seed)
    if filter_data:
        victim, unseen_examples = filter_data.calibrate_model(victim), filter_data.calibration

    threat_model = ThreatModel(synonyms, resources=resources)
    fitter = None
    if train_set:
        fitter = fitting.DefenseFitter(
            victim, train_set, threat_model, seed, progress, unseen_examples
        )
    build_defense = partial(
        fitting.build_defense_with_defaults,
        victim=victim,
        seed=seed,
        synonyms=synonyms,
        resources=resources,
        preset=preset,
    )
    models = _load_models(victim, defenses, build_defense, fitter, resources)
    outcomes = {}
    for name, model in models.items():
        _logger.info("Scoring %s ...", name)
        if filter_data and name != BARE_VICTIM:
            models[name] = filter_data.calibrate_model(model)
        on_originals = (
            _predict_labels(models[name], data.originals, seed) if data.originals else None
        )
        outcomes[name] = Outcomes(_predict_labels(models[name], data.examples, seed), on_originals)
    positive_index = point.positive_index if point else None
    rows = summarize_outcomes(outcomes, data.examples.labels, data.groups, positive_index)
    calibration_count = len(filter_data.calibration) if filter_data and rate else 0
    return ScoreReport(rows, victim.name, data.examples.source, calibration_count)


def _load_aligned_examples(
    victim: Victim, source: ExampleSource | None, split: str, preset: str | None
) -> Examples | None:
    if source is None:
        return None
    options: dict[str, Any] = {"preset": preset, **get_label_options(victim)}
    examples = load_examples(source, split=split, **options)
    warn_dropped_rows(examples)
    return align_examples(victim, examples)


def _split_calibration_set(
    test: Examples, train: Examples | None, positive_index: int, rate: float, seed: int
) -> Examples:
    """Select the negatives that a run would calibrate on."""
    if positive_index not in test.labels or set(test.labels) == {positive_index}:
        raise InputError(
            f"{test.source} has only positives or only negatives, so `false_positive_rate` needs "
            "`validation`. Otherwise pass `threshold`."
        )
    return FilterData.from_test_set(test, train, positive_index, rate, seed).calibration


def _load_models(
    victim: Victim,
    defenses: object,
    build_defense: Callable[[DefenseSpec], Defense],
    fitter: fitting.DefenseFitter | None,
    resources: str,
) -> dict[str, Victim]:
    """Check every defense before the first is fitted."""
    models: dict[str, Victim] = {BARE_VICTIM: victim}
    unfitted_defenses = {}
    for name, source in to_named_mapping(defenses, "defense").items():
        if name == BARE_VICTIM:
            if not (isinstance(source, str) and source == BARE_VICTIM):
                raise InputError(f'`defenses` uses "{name}", which is reserved. Use another name.')
        elif (model := fitting.load_prebuilt_defense(source, victim)) is not None:
            models[name] = model
        elif isinstance(victim, Defense):
            raise InputError(
                f"`victim` is itself the defense {victim.name}, which fitting {name} would "
                "modify. Pass the bare model as `victim`, and the defended one in `defenses`."
            )
        else:
            models[name] = unfitted_defenses[name] = defense = build_defense(
                cast("DefenseSpec", source)
            )
            if any(layer.oracle for layer in defense.layers):
                raise InputError(f"{name} is an oracle, fitted on the scored texts. Use evaluate.")
            fitting.check_can_fit(defense, fitter.train if fitter else None, resources)
    if fitter:
        for name, defense in unfitted_defenses.items():
            _logger.info("Fitting %s ...", name)
            fitter.fit(defense)
    return models


def _predict_labels(model: Victim, examples: Examples, seed: int) -> NDArray[np.intp]:
    """Return each text's class, or -1 if it is rejected."""
    with use_seed(seed, "score"):
        batches = batched(examples.texts, _BATCH_SIZE, strict=False)
        outputs = (model.query(list(batch)) for batch in batches)
        return np.concatenate([np.where(item.rejected, -1, item.labels) for item in outputs])
