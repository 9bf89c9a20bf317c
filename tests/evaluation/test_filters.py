"""Runs with a positive label: calibration, recall, and a worst case per threat model."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import textattack_defenses as td
from tests.support import spam
from textattack_defenses.evaluation.filters import FilterData

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")

OPTIONS = {"train": spam.TRAIN, "positive_label": "spam", "examples": 4, "progress": False}
THREAT_MODEL = td.ThreatModel(spam.SYNONYMS, query_budget=150)


def run_evaluation(**options):
    options = OPTIONS | {"defenses": [], "attacks": "fixed", "threat_model": THREAT_MODEL} | options
    return td.evaluate(spam.load_filter(), options.pop("test", spam.TEST), **options)


class FlagEverything(td.Restorer):
    key = "flag-everything"

    def _restore(self, texts):
        return ["win free cash prize"] * len(texts)


@pytest.fixture(scope="module")
def audit_report(tmp_path_factory):
    options = {"defenses": "window", "attacks": [], "threat_model": THREAT_MODEL}
    directory = tmp_path_factory.mktemp("filter") / "run"
    options |= OPTIONS | {"false_positive_rate": 0.05, "out": directory}
    return td.audit(spam.load_filter(), spam.TEST, **options), options


def test_audit_attacks_only_positives_under_every_threat_model(audit_report):
    report, _ = audit_report
    assert {record.label for record in report.records} == {1}
    rows = {
        row.attack: row for row in report.rows if row.defense == "none" and row.setting == "tae"
    }
    assert {attack: row.threat_model for attack, row in rows.items()} == {
        "adaptive": "words",
        "charmer": "characters",
        "obfuscation": "obfuscation",
        "padding": "padding",
        "evasion": "any",
        "worst-case": "words",
        "worst-case-characters": "characters",
        "worst-case-obfuscation": "obfuscation",
        "worst-case-padding": "padding",
        "worst-case-any": "any",
    }
    assert {(row.examples, row.clean_recall) for row in rows.values()} == {(4, 1)}
    assert rows["worst-case-padding"].attacked_recall == rows["worst-case-any"].attacked_recall == 0


def test_worst_case_texts_come_from_their_own_threat_model(audit_report):
    report, _ = audit_report
    for record in report.records:
        if record.attack == "worst-case-padding":
            assert record.original in record.perturbed
        elif record.attack == "worst-case" and record.found_by:
            assert record.found_by.startswith("adaptive")
    for row in report.rows:
        worst_case = report.row(row.defense, "worst-case-any", "tae")
        assert worst_case.attacked_recall <= row.attacked_recall


def test_run_reopens_and_resumes_with_same_rows(audit_report):
    report, options = audit_report
    assert td.load_run(report.folder).rows == report.rows
    shutil.copytree(report.folder, "copy")
    records_path = Path("copy/examples.jsonl")
    records_path.write_text("".join(records_path.read_text().splitlines(True)[:-30]))
    resumed = td.audit(spam.load_filter(), spam.TEST, **options | {"out": "copy"})
    assert (resumed.rows, resumed.records) == (report.rows, report.records)
    with pytest.raises(td.InputError, match="Cannot resume"):
        td.audit(spam.load_filter(), spam.TEST, **options | {"false_positive_rate": 0.1})


def test_stored_defense_repeats_the_run_decisions(audit_report):
    report, _ = audit_report
    defense = td.load_defense(report.folder / "defenses/window", spam.load_filter())
    records = [record for record in report.records if record.defense == "window"]
    labels = defense.predict([record.perturbed for record in records])
    assert labels == [record.on_perturbed.label for record in records]


def test_reported_threshold_gives_the_reported_recall():
    row = run_evaluation(false_positive_rate=0.05, examples=None).row("none", "fixed")
    texts = [text for text, label in spam.TEST if label == "spam"]
    assert row.clean_recall == np.mean(spam.load_filter()(texts)[:, 1] >= row.threshold)
    assert row.intervals["benign_false_positive_rate"][0] <= 0.05
    assert row.latency_ms > 0


def test_given_threshold_decides_recall():
    rows = [run_evaluation(threshold=value).row("none", "fixed") for value in (0.2, 1 - 1e-9)]
    assert [row.clean_recall for row in rows] == [1, 0]
    assert rows[0].threshold == pytest.approx(0.2)


def test_filter_that_flags_everything_has_no_recall_at_fixed_rate():
    report = run_evaluation(defenses={"all": FlagEverything}, false_positive_rate=0.05)
    assert report.row("all", "fixed", "tae").attacked_recall == 0

    report = run_evaluation(defenses={"all": FlagEverything})
    assert report.row("all", "fixed", "tae").benign_false_positive_rate == 1
    assert any("recall is not comparable" in message for message in report.warnings)


def test_calibration_and_held_out_negatives_are_disjoint():
    test, train = td.load_examples(spam.TEST * 2 + spam.TRAIN), td.load_examples(spam.TRAIN)
    data = FilterData.from_test_set(test, train, 1, 0.05, seed=0)
    texts = [*data.calibration.texts, *data.held_out.texts]
    assert sorted(texts) == sorted(text for text, label in spam.TEST if label == "ham")


def test_subset_of_threat_models_runs_only_their_attacks():
    options = {"threat_models": ["obfuscation", "characters"], "defenses": [], "settings": "tae"}
    threat_model = replace(THREAT_MODEL, query_budget=20)
    report = td.audit(
        spam.load_filter(), spam.TEST, threat_model=threat_model, **OPTIONS, **options
    )
    assert [row.attack for row in report.rows] == [
        "obfuscation",
        "charmer",
        "worst-case-characters",
        "worst-case-obfuscation",
        "worst-case-any",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive_label": "junk"}, "one of ham, spam"),
        ({"positive_label": None, "false_positive_rate": 0.1}, "needs `positive_label`"),
        ({"positive_label": None, "threat_models": "padding"}, "needs `positive_label`"),
        ({"threshold": 0.5, "false_positive_rate": 0.1}, "not both"),
        ({"false_positive_rate": 0.001}, "at least 999 negative texts"),
        ({"test": [row for row in spam.TEST if row[1] == "spam"]}, "at least 2 negatives"),
        ({"threat_models": "emoji"}, "not one of words"),
    ],
)
def test_invalid_filter_options_are_refused(options, message):
    with pytest.raises(td.InputError, match=message):
        run_evaluation(**options)


def test_resumed_run_reuses_the_thresholds_of_a_noisy_victim():
    generator = np.random.default_rng(0)

    def score_noisily(texts):
        return spam.score_spam(texts) + generator.normal(0, 0.5, (len(texts), 2))

    victim = td.load_victim(score_noisily, label_names=["ham", "spam"], outputs="logits")
    options = OPTIONS | {"defenses": td.FGWS(victim, seed=0), "attacks": "fixed", "out": "run"}
    first, second = (
        td.evaluate(victim, spam.TEST, false_positive_rate=0.05, **options) for _ in range(2)
    )
    assert [row.threshold for row in second.rows] == [row.threshold for row in first.rows]


def test_label_only_victim_above_the_rate_is_refused():
    victim = td.load_victim(
        lambda texts: [float("win" in text) for text in texts],
        label_names=["ham", "spam"],
        outputs="probabilities",
    )
    test = spam.TEST + [(f"win a game {index}", "ham") for index in range(50)]
    with pytest.raises(td.InputError, match="only labels"):
        td.evaluate(victim, test, defenses=[], false_positive_rate=0.05, **OPTIONS)


def load_failing_filter(unscorable_texts):
    def score_texts(texts):
        if not set(unscorable_texts).isdisjoint(texts):
            raise ValueError("unsupported text")
        return spam.score_spam(texts)

    return td.load_victim(score_texts, label_names=["ham", "spam"], outputs="logits")


def test_run_skips_an_unscorable_negative_in_each_half():
    data = FilterData.from_test_set(td.load_examples(spam.TEST), None, 1, 0.05, seed=0)
    victim = load_failing_filter([data.calibration.texts[3], data.held_out.texts[3]])
    options = OPTIONS | {
        "defenses": {"all": FlagEverything, "window": "window"},
        "attacks": "fixed",
    }
    with pytest.warns(td.ResultWarning, match=r"1 of \d+ negative texts could not be scored"):
        report = td.evaluate(victim, spam.TEST, false_positive_rate=0.05, **options)
    assert report.row("window", "fixed", "tae").clean_recall == 1
    assert data.measure_model(victim).negative_count == len(data.held_out) - 1


def test_run_stops_if_many_negatives_are_unscorable():
    victim = load_failing_filter([text for text, label in spam.TEST if label == "ham"][::2])
    with pytest.raises(td.VictimError, match="unsupported text"):
        td.evaluate(victim, spam.TEST, defenses=[], attacks="fixed", **OPTIONS)


def test_sanitizer_evidence_does_not_raise_the_calibrated_threshold():
    negatives = td.load_examples(
        [(text, 0) for text in [*spam.generate_texts(60, 3), "s3e y0u 4t h0me t0day f0r lunch"]]
    )
    data = FilterData(1, 0.02, negatives, negatives, seed=0)
    victim = data.calibrate_model(spam.load_filter(positive_label="spam"))
    defense = td.Sanitizer(victim, evidence_weight=50)
    assert defense.predict(negatives.texts[-1:]) == [1]
    assert data.calibrate_model(defense).log_odds == pytest.approx(0, abs=1e-3)
