"""The `report` command."""

import argparse
from pathlib import Path

from textattack_defenses.cli.messages import print_result
from textattack_defenses.reporting.formats import FORMATS

SUMMARY = "render finished runs as an HTML page, or as tables for a paper"
DESCRIPTION = (
    "Write one self-contained HTML page about one or more runs, with tables, plots and every "
    "example. The other formats contain only the tables."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `report`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="a directory from evaluate or audit"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="default: report.html for the page, and standard output for the other formats",
    )
    parser.add_argument(
        "--format", type=str.lower, choices=FORMATS, help="default: by FILE's suffix, or html"
    )
    parser.add_argument("--title", help="default: the victim and the data")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def run_command(arguments: argparse.Namespace) -> None:
    """Write a report to a file, or print its tables as UTF-8.

    Args:
        arguments: The parsed command line.
    """
    from textattack_defenses.reporting.api import render_report, write_report

    if arguments.out is None and arguments.format not in (None, "html"):
        text = render_report(arguments.runs, arguments.format, title=arguments.title)
        print_result(text)
        return
    path = write_report(
        arguments.runs,
        arguments.out or "report.html",
        format=arguments.format,
        title=arguments.title,
        overwrite=arguments.overwrite,
    )
    print(f"Wrote {path}.")
