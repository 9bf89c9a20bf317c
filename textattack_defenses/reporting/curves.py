"""Accuracy as a function of attack cost, derived from one run with a large budget."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from textattack_defenses.evaluation.results.records import Record
from textattack_defenses.reporting.plots.line_plot import Axis, Curve, render_line_plot


def accuracy_against_passes(records: Iterable[Record]) -> Curve:
    """Compute the accuracy under each cap on victim passes per example.

    Under a cap, an example counts with `accuracy_fresh` if its attack ended within the cap, and
    with `clean_accuracy` otherwise. The caps are 0 and the cost of each attacked example, so the
    last point is the mean over the records.

    Args:
        records: The records of one cell.

    Returns:
        The arrays `(passes, accuracy)`, where `passes` is the mean capped cost of the attacked
        examples. Both are empty if no example was attacked, or if an attack's cost is unknown.
    """
    included = [record for record in records if not record.excluded]
    is_attacked = np.array([record.outcome != "skipped" for record in included], dtype=bool)
    all_costs = np.array([record.victim_passes for record in included], dtype=float)
    costs = all_costs[is_attacked]
    if not costs.size or np.isnan(costs).any():
        return np.empty(0), np.empty(0)
    clean_accuracies = np.array([record.clean_accuracy for record in included])
    accuracy_changes = np.array([record.accuracy_fresh for record in included]) - clean_accuracies
    caps = np.unique(np.append(costs, 0))

    def sum_within_caps(costs: np.ndarray, values: np.ndarray) -> np.ndarray:
        order = costs.argsort()
        return np.append(0, values[order].cumsum())[np.searchsorted(costs[order], caps, "right")]

    unfinished_counts = len(costs) - sum_within_caps(costs, np.ones_like(costs))
    passes = (sum_within_caps(costs, costs) + caps * unfinished_counts) / len(costs)
    total_changes = sum_within_caps(np.nan_to_num(all_costs), accuracy_changes)
    return passes, (clean_accuracies.sum() + total_changes) / len(included)


def plot_accuracy_against_passes(
    cells: Mapping[str, Iterable[Record]],
    title: str = "Accuracy against victim passes",
    order: Sequence[str] = (),
    metric_name: str = "Accuracy",
) -> str:
    """Plot `accuracy_against_passes` for each cell whose curve is not empty.

    Args:
        cells: The records of each cell, by legend label.
        title: The title of the plot.
        order: Labels in color order. Plots with the same `order` give a label the same color.
        metric_name: The label of the y axis.

    Returns:
        A standalone SVG document.
    """
    curves = {label: accuracy_against_passes(records) for label, records in cells.items()}
    curves = {label: curve for label, curve in curves.items() if curve[0].size}
    all_passes = np.concatenate([np.empty(0), *(passes for passes, _ in curves.values())])
    x_axis = Axis.create_logarithmic("Victim passes per attacked example", all_passes)
    y_axis = Axis.create_percentage(metric_name)
    return render_line_plot(curves, x_axis, y_axis, title, order, is_stepped=True)
