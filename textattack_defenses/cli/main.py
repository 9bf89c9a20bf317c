"""The entry point of `textattack-defenses`."""

import argparse
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from textattack_defenses import __version__
from textattack_defenses.cli import (
    audit,
    detect,
    evaluate,
    fit,
    report,
    score,
    serve,
    setup,
    train,
)
from textattack_defenses.cli.analysis import compare, export
from textattack_defenses.cli.messages import discard_output, replace_parameters_with_flags
from textattack_defenses.errors import Error, ResultWarning

_COMMAND_MODULES = (
    evaluate,
    audit,
    score,
    compare,
    report,
    export,
    fit,
    detect,
    serve,
    train,
    setup,
)
_logger = logging.getLogger("textattack_defenses")


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    """Build the argument parser.

    Returns:
        A parser whose results include the selected command's `run_command` and `parser`.
    """
    parser = _ArgumentParser(
        prog="textattack-defenses",
        description="Defend text classifiers, and measure the robustness of the defenses.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMAND_MODULES:
        subparser = subparsers.add_parser(
            module.__name__.rpartition(".")[2], help=module.SUMMARY, description=module.DESCRIPTION
        )
        module.add_arguments(subparser)
        subparser.set_defaults(run_command=module.run_command, parser=subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        argv: The arguments, by default those of the process.

    Returns:
        The exit status.
    """
    arguments = build_parser().parse_args(argv)
    handler = logging.StreamHandler()

    def print_message(level: str, message: object) -> None:
        text = replace_parameters_with_flags(str(message), arguments.parser)
        print(f"{level}: {text}", file=sys.stderr)

    def show_warning(message: Warning | str, category: type[Warning], *_: object) -> None:
        # Other categories are addressed to the developers of a dependency.
        if issubclass(category, ResultWarning):
            print_message("warning", message)

    _logger.addHandler(handler)
    _logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", ResultWarning)
            warnings.showwarning = show_warning  # type: ignore[assignment]
            return arguments.run_command(arguments) or 0
    except BrokenPipeError:
        # The reader, such as `head`, has exited.
        discard_output()
    except (Error, OSError) as error:
        print_message("error", error)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. An evaluation resumes when you repeat its command.", file=sys.stderr)
        return 130
    finally:
        _logger.removeHandler(handler)
    return 0
