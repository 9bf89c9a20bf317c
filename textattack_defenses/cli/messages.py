"""Messages for the terminal. The library names parameters, and the command line names its flags."""

import argparse
import ast
import io
import os
import re
import shlex
import sys
from contextlib import suppress

_PARAMETER_PATTERN = re.compile(r"`([a-z_]+)(?:=([^`]+))?`")
#: The argparse destination of each parameter whose name differs from it.
_DESTINATIONS = {
    "attacks": "attack",
    "defenses": "defense",
    "plugins": "plugin",
    "settings": "setting",
    "test": "dataset",
    "victim": "model",
}


def print_result(text: str) -> None:
    """Write `text` to standard output as UTF-8, and continue if its reader has exited.

    A gate's exit status must not depend on a reader such as `head`.
    """
    try:
        # A caller of `main` may have redirected the output to a stream without an encoding.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        print(text, end="", flush=True)
    except BrokenPipeError:
        discard_output()


def discard_output() -> None:
    """Redirect a broken standard output, which would raise again when Python flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def replace_parameters_with_flags(message: str, parser: argparse.ArgumentParser) -> str:
    """Rewrite each `name` or `name=literal` in backticks for which `parser` has a flag.

    Args:
        message: An error or a warning of the library.
        parser: The parser of the running command.

    Returns:
        The message, in which `label_map={1: 0}` has become `--label-map 1=0`.
    """
    actions = {action.dest: action for action in parser._actions if action.option_strings}

    def format_flag(match: re.Match[str]) -> str:
        action = actions.get(_DESTINATIONS.get(match[1], match[1]))
        if action is None:
            return match[0]
        flag = action.option_strings[0]
        if match[2] is None or action.nargs == 0:
            return flag
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(match[2])
            if isinstance(value, dict):
                value = [f"{key}={item}" for key, item in value.items()]
            tokens = list(map(str, value if isinstance(value, list | tuple) else [value]))
            # argparse parses a value with a leading hyphen as a flag, unless "=" joins the two.
            return flag + ("=" if tokens[0].startswith("-") else " ") + shlex.join(tokens)
        return f"{flag} {match[2]}"

    return _PARAMETER_PATTERN.sub(format_flag, message)
