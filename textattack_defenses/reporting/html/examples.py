"""The JSON data from which the page's script renders the list of examples."""

from collections.abc import Sequence

from textattack_defenses.evaluation.results.records import BARE_VICTIM, Prediction, Record
from textattack_defenses.evaluation.results.report import Row
from textattack_defenses.reporting.characters import escape_invisible_characters
from textattack_defenses.reporting.html.text_store import TextStore
from textattack_defenses.reporting.record_results import classify_record
from textattack_defenses.reporting.runs import Run, get_display_rank, get_stage


def serialize_examples(runs: Sequence[Run]) -> dict[str, object]:
    """Convert every record to the data that `data.js` reads.

    Args:
        runs: The runs of the report.

    Returns:
        A JSON-serializable object. Records refer to cells and texts by index.
    """
    store = TextStore(any(run.has_unlimited_edits for run in runs))
    cells: list[dict[str, object]] = []
    records = []
    for run in runs:
        # The strongest evaluation of a defense is listed first, and the undefended victim last.
        for row in sorted(
            run.report.rows, key=lambda row: (row.defense == BARE_VICTIM, get_display_rank(row))
        ):
            cell_records = run.records_by_cell.get(row.cell, ())
            records += [_serialize_record(record, len(cells), store) for record in cell_records]
            cells.append(_serialize_cell(run, row))
    return {
        "cells": cells,
        "fieldNames": list(records[0]) if records else [],
        "records": [list(record.values()) for record in records],
        "texts": store.entries,
        "characters": store.character_info,
        "hasEvasionAttacks": any(run.has_evasion_audit or run.has_unlimited_edits for run in runs),
    }


def _serialize_cell(run: Run, row: Row) -> dict[str, object]:
    return {
        "run": escape_invisible_characters(run.name),
        "defense": escape_invisible_characters(row.defense),
        "attack": escape_invisible_characters(row.attack),
        "setting": get_stage(row),
        "threatModel": escape_invisible_characters(row.threat_model),
        "classNames": list(map(escape_invisible_characters, run.class_names)),
        # A record can hold a certificate that does not cover this row's attack.
        "hasCertificates": row.certified_accuracy is not None,
        # The tables take a defense's clean figure from its first row.
        "isCleanSource": row is next(r for r in run.report.rows if r.defense == row.defense),
    }


def _serialize_record(record: Record, cell_index: int, store: TextStore) -> dict[str, object]:
    original_id = store.add_text(record.original)
    perturbed_id = store.add_text(record.perturbed, original_id, is_attack=True)
    seed_count = len(record.on_perturbed.fresh_labels)
    return {
        "cellIndex": cell_index,
        "index": record.index,
        "label": record.label,
        "result": classify_record(record),
        "robustSeedCount": round(record.accuracy_fresh * seed_count),
        "cleanSeedCount": round(record.clean_accuracy * seed_count),
        "seedCount": seed_count,
        "originalId": original_id,
        "perturbedId": perturbed_id,
        "originalPrediction": _serialize_prediction(record.on_original, original_id, store),
        "perturbedPrediction": _serialize_prediction(record.on_perturbed, perturbed_id, store),
        "changedWordCount": record.words_changed,
        "wordCount": record.words,
        "queryCount": record.queries,
        "passCount": record.victim_passes,
        "origin": escape_invisible_characters(record.found_by or ""),
        "violations": escape_invisible_characters(", ".join(record.violations)),
        "isCertified": int(bool(record.certified)),
        "isExcluded": int(record.excluded),
    }


def _serialize_prediction(prediction: Prediction, text_id: int, store: TextStore) -> list[object]:
    """Return the label, its percentage, the detector status and the ID of the victim's input."""
    status = "rejected" if prediction.rejected else "flagged" if prediction.flagged else ""
    if prediction.restored is not None:
        text_id = store.add_text(prediction.restored, text_id)
    return [prediction.label, round(100 * max(prediction.probabilities)), status, text_id]
