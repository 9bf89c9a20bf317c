"""Synthetic runs with specified outcomes, for tests of comparisons."""

from dataclasses import replace

from tests.support.runs import CORRECT, INCORRECT, build_record, build_report
from textattack_defenses.evaluation.results.pooling import pool_reports


def build_run(robust_counts, example_count=100, *, attack="pwws", setting="tae", **config):
    """Build a run in which each defense withstands the attack on its first examples.

    Args:
        robust_counts: The number of such examples by defense, or by (defense, attack).
        example_count: The sample size.
        attack: The attack of the keys that name none.
        setting: The setting of every cell.
        **config: Overrides of the run's description.
    """
    cells = {
        key if isinstance(key, tuple) else (key, attack): n for key, n in robust_counts.items()
    }
    records = [
        build_record(*cell, setting, index, on_perturbed=CORRECT if index < count else INCORRECT)
        for cell, count in cells.items()
        for index in range(example_count)
    ]
    attacks = {name: {"origin": name} for _, name in cells}
    return build_report(records, **{"attacks": attacks, "settings": [setting]} | config)


def build_seeds_run(counts_by_seed, example_count=100, **config):
    """Pool one `build_run` per item of `counts_by_seed`."""
    reports = [
        build_run(counts, example_count, seed=seed, **config)
        for seed, counts in enumerate(counts_by_seed)
    ]
    return pool_reports(reports, 0, None)


def fail_examples(report, count):
    """Return `report` without the records of its last `count` examples, as after errors."""
    indices = set(report.config["indices"][:-count])
    failed = build_report([record for record in report.records if record.index in indices])
    rows = tuple(replace(row, errors=count) for row in failed.rows)
    return replace(failed, rows=rows, config=report.config)
