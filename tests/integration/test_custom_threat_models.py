"""A new criterion or perturbation set needs no edit to the package, and audits obey it."""

import numpy as np
import pytest

import textattack_defenses as td

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")

SPORTS, BUSINESS, SCIENCE = range(3)
WEIGHTS = {
    "match": (3, 0, 0),
    "deal": (0, 4, 0),
    "pairing": (0, 0, 2),
    "team": (1, 0, 0),
    "goal": (2, 0, 0),
    "target": (0, 3, 0),
    "g0al": (0, 0, 3),
    "atom": (0, 0, 2),
}
SYNONYMS = {"match": ["deal", "pairing"], "goal": ["target"], "atom": ["deal"]}
EXAMPLES = [
    ("the team won a match", SPORTS),
    ("the team got a goal", SPORTS),
    ("they split an atom", SCIENCE),
]


def score_topics(texts):
    return np.array(
        [np.sum([WEIGHTS.get(word, (0, 0, 0)) for word in text.split()], axis=0) for text in texts],
        dtype=float,
    )


class TargetScience(td.Criterion):
    def is_adversarial(self, outputs):
        return outputs.labels == SCIENCE

    def compute_margin(self, outputs):
        other_logits = np.delete(outputs.logits, SCIENCE, axis=1)
        return outputs.logits[:, SCIENCE] - other_logits.max(axis=1)


class Leetspeak(td.PerturbationSet):
    def get_candidates(self, word):
        return [word.replace("o", "0")] if "o" in word else []


def run_audit(attacks=(), **limits):
    victim = td.load_victim(score_topics, outputs="logits")
    # These synonyms occur in no example, so the defense is randomized but changes no word.
    defenses = {"rsv": td.RSV(victim, synonyms={"zzz": ["yyy"]}, protected=0, votes=3, seed=0)}
    threat_model = td.ThreatModel(SYNONYMS, **limits)
    options = {"defenses": defenses, "threat_model": threat_model, "progress": False}
    return td.audit(victim, EXAMPLES, attacks=attacks, settings="tae", **options)


def get_results(report, defense, attack):
    records = (record for record in report.records if record.cell[:2] == (defense, attack))
    return [(record.outcome, record.perturbed) for record in sorted(records, key=get_index)]


def get_index(record):
    return record.index


@pytest.mark.parametrize("attack", ["adaptive", "worst-case"])
@pytest.mark.parametrize("defense", ["none", "rsv"])
def test_targeted_criterion_counts_only_the_target_class(defense, attack):
    untargeted = get_results(run_audit(), defense, attack)
    assert [outcome for outcome, _ in untargeted] == ["successful"] * 3
    assert untargeted[0][1] == "the team won a deal"

    report = run_audit(criterion=TargetScience)
    reachable, unreachable, in_target = get_results(report, defense, attack)
    assert reachable == ("successful", "the team won a pairing")
    assert (unreachable[0], in_target[0]) == ("failed", "skipped")
    assert report.row(defense, attack, "tae").fooled == 1


@pytest.mark.parametrize("attack", ["adaptive", "worst-case"])
@pytest.mark.parametrize("defense", ["none", "rsv"])
def test_perturbation_set_replaces_the_synonyms(defense, attack):
    results = get_results(run_audit(perturbations=Leetspeak()), defense, attack)
    assert results[0][0] == "failed"
    assert results[1] == ("successful", "the team got a g0al")


def test_worst_case_ignores_successes_outside_the_perturbation_set():
    def build_synonym_attack(model):
        return td.build_attack("pwws", model, td.ThreatModel(SYNONYMS))

    report = run_audit({"synonyms": build_synonym_attack}, perturbations=Leetspeak())
    assert get_results(report, "none", "synonyms")[0] == ("successful", "the team won a deal")
    assert get_results(report, "none", "worst-case")[0][0] == "failed"
