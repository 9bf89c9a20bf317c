"""Compare the success and the queries of the synonym attacks on a bare victim, with WordNet.

python -m benchmarks.attack_efficiency CNN test.csv --preset ag-news --out efficiency
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import textattack_defenses as td
from textattack_defenses.evaluation.results.records import Record

BUDGETS = (100, 1000)
# BBA without the queries that only reduce an edit, which no other attack here spends.
REFERENCE = "bba:reduction_queries=0"
ATTACKS = (
    *("adaptive:early_stop=true", "adaptive:early_stop=true,gradients=false"),
    *("bba", REFERENCE, "pwws", "bert-attack"),
    # HLA's generations do not change its success.
    *("textfooler", "pso", "ga", "hla:generations=0"),
)


def get_success_queries(records: Sequence[Record]) -> list[int]:
    """List the query counts of the successful searches.

    Args:
        records: The records of one attack.

    Returns:
        The counts in ascending order.
    """
    return sorted(record.queries or 0 for record in records if record.outcome == "successful")


def format_rows(records: Mapping[str, Sequence[Record]], attacks: Sequence[str]) -> Iterator[str]:
    """Format the table.

    Args:
        records: The records of the attacked examples, by `attack@budget`.
        attacks: The specs of the attacks.

    Yields:
        The lines of a Markdown table.
    """
    columns = [f"{name} at {budget:,}" for budget in BUDGETS for name in ("Successes", "Queries")]
    yield f"| Attack | {' | '.join(columns)} | Words changed | Budget to match BBA |"
    yield "|---" + "|---:" * (len(columns) + 2) + "|"
    target_count = len(get_success_queries(records.get(f"{REFERENCE}@{BUDGETS[-1]}", ())))
    for attack in attacks:
        cells = [f"`{attack}`"]
        for budget in BUDGETS:
            row = records[f"{attack}@{budget}"]
            queries = get_success_queries(row)
            mean_queries = np.mean([record.queries or 0 for record in row])
            cells += [f"{len(queries)} of {len(row)}", f"{mean_queries:.0f}"]
        changes = [record.words_changed for record in row if record.outcome == "successful"]
        cells.append(f"{np.mean(changes):.1f}" if changes else "")
        cells.append(str(queries[target_count - 1]) if 0 < target_count <= len(queries) else "")
        yield f"| {' | '.join(cells)} |"


def main() -> None:
    """Parse the command line, run the attacks and print the table."""
    parser = argparse.ArgumentParser(description="Compare the attacks' successes and queries.")
    parser.add_argument("model")
    parser.add_argument("dataset")
    parser.add_argument("--preset")
    parser.add_argument("--examples", type=int, default=100)
    parser.add_argument("--attack", nargs="+", default=ATTACKS)
    parser.add_argument("--out", type=Path, required=True, help="one run per attack, to resume")
    arguments = parser.parse_args()
    victim, records = td.load_victim(arguments.model), defaultdict(list)
    for attack in arguments.attack:
        factories = {
            f"{attack}@{budget}": partial(
                td.build_attack, attack, threat_model=td.ThreatModel("wordnet", query_budget=budget)
            )
            for budget in BUDGETS
        }
        report = td.evaluate(
            victim,
            arguments.dataset,
            preset=arguments.preset,
            examples=arguments.examples,
            attacks=factories,
            defenses=[],
            settings="sae",
            threat_model=td.ThreatModel("wordnet", query_budget=BUDGETS[-1]),
            out=arguments.out / attack.replace(":", "-"),
            progress=False,
        )
        for record in report.records:
            if record.outcome != "skipped":
                records[record.attack].append(record)
    print(*format_rows(records, arguments.attack), sep="\n")


if __name__ == "__main__":
    main()
