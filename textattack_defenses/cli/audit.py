"""The `audit` command."""

import argparse

from textattack_defenses.cli import evaluate

SUMMARY = "measure the worst-case robustness of defenses"
DESCRIPTION = (
    "Run the adaptive attack and the non-adaptive ones under each threat model, and report each "
    "example's worst case. The options are those of evaluate."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `audit`.

    Args:
        parser: The command's parser.
    """
    evaluate.add_arguments(
        parser,
        "pwws, textfooler and a short hla, after adaptive",
        "words, or all with --positive-label",
    )
    parser.add_argument(
        "--worst-case-only",
        action="store_true",
        help="report no other rows, and save time by skipping attacks after a successful one",
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Run an audit and print its report.

    Args:
        arguments: The parsed command line.

    Returns:
        The exit status.
    """
    return evaluate.run_command(arguments, "audit", worst_case_only=arguments.worst_case_only)
