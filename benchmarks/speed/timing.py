"""Timing of function calls and subprocesses."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

# A child inherits its parent's peak memory, so a small intermediate process launches the command.
_LAUNCHER_SCRIPT = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
CLI_COMMAND = (sys.executable, "-m", "textattack_defenses")


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    """Time one call.

    Args:
        function: The function to call.
        *arguments: Its arguments.

    Returns:
        The wall-clock time in seconds.
    """
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def measure_throughput[Item](
    function: Callable[[list[Item]], object], batches: Iterable[list[Item]]
) -> float:
    """Time one call per batch.

    Args:
        function: The function that processes a batch.
        batches: Its inputs.

    Returns:
        The median number of items per second.
    """
    return statistics.median(len(batch) / measure_seconds(function, batch) for batch in batches)


class ResourceUsage(NamedTuple):
    """The cost of a subprocess.

    Args:
        seconds: The wall-clock time.
        peak_megabytes: The maximum resident set size.
    """

    seconds: float
    peak_megabytes: float


def measure_command(*argv: object, environment: Mapping[str, str] | None = None) -> ResourceUsage:
    """Run a command, and discard its output.

    Args:
        *argv: The program and its arguments, which are converted to strings.
        environment: Variables to add to this process's environment.

    Returns:
        The command's time and memory.

    Raises:
        CalledProcessError: If the command fails.
    """
    start_time = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", _LAUNCHER_SCRIPT, *map(str, argv)],
        capture_output=True,
        check=True,
        env=os.environ | dict(environment or {}),
    )
    return ResourceUsage(time.perf_counter() - start_time, int(process.stdout) / 1024)
