"""The search that fits a surrogate on single samples."""

import numpy as np
import pytest
from textattack.attack_results import SuccessfulAttackResult
from textattack.constraints import Constraint

import textattack_defenses as td
from tests.attacks.harness import run_attack
from tests.attacks.linear_model import (
    SYNONYMS,
    compute_logits,
    compute_max_margin,
    generate_examples,
)
from textattack_defenses.attacks import parts

# The defense replaces each synonym with one of the next two, so the bare victim's scores mislead.
DEFENSE_SYNONYMS = {
    synonym: [synonyms[(index + 1) % 6], synonyms[(index + 2) % 6]]
    for synonyms in SYNONYMS.values()
    for index, synonym in enumerate(synonyms)
}
THREAT_MODEL = td.ThreatModel(SYNONYMS)
MAX_MARGINS = {
    example: compute_max_margin(*example, DEFENSE_SYNONYMS) for example in generate_examples(40)
}
VULNERABLE_EXAMPLES = [example for example, margin in MAX_MARGINS.items() if margin > 0.5]


def build_voter(**options):
    victim = td.load_victim(compute_logits, outputs="logits")
    return td.RSV(victim, synonyms=DEFENSE_SYNONYMS, protected=0, rate=1, seed=0, **options)


def build_ballot_attack(defense, threat_model=THREAT_MODEL, constraints=()):
    return parts.BoundedAttack(
        defense,
        threat_model,
        parts.SynonymSwap(threat_model),
        [*parts.content_words_once(), *constraints],
        parts.BallotSearch(),
        goal=parts.ConfirmingGoal,
    )


@pytest.mark.parametrize("pool", ["logits", "labels"])
@pytest.mark.slow
def test_ballot_search_succeeds_on_vulnerable_examples(pool):
    attack = build_ballot_attack(build_voter(pool=pool))
    results = [
        run_attack(attack, *example, seed) for example in VULNERABLE_EXAMPLES for seed in range(3)
    ]
    assert len(VULNERABLE_EXAMPLES) > 10
    assert np.mean([isinstance(result, SuccessfulAttackResult) for result in results]) >= 0.85


def test_ballot_search_observes_samples_through_stack():
    attack = build_ballot_attack(td.FGWS(build_voter(), synonyms={}))
    assert isinstance(run_attack(attack, *VULNERABLE_EXAMPLES[1]), SuccessfulAttackResult)


def test_ballot_search_covers_every_passage_of_long_text():
    for text, label in VULNERABLE_EXAMPLES[:3]:
        padded_text = (" the" * 25 + " ").join(text.split())
        threat_model = td.ThreatModel(SYNONYMS, max_perturbed=0.011, query_budget=600)
        assert threat_model.get_max_changes(len(padded_text.split())) == 3
        result = run_attack(build_ballot_attack(build_voter(), threat_model), padded_text, label)
        assert isinstance(result, SuccessfulAttackResult)


def test_ballot_search_obeys_constraint_that_best_swaps_violate():
    class SingleChange(Constraint):
        def _check_constraint(self, text, original):
            return text.words_diff_num(original) <= 1

    constraint = SingleChange(compare_against_original=True)
    attack = build_ballot_attack(build_voter(), constraints=[constraint])
    results = [run_attack(attack, *example) for example in VULNERABLE_EXAMPLES[:6]]
    pairs = [(result.original_result, result.perturbed_result) for result in results]
    assert max(old.attacked_text.words_diff_num(new.attacked_text) for old, new in pairs) == 1


@pytest.mark.parametrize("budget", [1, 2, 4, 5, 17, 40])
def test_ballot_search_stays_within_query_budget(budget):
    threat_model = td.ThreatModel(SYNONYMS, query_budget=budget)
    attack = td.build_attack("adaptive:early_stop=false", build_voter(), threat_model)
    most_robust_example = min(MAX_MARGINS, key=MAX_MARGINS.get)
    run_attack(attack, *most_robust_example)
    assert budget - 12 < attack.goal_function.num_queries <= budget


@pytest.mark.parametrize("is_defended", [False, True])
def test_adaptive_attacks_word_with_as_many_synonyms_as_queries(victim, is_defended):
    synonyms = ["awful", *(f"word{index}" for index in range(49))]
    threat_model = td.ThreatModel({"good": synonyms}, query_budget=len(synonyms))
    model = td.RSV(victim, synonyms={}) if is_defended else victim
    attack = td.build_attack("adaptive", model, threat_model)
    assert run_attack(attack, "good").perturbed_text() == "awful"


def test_early_stop_abandons_only_infeasible_example():
    def attack_example(spec, example):
        return run_attack(td.build_attack(spec, build_voter(), THREAT_MODEL), *example)

    most_robust_example = min(MAX_MARGINS, key=MAX_MARGINS.get)
    assert attack_example("adaptive:early_stop=true", most_robust_example).num_queries < 200
    assert attack_example("adaptive", most_robust_example).num_queries > 500
    hardest_example = min(VULNERABLE_EXAMPLES, key=MAX_MARGINS.get)
    result = attack_example("adaptive:early_stop=true", hardest_example)
    assert isinstance(result, SuccessfulAttackResult)


class ContextVoter(td.Voter):
    """Reverts `awful` and `dull` unless they are adjacent, except in a tenth of its samples."""

    def randomize(self, words, draws):
        restored = [{"awful": "fine", "dull": "decent"}.get(word, word) for word in words]
        is_kept = "awful dull" in " ".join(words)
        return [words if is_kept or vote[0, 0] < 0.1 else restored for vote in draws]


def test_ballot_search_finds_swaps_that_defense_keeps_only_jointly(victim):
    # Each distractor is better than the other swap at its position, unless both are applied.
    synonyms = {"fine": ["awful", "plain"], "decent": ["dull", "usual"], "good": ["lovely"]}
    threat_model = td.ThreatModel(synonyms, max_perturbed=0.4, query_budget=300)
    attack = build_ballot_attack(ContextVoter(victim), threat_model)
    result = run_attack(attack, "good good and fine decent")
    assert isinstance(result, SuccessfulAttackResult)
    assert result.perturbed_text() == "good good and awful dull"
