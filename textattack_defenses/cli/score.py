"""The `score` command."""

import argparse

import textattack_defenses as td
from textattack_defenses.cli import options, trusted_files

SUMMARY = "score labelled or paired texts under each defense, without an attack"
DESCRIPTION = (
    "Score every row of a file under the bare victim and each defense. If a column holds each "
    "text's unperturbed original, also report the share of the loss that each defense recovers."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `score`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument("--model", required=True, help=options.MODEL_HELP)
    trusted_files.add_pickle_option(parser)
    parser.add_argument("--dataset", required=True, metavar="DATA", help=options.DATA_HELP)
    parser.add_argument("--train", metavar="DATA", help="the examples to fit the defenses on")
    parser.add_argument("--validation", metavar="DATA", help=options.VALIDATION_HELP)
    parser.add_argument(
        "--defense",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"{options.DEFENSE_HELP} (default: only the bare victim)",
    )
    parser.add_argument(
        "--original-column",
        nargs="+",
        metavar="NAME",
        help="the unperturbed text (default: clean_text, original_text or original, if present)",
    )
    parser.add_argument("--group-by", metavar="COLUMN", help="add rows for each of its values")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    options.add_filter_options(parser)
    options.add_resource_options(parser)
    options.add_data_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    """Score a data set and print the table.

    Args:
        arguments: The parsed command line.
    """
    model = trusted_files.load_if_pickle(arguments, arguments.model)
    if isinstance(model, str):
        model = options.load_if_filter(arguments, model)
    train = arguments.train and options.load_split(arguments, arguments.train, "train", model)
    validation = arguments.validation and options.load_split(
        arguments, arguments.validation, "validation", model
    )

    from textattack_defenses.reporting.writers.scores import format_scores

    report = td.score(
        model,
        arguments.dataset,
        train=train,
        validation=validation,
        defenses=list(map(options.load_if_url, arguments.defense or ())),
        false_positive_rate=arguments.false_positive_rate,
        original_column=arguments.original_column,
        group_by=arguments.group_by,
        seed=arguments.seed,
        synonyms=arguments.synonyms,
        resources=arguments.resources,
        text_column=arguments.text_column,
        label_column=arguments.label_column,
        label_map=dict(arguments.label_map or ()),
        preset=options.get_preset(arguments, arguments.dataset),
        encoding=arguments.encoding,
        file_format=arguments.file_format,
        header=arguments.header,
        sheet=arguments.sheet,
    )
    print(format_scores(report))
