"""Exports of a finished run: its attacked texts as a data set, or a summary without any text."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from textattack_defenses.data.readers.escaped_cells import ESCAPE_COLUMN
from textattack_defenses.errors import InputError, check_choice
from textattack_defenses.evaluation.results.outcomes import RunOutcomes
from textattack_defenses.evaluation.results.records import Record
from textattack_defenses.evaluation.storage.outcome_file import format_outcomes
from textattack_defenses.reporting.formats import EXPORT_OUTCOMES
from textattack_defenses.reporting.output_files import check_output_file, write_output_file
from textattack_defenses.reporting.runs import Run, RunSource, get_display_rank, load_runs
from textattack_defenses.reporting.writers.spreadsheet import format_csv_rows
from textattack_defenses.storage import PathLike
from textattack_defenses.text.pairs import Text, get_parts

_UNWRITABLE_IN_CSV = re.compile("[\0\ud800-\udfff]")


def export_examples(
    run: RunSource,
    out: PathLike,
    *,
    outcome: str = "successful",
    defenses: Sequence[str] | None = None,
    attacks: Sequence[str] | None = None,
    overwrite: bool = False,
) -> int:
    """Write a run's attacked texts with their true labels, for `train_victim` and `score`.

    Unchanged texts and texts outside the threat model are omitted. A repeated text is written once,
    under the first row that has it, starting with the worst cases.

    Args:
        run: A run directory, or a report.
        out: A .csv or .jsonl file. Missing parent directories are created.
        outcome: `"successful"` selects texts that fool the row's model on most fresh seeds although
            it classifies the original correctly, `"failed"` those that do not fool it, and `"all"`
            every changed text.
        defenses: The rows' defense names to select, by default all.
        attacks: The rows' attack names to select, by default all.
        overwrite: Whether to replace `out` if it exists.

    Returns:
        The number of texts written.

    Raises:
        InputError: If `out` exists or has another suffix, a name is unknown, no text matches, or a
            text cannot be represented in CSV.
    """
    path = Path(out)
    check_choice("outcome", outcome, EXPORT_OUTCOMES)
    check_choice("The suffix of `out`", path.suffix.lower(), (".csv", ".jsonl"))
    check_output_file(path, overwrite)
    [loaded_run] = load_runs([run])
    rows = list(_generate_rows(loaded_run, outcome, defenses, attacks))
    if not rows:
        raise InputError(
            f"{loaded_run.name} has no changed text within the threat model for "
            f'`outcome="{outcome}"` in the selected rows, so nothing was written.'
        )
    if path.suffix.lower() == ".jsonl":
        text = "".join(json.dumps(row) + "\n" for row in rows)
    else:
        text = format_csv_rows([row | {ESCAPE_COLUMN: True} for row in rows])
        if _UNWRITABLE_IN_CSV.search(text):
            raise InputError(
                "A text contains NUL or a lone surrogate, which CSV cannot represent. Set `out` to "
                "a .jsonl file."
            )
    write_output_file(path, text, overwrite)
    return len(rows)


def _generate_rows(
    run: Run, outcome: str, defenses: Sequence[str] | None, attacks: Sequence[str] | None
) -> Iterator[dict[str, object]]:
    rows = {row.cell: row for row in run.report.rows}
    for field, names in (("defense", defenses), ("attack", attacks)):
        for name in names or ():
            check_choice(field, name, dict.fromkeys(getattr(cell, field) for cell in rows))
    # A reader matches integer labels to the class names of a victim whose names are all integers.
    uses_names = all(name.lstrip("-").isdecimal() for name in run.class_names)
    exported: set[tuple[Text, int]] = set()
    for report in run.report.seed_reports or (run.report,):
        for record in sorted(report.records, key=lambda item: get_display_rank(item.cell)):
            if (
                (record.perturbed, record.label) in exported
                or (defenses and record.defense not in defenses)
                or (attacks and record.attack not in attacks)
                or not _matches_outcome(record, outcome)
            ):
                continue
            exported.add((record.perturbed, record.label))
            class_name = run.get_class_name(record.label)
            yield {
                **_name_parts("text", record.perturbed),
                "label": int(class_name) if uses_names else record.label,
                "label_name": class_name,
                **_name_parts("original_text", record.original),
                **record.cell._asdict(),
                "threat_model": rows[record.cell].threat_model,
                "seed": report.config["seed"],
                "index": record.index,
            }


def _matches_outcome(record: Record, outcome: str) -> bool:
    if record.perturbed == record.original or record.violations or record.excluded:
        return False
    if outcome == "successful":
        return record.accuracy_fresh < 0.5 < record.clean_accuracy
    return outcome == "all" or record.accuracy_fresh >= 0.5


def _name_parts(name: str, text: Text) -> dict[str, str]:
    parts = get_parts(text)
    if len(parts) == 1:
        return {name: parts[0]}
    return {f"{name}{number}": part for number, part in enumerate(parts, 1)}


def export_summary(run: RunSource, out: PathLike, *, overwrite: bool = False) -> Path:
    """Write a run's rows and per-example outcomes, which `compare` reads in place of the run.

    The file has no text of the data, no warning or error message, and no secret seed.

    Args:
        run: A run directory, or a report.
        out: A JSON file. Missing parent directories are created.
        overwrite: Whether to replace `out` if it exists.

    Returns:
        The path of the output file.

    Raises:
        InputError: If `run` is unreadable, or `out` exists while `overwrite` is false.
    """
    [loaded_run] = load_runs([run])
    text = format_outcomes(RunOutcomes.from_report(loaded_run.report))
    write_output_file(Path(out), text, overwrite)
    return Path(out)
