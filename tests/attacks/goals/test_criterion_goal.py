from dataclasses import replace

import numpy as np
import pytest
from textattack.goal_function_results import GoalFunctionResultStatus as Status

import textattack_defenses as td
from tests.attacks import linear_model
from tests.attacks.harness import run_attack
from tests.support import toys
from textattack_defenses.victims.context import count_passes, use_precision


@pytest.mark.parametrize("precision", ["int8", "half"])
def test_steered_attack_reports_exact_outputs(tiny_model, threat_model, precision):
    victim = td.load_victim(tiny_model())
    texts = [text for text, _ in toys.TEST]
    report = td.evaluate(
        victim,
        list(zip(texts, victim.predict(texts), strict=True)),
        defenses=[],
        attacks=f"pwws:steer={precision}",
        threat_model=threat_model,
        progress=False,
    )
    assert any("approximate victim" in warning for warning in report.warnings)
    for record in report.records:
        [expected] = victim([record.perturbed])
        assert record.on_perturbed.probabilities == pytest.approx(expected, abs=1e-6)
        assert (record.outcome == "successful") <= (expected.argmax() != record.label)
    with use_precision(precision):
        approximate_logits = victim.logits(texts)
    assert 1e-5 < np.abs(approximate_logits - victim.logits(texts)).max() < 0.5


@pytest.mark.parametrize("name", ["pwws", "hla:generations=0,tries=40"])
def test_shared_votes_cost_fewer_passes_and_report_deployed_vote(threat_model, name):
    victim = td.load_victim(linear_model.compute_logits, outputs="logits")
    synonyms = dict.fromkeys(linear_model.WEIGHTS, linear_model.WORDS[:9])
    defense = td.RSV(victim, synonyms=synonyms, protected=0, rate=0.2, seed=0)
    threat_model = replace(threat_model, synonyms=linear_model.SYNONYMS)
    pass_counts, statuses = [], set()
    for votes in (3, None):
        attack = td.build_attack(name, defense, threat_model, votes=votes)
        with count_passes() as passes:
            for text, label in linear_model.generate_examples(8):
                final = run_attack(attack, text, label).perturbed_result
                [expected] = defense([final.attacked_text.text])
                np.testing.assert_allclose(final.raw_output, expected)
                assert (final.goal_status != Status.SEARCHING) == (expected.argmax() != label)
                statuses.add(final.goal_status)
        pass_counts.append(passes[victim])
    assert statuses >= {Status.SEARCHING, Status.SUCCEEDED}
    assert pass_counts[0] < pass_counts[1] / 2


@pytest.mark.parametrize("spec", ["adaptive:votes=3", "pwws:votes=0", "pwws:votes=many"])
def test_invalid_votes_raise(victim, threat_model, spec):
    with pytest.raises(td.InputError, match="votes"):
        td.build_attack(spec, victim, threat_model)
