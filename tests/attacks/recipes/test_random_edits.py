import re

import pytest
from textattack.attack_results import FailedAttackResult, SuccessfulAttackResult

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.seeds import seed_global_generators

TEN_WORDS = "good film, good story, good cast, good movie, good story"


def predict_positive(texts):
    return [[0, 1]] * len(texts)


def run_recipe(spec, text=TEN_WORDS, seed=0, model=predict_positive, **limits):
    with seed_global_generators(seed):
        return td.build_attack(spec, model, td.ThreatModel(toys.SYNONYMS, **limits)).attack(text, 1)


def test_random_insert_adds_letters_at_rate():
    perturbed = run_recipe("random-insert:rate=0.2").perturbed_text()
    # The ten words have 43 letters.
    assert len(perturbed) == len(TEN_WORDS) + 9
    pattern = "".join(character + "[a-z]?" * character.isalpha() for character in TEN_WORDS)
    assert re.fullmatch(pattern, perturbed)


@pytest.mark.parametrize(("rate", "expected"), [(0.3, 7), (0.01, 9), (1, 1), (0, 10)])
def test_random_delete_removes_words_at_rate_and_keeps_one(rate, expected):
    assert (
        run_recipe(f"random-delete:rate={rate}").perturbed_result.attacked_text.num_words
        == expected
    )


def test_random_substitute_obeys_rate_instead_of_max_perturbed():
    result = run_recipe("random-substitute:rate=0.8")
    old_words = result.original_result.attacked_text.words
    new_words = result.perturbed_result.attacked_text.words
    swaps = [(old, new) for old, new in zip(old_words, new_words, strict=True) if old != new]
    assert len(swaps) == 8
    assert all(new in toys.SYNONYMS[old] for old, new in swaps)


@pytest.mark.parametrize("name", ["random-insert", "random-delete", "random-substitute"])
def test_random_attack_samples_one_seeded_text_per_try(name):
    assert run_recipe(name).num_queries == 2
    first, repeated, reseeded = (run_recipe(name, seed=seed).perturbed_text() for seed in (0, 0, 1))
    assert first == repeated != reseeded
    assert run_recipe(f"{name}:tries=20").num_queries == 21
    assert run_recipe(f"{name}:tries=20", query_budget=7).num_queries == 7


def test_random_search_stops_at_first_success():
    recorder = toys.RecordingVictim()
    victim = td.load_victim(recorder, outputs="logits")
    assert isinstance(
        run_recipe("random-substitute", "a good film", model=victim), FailedAttackResult
    )
    result = run_recipe("random-substitute:tries=200", "a good film", model=victim)
    assert isinstance(result, SuccessfulAttackResult)
    assert recorder.recorded_texts[-1] == result.perturbed_text() == "a estimable film"
    assert result.num_queries < 200


def test_random_attacks_have_no_violations():
    attacks = ["random-insert", "random-delete:rate=0.5", "random-substitute:rate=1"]
    report = td.evaluate(
        toys.score_sentiment, toys.TEST, defenses=[], attacks=attacks, progress=False
    )
    assert all(row.violations == 0 < row.perturbed_share for row in report.rows)
