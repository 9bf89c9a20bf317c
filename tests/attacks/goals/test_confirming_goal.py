"""The confirmation of successes on fresh seeds."""

from itertools import product

import numpy as np
import pytest
from textattack.attack_results import SkippedAttackResult, SuccessfulAttackResult
from textattack.search_methods import AlzantotGeneticAlgorithm, GreedyWordSwapWIR

import textattack_defenses as td
from tests.attacks.harness import build_stock_attack, run_attack
from tests.attacks.linear_model import WORDS
from tests.support import toys
from textattack_defenses.attacks import parts
from textattack_defenses.attacks.goals.criterion_goal import is_successful
from textattack_defenses.attacks.goals.sequential_test import run_sequential_test
from textattack_defenses.attacks.spliced_text import SplicedText


@pytest.mark.parametrize("error_rate", [0.2, 0.05, 0.01])
def test_sequential_test_bounds_false_acceptance_rate(error_rate):
    sequences = product([True, False], repeat=14)
    pass_rate = np.mean([run_sequential_test(outcomes, error_rate) for outcomes in sequences])
    assert error_rate / 3 < pass_rate <= error_rate


def test_confirmation_bounds_error_rate_over_many_texts():
    generator = np.random.default_rng(0)
    victim = td.load_victim(lambda texts: generator.normal(size=(len(texts), 2)), outputs="logits")
    goal = parts.ConfirmingGoal(victim, td.ThreatModel(query_budget=None))
    texts = [SplicedText.from_text(word) for word in WORDS[:30]]

    def is_any_text_confirmed():
        goal.init_attack_example(texts[0], 0)
        return any(is_successful(goal.confirm_text(text)) for text in texts)

    assert sum(is_any_text_confirmed() for _ in range(40)) <= 4


@pytest.mark.parametrize("search", [GreedyWordSwapWIR("delete"), AlzantotGeneticAlgorithm(6, 4)])
def test_stock_search_ignores_spurious_successes(threat_model, search):
    generator = np.random.default_rng(0)

    def compute_noisy_logits(texts):
        return toys.score_sentiment(texts) * generator.choice(
            [1, -1], (len(texts), 1), p=[0.85, 0.15]
        )

    victim = td.load_victim(compute_noisy_logits, outputs="logits")
    attack = build_stock_attack(parts.ConfirmingGoal(victim, threat_model), search, threat_model)
    for _ in range(10):
        result = run_attack(attack, "a great film with a superb cast and story")
        assert not isinstance(result, SuccessfulAttackResult | SkippedAttackResult)
    results = [run_attack(attack, "the film was good") for _ in range(10)]
    successes = [result for result in results if isinstance(result, SuccessfulAttackResult)]
    assert len(successes) >= 4
    assert all("estimable" in result.perturbed_text() for result in successes)


@pytest.mark.parametrize("budget", [1, 2, 3, 7, 24])
def test_confirmation_and_repeats_count_as_queries(budget):
    recorder = toys.RecordingVictim()
    victim = td.load_victim(recorder, outputs="logits")
    threat_model = td.ThreatModel(toys.SYNONYMS, query_budget=budget)
    goal = parts.ConfirmingGoal(victim, threat_model, view=parts.Averaged(victim, 2))
    search = parts.CheapFirst([parts.Stage(GreedyWordSwapWIR(), goal.view)])
    result = run_attack(build_stock_attack(goal, search, threat_model), "so good")
    assert len(recorder.recorded_texts) == goal.num_queries <= budget
    assert isinstance(result, SuccessfulAttackResult) == (budget == 24)
