"""Rerun the paper's tables with oracle and deployable defenses. Repeating a command resumes it.

python -m benchmarks.medical_paper --data DATA --out DIR
"""

import argparse
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import textattack_defenses as td
from benchmarks.medical_paper.published import ACCURACIES
from benchmarks.medical_paper.splits import DATASETS, Split, load_splits
from benchmarks.tables import format_mean, select_records
from textattack_defenses.evaluation.results.records import BARE_VICTIM
from textattack_defenses.evaluation.storage.run_directory import to_file_name
from textattack_defenses.reporting.tables.formatting import UNDEFINED, format_percent, format_table
from textattack_defenses.seeds import compute_digest
from textattack_defenses.victims.context import score_cache_scope

_ATTACKS = ("random-substitute", "random-delete", "random-insert")
#: Matched against the clean test texts: the paper's own variants, and two on character 3-grams.
_ORACLES = {
    "jaccard-oracle": "jaccard:ngram=none,oracle=true",
    "cosine-oracle": "cosine:encoder=google-bert/bert-base-uncased,oracle=true",
    "sse-oracle": "sse:unit=text,ngram=none,oracle=true",
    "jaccard-oracle-3": "jaccard:ngram=3,oracle=true",
    "sse-oracle-3": "sse:unit=text,ngram=3,oracle=true",
}
_RATES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7)
_TUNING_EXAMPLE_COUNT = 120
_TAE_QUERY_BUDGET = 300
_TAE_TRY_COUNT = 50


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.medical_paper", description="Rerun the paper's Tables 1 to 7."
    )
    parser.add_argument("--data", type=Path, required=True, help="contains medical/ and ag_news/")
    parser.add_argument("--out", type=Path, required=True, help="for victims and runs")
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument("--arch", default="google-bert/bert-base-uncased")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument(
        "--train-examples", type=int, help="subsample each training set to this size"
    )
    parser.add_argument("--folds", type=int, choices=range(1, 6), default=1, help="of five, pooled")
    parser.add_argument("--examples", type=int, default=2000, help="the maximum per fold")
    parser.add_argument("--attack-seeds", type=int, default=3)
    parser.add_argument("--defenses", nargs="+", default=("jaccard", "cosine", "sse", *_ORACLES))
    parser.add_argument(
        "--tae",
        action="store_true",
        help="attack the defenses: PWWS, and random attacks that retry",
    )
    return parser.parse_args(argv)


@dataclass(frozen=True)
class _Fold:
    """One split of a data set, whose victim, defenses and runs are cached on disk."""

    arguments: argparse.Namespace
    dataset: str
    split: Split

    @property
    def directory(self) -> Path:
        """The cache directory."""
        arguments = self.arguments
        digest = compute_digest(arguments.epochs, arguments.learning_rate, self.split.train.digest)
        return arguments.out / f"{self.dataset}-{to_file_name(arguments.arch)}-{digest[:6]}"

    @cached_property
    def victim(self) -> td.Victim:
        """The victim, which is trained if it is not cached."""
        directory = self.directory / "victim"
        if not directory.exists():
            td.train_victim(
                self.arguments.arch,
                self.split.train,
                directory,
                validation=self.split.validation,
                epochs=self.arguments.epochs,
                learning_rate=self.arguments.learning_rate,
            )
        return td.load_victim(directory)

    def tune_rates(self) -> dict[str, float]:
        """Tune each attack's edit rate on the validation examples.

        Returns:
            The rates at which the bare victim's accuracy is closest to the paper's.
        """
        paper_percentages = ACCURACIES[self.dataset.removesuffix("-random")][BARE_VICTIM][1:]
        return {
            attack: self._tune_rate(attack, (percentage or 0) / 100)
            for attack, percentage in zip(_ATTACKS, paper_percentages, strict=True)
        }

    def _tune_rate(self, attack: str, target_accuracy: float) -> float:
        errors_by_rate = {}

        def is_target_reached(rate: float) -> bool:
            [row] = td.evaluate(
                self.victim,
                self.split.validation,
                defenses=[],
                attacks=f"{attack}:rate={rate}",
                settings="sae",
                examples=_TUNING_EXAMPLE_COUNT,
                out=self.directory / "rates" / f"{attack}-{rate}",
            ).rows
            assert row.accuracy_fresh is not None
            errors_by_rate[rate] = abs(row.accuracy_fresh - target_accuracy)
            return row.accuracy_fresh <= target_accuracy

        bisect_left(_RATES, True, key=is_target_reached)
        return min(sorted(errors_by_rate), key=errors_by_rate.__getitem__)

    def _load_defense(self, name: str) -> td.Defense:
        """Load or fit a defense. `evaluate` would remove the leakage that a random split has."""
        directory = self.directory / "defenses" / to_file_name(name)
        if not directory.exists():
            defense = td.build_defense(_ORACLES.get(name, name), self.victim, seed=0)
            defense.fit(*([self.split.test] if defense.oracle else self.split[:2])).save(directory)
        return td.load_defense(directory, self.victim)

    def run_attacks(self, rates: dict[str, float], tuning_examples: td.Examples) -> list[td.Report]:
        """Evaluate the defenses on the test examples.

        Args:
            rates: The edit rate of each attack.
            tuning_examples: The examples that the rates and the defaults were tuned on. They are
                excluded, unless the split is random.

        Returns:
            One report per attack seed.
        """
        arguments, victim, test = self.arguments, self.victim, self.split.test
        if "random" not in self.dataset:
            test = test.exclude_texts(tuning_examples)
        test = test.sample(arguments.examples, seed=0)
        tries_option = f",tries={_TAE_TRY_COUNT}" if arguments.tae else ""
        attacks = {attack: f"{attack}:rate={rate}{tries_option}" for attack, rate in rates.items()}
        digest = compute_digest(arguments.defenses, test.digest, attacks)[:6]
        with score_cache_scope():
            defenses = {name: self._load_defense(name) for name in arguments.defenses}
            return [
                td.evaluate(
                    victim,
                    test,
                    defenses=defenses,
                    attacks=attacks | ({"pwws": "pwws"} if arguments.tae else {}),
                    settings="tae" if arguments.tae else "sae",
                    threat_model=td.ThreatModel(query_budget=_TAE_QUERY_BUDGET),
                    examples=None,
                    seed=seed,
                    out=self.directory / f"run-{digest}-{seed}",
                )
                for seed in range(arguments.attack_seeds)
            ]


def _build_table(arguments: argparse.Namespace, dataset: str) -> str:
    splits = load_splits(dataset, arguments.data, arguments.train_examples)[: arguments.folds]
    rates = _Fold(arguments, dataset, splits[0]).tune_rates()
    # Each fold is freed before the next one loads its victim.
    reports_by_fold = [
        _Fold(arguments, dataset, split).run_attacks(rates, splits[0].validation)
        for split in splits
    ]

    def compute_accuracies(defense: str, attack: str, metric: str) -> np.ndarray:
        """Return the accuracy of each example of each fold, averaged over the attack seeds."""

        def select_values(report: td.Report) -> list[float]:
            records = select_records(report, defense)
            return [getattr(record, metric) for record in records if record.attack == attack]

        return np.concatenate(
            [np.mean(list(map(select_values, reports)), axis=0) for reports in reports_by_fold]
        )

    rows = []
    paper_rows = {} if arguments.tae else ACCURACIES[dataset.removesuffix("-random")]
    bare_clean = compute_accuracies(BARE_VICTIM, _ATTACKS[0], "clean_accuracy").mean()
    for defense in (BARE_VICTIM, *arguments.defenses):
        clean = compute_accuracies(defense, _ATTACKS[0], "clean_accuracy")
        paper_row = paper_rows.get(defense.removesuffix("-3"), ())
        paper_accuracies = dict(zip(_ATTACKS, paper_row[1:], strict=False))
        for attack in reports_by_fold[0][0].config["attacks"]:
            attacked = compute_accuracies(defense, attack, "accuracy_fresh")
            bare_attacked = compute_accuracies(BARE_VICTIM, attack, "accuracy_fresh").mean()
            accuracy_drop = float(clean.mean() - attacked.mean())
            recovered_fraction = None
            if defense != BARE_VICTIM and bare_clean > bare_attacked:
                recovered_fraction = (attacked.mean() - bare_attacked) / (
                    bare_clean - bare_attacked
                )
            rows.append(
                [
                    defense,
                    f"{attack} at {rates[attack]}" if attack in rates else attack,
                    format_mean(clean),
                    format_mean(attacked),
                    format_percent(accuracy_drop),
                    format_percent(accuracy_drop / clean.mean() if clean.any() else None),
                    format_percent(recovered_fraction),
                    str(paper_accuracies.get(attack) or UNDEFINED),
                ]
            )
    metric_headers = ["Clean", "Attacked", "Shift", "Success rate", "Won back", "*Paper*"]
    table = format_table(["Defense", "Attack", *metric_headers], rows, text_column_count=2)
    return f"### {dataset}, {arguments.arch}, {len(clean)} examples\n\n{table}"


def main(argv: Sequence[str] | None = None) -> None:
    """Print the selected results as Markdown.

    Args:
        argv: The arguments, by default those of the process.
    """
    arguments = _parse_arguments(argv)
    try:
        for dataset in arguments.datasets:
            print(_build_table(arguments, dataset), end="\n\n", flush=True)
    except td.Error as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
