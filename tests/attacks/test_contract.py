"""The contract of every attack. Each entry of `ATTACKS` is tested automatically."""

import re
from dataclasses import replace

import pytest
from textattack import Attack, AttackArgs, Attacker
from textattack.attack_results import SkippedAttackResult, SuccessfulAttackResult
from textattack.datasets import Dataset

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks.registry import ATTACKS
from textattack_defenses.seeds import seed_global_generators
from textattack_defenses.victims.context import count_passes

parametrize_attacks = pytest.mark.parametrize("name", ATTACKS)
# These attacks define their own threat models.
NON_SYNONYM_PREFIXES = (
    *("random", "typos", "charmer", "obfuscation", "padding", "evasion", "fixed"),
    *("deepwordbug", "pruthi"),
)
parametrize_synonym_attacks = pytest.mark.parametrize(
    "name", [name for name in ATTACKS if not name.startswith(NON_SYNONYM_PREFIXES)]
)

# Twelve words, of which three may change. Flipping the label requires four changes.
ROBUST_TEXT = "good good good good good good film and story with a cast"


def build_recipe(name, model, threat_model):
    if name in ("padding", "evasion"):
        threat_model = replace(threat_model, perturbations=td.Padding(["a dull story"]))
    return td.build_attack(name, model, threat_model)


def run_recipe(name, model, threat_model, text, label=1):
    with seed_global_generators(0):
        return build_recipe(name, model, threat_model).attack(text, label)


@parametrize_synonym_attacks
def test_attack_finds_only_adversarial_swap_and_preserves_case(name, victim, threat_model):
    assert isinstance(td.build_attack(name, victim, threat_model), Attack)
    result = run_recipe(name, victim, threat_model, "The film was Good!")
    assert isinstance(result, SuccessfulAttackResult)
    assert result.perturbed_text() == "The film was Estimable!"


@parametrize_synonym_attacks
def test_candidates_satisfy_threat_model(name, threat_model):
    recorder = toys.RecordingVictim()
    result = run_recipe(name, td.load_victim(recorder, outputs="logits"), threat_model, ROBUST_TEXT)
    assert not isinstance(result, SuccessfulAttackResult)
    assert len(recorder.recorded_texts) <= result.num_queries <= 50 * 12
    # Texts with a masked or deleted word only rank the words, and are not candidates.
    queries = [text.split() for text in recorder.recorded_texts if "[UNK]" not in text]
    candidates = [words for words in queries if len(words) == 12]
    swap_lists = [
        [(old, new) for old, new in zip(ROBUST_TEXT.split(), words, strict=True) if old != new]
        for words in candidates
    ]
    assert max(map(len, swap_lists)) == 3
    assert all(new in toys.SYNONYMS[old] for swaps in swap_lists for old, new in swaps)


@parametrize_synonym_attacks
def test_attack_succeeds_without_max_perturbed(name, victim, threat_model):
    threat_model = replace(threat_model, max_perturbed=None, query_budget=None)
    assert isinstance(run_recipe(name, victim, threat_model, ROBUST_TEXT), SuccessfulAttackResult)


@parametrize_synonym_attacks
def test_attack_obeys_min_similarity(name, victim, threat_model):
    vectors = threat_model.sentence_encoder(["a good film", "a estimable film"])
    similarity = float(vectors[0] @ vectors[1])
    for offset, expected_success in ((-0.001, True), (0.001, False)):
        threat_model = replace(threat_model, min_similarity=similarity + offset)
        result = run_recipe(name, victim, threat_model, "a good film")
        assert isinstance(result, SuccessfulAttackResult) == expected_success


@parametrize_synonym_attacks
def test_attack_preserves_stop_words_in_any_case(name, victim, threat_model):
    threat_model = replace(threat_model, synonyms={"not": ["awful"]})
    result = run_recipe(name, victim, threat_model, "NOT good. Not at all")
    assert result.perturbed_text().startswith("NOT")


@pytest.mark.parametrize("budget", [1, 2, 7])
@parametrize_synonym_attacks
def test_attack_stays_within_small_query_budget(name, victim, threat_model, budget):
    defense = td.RSV(victim, synonyms=toys.SYNONYMS, protected=0, seed=0)
    with count_passes() as passes:
        result = run_recipe(name, defense, replace(threat_model, query_budget=budget), ROBUST_TEXT)
    assert result.num_queries == budget
    assert 1 < passes[victim] <= 25 * budget


@parametrize_synonym_attacks
def test_attack_skips_words_that_textattack_splits(name, victim, threat_model):
    synonyms = {"cafe": ["awful"], "good": ["first-rate", "fine"], "film": ["talking-picture"]}
    threat_model = replace(threat_model, synonyms=synonyms, max_perturbed=None)
    result = run_recipe(
        name, victim, threat_model, "a good film in a cafe\u0301 \u5f88\u597d\u770b"
    )
    assert "-" not in result.perturbed_text()
    assert "cafe\u0301" in result.perturbed_text()


@parametrize_attacks
def test_attack_skips_misclassified_example(name, victim, threat_model):
    assert isinstance(run_recipe(name, victim, threat_model, "a good film", 0), SkippedAttackResult)


@parametrize_attacks
@pytest.mark.slow
def test_stock_attacker_runs_and_logs_edge_case_texts(name, victim, threat_model):
    dataset = Dataset([(text, 1) for text in toys.EDGE_CASE_TEXTS])
    arguments = AttackArgs(num_examples=-1, log_to_csv="log.csv", query_budget=40, silent=True)
    attack = build_recipe(name, victim, threat_model)
    results = Attacker(attack, dataset, arguments).attack_dataset()
    assert max(result.num_queries for result in results) <= 40
    assert len(td.load_attack_log("log.csv").examples) == len(toys.EDGE_CASE_TEXTS)
    for text, result in zip(toys.EDGE_CASE_TEXTS, results, strict=True):
        expected_pattern = re.sub("good|film|story", "[a-z]+", re.escape(text))
        if not name.startswith(NON_SYNONYM_PREFIXES):
            assert re.fullmatch(expected_pattern, result.perturbed_text())
