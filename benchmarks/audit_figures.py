"""Compare the adaptive attack with the others, and each defense with RS&V, in finished audits.

python -m benchmarks.audit_figures RUN... [--plot FILE.svg]
"""

import argparse
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path

import numpy as np

import textattack_defenses as td
from benchmarks.tables import select_records
from textattack_defenses.evaluation.results.intervals import compute_difference_interval
from textattack_defenses.evaluation.results.records import WORST_CASE, Record
from textattack_defenses.reporting import curves
from textattack_defenses.reporting.tables.formatting import (
    UNDEFINED,
    format_integer,
    format_metric,
    format_table,
)
from textattack_defenses.seeds import create_generator

_BASELINE_ATTACKS = ("pwws", "textfooler")
_ACCURACY_METRICS = ("clean_accuracy", "accuracy_fresh")
_RESAMPLE_COUNT = 2000


def _select_cell(
    report: td.Report, defense: str, attack: str, setting: str = "tae"
) -> list[Record]:
    records = select_records(report, defense)
    return [record for record in records if (record.attack, record.setting) == (attack, setting)]


def _bootstrap_success_rates(records: Sequence[Record]) -> np.ndarray:
    """Return the measured success rate, then its values in resamples that all cells share."""
    record_count = len(records)
    generator = create_generator(0, "bootstrap")
    resamples = generator.integers(record_count, size=(_RESAMPLE_COUNT, record_count))
    indices = np.vstack([range(record_count), resamples])
    clean, attacked = np.transpose(list(map(attrgetter(*_ACCURACY_METRICS), records)))
    return 1 - attacked[indices].mean(axis=1) / clean[indices].mean(axis=1)


def _format_bootstrap_estimate(values: np.ndarray, decimals: int) -> str:
    """Format `values[0]` with the 95% percentile interval of the other values."""
    low, high = np.nanquantile(values[1:], [0.025, 0.975], method="nearest")
    return f"{values[0]:z.{decimals}f} ({low:z.{decimals}f} to {high:z.{decimals}f})"


def _format_difference(records: Sequence[Record], baseline: Sequence[Record], metric: str) -> str:
    """Format the paired difference of an accuracy in percentage points, with its interval."""
    values, baseline_values = (
        np.array([getattr(record, metric) for record in cell]) for cell in (records, baseline)
    )
    low, high = compute_difference_interval(values, baseline_values)
    return f"{100 * np.mean(values - baseline_values):z.1f} ({100 * low:z.1f} to {100 * high:z.1f})"


def _iterate_attack_rows(report: td.Report) -> Iterator[list[str]]:
    """Yield the accuracy and the cost of each TAE cell."""
    tae_rows = (row for row in report.rows if row.setting == "tae")
    for row in sorted(tae_rows, key=attrgetter("defense")):
        records = _select_cell(report, row.defense, row.attack)
        successes = [record for record in records if record.outcome == "successful"]
        yield [
            row.defense,
            row.attack,
            *(format_metric(row, name) for name in (*_ACCURACY_METRICS, "attack_success_rate")),
            f"{sum(record.accuracy_fresh < 0.5 for record in successes)} of {len(successes)}",
            format_integer(row.queries),
            format_integer(row.victim_passes),
        ]


def _iterate_adaptive_rows(report: td.Report) -> Iterator[list[str]]:
    """Compare `adaptive` with each baseline attack, and find the passes it needs to match it."""
    for row in report.rows:
        if row.setting != "tae" or row.attack not in _BASELINE_ATTACKS:
            continue
        if row.accuracy_fresh is None:
            continue
        adaptive = _select_cell(report, row.defense, "adaptive")
        baseline = _select_cell(report, row.defense, row.attack)
        rate_ratios = _bootstrap_success_rates(adaptive) / _bootstrap_success_rates(baseline)
        pass_counts, accuracies = curves.accuracy_against_passes(adaptive)
        sufficient_counts = pass_counts[accuracies <= row.accuracy_fresh + 1e-9]
        yield [
            row.defense,
            row.attack,
            _format_difference(adaptive, baseline, "accuracy_fresh"),
            _format_bootstrap_estimate(rate_ratios, 2),
            f"{sufficient_counts[0]:,.0f} of {format_integer(row.victim_passes)}"
            if sufficient_counts.size
            else UNDEFINED,
        ]


def _iterate_success_rate_rows(reports: Sequence[td.Report], attack: str) -> Iterator[list[str]]:
    """Compare each defense's success rate with RS&V's, if both have the same examples."""
    records_by_defense = {
        row.defense: _select_cell(report, row.defense, attack)
        for report in reports
        for row in report.rows
        if (row.attack, row.setting) == (attack, "tae")
    }
    baseline = records_by_defense.pop("rsv", [])
    for defense, records in records_by_defense.items():
        if [record.original for record in records] == [record.original for record in baseline]:
            rates, baseline_rates = map(_bootstrap_success_rates, (records, baseline))
            ratio = _format_bootstrap_estimate(rates / baseline_rates, 2)
            difference = _format_bootstrap_estimate(100 * (rates - baseline_rates), 1)
            yield [defense, attack, ratio, difference]


def _iterate_accuracy_difference_rows(report: td.Report) -> Iterator[list[str]]:
    """Yield each defense's accuracy minus RS&V's, under every attack of a run that has both."""
    for row in report.rows:
        records = _select_cell(report, row.defense, row.attack, row.setting)
        baseline = _select_cell(report, "rsv", row.attack, row.setting)
        if baseline and row.defense not in ("none", "rsv"):
            differences = (
                _format_difference(records, baseline, name) for name in _ACCURACY_METRICS
            )
            yield [row.defense, f"{row.attack}, {row.setting}", *differences]


def main() -> None:
    """Print the comparison tables, and write the plot if it is requested."""
    parser = argparse.ArgumentParser(description="Compare the attacks and defenses of audits.")
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--plot", type=Path, help="for the first run's attacks on RS&V")
    arguments = parser.parse_args()
    reports = [td.load_run(run_directory) for run_directory in arguments.runs]
    np.seterr(divide="ignore", invalid="ignore")
    rows_by_header = {
        ("Clean", "Attacked", "Success rate", "Successes that hold", "Queries", "Passes"): [
            row for report in reports for row in _iterate_attack_rows(report)
        ],
        ("Adaptive's accuracy, less", "Adaptive's success rate, over", "Passes to match"): [
            row for report in reports for row in _iterate_adaptive_rows(report)
        ],
        ("Success rate, over RS&V's", "Less RS&V's"): [
            *_iterate_success_rate_rows(reports, "adaptive"),
            *_iterate_success_rate_rows(reports, WORST_CASE),
        ],
        ("Clean, less RS&V's", "Attacked, less RS&V's"): [
            row for report in reports for row in _iterate_accuracy_difference_rows(report)
        ],
    }
    for header, rows in rows_by_header.items():
        print(format_table(["Defense", "Attack", *header], rows, text_column_count=2), end="\n\n")
    if arguments.plot:
        attacks = ("adaptive", *_BASELINE_ATTACKS)
        cells = {attack: _select_cell(reports[0], "rsv", attack) for attack in attacks}
        arguments.plot.write_text(curves.plot_accuracy_against_passes(cells), encoding="utf-8")


if __name__ == "__main__":
    main()
