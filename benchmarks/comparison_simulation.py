"""Simulate the error rates of `compare`, for docs/reference/results.md.

python -m benchmarks.comparison_simulation --trials 1000
"""

import argparse
import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from textattack_defenses.evaluation.comparison.comparison import build_comparison
from textattack_defenses.evaluation.results.intervals import Array
from textattack_defenses.evaluation.results.outcomes import RunOutcomes
from textattack_defenses.evaluation.results.paired import estimate_pooled_rate
from textattack_defenses.evaluation.results.report import Row
from textattack_defenses.reporting.tables.formatting import format_percent, format_table

_BASE_ACCURACY, _TRUE_LEAD = 0.6, 0.1
# Standard deviations on the probit scale: an example's difficulty for all defenses, and for one.
_SHARED_DEVIATION, _SPECIFIC_DEVIATION = 1.5, 0.7
_EMPTY_ROW = Row(**dict.fromkeys(field.name for field in fields(Row)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Scenario:
    """A population of examples and seeds, under a probit model.

    Args:
        example_count: The sample size.
        seed_count: The number of seeds.
        seed_deviations: The standard deviation of each defense's seed effect. 0.1 and 0.3 move its
            accuracy by about 2 and 6 points.
    """

    example_count: int
    seed_count: int
    seed_deviations: tuple[float, ...]


SCENARIOS = (
    Scenario(20, 1, (0, 0)),
    Scenario(100, 1, (0, 0)),
    Scenario(1000, 1, (0, 0)),
    Scenario(100, 3, (0, 0)),
    Scenario(100, 3, (0.1, 0.1)),
    Scenario(100, 3, (0.3, 0.3)),
    Scenario(1000, 3, (0.1, 0.1)),
    Scenario(1000, 3, (0.3, 0.3)),
    Scenario(1000, 3, (0.3, 0)),
    Scenario(1000, 5, (0.1, 0.1)),
    Scenario(100, 3, (0.1,) * 4),
)


def sample_outcomes(scenario: Scenario, lead: float, generator: np.random.Generator) -> list[Array]:
    """Draw each defense's outcome matrix. The first one's true accuracy is higher by `lead`."""
    shape = scenario.seed_count, scenario.example_count
    difficulties = generator.normal(0, _SHARED_DEVIATION, shape[1])
    matrices = []
    for index, deviation in enumerate(scenario.seed_deviations):
        scale = math.hypot(1, _SHARED_DEVIATION, _SPECIFIC_DEVIATION, deviation)
        margins = scale * ndtri(_BASE_ACCURACY + lead * (index == 0)) - difficulties
        margins = margins + generator.normal(0, _SPECIFIC_DEVIATION, shape[1])
        margins = margins + generator.normal(0, deviation, (shape[0], 1))
        matrices.append((margins > generator.normal(0, 1, shape)).astype(float))
    return matrices


def _build_run(matrices: list[Array]) -> RunOutcomes:
    rows, clean, attacked = [], {}, {}
    for index, matrix in enumerate(matrices):
        mean, interval = estimate_pooled_rate(matrix)
        values: dict[str, Any] = {"clean_accuracy": 1.0, "accuracy_fresh": mean}
        row = replace(_EMPTY_ROW, defense=str(index), attack="attack", setting="tae", **values)
        rows.append(replace(row, threat_model="words", intervals=dict.fromkeys(values, interval)))
        clean[row.defense], attacked[row.cell] = np.ones_like(matrix), matrix
    config = {"sources": {"victim": "simulation", "dataset": "simulation"}}
    return RunOutcomes("run", config, tuple(rows), clean, attacked)


def simulate_scenario(scenario: Scenario, trial_count: int, seed: int = 0) -> dict[str, float]:
    """Compare equal defenses, and defenses that are 10 points apart, `trial_count` times each.

    Returns:
        The proportion of trials in which any equal defenses were called different, the coverage of
        the intervals of the lead and of one accuracy, and the proportion that detected the lead.
    """
    generator, results = np.random.default_rng(seed), []
    for _ in range(trial_count):
        equal, unequal = (
            build_comparison({"data": [_build_run(sample_outcomes(scenario, lead, generator))]})
            for lead in (0, _TRUE_LEAD)
        )
        [difference] = (
            item
            for item in unequal.differences
            if {item.candidate.model, item.baseline.model} == {"0", "1"}
        )
        true_value = _TRUE_LEAD if difference.candidate.model == "0" else -_TRUE_LEAD
        low, high = equal.scores[0].interval
        results.append(
            [
                any(item.is_significant for item in equal.differences),
                difference.interval[0] <= true_value <= difference.interval[1],
                low <= _BASE_ACCURACY <= high,
                difference.is_significant and true_value > 0,
            ]
        )
    names = ("False alarms", "Lead covered", "Accuracy covered", "Power")
    return dict(zip(names, np.mean(results, axis=0).tolist(), strict=True))


def main() -> None:
    """Print a Markdown table with one row per scenario."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trial_count = parser.parse_args().trials
    rows = []
    for index, scenario in enumerate(SCENARIOS):
        rates = simulate_scenario(scenario, trial_count, seed=index)
        deviations = ", ".join(map(str, scenario.seed_deviations))
        counts = f"{scenario.example_count:,}", str(scenario.seed_count)
        rows.append([deviations, *counts, *map(format_percent, rates.values())])
    print(format_table(["Seed effect of each defense", "Examples", "Seeds", *rates], rows))


if __name__ == "__main__":
    main()
