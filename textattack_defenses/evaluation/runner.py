"""The stages of a run: check the inputs, fit the defenses, evaluate each example, summarize."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from typing import cast

from tqdm.auto import tqdm

from textattack_defenses.defenses.base import Defense
from textattack_defenses.defenses.serialization import load_defense
from textattack_defenses.defenses.voting.certifier import Certifier
from textattack_defenses.errors import ResultWarning, VictimError
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.diagnostics import checks, result_checks
from textattack_defenses.evaluation.execution.result_store import ResultStore
from textattack_defenses.evaluation.execution.scheduler import Scheduler
from textattack_defenses.evaluation.execution.workers import Pool
from textattack_defenses.evaluation.filters import check_false_positive_rates
from textattack_defenses.evaluation.fitting import DefenseFitter
from textattack_defenses.evaluation.planning import RunPlan
from textattack_defenses.evaluation.results.failures import CircuitBreaker, check_failures
from textattack_defenses.evaluation.results.records import BARE_VICTIM
from textattack_defenses.evaluation.results.report import Report
from textattack_defenses.evaluation.results.run_summary import summarize_run
from textattack_defenses.evaluation.storage.manifest import add_probes, describe_run
from textattack_defenses.evaluation.storage.run_directory import RunDirectory
from textattack_defenses.evaluation.storage.textattack_logs import write_logs
from textattack_defenses.evaluation.tasks import EvaluationData
from textattack_defenses.victims.context import use_seed

_logger = logging.getLogger(__name__)


def run_evaluation(
    plan: RunPlan,
    directory: RunDirectory | None,
    pool: Pool,
    progress: bool,
    is_pooled: bool = False,
) -> Report:
    """Evaluate every example in every cell, or resume doing so.

    Args:
        plan: The models, attacks and examples.
        directory: The run directory, or `None` to store nothing.
        pool: The workers.
        progress: Whether to show progress bars.
        is_pooled: Whether the run is one of several seeds.

    Returns:
        The report.

    Raises:
        Error: If `directory` contains a different run, or too many examples fail.
    """
    config, data, unfitted_defenses = plan.config, plan.data, plan.unfitted_defenses
    description = describe_run(config, data)
    # A victim that fails on the clean texts must do so before the directory is created.
    try:
        scorable_data, messages = data, _emit_warnings(checks.collect_input_warnings(config, data))
    except VictimError:
        scorable_data = replace(data, indices=_find_scorable_indices(config, data))
        messages = _emit_warnings(checks.collect_input_warnings(config, scorable_data))
    if is_pooled:
        messages += _emit_warnings(_check_supplied_defenses(plan))
    config = add_probes(config, scorable_data.sample, exclude=unfitted_defenses)
    lock = directory and directory.lock_run(description, config.probes, scorable_data.indices)
    with lock or nullcontext():
        config = _fit_defenses(config, data, unfitted_defenses, directory, progress)
        # A negative that a model cannot score must fail the run before the attacks.
        metrics = data.filter_data and {
            name: data.filter_data.measure_model(model) for name, model in config.models.items()
        }
        store = ResultStore(config, data, directory)
        pending_indices = list(filter(store.is_pending, data.indices))
        if finished_count := len(data.indices) - len(pending_indices):
            _logger.info("Resuming after %d of %d examples.", finished_count, len(data.indices))
        for index in tqdm(
            Scheduler(pool, config, store, pending_indices).run_tasks(),
            "Evaluating",
            len(data.indices),
            initial=finished_count,
            unit="example",
            smoothing=0,
            disable=not progress,
        ):
            _logger.debug("Finished example %d.", index)
        records_by_cell, failures = store.collect_results()
        messages += _emit_warnings(check_failures(failures, len(data.indices)))
        messages += _emit_warnings(result_checks.collect_result_warnings(config, records_by_cell))
        # The victim has emitted this warning itself.
        messages += result_checks.check_truncation(config.victim)
        covered_attacks = _find_covered_attacks(config)
        rows = summarize_run(records_by_cell, description, len(failures), covered_attacks)
        if data.filter_data and metrics:
            rows = data.filter_data.add_filter_metrics(rows, metrics)
            messages += _emit_warnings(check_false_positive_rates(rows))
        records = tuple(chain.from_iterable(records_by_cell.values()))
        path = directory.path if directory else None
        report = Report(rows, tuple(messages), description, records, path, tuple(failures))
        if directory:
            directory.write_summary(report)
            for cell_records in records_by_cell.values():
                write_logs(directory.path / "logs", cell_records, data.examples.columns)
    return report


def _emit_warnings(messages: Iterable[str]) -> list[str]:
    emitted = list(messages)
    for message in emitted:
        warnings.warn(message, ResultWarning, stacklevel=4)
    return emitted


def _check_supplied_defenses(plan: RunPlan) -> Iterator[str]:
    for name in plan.config.models:
        if name != BARE_VICTIM and name not in plan.unfitted_defenses:
            yield (
                f"{name} is used unchanged with each of `seeds`, so its intervals omit the "
                "variance of fitting it. To refit it with each seed, pass it by name."
            )


def _find_scorable_indices(config: EvaluationConfig, data: EvaluationData) -> list[int]:
    """List the examples whose clean text the victim can score, unless it fails on too many."""
    breaker, indices = CircuitBreaker(), []
    with use_seed(config.seed, "check"):
        for index in data.indices:
            try:
                config.victim([data.examples[index].text])
            except VictimError as error:
                breaker.record_result(index, error)
            else:
                breaker.record_result(index, None)
                indices.append(index)
    breaker.check_failure_rate(len(data.indices) - len(indices), len(data.indices))
    return indices


def _fit_defenses(
    config: EvaluationConfig,
    data: EvaluationData,
    unfitted_defenses: Mapping[str, Defense],
    directory: RunDirectory | None,
    progress: bool,
) -> EvaluationConfig:
    """Fit each defense in place, or load the copy that an interrupted run has stored."""
    filter_data = data.filter_data
    # A filter's held-out negatives must not set any threshold.
    unseen_examples = (
        filter_data.calibration if filter_data else data.examples.exclude_texts(data.sample)
    )
    fitter = data.train and DefenseFitter(
        config.victim, data.train, config.threat_model, config.seed, progress, unseen_examples
    )
    models = dict(config.models)
    for name, defense in unfitted_defenses.items():
        path = directory.get_defense_path(name) if directory else None
        if path and path.exists():
            models[name] = load_defense(path, config.victim)
            continue
        if defense.oracle:
            defense.fit(data.examples)
        elif fitter:
            _logger.info("Fitting %s ...", name)
            fitter.fit(defense, path and path.with_name(f".{path.name}.checkpoints"))
        if filter_data:
            models[name] = defense = cast(Defense, filter_data.calibrate_model(defense))
        if path:
            defense.save(path)
    return replace(config, models=models)


def _find_covered_attacks(config: EvaluationConfig) -> set[tuple[str, str]]:
    """List the (defense, attack) pairs whose certificate covers the attack's limits."""
    return {
        (defense, attack)
        for defense, model in config.models.items()
        if config.certify and isinstance(model, Certifier)
        for attack, attacker in config.attackers.items()
        if attacker.swaps_synonyms
        and attacker.threat_model.perturbations is None
        and attacker.threat_model.max_perturbed == config.threat_model.max_perturbed
        and model.covers(attacker.threat_model.synonym_source)
    }
