"""Examples share no state, so one process can alternate between them at every victim call."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.data.examples import Example
from textattack_defenses.evaluation.attackers.loading import build_attacker
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.example_evaluator import ExampleEvaluator
from textattack_defenses.evaluation.tasks import ExampleTask
from textattack_defenses.victims.context import get_context

EXAMPLES = [
    Example("a good film with a lovely story and a fine cast", 1),
    Example("a dull movie with a bad story and an awful cast", 0),
]
ATTACKS = [
    "adaptive",
    "pwws",
    "ga:population=4,generations=3",
    "pso:population=4,iterations=3",
    "hla:population=4,generations=2,tries=16",
    "random-substitute:tries=4",
]


class RoundRobin:
    """Runs one function at a time, and switches to the next at each `switch`."""

    def __init__(self):
        self.condition = threading.Condition()
        self.queue = []
        self.trace = []

    def run_all(self, functions):
        self.queue = list(range(len(functions)))
        with ThreadPoolExecutor(len(functions)) as pool:
            return list(pool.map(self.run_function, range(len(functions)), functions))

    def run_function(self, index, function):
        with self.condition:
            self.wait_for_turn(index)
            try:
                return function()
            finally:
                self.queue.remove(index)
                self.condition.notify_all()

    def wait_for_turn(self, index):
        assert self.condition.wait_for(lambda: self.queue[0] == index, timeout=120)
        self.trace.append(index)

    def switch(self):
        if self.queue:
            with get_context().release_generators():
                self.queue.append(index := self.queue.pop(0))
                self.condition.notify_all()
                self.wait_for_turn(index)


def evaluate_example(config, index):
    task = ExampleTask(index, EXAMPLES[index], cells=config.cells)
    return list(ExampleEvaluator(config, task).generate_records())


@pytest.mark.parametrize("attack", ATTACKS)
def test_interleaved_examples_give_the_sequential_records(attack, threat_model):
    scheduler = RoundRobin()

    def switch_and_score(texts):
        scheduler.switch()
        return toys.score_sentiment(texts)

    victim = td.load_victim(switch_and_score, outputs="logits")
    defense = td.RSV(victim, synonyms=toys.SYNONYMS, protected=0, votes=5, seed=0)
    config = EvaluationConfig(
        models={"none": victim, "rsv": defense},
        attackers={attack: build_attacker(attack, victim, threat_model, attack)},
        settings=("sae", "tae"),
        threat_model=threat_model,
        seed=0,
        fresh_seeds=2,
        worst_case="also",
        worst_cases={"worst-case": [(attack, threat_model)]},
    )
    functions = [partial(evaluate_example, config, index) for index in range(len(EXAMPLES))]
    expected = [function() for function in functions]

    assert scheduler.run_all(functions) == expected
    assert sum(before != after for before, after in pairwise(scheduler.trace)) > 10
