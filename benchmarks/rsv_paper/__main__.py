"""Rerun the RS&V paper, or any part of it. Repeating a command resumes it.

python -m benchmarks.rsv_paper --out DIR
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.experiment import ARCHITECTURES, Experiment
from benchmarks.rsv_paper import figures, published, tables
from textattack_defenses.cli.options import add_resource_options, allow_none, parse_query_budget
from textattack_defenses.errors import Error

_PAPER_PARTS = ("table2", "table3", "table4", "figure1", "figure3")
_DATASETS = ("ag-news", "imdb", "yahoo-answers")


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.rsv_paper",
        description="Rerun the RS&V paper. By default: its whole grid, which needs a GPU and days.",
    )
    parser.add_argument("--out", type=Path, required=True, help="for victims, defenses and runs")
    parser.add_argument(
        "--data", type=Path, help="contains DATASET/train.* and test.* (default: the hub)"
    )
    parser.add_argument(
        "--parts", nargs="+", choices=(*_PAPER_PARTS, "logs", "hla"), default=_PAPER_PARTS
    )
    parser.add_argument("--datasets", nargs="+", choices=_DATASETS, default=_DATASETS)
    parser.add_argument(
        "--victims", nargs="+", choices=ARCHITECTURES, default=("cnn", "bert", "roberta")
    )
    parser.add_argument(
        "--attacks", nargs="+", choices=published.ATTACKS, default=published.ATTACKS
    )
    parser.add_argument("--defenses", nargs="+", default=("disp", "fgws", "rsv", "rsv-code"))
    parser.add_argument("--examples", type=int, default=1000)
    parser.add_argument("--fresh-seeds", type=int, default=5)
    parser.add_argument(
        "--query-budget", type=allow_none(parse_query_budget), help="default: none, as in the paper"
    )
    parser.add_argument("--encoder-examples", type=int, help="fine-tune on this many examples")
    parser.add_argument("--encoder-epochs", type=int)
    parser.add_argument(
        "--logs", nargs="+", type=Path, default=(), help="named sst2_*.csv or ag_news_*.csv"
    )
    add_resource_options(parser)
    parser.add_argument("--pso-synonyms", nargs="+", metavar="SOURCE")
    parser.set_defaults(resources="paper")
    return parser.parse_args(argv)


def _iterate_results(arguments: argparse.Namespace) -> Iterator[str]:
    experiment = Experiment(
        arguments.out,
        arguments.data,
        arguments.resources,
        arguments.synonyms and tuple(arguments.synonyms),
        arguments.pso_synonyms and tuple(arguments.pso_synonyms),
        arguments.examples,
        arguments.fresh_seeds,
        arguments.query_budget,
        arguments.encoder_examples,
        arguments.encoder_epochs,
    )
    parts, attacks, defenses = arguments.parts, arguments.attacks, tuple(arguments.defenses)
    if "table2" in parts:
        for dataset in arguments.datasets:
            for architecture in arguments.victims:
                yield tables.build_table_2(experiment, dataset, architecture, attacks, defenses)
    if "table3" in parts:
        yield tables.build_table_3(experiment, defenses)
    if "table4" in parts:
        # The paper omits DISP from TAE because of its cost.
        tae_defenses = tuple(spec for spec in defenses if not spec.startswith("disp"))
        yield tables.build_table_4(experiment, attacks, tae_defenses)
    for name, plot_figure in (
        ("figure1", figures.plot_figure_1),
        ("figure3", figures.plot_figure_3),
    ):
        if name in parts:
            yield plot_figure(figures.SweepRunner(experiment, defenses))
    if "logs" in parts:
        for architecture in arguments.victims:
            yield tables.build_log_table(experiment, arguments.logs, architecture, defenses)
    if "hla" in parts:
        yield tables.build_unlimited_hla_table(experiment)


def main(argv: Sequence[str] | None = None) -> None:
    """Print the selected results as Markdown.

    Args:
        argv: The arguments, by default those of the process.
    """
    try:
        for result in _iterate_results(_parse_arguments(argv)):
            print(result, end="\n\n", flush=True)
    except Error as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
