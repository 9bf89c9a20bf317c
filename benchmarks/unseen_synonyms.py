"""Audit defenses, each fitted once, against an attacker with a given synonym source.

python -m benchmarks.unseen_synonyms VICTIM TRAIN TEST OUT --synonyms SOURCE --defense SPEC...

The command resumes, and keeps the fitted defenses for other sources. It writes a summary for
`compare`.
"""

import argparse
import re
from pathlib import Path

import textattack_defenses as td
from textattack_defenses.cli.main import main as run_command


def main() -> None:
    """Fit and audit each defense, and print the comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("victim", "train", "test"):
        parser.add_argument(name)
    parser.add_argument("out", type=Path)
    parser.add_argument("--synonyms", required=True, help="the attacker's")
    parser.add_argument("--defense", nargs="+", required=True)
    parser.add_argument("--examples", type=int, default=300)
    parser.add_argument("--attack", default="adaptive", help="the spec of the adaptive attack")
    parser.add_argument("--preset")
    arguments = parser.parse_args()
    defenses = {}
    for spec in arguments.defense:
        name = re.sub(r":[^+]*", "", spec)
        defenses[name] = directory = arguments.out / name
        if not directory.exists():
            options = ["--model", arguments.victim, "--train", arguments.train, "--defense", spec]
            options += ["--preset", arguments.preset] if arguments.preset else []
            if status := run_command(["fit", *options, "--seed", "0", "--out", str(directory)]):
                raise SystemExit(status)
    parts = Path(arguments.synonyms).stem, arguments.attack, str(arguments.examples), *defenses
    run_name = re.sub(r"[^\w+]", "-", "-".join(parts))
    report = td.audit(
        arguments.victim,
        arguments.test,
        defenses=defenses,
        attacks={"adaptive": arguments.attack},
        threat_model=td.ThreatModel(arguments.synonyms),
        settings="tae",
        worst_case_only=True,
        examples=arguments.examples,
        preset=arguments.preset,
        out=arguments.out / "runs" / run_name,
    )
    (summary_path := arguments.out / f"{run_name}.json").unlink(missing_ok=True)
    td.export_summary(report, summary_path)
    print(td.format_comparison(td.compare(report)))


if __name__ == "__main__":
    main()
