"""Compare `detect` on three texts with `python -c "import torch"`.

python -m benchmarks.speed.startup FITTED [FITTED ...]
"""

import argparse
import resource
import statistics
import sys
import tempfile
from pathlib import Path

from tabulate import tabulate

from benchmarks.speed.timing import CLI_COMMAND, measure_command

_BASELINE = "import torch"
_TEXTS = (
    "Oil prices rose sharply after the central bank cut its forecast.",
    "The home team won the final with a goal in extra time.",
    "A new chip promises faster phones and longer battery life.",
)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _measure_startup(command: list[object]) -> tuple[float, float, float]:
    """Return the CPU seconds, the wall seconds and the peak megabytes of a command."""
    start_cpu_seconds = _get_child_cpu_seconds()
    usage = measure_command(*command)
    return _get_child_cpu_seconds() - start_cpu_seconds, usage.seconds, usage.peak_megabytes


def main() -> None:
    """Print the medians of each command, and their ratios to the baseline's."""
    parser = argparse.ArgumentParser(description="Measure the start-up of detect.")
    parser.add_argument("defenses", nargs="+", help="output directories of `fit`")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "texts.txt")
        path.write_text("\n".join(_TEXTS), encoding="utf-8")
        commands: dict[str, list[object]] = {_BASELINE: [sys.executable, "-c", _BASELINE]}
        for defense in arguments.defenses:
            commands[f"detect {defense}"] = [*CLI_COMMAND, "detect", defense, path]
        # The commands alternate, so that a change in the machine's load affects all of them.
        rounds = [list(map(_measure_startup, commands.values())) for _ in range(arguments.repeats)]

    medians = [
        list(map(statistics.median, zip(*samples, strict=True)))
        for samples in zip(*rounds, strict=True)
    ]
    rows = [
        [name, cpu, cpu / medians[0][0], wall, wall / medians[0][1], round(megabytes)]
        for name, (cpu, wall, megabytes) in zip(commands, medians, strict=True)
    ]
    headers = ["Command", "CPU s", "Ratio", "Wall s", "Ratio", "Peak MB"]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
