"""TextAttack's CSV log and text summary of a cell, written from its records."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from textattack.attack_results import AttackResult
from textattack.goal_function_results import ClassificationGoalFunctionResult
from textattack.goal_function_results import GoalFunctionResultStatus as Status
from textattack.loggers import AttackLogManager, CSVLogger, FileLogger

from textattack_defenses.attacks import results
from textattack_defenses.attacks.goals.criterion_goal import silence_textattack
from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.evaluation.results.records import Prediction, Record
from textattack_defenses.evaluation.storage.attack_log import get_log_name, replace_unwritable
from textattack_defenses.text.pairs import Text, get_parts, join_parts
from textattack_defenses.text.spreadsheet import escape_formula


class _EscapingCSVLogger(CSVLogger):
    """A `CSVLogger` that escapes formulas, and builds its table once instead of per result."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), color_method="file")
        self._rows: list[dict[str, object]] = []

    def log_attack_result(self, result: AttackResult) -> None:
        super().log_attack_result(result)
        row = self.row_list.pop()
        for column in ("original_text", "perturbed_text"):
            row[column] = escape_formula(row[column])
        self._rows.append(row)

    def flush(self) -> None:
        self.df = pd.DataFrame.from_records(self._rows)
        super().flush()


def write_logs(directory: Path, records: Sequence[Record], columns: Sequence[str]) -> None:
    """Write the `.csv` log and `.txt` summary of one cell atomically.

    Args:
        directory: The output directory, which is created if necessary.
        records: The cell's records.
        columns: TextAttack's names for the parts of a text.
    """
    directory.mkdir(exist_ok=True)
    name = get_log_name(records[0].cell)
    # An interruption must not leave a partial log, which would parse as a complete one.
    csv_path, text_path = (directory / f".{name}.{suffix}.tmp" for suffix in ("csv", "txt"))
    manager = AttackLogManager(metrics=None)
    with (
        silence_textattack(),
        text_path.open("w", encoding="utf-8") as summary,
        # TextAttack averages empty arrays when no attack succeeded.
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
    ):
        manager.loggers += [_EscapingCSVLogger(csv_path), FileLogger(summary, color_method="file")]
        manager.log_results(_to_attack_result(record, columns) for record in records)
        manager.flush()
    csv_path.replace(directory / f"{name}.csv")
    text_path.replace(directory / f"{name}.txt")


def _to_attack_result(record: Record, columns: Sequence[str]) -> AttackResult:
    """Build the result for the cell's model, which under SAE is not the attacked model."""

    def to_goal_result(text: Text, prediction: Prediction) -> ClassificationGoalFunctionResult:
        parts = list(map(replace_unwritable, get_parts(text)))
        is_success = prediction.decision not in (record.label, None)
        return ClassificationGoalFunctionResult(
            SplicedText.from_text(join_parts(parts), list(map(replace_unwritable, columns))),
            np.array(prediction.probabilities),
            prediction.label,
            Status.SUCCEEDED if is_success else Status.SEARCHING,
            1 - prediction.probabilities[record.label],
            record.queries or 0,
            record.label,
        )

    initial = to_goal_result(record.original, record.on_original)
    final = to_goal_result(record.perturbed, record.on_perturbed)
    is_robust, is_correct = record.is_robust_as_run, record.on_original.decision == record.label
    if record.excluded or not (is_robust or is_correct):
        return results.SkippedAttackResult(initial)
    result_class = results.FailedAttackResult if is_robust else results.SuccessfulAttackResult
    return result_class(initial, final)
