"""Options that several commands share."""

import argparse
from collections.abc import Callable

import textattack_defenses as td
from textattack_defenses.data.presets import PRESETS
from textattack_defenses.data.tables import DEFAULT_ENCODING, FORMATS
from textattack_defenses.specs import is_url

MODEL_HELP = (
    "a Hugging Face hub name, a model directory, an http(s) URL, a Python file that defines "
    "`model`, or a joblib file (with --allow-pickle)"
)
DEFENSE_HELP = (
    "rsv, posterior, fgws, disp, sse, cosine, jaccard, ranmask, safer, wdr, rde, sanitize, window, "
    "threshold, advtrain, freelb or flooding, with options as in rsv:votes=25,rate=0.6; a stack, "
    "as in sanitize+window; or the path of a fitted defense or a Python file"
)
VALIDATION_HELP = (
    "clean examples that the victim was not trained on, to calibrate --false-positive-rate or a "
    "defense's threshold"
)
DATA_HELP = (
    "a CSV, TSV, JSON, JSON Lines, Parquet, xlsx or label-then-text file, a preset, "
    "or a `datasets` NAME[:SUBSET]:SPLIT"
)


def allow_none[Value](parse: Callable[[str], Value]) -> Callable[[str], Value | None]:
    """Extend an argparse type to accept "none", in any case.

    Args:
        parse: The parser of all other values. argparse's errors keep its name.

    Returns:
        A parser that converts "none" to None.
    """

    def parse_or_none(argument: str) -> Value | None:
        return None if argument.lower() == "none" else parse(argument)

    parse_or_none.__name__ = parse.__name__
    return parse_or_none


def parse_query_budget(argument: str) -> int | str:
    """Parse the value of `--query-budget`.

    Args:
        argument: The command line argument.

    Returns:
        A query count, or a string such as `50/word` for `ThreatModel` to validate.
    """
    return int(argument) if argument.removeprefix("-").isdecimal() else argument


def _parse_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f'"{name}" is not an encoding') from None
    return name


def _parse_label_pair(argument: str) -> tuple[str, str]:
    old_label, separator, new_label = argument.rpartition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f'expected OLD=NEW, as in neg=0, but got "{argument}"')
    return old_label, new_label


def add_text_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the options for reading unlabeled texts.

    Args:
        parser: A command's parser.

    Returns:
        The group that contains the options.
    """
    group = parser.add_argument_group("reading data")
    group.add_argument(
        "--text-column",
        nargs="+",
        metavar="NAME",
        help="the text's column, two for a pair, or A+B to join two; "
        "without a header, columns are numbered from 1",
    )
    group.add_argument(
        "--no-header",
        dest="header",
        action="store_false",
        help="the first row is an example, even if it resembles a header",
    )
    group.add_argument(
        "--format", dest="file_format", choices=FORMATS, help="default: by the file name"
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet of an xlsx workbook")
    group.add_argument(
        "--encoding",
        type=_parse_encoding,
        default=DEFAULT_ENCODING,
        metavar="NAME",
        help="default: %(default)s",
    )
    return group


def add_data_options(parser: argparse.ArgumentParser) -> None:
    """Add the options for reading labeled examples, which `load_split` applies.

    Args:
        parser: A command's parser.
    """
    group = add_text_options(parser)
    group.add_argument("--label-column", metavar="NAME")
    group.add_argument(
        "--label-map",
        nargs="+",
        action="extend",
        type=_parse_label_pair,
        metavar="OLD=NEW",
        help="map the data's labels to the model's class names or indices; -1 drops a label",
    )
    group.add_argument(
        "--preset", choices=PRESETS, help="this data set's columns, and the paper's settings for it"
    )


def add_resource_options(parser: argparse.ArgumentParser) -> None:
    """Add `--synonyms` and `--resources`.

    Args:
        parser: A command's parser.
    """
    parser.add_argument(
        "--synonyms",
        nargs="+",
        metavar="SOURCE",
        help="wordnet, wordnet-common, counterfitted, hownet, a JSON table or a word-vector file; "
        "several form a union (default: wordnet-common for rsv, else wordnet)",
    )
    parser.add_argument(
        "--resources",
        choices=("portable", "paper"),
        default="portable",
        help="portable needs only the Hugging Face hub; paper needs TextAttack's own downloads",
    )


def add_filter_options(parser: argparse.ArgumentParser) -> None:
    """Add `--positive-label`, `--threshold` and `--false-positive-rate`.

    Args:
        parser: A command's parser.
    """
    group = parser.add_argument_group("filters")
    group.add_argument(
        "--positive-label", metavar="LABEL", help="the class to catch, as a name or an index"
    )
    exclusive_group = group.add_mutually_exclusive_group()
    exclusive_group.add_argument(
        "--threshold",
        type=float,
        metavar="X",
        help="the victim's probability of that class from which a text is positive "
        "(default: its top class decides)",
    )
    exclusive_group.add_argument(
        "--false-positive-rate",
        type=float,
        metavar="X",
        help="calibrate the victim and each defense to this rate, such as 0.01",
    )


def load_if_url(source: str) -> str | td.Victim:
    """Replace a URL, whose query may hold a key, with a victim, whose `name` omits the query.

    Args:
        source: The value of `--model` or `--defense`.

    Returns:
        The victim of a URL, or else `source`.
    """
    return td.load_victim(source) if is_url(source) else source


def load_if_filter(arguments: argparse.Namespace, model: str) -> str | td.Victim:
    """Load a victim that has a positive label before the data, whose labels may depend on it.

    Args:
        arguments: The parsed command line.
        model: The value of `--model`.

    Returns:
        The victim, or else the result of `load_if_url`.
    """
    if arguments.positive_label is None and arguments.threshold is None:
        return load_if_url(model)
    return td.load_victim(
        model, positive_label=arguments.positive_label, threshold=arguments.threshold
    )


def get_preset(arguments: argparse.Namespace, source: str | None) -> str | None:
    """Get the name of the preset that applies to a data source.

    Args:
        arguments: The parsed command line.
        source: A path or a data set name.

    Returns:
        The value of `--preset`, else `source` if it names a preset, else None.
    """
    return arguments.preset or (source if source in PRESETS else None)


def load_split(
    arguments: argparse.Namespace, source: str, split: str, victim: str | td.Victim = ""
) -> td.Examples:
    """Load examples with the options of `add_data_options`.

    Args:
        arguments: The parsed command line.
        source: A path or a data set name.
        split: The split to select, if `source` has several.
        victim: The victim, if it is loaded. A multi-label one determines how labels are read.

    Returns:
        The examples.
    """
    selection = None if isinstance(victim, str) else victim.bare.label_selection
    return td.load_examples(
        source,
        positive_label=selection.labels if selection else None,
        label_names=selection.label_names if selection else None,
        text_column=arguments.text_column,
        label_column=arguments.label_column,
        label_map=dict(arguments.label_map or ()),
        split=split,
        preset=get_preset(arguments, getattr(arguments, "dataset", None)),
        encoding=arguments.encoding,
        file_format=arguments.file_format,
        header=arguments.header,
        sheet=arguments.sheet,
    )


def build_defense(arguments: argparse.Namespace, spec: str, victim: td.Victim) -> td.Defense:
    """Build a defense with the command's seed, resources and preset as its defaults.

    Args:
        arguments: The parsed command line.
        spec: A name with options, such as `rsv:votes=10`.
        victim: The model to defend.

    Returns:
        The unfitted defense.
    """
    from textattack_defenses.evaluation.fitting import build_defense_with_defaults

    return build_defense_with_defaults(
        spec,
        victim,
        seed=arguments.seed,
        synonyms=arguments.synonyms,
        resources=arguments.resources,
        preset=get_preset(arguments, arguments.train),
    )
