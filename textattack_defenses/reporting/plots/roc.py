"""ROC curves of a defense's suspicion score."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from textattack_defenses.evaluation.results.records import Record
from textattack_defenses.reporting.plots.line_plot import Axis, Curve, render_line_plot


def compute_roc_curve(records: Iterable[Record]) -> Curve:
    """Compute the ROC curve of successful adversarial texts against their originals.

    Args:
        records: The records of one cell, with suspicion scores.

    Returns:
        The false and true positive rates at each threshold, starting from zero.
    """
    successes = [record for record in records if record.outcome == "successful"]
    clean_scores = np.array([record.on_original.suspicion for record in successes], dtype=float)
    attacked_scores = np.array([record.on_perturbed.suspicion for record in successes], dtype=float)
    thresholds = np.union1d(clean_scores, attacked_scores)[::-1]

    def compute_positive_rates(scores: np.ndarray) -> np.ndarray:
        return np.append(0, 1 - np.searchsorted(np.sort(scores), thresholds) / len(scores))

    return compute_positive_rates(clean_scores), compute_positive_rates(attacked_scores)


def plot_roc(cells: Mapping[str, Iterable[Record]], title: str, color_order: Sequence[str]) -> str:
    """Plot the ROC curve of each cell.

    Args:
        cells: The records of each cell, by legend label.
        title: The title of the plot.
        color_order: Labels in color order. Plots that share it give a label the same color.

    Returns:
        A standalone SVG document.
    """
    curves = {label: compute_roc_curve(records) for label, records in cells.items()}
    x_axis, y_axis = map(Axis.create_percentage, ("Clean texts flagged", "Attacked texts flagged"))
    return render_line_plot(curves, x_axis, y_axis, title, color_order)
