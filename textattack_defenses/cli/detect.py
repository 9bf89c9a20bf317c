"""The `detect` command."""

import argparse
import gc
import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import textattack_defenses as td
from textattack_defenses.cli import options, trusted_files
from textattack_defenses.data.streaming import iterate_available_batches, iterate_full_batches
from textattack_defenses.data.tables import ReadOptions
from textattack_defenses.text.files import is_pipe

SUMMARY = "print a saved defense's verdict on each text of a file or a pipe"
DESCRIPTION = (
    "Print one line of JSON per text: its row, its label, whether it looks adversarial (flagged), "
    "and for a filter whether it is blocked."
)

_BATCH_SIZE = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `detect`.

    Args:
        parser: The command's parser.
    """
    add_defense_arguments(parser)
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a table, a .txt file with one text per line, or - for standard input",
    )
    options.add_text_options(parser)


def add_defense_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `load_saved_defense` reads.

    Args:
        parser: A command's parser.
    """
    parser.add_argument("defense", type=Path, metavar="DIR", help="the output directory of `fit`")
    parser.add_argument("--model", help="the victim, if it is a URL, a pickle, or not found")
    trusted_files.add_pickle_option(parser)
    parser.add_argument(
        "--plugin",
        action="append",
        metavar="FILE",
        help="the Python file of a custom defense, if you did not pass it to `fit`",
    )
    parser.add_argument(
        "--precision",
        choices=("exact", "mixed"),
        default="exact",
        help="mixed gives a transformer's exact labels from faster, approximate scores",
    )
    group = parser.add_argument_group("filters", "override the saved decision")
    group.add_argument(
        "--positive-label",
        metavar="LABEL",
        help="the class to catch, as a name or an index (default: the saved one)",
    )
    group.add_argument(
        "--threshold",
        type=float,
        metavar="X",
        help="the saved defense's probability of that class from which a text is positive",
    )


def run_command(arguments: argparse.Namespace) -> None:
    """Print a JSON line for each input text, and flush after each batch.

    Args:
        arguments: The parsed command line.
    """
    from textattack_defenses.data.loading import stream_texts

    read_options = ReadOptions(
        arguments.encoding,
        arguments.file_format,
        arguments.header,
        arguments.sheet,
        column_names=tuple(arguments.text_column or ()),
    )
    rows = stream_texts(arguments.file, read_options)
    if is_pipe(arguments.file):
        batches = iterate_available_batches(rows, _BATCH_SIZE)
    else:
        # Read the first row now, so that an invalid file or column fails before the model loads.
        batches = iterate_full_batches(chain(list(islice(rows, 1)), rows), _BATCH_SIZE)

    defense = load_saved_defense(arguments)
    for batch in batches:
        verdicts = defense.inspect([text for _, text in batch])
        for (row_number, text), verdict in zip(batch, verdicts, strict=True):
            record = {"row": row_number, "text": text, **verdict.to_record(defense.label_names)}
            print(json.dumps(record))
        sys.stdout.flush()


@contextmanager
def _freeze_allocations() -> Iterator[None]:
    """Hide a block's objects from the garbage collector, which would scan all of torch's often."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        if was_enabled:
            gc.enable()


@_freeze_allocations()
def load_saved_defense(arguments: argparse.Namespace) -> td.Defense:
    """Load a defense, using only the Python files, pickles and URLs that the user has passed.

    Args:
        arguments: A command line with the arguments of `add_defense_arguments`.

    Returns:
        The defense, inside a `Threshold` if the arguments override its decision.
    """
    from textattack_defenses.defenses.serialization import list_plugin_paths, list_victim_sources

    directory = arguments.defense
    plugins = arguments.plugin or map(trusted_files.find_trusted, list_plugin_paths(directory))
    defense = td.load_defense(
        directory,
        arguments.model or trusted_files.find_trusted(list_victim_sources(directory)),
        plugins=list(filter(None, plugins)),
        allow_pickle=arguments.allow_pickle,
    )
    if arguments.positive_label is not None or arguments.threshold is not None:
        defense = td.Threshold(
            defense, positive_label=arguments.positive_label, threshold=arguments.threshold
        )
    defense = defense.with_precision(arguments.precision)
    if defense.bare.precision != arguments.precision:
        message = f"{defense.name} needs exact scores, so --precision mixed has no effect."
        warnings.warn(message, td.ResultWarning, stacklevel=1)
    return defense
