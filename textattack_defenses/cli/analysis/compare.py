"""The `compare` command."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from textattack_defenses.cli.analysis import gate as gates
from textattack_defenses.cli.messages import print_result
from textattack_defenses.reporting.formats import COMPARISON_FORMATS, COMPARISON_TABLES

if TYPE_CHECKING:
    from textattack_defenses.evaluation.comparison.comparison import Comparison

SUMMARY = "test which defense is ahead, write one table for a paper, or gate a regression"
DESCRIPTION = (
    "Compare the defenses of finished runs, or runs on the same examples, by paired differences "
    "with p-values that are corrected for multiple comparisons."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `compare`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a directory from evaluate or audit, or a file from export --summary; write "
        "HEADING=RUN to put several datasets or victims side by side",
    )
    parser.add_argument(
        "--baseline",
        metavar="DEFENSE_OR_RUN",
        help="default: compare all pairs of defenses, or runs that repeat a defense with the first",
    )
    parser.add_argument(
        "--setting",
        nargs="+",
        action="extend",
        type=str.lower,
        choices=("sae", "tae"),
        help="the settings of the single attacks' columns (default: tae, or else sae)",
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="a .tex, .md, .csv or .txt file")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=COMPARISON_FORMATS,
        help="default: by FILE's suffix, or text",
    )
    parser.add_argument(
        "--table", choices=COMPARISON_TABLES, help="default: scores, and both as text"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    gates.add_gate_options(parser).add_argument(
        "--max-regression",
        type=float,
        metavar="X",
        help="the maximum loss of accuracy or recall against the baseline, and the maximum "
        "increase of a filter's false-positive rate",
    )


def compare_runs(arguments: argparse.Namespace) -> Comparison:
    """Compare the runs that the parsed command line `arguments` names."""
    from textattack_defenses.reporting.comparison.api import compare

    runs = defaultdict(list)
    for argument in arguments.runs:
        heading, _, path = argument.partition("=")
        is_path = not path or Path(argument).exists()
        runs["" if is_path else heading].append(argument if is_path else path)
    return compare(runs, baseline=arguments.baseline, settings=arguments.setting)


def run_command(arguments: argparse.Namespace) -> int:
    """Print or write a comparison, and run its gate.

    Args:
        arguments: The parsed command line.

    Returns:
        The exit status.
    """
    from textattack_defenses.reporting.comparison import api

    gate = gates.parse_gate(arguments)
    comparison = compare_runs(arguments)
    gate_text, status = gates.check_gate(arguments, gate, comparison)
    if arguments.out:
        options = {"format": arguments.format, "table": arguments.table}
        api.write_comparison(comparison, arguments.out, overwrite=arguments.overwrite, **options)
        text = f"{api.format_comparison(comparison)}\nWrote {arguments.out}.\n"
    else:
        text = api.format_comparison(comparison, arguments.format or "text", table=arguments.table)
    # Standard output may be redirected to a file of that format.
    if arguments.out is None and arguments.format not in (None, "text"):
        print(gate_text, end="", file=sys.stderr)
        gate_text = ""
    print_result(text + gate_text)
    return status
