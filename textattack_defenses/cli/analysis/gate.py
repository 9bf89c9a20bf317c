"""The gate's options and output, which `evaluate`, `audit` and `compare` share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from textattack_defenses.errors import InputError

if TYPE_CHECKING:
    from textattack_defenses.evaluation.comparison.comparison import Comparison
    from textattack_defenses.evaluation.comparison.gate import Gate

#: The exit status of a failed gate. Errors exit with 1, and invalid usage with 2.
GATE_FAILURE_STATUS = 3


def add_gate_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the gate's options, except `--max-regression`.

    Args:
        parser: A command's parser.

    Returns:
        The group that contains the options.
    """
    group = parser.add_argument_group(
        "gate", f"limits are fractions; a failed gate exits with status {GATE_FAILURE_STATUS}"
    )
    group.add_argument(
        "--fail-under",
        type=float,
        metavar="X",
        help="the minimum attacked accuracy or recall of each defense, under each threat model",
    )
    group.add_argument(
        "--max-false-positive-rate",
        type=float,
        metavar="X",
        help="the maximum for a filter (default with --fail-under: 0.05, or twice the target rate)",
    )
    group.add_argument(
        "--if-undecided",
        choices=("estimate", "pass", "fail"),
        default="estimate",
        help="the result of a check whose 95%% interval contains the limit (default: %(default)s)",
    )
    group.add_argument(
        "--junit-xml",
        type=Path,
        metavar="FILE",
        help="write or replace a JUnit report of the checks",
    )
    return group


def parse_gate(arguments: argparse.Namespace) -> Gate | None:
    """Validate the gate's options, before any slow work.

    Args:
        arguments: The parsed command line.

    Returns:
        The gate, or `None` if no limit is set.

    Raises:
        InputError: If a limit is invalid, or `--junit-xml` has no limit or is not a file path.
    """
    from textattack_defenses.evaluation.comparison.gate import Gate

    gate = Gate(
        arguments.fail_under,
        getattr(arguments, "max_regression", None),
        arguments.max_false_positive_rate,
        arguments.if_undecided,
    )
    if (path := arguments.junit_xml) and not gate.has_limits:
        raise InputError("--junit-xml needs a limit to report on, such as --fail-under.")
    if path and path.exists() and not (path.is_file() and path.suffix.lower() == ".xml"):
        raise InputError(f"--junit-xml would replace {path}, which is not an .xml file.")
    return gate if gate.has_limits else None


def check_gate(
    arguments: argparse.Namespace, gate: Gate | None, comparison: Comparison
) -> tuple[str, int]:
    """Run the gate's checks, and write the JUnit report.

    Args:
        arguments: The parsed command line.
        gate: The result of `parse_gate`.
        comparison: The runs to check.

    Returns:
        The text to print, and the command's exit status.
    """
    if gate is None:
        return "", 0
    from textattack_defenses.evaluation.comparison.gate import run_gate
    from textattack_defenses.reporting.comparison.checks import format_checks, format_junit
    from textattack_defenses.reporting.output_files import write_output_file

    checks = run_gate(comparison, gate)
    if arguments.junit_xml:
        write_output_file(arguments.junit_xml, format_junit(checks), overwrite=True)
    has_passed = all(check.has_passed for check in checks)
    return f"\n{format_checks(checks)}\n", 0 if has_passed else GATE_FAILURE_STATUS
