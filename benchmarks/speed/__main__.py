"""Time the package against baselines. Run it on an idle machine.

python -m benchmarks.speed --data DATA --out DIR
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.experiment import Experiment
from benchmarks.speed import scaling, searches, survey, transformer
from textattack_defenses.defenses.registry import DEFENSES
from textattack_defenses.defenses.retraining.retrainer import Retrainer
from textattack_defenses.neural.loading import get_default_device

_PARTS = ("transformer", "searches", "workers", "growth", "survey")
_CASES = [
    f"{dataset}:{architecture}"
    for architecture in ("cnn", "distilbert")
    for dataset in ("sst2", "ag-news", "imdb")
]


def main() -> None:
    """Print the tables of the selected parts."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed", description="Time the package against baselines."
    )
    parser.add_argument("--data", type=Path, required=True, help="contains sst2/, ag_news/, imdb/")
    parser.add_argument("--out", type=Path, required=True, help="the cache directory for victims")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--cases", nargs="+", choices=_CASES, default=_CASES, help="of the survey")
    # A retrained defense is as fast as its victim.
    wrappers = [name for name in DEFENSES if not issubclass(DEFENSES[name], Retrainer)]
    parser.add_argument("--defenses", nargs="*", default=wrappers, help="of the survey")
    parser.add_argument(
        "--commands", nargs="*", default=_CASES, help="the cases to time commands on"
    )
    arguments = parser.parse_args()
    table_generators: dict[str, Callable[[Experiment], Iterator[str]]] = {
        "transformer": transformer.iterate_tables,
        "searches": searches.iterate_tables,
        "workers": scaling.iterate_worker_tables,
        "growth": scaling.iterate_input_size_tables,
        "survey": partial(
            survey.iterate_tables,
            cases=arguments.cases,
            defenses=arguments.defenses,
            command_cases=arguments.commands,
        ),
    }
    warnings.simplefilter("ignore")
    print(f"{get_default_device()}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    for part in arguments.parts:
        for table in table_generators[part](Experiment(arguments.out, arguments.data)):
            print(table, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
