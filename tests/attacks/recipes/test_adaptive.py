"""The `adaptive` and `typos` recipes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA
from textattack.attack_results import SkippedAttackResult, SuccessfulAttackResult
from textattack.search_methods import GreedyWordSwapWIR

import textattack_defenses as td
from tests.attacks.harness import build_stock_attack, run_attack
from tests.attacks.linear_model import (
    SYNONYMS,
    compute_logits,
    compute_max_margin,
    generate_examples,
)
from tests.support import toys
from textattack_defenses.attacks import parts
from textattack_defenses.victims.outputs import to_probabilities


def add_noise(texts):
    noise = np.random.normal(0, 0.05, (len(texts), 3))  # noqa: NPY002
    scores = np.maximum(to_probabilities(compute_logits(texts)) + noise, 1e-3)
    return scores / scores.sum(axis=1, keepdims=True)


def encode_one_hot(texts):
    return np.eye(3)[compute_logits(texts).argmax(axis=1)]


def invert_margins(texts):
    """Keep the top class, but report a margin that shrinks as the true margin grows."""
    logits = compute_logits(texts)
    gaps = logits.max(axis=1, keepdims=True) - logits
    return to_probabilities(np.where(gaps > 0, -3 / (1 + gaps), 0))


@pytest.fixture(scope="module")
def score_masking_report():
    return td.evaluate(
        compute_logits,
        generate_examples(24),
        defenses=[add_noise, encode_one_hot, invert_margins],
        attacks=["adaptive", "pwws"],
        settings="tae",
        threat_model=td.ThreatModel(SYNONYMS),
        progress=False,
    )


@pytest.mark.slow
def test_adaptive_reaches_optimum_on_linear_model(score_masking_report):
    expected = np.mean([compute_max_margin(*example) <= 0 for example in generate_examples(24)])
    assert 0.2 < expected < 0.8
    assert score_masking_report.row("none", "adaptive", "tae").accuracy_fresh == expected


@pytest.mark.parametrize("defense", ["add_noise", "encode_one_hot", "invert_margins"])
@pytest.mark.slow
def test_adaptive_defeats_score_masking_that_stops_pwws(score_masking_report, defense):
    report = score_masking_report
    undefended_accuracy = report.row("none", "adaptive", "tae").accuracy_fresh
    assert report.config["knowledge"][defense] == "queries"
    assert report.row(defense, "pwws", "tae").accuracy_fresh > undefended_accuracy + 0.15
    assert report.row(defense, "adaptive", "tae").accuracy_fresh <= undefended_accuracy + 0.05
    assert report.row(defense, "adaptive", "tae").violations == 0


def test_adaptive_is_independent_of_deployed_seed(threat_model):
    def record_queries(seed):
        recorder = toys.RecordingVictim()
        victim = td.load_victim(recorder, outputs="logits")
        defense = td.RSV(victim, synonyms=toys.SYNONYMS, seed=seed)
        attack = td.build_attack("adaptive", defense, threat_model)
        run_attack(attack, "a good film with a fine story")
        return recorder.recorded_texts

    assert record_queries(1) == record_queries(2) != []


def test_adaptive_avoids_swaps_that_restorer_reverts(victim):
    threat_model = td.ThreatModel({"good": ["awful", "estimable"]})
    defense = td.FGWS(victim, synonyms={"awful": ["good"]}, percentile=100)
    goal = parts.ConfirmingGoal(defense, threat_model, view=victim)
    greedy_attack = build_stock_attack(goal, GreedyWordSwapWIR(), threat_model)
    assert not isinstance(run_attack(greedy_attack, "so good"), SuccessfulAttackResult)
    greedy_attack.constraints.append(parts.LeftAlone(defense))
    assert run_attack(greedy_attack, "so good").perturbed_text() == "so estimable"
    adaptive_attack = td.build_attack("adaptive", defense, threat_model)
    assert run_attack(adaptive_attack, "so good").perturbed_text() == "so estimable"


def test_adaptive_finds_marginal_restorer_error_despite_confident_victim():
    margins = {"good": 1.0, "superb": 9.0, "great": -0.1}
    victim = td.load_victim(
        lambda texts: np.array([[0, margins.get(text, 1)] for text in texts]), outputs="logits"
    )
    defense = td.FGWS(victim, synonyms={"superb": ["great"]}, percentile=100)
    assert parts.Softened(defense).predict(["good", "superb"]) == [1, 0]
    attack = td.build_attack("adaptive", defense, td.ThreatModel({"good": ["superb"]}))
    assert isinstance(run_attack(attack, "good"), SuccessfulAttackResult)


class ConfidenceDetector(td.Defense):
    """Flags texts whose top probability exceeds 0.9."""

    def logits(self, texts):
        return self.victim.logits(texts)

    def _inspect(self, texts):
        return [
            td.Verdict(int(p.argmax()), int(p.argmax()), p.max() > 0.9, p.max() - 0.9, tuple(p))
            for p in self.victim(texts)
        ]


@pytest.mark.parametrize("name", ["adaptive", "pwws"])
def test_success_requires_misclassification_without_rejection(victim, name):
    threat_model = td.ThreatModel({"good": ["awful", "poor"], "fine": ["awful"]})
    attack = td.build_attack(name, ConfidenceDetector(victim, reject=True), threat_model)
    assert run_attack(attack, "so good").perturbed_text() == "so poor"
    assert not isinstance(run_attack(attack, "so fine"), SuccessfulAttackResult)
    assert isinstance(run_attack(attack, "so great"), SkippedAttackResult)


@given(st.text("abcdeopxyz", min_size=3, max_size=12))
def test_typo_candidates_have_edit_distance_one(word):
    typos = td.load_synonyms("typos")(word)
    assert typos
    assert all(OSA.distance(word, typo) == 1 for typo in typos)


def test_typos_attack_bypasses_synonym_defense(victim, threat_model):
    defense = td.RSV(victim, synonyms=toys.SYNONYMS, protected=0, seed=0)
    text = "an awful film"
    synonym_result = run_attack(td.build_attack("adaptive", defense, threat_model), text, 0)
    assert not isinstance(synonym_result, SuccessfulAttackResult)
    typo_result = run_attack(td.build_attack("typos", defense, threat_model), text, 0)
    assert isinstance(typo_result, SuccessfulAttackResult)
    assert OSA.distance(text, typo_result.perturbed_text()) == 1
