"""Record selection and formatting that the benchmarks' tables share."""

from collections.abc import Sequence

import numpy as np

import textattack_defenses as td
from textattack_defenses.evaluation.results.intervals import compute_mean_interval
from textattack_defenses.evaluation.results.records import Record
from textattack_defenses.reporting.tables.formatting import format_estimate


def format_mean(values: Sequence[float] | np.ndarray) -> str:
    """Format a mean as a percentage with its 95% confidence interval.

    Args:
        values: One fraction per example.

    Returns:
        Text such as `75.0 (25-99)`.
    """
    return format_estimate(float(np.mean(values)), compute_mean_interval(values))


def select_records(report: td.Report, defense: str) -> list[Record]:
    """Select the records of one defense.

    Args:
        report: A finished run.
        defense: The defense's name in that run.

    Returns:
        Its records under all attacks and settings.
    """
    return [record for record in report.records if record.defense == defense]
