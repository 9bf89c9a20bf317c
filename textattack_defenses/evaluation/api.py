"""`evaluate`: defenses against attacks, on one seeded sample."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, cast

from textattack_defenses.attacks.threat_models.threat_model import ThreatModel
from textattack_defenses.data.loading import ExampleSource, load_examples
from textattack_defenses.data.multi_label import PositiveLabel
from textattack_defenses.data.presets import PRESETS
from textattack_defenses.errors import InputError, check_choice, check_count
from textattack_defenses.evaluation.attackers.loading import AttackSource
from textattack_defenses.evaluation.execution.pools import open_pool
from textattack_defenses.evaluation.execution.workers import Pool
from textattack_defenses.evaluation.filters import FilterData
from textattack_defenses.evaluation.planning import RunPlanner
from textattack_defenses.evaluation.results.pooling import pool_reports
from textattack_defenses.evaluation.results.records import SETTINGS
from textattack_defenses.evaluation.results.report import Report
from textattack_defenses.evaluation.runner import run_evaluation
from textattack_defenses.evaluation.storage.attack_log import AttackLog, load_attack_log
from textattack_defenses.evaluation.storage.run_directory import (
    RunDirectory,
    check_seeds_directory,
    get_seed_path,
)
from textattack_defenses.evaluation.targeting import apply_target_label
from textattack_defenses.evaluation.tasks import EvaluationData
from textattack_defenses.lexicon.sources import SynonymSource
from textattack_defenses.storage import PathLike
from textattack_defenses.victims.context import QueryContext, use_precision
from textattack_defenses.victims.label_selection import Thresholds
from textattack_defenses.victims.loading import (
    VictimSource,
    align_examples,
    get_label_options,
    load_victim,
)
from textattack_defenses.victims.score_cache import use_score_cache

#: One item, a list of items, or a mapping from row names to items.
type OneOrMany[Item] = Item | Sequence[Item] | Mapping[str, Item]

_MAX_SEED_COUNT = 100
_logger = logging.getLogger(__name__)


def evaluate(
    victim: VictimSource,
    test: ExampleSource | None = None,
    *,
    train: ExampleSource | None = None,
    defenses: OneOrMany[VictimSource] = ("rsv",),
    attacks: OneOrMany[AttackSource] | None = None,
    settings: str | Sequence[str] | None = None,
    examples: int | None = 100,
    seed: int = 0,
    seeds: Iterable[int] | None = None,
    fresh_seeds: int = 5,
    threat_model: ThreatModel | None = None,
    threat_models: str | Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
    positive_label: PositiveLabel | None = None,
    threshold: Thresholds | None = None,
    false_positive_rate: float | None = None,
    target_label: str | int | None = None,
    synonyms: SynonymSource | None = None,
    attack_log: PathLike | AttackLog | None = None,
    preset: str | None = None,
    worst_case: str | None = None,
    certify: int | None = None,
    steer: str | None = None,
    precision: str | None = None,
    cache: PathLike | None = None,
    out: PathLike | None = None,
    workers: int | Pool | None = None,
    ray: str | None = None,
    gpus_per_worker: float | None = None,
    progress: bool = True,
) -> Report:
    """Attack a seeded sample of `test`, and score the bare victim and each defense.

    Args:
        victim: Any input of `load_victim`.
        test: Any input of `load_examples`.
        train: The data to fit defenses on, from which evaluated texts are removed.
        defenses: Names such as `"rsv:votes=10"`, which are fitted on `train`; or saved directories,
            defenses and other wrappers, which are used unchanged. A mapping names them.
        attacks: Names, Python files, TextAttack recipes, built attacks, or functions from a wrapper
            to an attack. A mapping names them. The default is PWWS.
        settings: `"sae"` attacks the bare victim and `"tae"` each defense. The default is both.
        examples: The sample size, or `None` for all of `test`.
        seed: The seed of the sample, the attacks and the defenses that the run builds.
        seeds: Repeats the defenses, their fitting and the attacks with each of these seeds, on the
            sample that `seed` draws. The rows are then means over seeds.
        fresh_seeds: The number of additional seeds that a randomized model's accuracy is averaged
            over. With SAE alone, 0 uses `seed`.
        threat_model: The attacker's limits, including its synonyms.
        threat_models: Names as for `audit`, whose attacks are added to `attacks`.
        label_names: The names of the victim's classes or multi-label columns, in order.
        positive_label: For a filter, the class to catch. Only its examples are attacked and counted
            in `examples`, and the other examples measure false positives. For a multi-label
            victim, one label, several, or `"any"`.
        threshold: The victim's probability of that class from which a text is positive. For a
            multi-label victim also a mapping by label, which `false_positive_rate` may then shift.
        false_positive_rate: Instead of `threshold`, the rate that every model is calibrated to.
        target_label: The only class whose prediction is a success, as a name or an index.
        synonyms: The defenses' synonym source.
        attack_log: A TextAttack CSV log to replay under SAE, instead of `test` and `attacks`.
        preset: The data set whose columns and published defense options to use.
        worst_case: `"also"` adds a row for each example's worst text, as `audit` does. `"only"`
            omits all other rows, and stops at an example's first success.
        certify: The number of samples per RanMASK or SAFER certificate. By default none is issued.
        steer: `"int8"` or `"half"` lets an approximate victim steer the attacks specified by name.
        precision: `"mixed"` lets the victim's fastest precision steer those attacks, and `"exact"`
            does not. Every verdict is exact. By default that of the run in `out`, or else exact.
        cache: A directory in which runs and workers share a Hugging Face victim's scores.
        out: The run directory to write or resume.
        workers: The number of worker processes. By default only the calling process, or with `ray`
            as many as fit on the cluster.
        ray: The address of a Ray cluster to run the workers on.
        gpus_per_worker: Requires `ray`. By default 1 if the cluster has GPUs, or a fraction if
            there are more workers than GPUs.
        progress: Whether to show progress bars.

    Returns:
        The report.

    Raises:
        InputError: If an argument is invalid, or `out` contains a different run.
        Error: If too many examples fail, or `out` cannot be written.
    """
    check_count("seed", seed, minimum=0)
    check_choice("worst_case", worst_case, (None, "also", "only"))
    if examples is not None:
        check_count("examples", examples)
    if not isinstance(threshold, Mapping | None) and false_positive_rate is not None:
        raise InputError("Pass either `threshold` or `false_positive_rate`, not both.")
    if preset is None and isinstance(test, str) and test in PRESETS:
        preset = test
    threat_model = threat_model or ThreatModel()
    if (attack_log is None) == (test is None) or (attack_log is not None and attacks is not None):
        raise InputError("Pass either `test` and `attacks`, or `attack_log`, which contains both.")
    log = attack_log if isinstance(attack_log, AttackLog | None) else load_attack_log(attack_log)
    settings = _resolve_settings(settings, is_replay=log is not None)
    if worst_case and "tae" not in settings:
        raise InputError("A worst case requires attacks on the defense. Add tae to `settings`.")
    # Under SAE no search queries a defense, so the run's seed is itself a fresh seed.
    check_count("fresh_seeds", fresh_seeds, minimum=1 if "tae" in settings else 0)
    run_seeds = None if seeds is None else _resolve_seeds(seeds)
    if isinstance(workers, Pool) and len(run_seeds or ()) > 1:
        raise InputError("A pool serves one seed. With `seeds`, pass a count as `workers`.")
    path = None if out is None else Path(out)
    if path and run_seeds:
        check_seeds_directory(path)

    def start_pool() -> Pool:
        return workers if isinstance(workers, Pool) else open_pool(workers, ray, gpus_per_worker)

    # The workers start while the models load and the defenses are fitted.
    with ExitStack() as scoring_scope, ExitStack() as pool_scope:
        pool = pool_scope.enter_context(start_pool())
        victim = load_victim(
            victim, label_names=label_names, positive_label=positive_label, threshold=threshold
        )
        scoring_scope.enter_context(use_score_cache(cache))
        scoring_scope.enter_context(use_precision("exact"))
        # Whether an empty label cell is a negative depends on the victim.
        options: dict[str, Any] = {"preset": preset, **get_label_options(victim)}
        test_set = log.examples if log else load_examples(cast("ExampleSource", test), **options)
        train_set = None if train is None else load_examples(train, split="train", **options)
        test_set = align_examples(victim, test_set, by_name=log is None)
        train_set = train_set and align_examples(victim, train_set)
        if target_label is not None:
            threat_model = apply_target_label(threat_model, target_label, victim, test_set)
        filter_data = None
        if point := victim.bare.operating_point:
            if log or certify:
                raise InputError("`positive_label` supports neither `attack_log` nor `certify`.")
            index, rate = point.positive_index, false_positive_rate
            filter_data = FilterData.from_test_set(test_set, train_set, index, rate, seed)
        elif false_positive_rate is not None:
            raise InputError("`false_positive_rate` needs `positive_label`.")
        data = EvaluationData.from_sample(test_set, train_set, filter_data, examples, seed)
        planner = RunPlanner(
            victim=victim,
            data=replace(data, logged_texts=log.perturbed) if log else data,
            log=log,
            defenses=defenses,
            attacks=attacks,
            settings=settings,
            fresh_seeds=fresh_seeds,
            threat_model=threat_model,
            threat_models=threat_models,
            synonyms=synonyms,
            preset=preset,
            worst_case=worst_case,
            certify=certify,
            steer=steer,
            precision=precision,
            cache=None if cache is None else Path(cache).absolute(),
        )
        if run_seeds is None:
            return _run_seed(planner, seed, path, pool, progress)
        reports: list[Report] = []
        for run_seed in run_seeds:
            if reports:
                # A worker keeps the configuration of its first seed.
                pool_scope.close()
                pool = pool_scope.enter_context(start_pool())
            _logger.info("Seed %d (%d of %d).", run_seed, len(reports) + 1, len(run_seeds))
            seed_path = path and get_seed_path(path, run_seed)
            reports.append(_run_seed(planner, run_seed, seed_path, pool, progress, is_pooled=True))
    report = pool_reports(reports, seed, path)
    if path:
        RunDirectory(path).write_summary(report)
    return report


def _run_seed(
    planner: RunPlanner,
    seed: int,
    path: Path | None,
    pool: Pool,
    progress: bool,
    is_pooled: bool = False,
) -> Report:
    directory = RunDirectory(path) if path else None
    # A context's cache keeps its models alive, so each seed has its own.
    with QueryContext(precision="exact").activate():
        plan = planner.plan_run(seed, directory and directory.read_description())
        return run_evaluation(plan, directory, pool, progress, is_pooled)


def _resolve_seeds(seeds: Iterable[int]) -> list[int]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        raise InputError(f"`seeds` must list each seed, as in `seeds=[0, 1, 2]`, not {seeds!r}.")
    values = list(islice(seeds, _MAX_SEED_COUNT + 1))
    for value in values:
        check_count("each of `seeds`", value, minimum=0)
    if not 1 <= len(values) <= _MAX_SEED_COUNT:
        raise InputError(f"`seeds` must have from 1 to {_MAX_SEED_COUNT} values.")
    if len(set(values)) < len(values):
        raise InputError(f"`seeds={values}` repeats a seed, which would understate the variance.")
    return list(map(int, values))


def _resolve_settings(settings: str | Sequence[str] | None, is_replay: bool) -> list[str]:
    if settings is None:
        settings = "sae" if is_replay else SETTINGS
    requested = [name.lower() for name in ([settings] if isinstance(settings, str) else settings)]
    for setting in requested or [""]:
        check_choice("setting", setting, SETTINGS)
    if is_replay and "tae" in requested:
        raise InputError("`attack_log` cannot adapt to a defense. Replay it with `settings='sae'`.")
    return [setting for setting in SETTINGS if setting in requested]
