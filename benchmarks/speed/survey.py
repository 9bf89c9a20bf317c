"""Every defense, attack, loader and command, on short, medium and long texts."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import textattack_defenses as td
from benchmarks.experiment import Experiment
from benchmarks.speed.timing import CLI_COMMAND, measure_command, measure_seconds
from textattack_defenses.attacks.registry import ATTACKS
from textattack_defenses.data.presets import SAMPLE_VICTIM
from textattack_defenses.evaluation.fitting import DefenseFitter
from textattack_defenses.reporting.tables.formatting import format_table
from textattack_defenses.seeds import seed_global_generators

_RECIPE_DIRECTORY = Path(__file__).parents[2] / "recipes"
_TRAINING_EXAMPLE_COUNT = 1000
_SECONDS_PER_CELL = 0.5
_QUERY_BUDGET = 200
# PWWS must succeed on some texts of any length, or WDR has no training data.
_FITTING_QUERY_BUDGET = "10/word"


def _measure_rate[Item](process_item: Callable[[Item], int], items: Iterable[Item]) -> str:
    """Cycle through `items` for a fixed time. `process_item` returns its number of operations."""
    item_cycle = cycle(items)
    start_time, operation_count = time.perf_counter(), 0
    while time.perf_counter() - start_time < _SECONDS_PER_CELL:
        operation_count += process_item(next(item_cycle))
    rate = operation_count / (time.perf_counter() - start_time)
    return f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"


def _measure_defense(name: str, victim: td.Victim, fitter: DefenseFitter, test: td.Examples) -> str:
    options = {"positive_label": 1} if name in ("window", "threshold") else {}
    defense = td.build_defense(name, victim, seed=0, **options)
    fit_seconds = measure_seconds(fitter.fit, defense)
    batches = list(batched(test.texts, 8, strict=False))
    defense.inspect(batches.pop()[:1])
    rate = _measure_rate(lambda batch: len(defense.inspect(batch)), batches)
    return f"{rate} ({fit_seconds:.1f})"


def _measure_attack(name: str, victim: td.Victim, test: td.Examples) -> str:
    # Only the query rate is measured, so the class of the padding texts does not matter.
    padding = td.Padding(list(map(str, test.texts))) if name in ("padding", "evasion") else None
    threat_model = td.ThreatModel(query_budget=_QUERY_BUDGET, perturbations=padding)
    attack = td.build_attack(name, victim, threat_model)
    with seed_global_generators(0):
        return _measure_rate(lambda example: attack.attack(*example).num_queries, test)


def _measure_loaders(examples: td.Examples, directory: Path) -> dict[str, str]:
    frame = pd.DataFrame({"text": examples.texts, "label": examples.labels})
    frame.to_csv(directory / "data.csv", index=False)
    frame.to_json(directory / "data.jsonl", orient="records", lines=True)
    frame.to_parquet(directory / "data.parquet")
    frame.replace(r"[\x00-\x1f]|^=", " ", regex=True).to_excel(directory / "data.xlsx", index=False)
    return {
        f"load {path.suffix}": f"{len(frame) / measure_seconds(td.load_examples, path):,.0f}"
        for path in sorted(directory.glob("data.*"))
    }


def _measure_commands(model: str, directory: Path) -> dict[str, str]:
    data_path, defense_directory = directory / "data.csv", directory / "fitted"
    run_options = (
        *("--model", model, "--dataset", data_path),
        *("--examples", 5, "--query-budget", _QUERY_BUDGET),
    )
    commands: dict[str, tuple[object, ...]] = {
        "--help": (),
        "setup": (),
        "train": ("--arch", "cnn", "--train", data_path, "--out", directory / "trained"),
        "fit": ("--model", model, "--train", data_path, "--out", defense_directory),
        "detect": (defense_directory, data_path),
        "evaluate": (*run_options, "--out", directory / "run"),
        "audit": (*run_options, "--out", directory / "audit"),
        "report": (directory / "run", directory / "audit", "--out", directory / "report.html"),
    }
    usages = {
        name: measure_command(*CLI_COMMAND, name, *options) for name, options in commands.items()
    }
    dataset_path = directory / "dataset.py"
    dataset_path.write_text(
        "import textattack, textattack_defenses as td\n"
        f"dataset = textattack.datasets.Dataset(list(td.load_examples({str(data_path)!r})))\n"
    )
    usages["textattack attack"] = measure_command(
        *(sys.executable, "-m", "textattack", "attack"),
        *("--model-from-file", defense_directory / "model.py"),
        *("--attack-from-file", _RECIPE_DIRECTORY / "attacks" / "pwws.py"),
        *("--dataset-from-file", dataset_path),
        *("--num-examples", 5, "--query-budget", _QUERY_BUDGET),
    )
    return {name: f"{usage.seconds:.1f}" for name, usage in usages.items()}


def iterate_tables(
    experiment: Experiment,
    cases: Sequence[str],
    defenses: Sequence[str],
    command_cases: Sequence[str],
) -> Iterator[str]:
    """Time every defense, attack, loader and command.

    Args:
        experiment: The source of the data and the victims.
        cases: The columns, each as `DATASET:ARCHITECTURE`.
        defenses: The names of the defenses to time.
        command_cases: The subset of `cases` to time the commands on.

    Yields:
        One Markdown section per unit of measurement.
    """
    columns_by_title: dict[str, dict[str, dict[str, str]]] = {}
    for case in cases:
        dataset, architecture = case.split(":")
        is_pretrained = case == "sst2:distilbert"
        victim = (
            td.load_victim(SAMPLE_VICTIM)
            if is_pretrained
            else experiment.load_victim(dataset, architecture)
        )
        train = experiment.load_training_data(dataset).sample(_TRAINING_EXAMPLE_COUNT, 0)
        test = experiment.load_split(dataset, "test")
        fitter = DefenseFitter(
            victim, train, td.ThreatModel(query_budget=_FITTING_QUERY_BUDGET), 0, progress=False
        )
        case_columns = {
            "Verdicts per second (seconds to fit)": {
                name: _measure_defense(name, victim, fitter, test) for name in defenses
            },
            "Queries per second": {name: _measure_attack(name, victim, test) for name in ATTACKS},
        }
        with TemporaryDirectory() as directory:
            case_columns["Rows per second"] = _measure_loaders(train, Path(directory))
            if case in command_cases:
                case_columns["Seconds per command"] = _measure_commands(
                    victim.name, Path(directory)
                )
        for title, column in case_columns.items():
            columns_by_title.setdefault(title, {})[case] = column
    for title, columns in columns_by_title.items():
        names = next(iter(columns.values()))
        rows = [[f"`{name}`", *(column[name] for column in columns.values())] for name in names]
        yield f"### {title}\n\n{format_table(['', *columns], rows)}"
