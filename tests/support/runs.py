"""Synthetic runs, so that tests of reports do not have to run an attack."""

import json
from collections import defaultdict
from dataclasses import asdict, replace
from itertools import chain

from textattack_defenses.evaluation.results.failures import Failure
from textattack_defenses.evaluation.results.metrics import summarize_cell
from textattack_defenses.evaluation.results.records import Prediction, Record, get_worst_case_name
from textattack_defenses.evaluation.results.report import Report
from textattack_defenses.storage import write_manifest

CORRECT = Prediction((0.1, 0.9), (1,) * 5)
INCORRECT = Prediction((0.8, 0.2), (0,) * 5)
#: The special syntax of spreadsheets, HTML, Markdown, LaTeX and Jinja.
INJECTION_PAYLOAD = (
    r"""=SUM(1)</script><script>window.hit=1</script><img src=x onerror="hit=1"><!-- a|b\|c"""
    r" *d* _e_ [f](g) `h` $i$ &amp; 5% #1 ~^{\input{x}} --- {{7*7}}"
)


def build_record(defense="none", attack="pwws", setting="sae", index=0, **overrides):
    """Build the record of a successful attack on a positive review, with `overrides` applied."""
    default_record = Record(
        defense,
        attack,
        setting,
        index,
        label=1,
        original=f"a good film, part {index}",
        perturbed=f"a estimable film, part {index}",
        outcome="successful",
        queries=10,
        victim_passes=10,
        words=5,
        words_changed=1,
        violations=(),
        on_original=CORRECT,
        on_perturbed=INCORRECT,
    )
    return replace(default_record, **overrides)


def build_report(records, warnings=(), **config):
    """Build a report with one row per cell of `records`. `config` overrides the defaults."""
    records_by_cell = defaultdict(list)
    for cell_record in records:
        records_by_cell[cell_record.cell].append(cell_record)
    defenses = list(dict.fromkeys(cell.defense for cell in records_by_cell))
    default_config = {
        "seed": 0,
        "fresh_seeds": 5,
        "resources": "portable",
        "threat_model": {"max_perturbed": 0.25, "query_budget": "50/word", "min_similarity": None},
        "indices": list(dict.fromkeys(cell_record.index for cell_record in records)),
        "knowledge": {name: "queries" if name == "none" else "design" for name in defenses},
        "oracles": [],
        "defenses": {name: [{"defense": name}] for name in defenses if name != "none"},
        "sources": {"victim": "toy", "dataset": "reviews.csv", "label_names": ["neg", "pos"]},
        "versions": {"textattack-defenses": "0.1.0"},
    }
    return Report(
        tuple(summarize_cell(cell_records, 0) for cell_records in records_by_cell.values()),
        tuple(warnings),
        default_config | config,
        tuple(chain.from_iterable(records_by_cell.values())),
    )


def build_audit_report(defense="fgws", attack="pwws", warnings=(), **config):
    """Build an audit of 4 examples, of which 3 are robust under SAE, 2 under TAE and 1 overall."""
    records = []
    stages = [(attack, "sae", 3), (attack, "tae", 2), ("worst-case", "tae", 1)]
    for name, setting, robust_count in stages:
        found_by = f"{attack} (tae)" if name == "worst-case" else None
        records += [
            build_record("none", name, setting, index, found_by=found_by) for index in range(4)
        ]
        for index in range(4):
            is_robust = index < robust_count
            on_original, on_perturbed = CORRECT, INCORRECT
            if is_robust:
                on_perturbed = replace(CORRECT, restored=f"a fine film, part {index}")
            if setting == "sae":
                on_original = replace(on_original, flagged=False, suspicion=0.1)
                on_perturbed = replace(on_perturbed, flagged=is_robust, suspicion=0.9 * is_robust)
            predictions = {"on_original": on_original, "on_perturbed": on_perturbed}
            records.append(
                build_record(defense, name, setting, index, found_by=found_by, **predictions)
            )
    return build_report(records, warnings, **config)


#: The number of the 4 examples that are robust in each worst case of `build_evasion_report`.
ROBUST_COUNTS = {"words": 4, "characters": 3, "obfuscation": 2, "padding": 1, "any": 0}


def build_evasion_report(defense="sanitize", robust_counts=ROBUST_COUNTS, **overrides):
    """Build an audit under several threat models, with `overrides` applied to each record."""
    records, threat_models = [], {}
    for threat_model, robust_count in robust_counts.items():
        attack = {"words": "pwws", "any": "evasion"}.get(threat_model, threat_model)
        for name in (attack, get_worst_case_name(threat_model)):
            threat_models[name] = threat_model
            fields = {"found_by": None if name == attack else f"{attack} (tae)"} | overrides
            for index in range(4):
                prediction = CORRECT if index < robust_count else INCORRECT
                outcome = "failed" if index < robust_count else "successful"
                fields |= {"on_perturbed": prediction, "outcome": outcome}
                records.append(build_record(defense, name, "tae", index, **fields))
    report = build_report(records)
    rows = [replace(row, threat_model=threat_models[row.attack]) for row in report.rows]
    return replace(report, rows=tuple(rows))


def add_filter_metrics(report, threshold=0.25, target_rate=0.01):
    """Return `report` as a run with a positive label and 3 false positives in 200 negatives."""
    rows = [
        replace(
            row,
            clean_recall=row.clean_accuracy,
            attacked_recall=row.accuracy_fresh,
            benign_false_positive_rate=0.015,
            threshold=threshold,
            latency_ms=1.5,
            intervals={
                **row.intervals,
                "clean_recall": row.intervals["clean_accuracy"],
                "attacked_recall": row.intervals["accuracy_fresh"],
                "benign_false_positive_rate": (0.004, 0.043),
            },
        )
        for row in report.rows
    ]
    config = {"positive_label": 1, "false_positive_rate": target_rate}
    config |= {"calibration_count": 199, "held_out_count": 200}
    return replace(report, rows=tuple(rows), config=report.config | {"filter": config})


def add_failure(report, message="The victim raised."):
    """Return a copy of `report` in which one additional example failed with `message`."""
    return replace(
        report,
        rows=tuple(replace(row, errors=1) for row in report.rows),
        config=report.config | {"indices": [*report.config["indices"], 99]},
        errors=(Failure(*report.records[-1].cell, 99, ("a", "pair"), message, "Traceback: here"),),
    )


def save_report(report, run_directory):
    """Write `report` to a new run directory, and return its path."""
    run_directory.mkdir(parents=True)
    write_manifest(run_directory / "run.json", config=report.config, probes={})
    lines = [json.dumps(fields) + "\n" for fields in map(asdict, report.records)]
    (run_directory / "examples.jsonl").write_text("".join(lines))
    rows = [asdict(row) for row in report.rows]
    write_manifest(
        run_directory / "summary.json",
        config=report.config,
        rows=rows,
        warnings=report.warnings,
        errors=list(map(asdict, report.errors)),
    )
    return run_directory
