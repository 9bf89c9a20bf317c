"""`audit` and the worst-case row."""

import json
from pathlib import Path

import numpy as np
import pytest
from textattack import Attack
from textattack.goal_functions import UntargetedClassification
from textattack.search_methods import GreedySearch

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks import parts
from textattack_defenses.cli.main import main
from textattack_defenses.victims.outputs import to_probabilities

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")


def run_audit(victim, threat_model, **options):
    options = {"defenses": "rsv:protected=0,votes=5", "attacks": "pwws", "examples": 12} | options
    return td.audit(
        victim,
        toys.TEST,
        threat_model=threat_model,
        synonyms=toys.SYNONYMS,
        progress=False,
        **options,
    )


def get_worst_case_records(report):
    return [record for record in report.records if record.attack == "worst-case"]


def test_audit_states_which_defenses_were_given_attacker_synonyms(victim, threat_model):
    defenses = {
        "informed": td.RSV(victim, synonyms=toys.SYNONYMS, votes=3),
        "uninformed": td.RSV(victim, synonyms={"zebra": ["horse"]}, votes=3),
    }
    report = run_audit(victim, threat_model, defenses=defenses, examples=2)
    td.write_report(report, "report.md")
    td.export_summary(report, "summary.json")
    statement = "given to informed, and not given to uninformed (lists 0%)"
    assert statement in Path("report.md").read_text().replace("\\", "")
    assert statement in " ".join(td.format_comparison(td.compare("summary.json")).split())


@pytest.mark.slow
def test_run_with_wordnet_posterior_resumes_under_default_synonyms(victim, threat_model):
    options = {"defenses": "posterior:votes=3", "examples": 2, "out": "run", "progress": False}
    stored = td.evaluate(
        victim, toys.TEST, threat_model=threat_model, synonyms="wordnet", **options
    )
    assert td.evaluate(victim, toys.TEST, threat_model=threat_model, **options).rows == stored.rows


def test_worst_case_is_selected_per_example(victim, threat_model):
    """Each of two attacks may swap only one of the two weak words."""

    def create_attack_builder(word):
        limits = td.ThreatModel({word: toys.SYNONYMS[word]})
        return lambda model: td.build_attack("pwws", model, limits)

    report = td.evaluate(
        victim,
        toys.TEST,
        defenses=[],
        attacks={"first": create_attack_builder("good"), "second": create_attack_builder("dull")},
        threat_model=threat_model,
        worst_case="also",
        progress=False,
    )
    assert report.row("none", "first").accuracy_fresh == pytest.approx(5 / 6)
    assert report.row("none", "second").accuracy_fresh == pytest.approx(5 / 6)
    assert report.row("none", "worst-case", "tae").accuracy_fresh == pytest.approx(4 / 6)
    sources = {
        record.found_by
        for record in get_worst_case_records(report)
        if record.outcome == "successful"
    }
    assert sources == {"first (tae)", "second (tae)"}


@pytest.mark.slow
def test_worst_case_excludes_texts_outside_threat_model(victim, threat_model):
    def build_antonym_attack(model):
        swap = parts.SynonymSwap(td.ThreatModel({"great": ["awful"], "awful": ["great"]}))
        return Attack(UntargetedClassification(model), [], swap, GreedySearch())

    report = run_audit(
        victim, threat_model, defenses=[], attacks=build_antonym_attack, examples=None
    )
    assert report.row("none", "build_antonym_attack", "tae").fooled == 8
    assert report.row("none", "worst-case", "tae").accuracy_fresh == pytest.approx(4 / 6)


@pytest.mark.slow
def test_worst_case_only_gives_same_records_with_fewer_queries(threat_model):
    recorder = toys.RecordingVictim()
    victim = td.load_victim(recorder, outputs="logits")
    full_report = run_audit(victim, threat_model)
    query_count = len(recorder.recorded_texts)
    short_report = run_audit(victim, threat_model, worst_case_only=True)
    assert list(short_report.records) == get_worst_case_records(full_report)
    assert len(recorder.recorded_texts) - query_count < query_count


@pytest.mark.slow
def test_audit_warns_about_misleading_scores_and_noise_successes(victim, threat_model):
    def invert_confidence(texts):
        logits = toys.score_sentiment(texts)
        return to_probabilities(np.sign(logits) / (0.1 + np.abs(logits)))

    def predict_noisily(texts):
        signs = np.random.choice([1, -1], (len(texts), 1), p=[0.8, 0.2])  # noqa: NPY002
        return toys.score_sentiment(texts) * signs

    # A success takes two swaps, and the first raises the score of `invert_confidence`.
    test = [(f"good and good {noun} for all of us here", 1) for noun in "abcdef"]
    options = {"threat_model": threat_model, "progress": False}
    report = td.audit(victim, test, defenses=[invert_confidence], **options)
    assert report.row("invert_confidence", "worst-case", "tae").accuracy_fresh == 0
    assert any(
        "TAE is weaker than SAE for pwws against invert_confidence" in warning
        for warning in report.warnings
    )
    assert any("hla beats pwws against invert_confidence" in warning for warning in report.warnings)
    assert not any("against none" in warning for warning in report.warnings)

    robust_examples = [(f"a great film and a superb story {index}", 1) for index in range(10)]
    report = td.audit(
        victim, robust_examples, defenses=[predict_noisily], attacks="pwws", **options
    )
    [noise_warning] = [warning for warning in report.warnings if "vanish" in warning]
    assert "pwws against predict_noisily" in noise_warning


def test_always_rejecting_defense_has_zero_accuracy(victim, threat_model):
    reject_all = td.RSV(victim, synonyms={}, reject=True)
    reject_all.gamma = -2
    report = run_audit(victim, threat_model, defenses={"reject_all": reject_all})
    rows = [row for row in report.rows if row.defense == "reject_all"]
    assert {(row.clean_accuracy, row.accuracy_fresh) for row in rows} == {(0, 0)}


def test_audit_command_prints_attacker_knowledge_and_resumes(files, capsys):
    command = ["audit", "--model", str(files / "model.py"), "--dataset", str(files / "test.csv")]
    command += ["--synonyms", str(files / "synonyms.json"), "--attack", "pwws", "--examples", "4"]
    assert main([*command, "--out", "run"]) == 0
    stdout = capsys.readouterr().out
    assert "| rsv       | the design and the bare victim |" in stdout
    assert "| none      | queries only " in stdout
    rows = json.loads(Path("run/summary.json").read_text())["rows"]
    assert {row["attack"] for row in rows} == {"adaptive", "pwws", "worst-case"}

    records = Path("run/examples.jsonl")
    expected = records.read_text()
    records.write_text("".join(expected.splitlines(keepends=True)[:-4]))
    assert main([*command, "--out", "run"]) == 0
    assert records.read_text() == expected


@pytest.mark.slow
def test_certified_accuracy_bounds_worst_case_accuracy(victim, threat_model):
    # Linked synonyms share one set, so the texts whose set favors the true label are certified.
    options = {"defenses": "safer:size=none,votes=101", "examples": None, "worst_case_only": True}
    report = run_audit(victim, threat_model, certify=300, **options)
    row = report.row("safer:size=none,votes=101", "worst-case", "tae")
    assert 0.5 < row.certified_accuracy <= row.accuracy_fresh
    assert report.row("none", "worst-case", "tae").certified_accuracy is None
    with pytest.raises(td.InputError, match="do not cover the attacker's synonyms"):
        run_audit(victim, td.ThreatModel({"good": ["awful"]}), certify=300, **options)
