"""The evasion attacks against small filters whose weaknesses are known."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textattack.attack_results import SuccessfulAttackResult

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks.evasion.threat_models import derive_threat_model
from textattack_defenses.attacks.evasion.transformations import (
    OBFUSCATION_NAMES,
    PADDING_NAMES,
    apply_transformation,
)
from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.victims.context import use_seed

SEARCHES = ["charmer", "obfuscation", "padding", "evasion"]
PADDING_TEXTS = [f"note{index} item{index}" for index in range(60)] + ["meeting"]
THREAT_MODEL = td.ThreatModel(toys.SYNONYMS, perturbations=td.Padding(PADDING_TEXTS))
MESSAGE = "please claim your prize at the front desk"
WEIGHTS = {"claim": 2, "prize": 2, "meeting": -0.5}


def score_words(words):
    return sum(WEIGHTS.get(word, 0) for word in words) - 1


def create_filter(score=score_words):
    def compute_logits(texts):
        words = (re.findall(r"\w+", toys.join_text(text).lower()) for text in texts)
        return np.array([[0.0, score(text_words)] for text_words in words])

    return td.load_victim(compute_logits, outputs="logits")


def run_attack(name, model, text=MESSAGE, threat_model=THREAT_MODEL):
    attack, original = td.build_attack(name, model, threat_model), SplicedText.from_text(text)
    with use_seed(0):
        result = attack.attack(original, 1)
    perturbed = result.perturbed_result.attacked_text
    assert attack.threat_model.find_violations(original, perturbed, result.num_queries) == ()
    return result


class LookupRestorer(td.Defense):
    """Repairs every query-free transformation of `MESSAGE`, and nothing else."""

    key = "lookup"
    deterministic = True

    def restore(self, texts):
        transformed = {apply_transformation(name, MESSAGE) for name in OBFUSCATION_NAMES}
        return [MESSAGE if text in transformed else text for text in texts]

    def logits(self, texts):
        return self.victim.logits(self.restore(texts))


@pytest.mark.parametrize("text", [MESSAGE, ("please claim your", "prize at the front desk")])
@pytest.mark.parametrize("name", [*SEARCHES, "fixed:transformation=leet"])
def test_attack_evades_a_bare_filter(name, text):
    victim = create_filter()
    result = run_attack(name, victim, text)
    assert isinstance(result, SuccessfulAttackResult)
    assert victim.predict([result.perturbed_result.attacked_text.tokenizer_input]) == [0]


@pytest.mark.parametrize("name", ["deepwordbug", "pruthi"])
def test_stock_recipe_evades_by_name(name):
    threat_model = replace(THREAT_MODEL, query_budget=None)
    result = run_attack(name, create_filter(), "here is your prize", threat_model)
    assert isinstance(result, SuccessfulAttackResult)


@pytest.mark.parametrize("transformation", [*OBFUSCATION_NAMES, *PADDING_NAMES])
def test_search_finds_the_only_query_free_evasion(transformation):
    expected = apply_transformation(transformation, MESSAGE, PADDING_TEXTS)
    victim = td.load_victim(
        lambda texts: np.array([[float(text == expected), 0.5] for text in texts]), outputs="logits"
    )
    own_search = "padding" if transformation in PADDING_NAMES else "obfuscation"
    for name in (f"fixed:transformation={transformation}", own_search, "evasion"):
        result = run_attack(name, victim, threat_model=replace(THREAT_MODEL, query_budget=50))
        assert isinstance(result, SuccessfulAttackResult)
        assert result.perturbed_text() == expected


def test_obfuscation_adapts_to_a_defense_that_repairs_the_query_free_transformations():
    result = run_attack("obfuscation", LookupRestorer(create_filter(), seed=0))
    assert isinstance(result, SuccessfulAttackResult)


def test_padding_learns_the_one_benign_word():
    victim = create_filter(lambda words: score_words(words) + 100 * ("prize" in words))
    result = run_attack("padding", victim)
    assert isinstance(result, SuccessfulAttackResult)
    assert result.perturbed_text().count("meeting") > 206


def test_padding_moves_the_text_past_the_token_limit():
    result = run_attack("padding", create_filter(lambda words: ("prize" in words[:512]) - 0.5))
    assert isinstance(result, SuccessfulAttackResult)


def test_padding_splits_a_phrase_at_a_window_boundary():
    def score_windows(words):
        windows = (words[start : start + 16] for start in range(0, len(words), 16))
        return max({"claim", "your"} <= set(window) for window in windows) - 0.5

    result = run_attack("padding", create_filter(score_windows))
    assert isinstance(result, SuccessfulAttackResult)
    assert result.perturbed_text().split().index("claim") % 16 == 15


def test_evasion_composes_respelling_and_padding():
    victim = create_filter(
        lambda words: 0.5 + ("prize" in words) - min(words.count("meeting"), 20) / 20
    )
    for name, expected in {"obfuscation": False, "padding": False, "evasion": True}.items():
        assert isinstance(run_attack(name, victim), SuccessfulAttackResult) == expected


@pytest.mark.parametrize("name", ["pwws", "charmer", "deepwordbug", "obfuscation"])
def test_any_threat_model_contains_the_texts_of_narrower_attacks(name, victim):
    text, base = "The film was Good, and so was its cast!", td.ThreatModel(toys.SYNONYMS)
    perturbed = run_attack(name, victim, text, base).perturbed_text()
    assert perturbed != text
    assert derive_threat_model("any", base, PADDING_TEXTS).perturbations.contains(text, perturbed)


@pytest.mark.parametrize("name", SEARCHES)
def test_attack_does_not_report_a_success_on_a_minority_of_draws(name):
    generator = np.random.default_rng(0)
    victim = create_filter(lambda _: 1 if generator.random() < 0.9 else -1)
    assert not isinstance(run_attack(name, victim), SuccessfulAttackResult)


@pytest.mark.parametrize("name", SEARCHES)
def test_attack_terminates_without_a_query_budget(name):
    threat_model = replace(THREAT_MODEL, query_budget=None)
    result = run_attack(name, create_filter(lambda _: 1), "a prize", threat_model)
    assert not isinstance(result, SuccessfulAttackResult)


@settings(max_examples=25)
@given(
    st.sampled_from(SEARCHES),
    st.one_of(st.text("abeiT10 .-'*_\u00e9\u0301", max_size=30), st.tuples(st.text(), st.text())),
    st.integers(1, 150),
)
def test_attack_stays_within_its_threat_model_and_budget(name, text, budget):
    recorder = toys.RecordingVictim(
        lambda texts: np.array([[0, 1 + 1 / (1 + len(toys.join_text(text)))] for text in texts])
    )
    threat_model = replace(THREAT_MODEL, query_budget=budget)
    result = run_attack(name, td.load_victim(recorder, outputs="logits"), text, threat_model)
    assert len(recorder.recorded_texts) <= result.num_queries <= budget


@pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")
def test_evaluate_runs_the_attacks_against_a_randomized_defense():
    victim = create_filter()
    defense = td.RSV(victim, synonyms=toys.SYNONYMS, protected=0, votes=3, seed=0)
    options = {"defenses": {"rsv": defense}, "threat_model": THREAT_MODEL, "progress": False}
    report = td.evaluate(victim, [(MESSAGE, 1)], attacks=SEARCHES, settings="tae", **options)
    assert {(record.outcome, record.violations) for record in report.records} == {
        ("successful", ())
    }


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("padding", "`padding_texts` has no words"),
        ("fixed:transformation=padded", "`padding_texts` has no words"),
        ("fixed:transformation=italic", "`transformation`.*zero-width"),
        ("charmer:positions=0", "`positions`"),
    ],
)
def test_build_attack_rejects_invalid_options(spec, message):
    with pytest.raises(td.InputError, match=message):
        td.build_attack(spec, create_filter())


def test_obfuscation_takes_the_least_visible_route_against_a_penalty():
    def compute_logits(texts):
        penalties = (len(re.findall(r"[^a-z ]", text)) + (len(text) > 43) for text in texts)
        scores = (score_words(text.split()) for text in texts)
        return np.array([[0.0, s + 5 * p] for s, p in zip(scores, penalties, strict=True)])

    result = run_attack("obfuscation", td.load_victim(compute_logits, outputs="logits"))
    assert isinstance(result, SuccessfulAttackResult)
