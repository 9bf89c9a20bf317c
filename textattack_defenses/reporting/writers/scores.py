"""The result of `score` as terminal text."""

import textwrap

from textattack_defenses.evaluation.scoring.results import ScoreReport, ScoreRow
from textattack_defenses.reporting.characters import escape_invisible_characters
from textattack_defenses.reporting.tables.formatting import format_estimate, format_table

_LINE_WIDTH = 100
#: The heading and the legend of each metric, in column order.
_COLUMNS = {
    "original_accuracy": ("Original accuracy", "Original columns score the unperturbed texts."),
    "accuracy": ("Accuracy", ""),
    "original_recall": ("Original recall", ""),
    "recall": ("Recall", ""),
    "original_benign_false_positive_rate": ("Original FPR", ""),
    "benign_false_positive_rate": ("FPR", "FPR is the false-positive rate."),
    "gain": ("Gain", "Gain is {metric} minus the bare victim's."),
    "recovered": ("Recovered", "Recovered is Gain over the bare victim's loss from the originals."),
}
_LEGEND = 'Values are in percent, with 95% intervals. Defense "none" is the bare victim.'


def format_scores(report: ScoreReport) -> str:
    """Format a score report for the terminal.

    Args:
        report: The result of `score`.

    Returns:
        A table of the defined metrics and its legend, without a trailing newline.
    """
    rows, total = report.rows, report.rows[0]
    lines = [f"Victim:   {report.victim}", f"Examples: {total.examples} from {report.dataset}"]
    if report.calibration_count:
        lines.append(f"Thresholds are calibrated on {report.calibration_count} unscored negatives.")
    metrics = [name for name in _COLUMNS if any(getattr(row, name) is not None for row in rows)]
    has_groups = any(row.group is not None for row in rows)
    cells = [_format_cells(row, metrics, has_groups) for row in rows]
    table = format_table(list(cells[0]), [list(row.values()) for row in cells], 1 + has_groups)
    legend = " ".join(filter(None, [_LEGEND, *(_COLUMNS[name][1] for name in metrics)]))
    legend = legend.format(metric="accuracy" if total.positives is None else "recall")
    text = "\n\n".join(["\n".join(lines), table, textwrap.fill(legend, _LINE_WIDTH)])
    # Names can contain lone surrogates, which standard output cannot encode.
    return text.encode(errors="backslashreplace").decode()


def _format_cells(row: ScoreRow, metrics: list[str], has_groups: bool) -> dict[str, str]:
    cells = {}
    if has_groups:
        group = "(all)" if row.group is None else " ".join(row.group.split()) or "(empty)"
        cells["Group"] = escape_invisible_characters(group)
    cells |= {"Defense": row.defense, "Examples": str(row.examples)}
    if row.positives is not None:
        cells["Positives"] = str(row.positives)
    for name in metrics:
        cells[_COLUMNS[name][0]] = format_estimate(getattr(row, name), row.intervals.get(name))
    return cells
