"""Audit spam and toxicity filters, bare and behind `sanitize+window`. Runs resume.

python -m benchmarks.filters.audit DATA OUT [--filters ...] [--parts ...] [--development]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

import textattack_defenses as td
from benchmarks.filters.sanitizer import Row, split_frame, train_victim
from textattack_defenses.attacks.evasion.transformations import TRANSFORMATION_NAMES
from textattack_defenses.evaluation.filters import FilterData
from textattack_defenses.evaluation.storage.run_directory import RunDirectory
from textattack_defenses.victims.loading import align_examples

_DEFENSE = "sanitize+window"
#: The data set, the positive label and the false-positive rate of each filter.
_FILTERS = {
    "spam": ("spam", "spam", 0.01),
    "toxicity": ("toxicity", "toxic", 0.05),
    "spam-minilm": ("spam", "spam", 0.01),
}
_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Experiment:
    """One filter with its data, and the directory of its runs."""

    victim: td.Victim
    train: pd.DataFrame
    test: pd.DataFrame
    label: str
    false_positive_rate: float
    example_count: int
    long_text_count: int
    directory: Path

    def get_options(self, run_name: str) -> dict[str, Any]:
        """Return the arguments of `evaluate` that all runs share."""
        return {
            "train": self.train,
            "defenses": _DEFENSE,
            "settings": "tae",
            "positive_label": self.label,
            "false_positive_rate": self.false_positive_rate,
            "examples": self.example_count,
            "out": self.directory / f"{run_name}-{self.example_count}",
        }


def load_experiment(name: str, arguments: argparse.Namespace) -> Experiment:
    """Train a filter. In development, a part of the training file replaces the test file."""
    dataset, label, false_positive_rate = _FILTERS[name]
    train = pd.read_csv(arguments.data / f"moderation/{dataset}_train.csv.gz")
    if arguments.development:
        train, test = split_frame(train)
    else:
        test = pd.read_csv(arguments.data / f"moderation/{dataset}_test.csv.gz")
    directory = arguments.out / (name + "-development" * arguments.development)
    if name.endswith("minilm"):
        if not (directory / "victim").exists():
            td.train_victim(_ENCODER, train, directory / "victim", epochs=1)
        victim = td.load_victim(directory / "victim")
    else:
        victim = train_victim(train)
    counts = arguments.examples, arguments.long_texts
    return Experiment(victim, train, test, label, false_positive_rate, *counts, directory)


def format_metric(row: td.Row, field: str) -> str:
    """Format a percentage with its 95% interval."""
    low, high = row.intervals[field]
    return f"{getattr(row, field) * 100:.1f} ({low * 100:.0f}-{high * 100:.0f})"


def tabulate_report(report: td.Report) -> Iterator[Row]:
    """Yield one line per metric, with a column per model."""
    by_attack: dict[str, dict[str, td.Row]] = defaultdict(dict)
    for row in report.rows:
        by_attack[row.attack][row.defense] = row
    first_attack_rows = next(iter(by_attack.values()))
    for field in ("benign_false_positive_rate", "clean_recall"):
        yield {"Metric": field} | {
            name: format_metric(row, field) for name, row in first_attack_rows.items()
        }
    yield {"Metric": "latency_ms"} | {
        name: f"{row.latency_ms:.1f}" for name, row in first_attack_rows.items()
    }
    for attack, rows in by_attack.items():
        recalls = {name: format_metric(row, "attacked_recall") for name, row in rows.items()}
        yield {"Metric": attack, **recalls}


def measure_fixed_attacks(experiment: Experiment) -> Iterator[Row]:
    """Measure each query-free transformation, their worst per message, and long negatives."""
    attacks = {name: f"fixed:transformation={name}" for name in TRANSFORMATION_NAMES}
    options = experiment.get_options("fixed")
    report = td.evaluate(experiment.victim, experiment.test, attacks=attacks, **options)
    yield from tabulate_report(report)
    records = pd.DataFrame((r.defense, r.index, r.accuracy_fresh) for r in report.records)
    recalls = records.groupby([0, 1]).min().groupby(level=0).mean()[2]
    yield {"Metric": "worst per message"} | {name: f"{100 * v:.1f}" for name, v in recalls.items()}

    defense = td.load_defense(
        RunDirectory(options["out"]).get_defense_path(_DEFENSE), experiment.victim
    )
    train, test = (
        align_examples(defense, td.load_examples(frame))
        for frame in (experiment.train, experiment.test)
    )
    positive_index = defense.positive_index
    assert positive_index is not None
    negatives = FilterData.from_test_set(
        test, train, positive_index, experiment.false_positive_rate, 0
    ).held_out.texts
    generator = np.random.default_rng(0)
    for factor in (10, 40):
        samples = generator.choice(negatives, (experiment.long_text_count, factor))
        texts = list(map(" ".join, samples))
        yield {"Metric": f"false positives, {factor} negatives joined"} | {
            name: f"{100 * np.mean(np.equal(model.predict(texts), positive_index)):.1f}"
            for name, model in {"none": defense.bare, _DEFENSE: defense}.items()
        }


def measure_adaptive_attacks(experiment: Experiment) -> Iterator[Row]:
    """Audit under all threat models."""
    options = experiment.get_options("audit")
    yield from tabulate_report(
        td.audit(experiment.victim, experiment.test, attacks=[], worst_case_only=True, **options)
    )


def main() -> None:
    """Print one table per filter and part."""
    parts = {"fixed": measure_fixed_attacks, "adaptive": measure_adaptive_attacks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="contains moderation/")
    parser.add_argument("out", type=Path, help="the directory for victims and runs")
    parser.add_argument("--filters", nargs="+", choices=_FILTERS, default=["spam", "toxicity"])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--examples", type=int, default=100, help="the number of positives")
    parser.add_argument("--long-texts", type=int, default=200, help="long negatives per length")
    parser.add_argument("--development", action="store_true", help="use training files only")
    arguments = parser.parse_args()
    for name in arguments.filters:
        experiment = load_experiment(name, arguments)
        for part in arguments.parts:
            table = tabulate(parts[part](experiment), "keys", "pipe", disable_numparse=True)
            print(f"{name}, {part}, {arguments.examples} positives\n\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
