"""The wall time of `audit`: another checkout, this one with a cold cache, and with a warm one.

python -m benchmarks.speed.audits OUT [--baseline CHECKOUT] [--cache] -- AUDIT_ARGUMENTS...

A finished measurement in OUT is not repeated.
"""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

from benchmarks.speed.timing import measure_command
from textattack_defenses.reporting.tables.formatting import format_table


def _measure_audit(directory: Path, arguments: list[str], checkout: Path | None = None) -> float:
    result_path = directory.with_suffix(".seconds")
    if not result_path.exists():
        shutil.rmtree(directory, ignore_errors=True)
        paths = [checkout or Path(__file__).parents[2], os.environ.get("PYTHONPATH", "")]
        usage = measure_command(
            *(sys.executable, "-P", "-m", "textattack_defenses", "audit", *arguments),
            *("--out", directory),
            environment={"PYTHONPATH": os.pathsep.join(map(str, paths))},
        )
        result_path.write_text(str(usage.seconds))
    return float(result_path.read_text())


def _format_accuracies(directory: Path) -> str:
    rows = json.loads((directory / "summary.json").read_text())["rows"]
    worst_cases = (row for row in rows if row["attack"] == "worst-case")
    return ", ".join(f"{row['defense']} {100 * row['accuracy_fresh']:.1f}" for row in worst_cases)


def _read_records(directory: Path) -> list[str]:
    return sorted((directory / "examples.jsonl").read_text().splitlines())


def main() -> None:
    """Print each run's time and worst-case accuracies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--baseline", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--cache", action="store_true", help="use a cache, and repeat the audit")
    parser.add_argument("--precision", default="exact", help="of this checkout's searches")
    parser.add_argument("audit_arguments", nargs="+")
    arguments = parser.parse_args()
    out, audit_arguments = arguments.out, arguments.audit_arguments
    out.mkdir(parents=True, exist_ok=True)
    seconds = {}
    if arguments.baseline:
        seconds["baseline"] = _measure_audit(out / "baseline", audit_arguments, arguments.baseline)
    if not (out / "cold.seconds").exists():
        shutil.rmtree(out / "cache", ignore_errors=True)
    options = ["--precision", arguments.precision]
    options += ["--cache", str(out / "cache")] if arguments.cache else []
    for name in ("cold", "warm") if arguments.cache else ("cold",):
        seconds[name] = _measure_audit(out / name, audit_arguments + options)
    rows = [
        [name, f"{value:.0f}", _format_accuracies(out / name)] for name, value in seconds.items()
    ]
    print(format_table(["Run", "Seconds", "Worst-case accuracy"], rows))
    if arguments.cache:
        print("Same records:", _read_records(out / "cold") == _read_records(out / "warm"))


if __name__ == "__main__":
    main()
