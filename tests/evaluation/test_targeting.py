"""`TargetClass` and `target_label`."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textattack_defenses as td
from textattack_defenses.attacks.registry import ATTACKS

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")

TEST = [("we saw a good film last night", "start"), ("we saw a great film last night", "target")]
THREAT_MODEL = td.ThreatModel({"good": ["fine", "great"]}, query_budget=300)
# These need padding texts or a sentence encoder, and have their own tests.
ATTACK_NAMES = sorted(set(ATTACKS) - {"padding", "evasion", "textfooler"})


def score_texts(texts):
    """Predict class 0 for "good", class 2 for "great", and class 1 after any other edit."""
    word_sets = [set(re.findall(r"\w+", text)) for text in texts]
    return np.array([[9.0 * ("good" in s), 5, 6.0 * ("great" in s)] for s in word_sets])


def run_evaluation(function=td.evaluate, **options):
    victim = td.load_victim(score_texts, label_names=["start", "other", "target"], outputs="logits")
    defaults = {"defenses": [], "settings": "tae", "threat_model": THREAT_MODEL, "progress": False}
    return function(victim, TEST, **defaults | options)


@given(st.lists(st.integers(-50, 50), min_size=3, max_size=6, unique=True), st.integers(1, 2))
def test_target_class_margin_is_positive_only_for_target_prediction(logits, target):
    criterion, outputs = td.TargetClass(0, target), td.ModelOutputs(np.array([logits], float))
    expected = logits[target] == max(logits)
    assert criterion.is_adversarial(outputs)[0] == expected
    assert (criterion.compute_margin(outputs)[0] > 0) == expected


def test_target_class_rejects_index_out_of_range():
    with pytest.raises(td.InputError, match="from 0 to 1, not 2"):
        td.TargetClass(0, 2).is_adversarial(td.ModelOutputs(np.zeros((1, 2))))


@pytest.mark.parametrize("attack", ATTACK_NAMES)
def test_attack_succeeds_only_with_target_class(attack):
    record, excluded = run_evaluation(attacks=attack, target_label="Target").records
    assert (record.outcome == "successful") == (score_texts([record.perturbed]).argmax() == 2)
    assert excluded.excluded
    if attack in ("pwws", "ga", "pso", "hla", "adaptive"):
        assert record.perturbed == "we saw a great film last night"


@pytest.mark.parametrize("attack", ["padding", "evasion"])
@pytest.mark.parametrize("target", [1, 2])
def test_padding_attack_reaches_target_class(attack, target):
    def count_words(texts):
        return np.array([[0.5, text.count("other"), text.count("great")] for text in texts])

    victim = td.load_victim(count_words, outputs="logits")
    padding = td.Padding(["the other film", "a great film"])
    criterion = partial(td.TargetClass, target=target)
    threat_model = td.ThreatModel({}, perturbations=padding, criterion=criterion)
    result = td.build_attack(attack, victim, threat_model).attack(TEST[0][0], 0)
    assert victim.predict([result.perturbed_text()]) == [target]


@pytest.mark.parametrize(("target", "expected_word"), [(1, "fine"), (2, "great")])
def test_textfooler_reaches_target_class(threat_model, target, expected_word):
    criterion = partial(td.TargetClass, target=target)
    threat_model = replace(threat_model, synonyms=THREAT_MODEL.synonyms, criterion=criterion)
    victim = td.load_victim(score_texts, outputs="logits")
    result = td.build_attack("textfooler", victim, threat_model).attack(TEST[0][0], 0)
    assert result.perturbed_text() == f"we saw a {expected_word} film last night"


@pytest.mark.parametrize(("label", "expected_word"), [(1, "fine"), ("2", "great")])
def test_audit_worst_case_reaches_target_index(label, expected_word):
    report = run_evaluation(td.audit, attacks=[], target_label=label, worst_case_only=True)
    assert report.records[0].perturbed == f"we saw a {expected_word} film last night"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_label": 3}, "one of start, other, target, or a class index from 0 to 2, not 3"),
        ({"target_label": "unknown"}, "`target_label` must be"),
        ({"target_label": 0, "positive_label": 1}, "`target_label` or `positive_label`"),
    ],
)
def test_evaluate_rejects_invalid_target_label(options, message):
    with pytest.raises(td.InputError, match=message):
        run_evaluation(**options)
