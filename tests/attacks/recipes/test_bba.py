from functools import partial

import pytest
from textattack.attack_results import SuccessfulAttackResult

import textattack_defenses as td
from tests.attacks import linear_model
from tests.attacks.harness import run_attack
from tests.support import toys

EXAMPLES = linear_model.generate_examples(12)


@pytest.mark.parametrize("spec", ["bba", "bba:block_size=5"])
@pytest.mark.slow
def test_bba_succeeds_on_vulnerable_examples_without_repeating_queries(spec):
    vulnerable = [item for item in EXAMPLES if linear_model.compute_max_margin(*item) > 1]
    assert len(vulnerable) >= 3
    for example in vulnerable:
        recorder = toys.RecordingVictim(linear_model.compute_logits)
        victim = td.load_victim(recorder, outputs="logits")
        attack = td.build_attack(spec, victim, td.ThreatModel(linear_model.SYNONYMS))
        result = run_attack(attack, *example)
        assert isinstance(result, SuccessfulAttackResult)
        assert len(set(recorder.recorded_texts)) == result.num_queries


def test_bba_removes_unnecessary_swaps(victim):
    threat_model = td.ThreatModel(toys.SYNONYMS, max_perturbed=None)
    text = "a good film with a story and a cast"
    result = run_attack(td.build_attack("bba", victim, threat_model), text)
    assert result.perturbed_text() == text.replace("good", "estimable")


@pytest.mark.parametrize("name", ["bba", "bert-attack"])
def test_attack_reaches_target_class(name):
    weights = {"old": [1, 0, 0], "first": [0, 9, 0], "second": [0, 0, 2]}
    victim = td.load_victim(
        lambda texts: [weights.get(text, [1, 0, 0]) for text in texts], outputs="logits"
    )
    criterion = partial(td.TargetClass, target=2)
    threat_model = td.ThreatModel({"old": ["first", "second"]}, criterion=criterion)
    result = run_attack(td.build_attack(name, victim, threat_model), "old", 0)
    assert result.perturbed_text() == "second"
