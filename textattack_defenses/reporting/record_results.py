"""The one classification of records that tables and the list of examples share."""

from typing import Literal

from textattack_defenses.evaluation.results.records import Record

type RecordResult = Literal["adversarial", "seed-dependent", "robust", "misclassified", "skipped"]


def classify_record(record: Record) -> RecordResult:
    """Classify a record by its fresh seeds, as the reported accuracy does.

    `record.outcome` is the attack's own verdict, on seeds that its search could exploit.

    Args:
        record: One example's result in one cell.

    Returns:
        `"adversarial"`, which reports call broken, if the attack succeeds on every fresh seed and
        the original is correct on at least one.
    """
    if record.outcome == "skipped":
        return "skipped"
    if record.accuracy_fresh:
        return "robust" if record.accuracy_fresh == 1 else "seed-dependent"
    return "adversarial" if record.clean_accuracy else "misclassified"
