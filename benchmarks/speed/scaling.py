"""Scaling with the worker count, text length, example count and reference count."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from textattack import Attack

import textattack_defenses as td
from benchmarks.experiment import Experiment
from benchmarks.speed.timing import (
    CLI_COMMAND,
    ResourceUsage,
    measure_command,
    measure_seconds,
    measure_throughput,
)
from textattack_defenses.reporting.tables.formatting import format_table

_WORKER_EXAMPLE_COUNT = 900


def _measure_evaluation(
    experiment: Experiment, run_directory: Path, *options: object, thread_count: int | None = None
) -> ResourceUsage:
    victim, test = (
        experiment.load_victim("ag-news", "cnn"),
        experiment.load_split("ag-news", "test"),
    )
    return measure_command(
        *CLI_COMMAND,
        *("evaluate", "--model", victim.name, "--preset", "ag-news"),
        *("--dataset", test.source, "--out", run_directory, *options),
        environment={"OMP_NUM_THREADS": str(thread_count)} if thread_count else None,
    )


def iterate_worker_tables(experiment: Experiment) -> Iterator[str]:
    """Time `evaluate` on one thread and on two workers, and compare the records.

    Args:
        experiment: The source of the data and the victims.

    Yields:
        One Markdown section.
    """
    options = ("--examples", _WORKER_EXAMPLE_COUNT)
    with TemporaryDirectory() as directory:
        serial_run, parallel_run = Path(directory, "serial"), Path(directory, "parallel")
        serial = _measure_evaluation(experiment, serial_run, *options, thread_count=1)
        parallel = _measure_evaluation(experiment, parallel_run, *options, "--workers", 2)
        is_identical = td.load_run(serial_run).records == td.load_run(parallel_run).records
    yield (
        f"### Workers\n\nPWWS against RS&V on {_WORKER_EXAMPLE_COUNT} examples: "
        f"{serial.seconds:.0f} s on one thread and {parallel.seconds:.0f} s on two workers, "
        f"{serial.seconds / parallel.seconds:.2f} times as fast. "
        f"The records are {'identical' if is_identical else 'NOT identical'}."
    )


def _measure_query_milliseconds(attack: Attack, texts: list[str], victim: td.Victim) -> float:
    total_seconds = query_count = 0.0
    for text, label in zip(texts, victim.predict(texts), strict=True):
        total_seconds += measure_seconds(attack.attack, text, label)
        query_count += attack.goal_function.num_queries
    return 1000 * total_seconds / query_count


def iterate_input_size_tables(experiment: Experiment) -> Iterator[str]:
    """Time defenses, attacks and `evaluate` on an input and on one ten times as large.

    Args:
        experiment: The source of the data and the victims.

    Yields:
        One Markdown section.
    """
    victim = experiment.load_victim("ag-news", "cnn")
    train = experiment.load_training_data("ag-news")
    words = " ".join(map(str, experiment.load_split("ag-news", "test").texts[:1000])).split()
    texts_by_length = {
        length: [" ".join(words[start : start + length]) for start in range(0, 24_000, 400)]
        for length in (40, 400)
    }
    measurements: dict[str, list[float]] = {}
    for name in ("rsv", "posterior", "fgws", "jaccard"):
        defense = td.build_defense(name, victim, seed=0)
        measurements[f"`{name}`, fit (s), by references"] = [
            measure_seconds(defense.fit, train.sample(size, 0))
            for size in (len(train) // 10, len(train))
        ]
        defense(texts_by_length[400])
        measurements[f"`{name}`, ms per text, by length"] = [
            1000 / measure_throughput(defense, (texts[::3], texts[1::3], texts[2::3]))
            for texts in texts_by_length.values()
        ]
    for name in ("pwws", "adaptive"):
        attack = td.build_attack(name, victim)
        measurements[f"`{name}`, ms per query, by length"] = [
            _measure_query_milliseconds(attack, texts[:3], victim)
            for texts in texts_by_length.values()
        ]
    with TemporaryDirectory() as directory:
        options = ("--attack", "random-insert", "--setting", "sae", "--examples")
        usages = [
            _measure_evaluation(experiment, Path(directory, str(count)), *options, count)
            for count in (150, 1500)
        ]
    measurements["`evaluate` (s), by examples"] = [usage.seconds for usage in usages]
    measurements["`evaluate` (peak MB), by examples"] = [usage.peak_megabytes for usage in usages]
    rows = [
        [name, f"{small:.3g}", f"{large:.3g}", f"{large / small:.1f}"]
        for name, (small, large) in measurements.items()
    ]
    yield f"### Ten times the input\n\n{format_table(['', 'Small', 'Large', 'Ratio'], rows)}"
