"""`evaluate`: settings, the run directory, resuming, warnings and argument checks."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from textattack import Attack
from textattack.attack_recipes import DeepWordBugGao2018
from textattack.constraints.pre_transformation import RepeatModification
from textattack.goal_functions import UntargetedClassification
from textattack.search_methods import GreedyWordSwapWIR
from textattack.transformations import WordDeletion, WordSwapQWERTY

import textattack_defenses as td
from tests.support import toys

RSV = "rsv:rate=1,protected=0"
pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")


def run_evaluation(model=toys.score_sentiment, test=toys.TEST, **options):
    defaults = {
        "defenses": [RSV],
        "synonyms": toys.SYNONYMS,
        "threat_model": td.ThreatModel(toys.SYNONYMS),
        "progress": False,
    }
    return td.evaluate(model, test, **defaults | options)


def build_one_query_attack(model):
    return td.build_attack("pwws", model, td.ThreatModel(toys.SYNONYMS, query_budget=1))


def has_warning(report, substring):
    return any(substring in warning for warning in report.warnings)


def test_sae_attacks_once_and_tae_attacks_each_defense():
    report = run_evaluation(train=toys.TRAIN)
    bare_row, sae_row, tae_row = (
        report.row(*cell) for cell in [("none", "pwws"), (RSV, "pwws"), (RSV, "pwws", "tae")]
    )
    # Of the six adjectives, only "good" and "dull" have a synonym that flips the toy model's label.
    assert (bare_row.clean_accuracy, bare_row.accuracy_fresh) == pytest.approx((1, 4 / 6))
    assert (sae_row.accuracy_fresh, sae_row.detection_f1, sae_row.false_positive_rate) == (1, 1, 0)
    assert (sae_row.queries, sae_row.victim_passes) == (bare_row.queries, bare_row.victim_passes)
    assert tae_row.victim_passes > 2 * tae_row.queries
    assert bare_row.detection_f1 is tae_row.detection_f1 is None
    texts = {
        name: [
            record.perturbed
            for record in report.records
            if (record.defense, record.setting) == (name, "sae")
        ]
        for name in ("none", RSV)
    }
    assert texts["none"] == texts[RSV]
    assert not report.warnings


def test_run_directory_contains_rows_records_and_textattack_logs():
    report = run_evaluation(train=toys.TRAIN, defenses=[RSV, "fgws"], examples=12, out="run")
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["format"] == 1
    assert len(summary["config"]["indices"]) == 12
    assert [row["accuracy_fresh"] for row in summary["rows"]] == [
        row.accuracy_fresh for row in report.rows
    ]
    assert len(Path("run/examples.jsonl").read_text().splitlines()) == 12 * 6
    assert td.load_defense("run/defenses/fgws", toys.score_sentiment).fitted
    for row in report.rows:
        [log] = Path("run/logs").glob(f"{row.defense[:3]}*_pwws_{row.setting}.csv")
        assert (pd.read_csv(log).result_type == "Failed").mean() == row.accuracy_as_run
        expected_line = f"Accuracy under attack: {round(100 * row.accuracy_as_run, 2)}%"
        assert expected_line in log.with_suffix(".txt").read_text()


@pytest.mark.parametrize("attack", ["pwws", "ga:population=4,generations=2"])
def test_resume_gives_records_of_uninterrupted_run(attack):
    options = {"examples": 6, "attacks": [attack], "train": toys.TRAIN}
    expected = run_evaluation(out="expected", **options)
    records = Path("resumed/examples.jsonl")

    def predict_until_memory_error(texts):
        # Three examples of four cells each are finished, and the fourth has started.
        if records.exists() and len(records.read_text().splitlines()) > 12:
            raise MemoryError
        return toys.score_sentiment(texts)

    with pytest.raises(td.VictimError, match="MemoryError"):
        run_evaluation(predict_until_memory_error, out="resumed", **options)
    assert 12 < len(records.read_text().splitlines()) < 24
    with records.open("a") as file:
        file.write('{"defense": "no')
    assert run_evaluation(out="resumed", **options).rows == expected.rows
    assert records.read_text() == Path("expected/examples.jsonl").read_text()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"seed": 1}, "differs in seed"),
        ({"examples": 3}, "differs in examples"),
        ({"synonyms": {"good": ["fine"]}}, "differs in defenses"),
        ({"threat_model": td.ThreatModel(toys.SYNONYMS, max_perturbed=0.5)}, "differs in threat"),
        ({"attacks": {"pwws": "pso"}}, "differs in attacks"),
        ({"attacks": {"pwws": build_one_query_attack}}, "differs in attacks"),
        ({"model": lambda texts: 2 * toys.score_sentiment(texts)}, 'outputs of "none" differ'),
    ],
)
def test_resume_rejects_changed_arguments(overrides, message):
    run_evaluation(examples=2, out="run")
    before = Path("run/examples.jsonl").read_text()
    with pytest.raises(td.InputError, match=message):
        run_evaluation(**{"examples": 2, "out": "run"} | overrides)
    assert Path("run/examples.jsonl").read_text() == before


def test_evaluate_rejects_locked_or_foreign_directory(tmp_path):
    with FileLock("run/.lock"), pytest.raises(td.InputError, match="Another run"):
        run_evaluation(out="run")
    with pytest.raises(td.InputError, match="is not a run"):
        run_evaluation(out=tmp_path)


def test_fresh_accuracy_ignores_successes_caused_by_noise():
    generator = np.random.default_rng(0)

    def predict_noisily(texts):
        return [[2, -2] if generator.random() < 0.1 else [-2, 2] for _ in texts]

    rows = [(f"a great film and a lovely story with a cast of {index}", 1) for index in range(60)]
    row = run_evaluation(predict_noisily, rows, defenses=[], settings="sae").rows[0]
    assert row.accuracy_as_run < 0.6
    assert row.accuracy_fresh == pytest.approx(0.9, abs=0.05)


def test_evaluate_preserves_global_generator_state():
    def draw_samples():
        return random.random(), np.random.random()  # noqa: NPY002

    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    run_evaluation(attacks=["pso:population=4"], examples=3)
    after_run = draw_samples()
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    assert after_run == draw_samples()


def build_deletion_attack(model):
    goal = UntargetedClassification(model)
    return Attack(goal, [RepeatModification()], WordDeletion(), GreedyWordSwapWIR("delete"))


def test_external_attacks_run_unchanged_and_count_violations(victim):
    source = "from tests.evaluation.test_evaluate import build_deletion_attack as attack"
    Path("user_attack.py").write_text(source)
    attacks = {
        "function": build_deletion_attack,
        "built": build_deletion_attack(victim),
        "file": "user_attack.py",
    }
    report = run_evaluation(victim, attacks=attacks | {"stock": DeepWordBugGao2018}, examples=None)
    for name in report.config["attacks"]:
        # Without its adjective, a text is classified as positive.
        assert report.row("none", name).accuracy_fresh == 0.5
        assert report.row("none", name).violations >= 12
        assert report.row(RSV, name, "tae").victim_passes > report.row("none", name).victim_passes
    assert has_warning(report, "function against none broke the threat model: synonyms on")
    assert attacks["built"].goal_function.model is victim


def test_prebuilt_defenses_are_used_unchanged(victim):
    defense = td.RSV(victim, synonyms=toys.SYNONYMS, rate=1, protected=0)
    defense.save("saved")

    def correct_spelling(texts):
        return victim([text.replace("estimable", "good") for text in texts])

    report = run_evaluation(
        victim, defenses=[defense, "saved", correct_spelling], settings="sae", out="run"
    )
    accuracies = {row.defense: row.accuracy_fresh for row in report.rows}
    assert accuracies == pytest.approx(
        {"none": 4 / 6, "rsv": 1, "saved": 1, "correct_spelling": 5 / 6}
    )
    assert str(defense.seed) not in Path("run/summary.json").read_text()


def test_edge_case_texts_are_recorded_exactly_and_escaped_in_logs():
    rows = [(text, 1) for text in toys.EDGE_CASE_TEXTS]
    run_evaluation(test=rows, out="run")
    resumed = run_evaluation(test=rows, out="run")
    assert [record.original for record in resumed.records[: len(rows)]] == toys.EDGE_CASE_TEXTS
    cells = pd.read_csv("run/logs/none_pwws_sae.csv", keep_default_na=False).original_text
    assert cells.iloc[-1].startswith("'=SUM(1)")
    assert td.load_attack_log("run/logs/none_pwws_sae.csv").examples.texts[-1] == rows[-1][0]


def test_log_replay_of_pairs_gives_same_metrics():
    pairs = [(("Is it late", text), label) for text, label in toys.TEST]
    attacked = run_evaluation(test=pairs, settings="sae", out="run")
    replayed = run_evaluation(test=None, attack_log="run/logs/none_pwws_sae.csv")
    assert [record.perturbed for record in replayed.records] == [
        record.perturbed for record in attacked.records
    ]
    for before, after in zip(attacked.rows, replayed.rows, strict=True):
        assert (after.fooled, after.accuracy_fresh) == (8, before.accuracy_fresh)
        assert after.queries is None


def test_train_overlap_is_counted_and_excluded_from_fitting():
    leaked = [("We saw  a good film last night", 1), ("we saw a bad film last night", 0)]
    report = run_evaluation(train=toys.TRAIN + leaked, defenses=["fgws"], settings="sae", out="run")
    assert report.config["train_overlap"] == 2
    assert has_warning(report, "2 of the 24 evaluated texts")
    assert td.load_defense("run/defenses/fgws", toys.score_sentiment).frequencies["night"] == 0


def test_reordered_classes_are_matched_by_name_or_emit_warning():
    def predict_reversed(texts):
        return toys.score_sentiment(texts)[:, ::-1]

    named_examples = [(text, "pos" if label else "neg") for text, label in toys.TEST]
    victim = td.load_victim(predict_reversed, label_names=["POS", "NEG"])
    assert run_evaluation(victim, named_examples, defenses=[]).rows[0].clean_accuracy == 1
    assert has_warning(run_evaluation(predict_reversed, defenses=[]), "no better than chance")


def test_numeric_class_names_shift_no_label_in_tuning_or_logs():
    victim = td.load_victim(toys.score_sentiment, label_names=["1", "2"])
    train, test = ([(text, label + 1) for text, label in rows] for rows in (toys.TRAIN, toys.TEST))
    report = run_evaluation(
        victim, test, train=train * 2, defenses=["fgws"], settings="sae", out="run"
    )
    assert report.row("fgws", "pwws").accuracy_fresh == 1
    replayed = run_evaluation(victim, None, attack_log="run/logs/none_pwws_sae.csv", defenses=[])
    assert replayed.rows[0].clean_accuracy == 1


def test_log_replay_scores_misclassified_example_on_its_original():
    Path("log.csv").write_text(
        "ground_truth_output,original_text,perturbed_text\n1,so [[estimable]],so [[good]]\n"
    )
    [record] = run_evaluation(test=None, attack_log="log.csv", defenses=[]).records
    assert (record.outcome, record.perturbed) == ("skipped", "so estimable")
    assert td.load_attack_log("log.csv", label_map={1: 0}).examples.labels == [0]


def test_zero_fresh_seeds_uses_run_seed_under_sae():
    row = run_evaluation(defenses=["rsv:votes=1,protected=0"], settings="sae", fresh_seeds=0).rows[
        1
    ]
    assert row.accuracy_fresh == row.accuracy_as_run < 1


def test_defense_of_another_victim_emits_warning():
    defense = td.RSV(lambda texts: -toys.score_sentiment(texts), votes=1)
    assert has_warning(
        run_evaluation(defenses=[defense], examples=2), "outputs differ from the victim"
    )


def test_white_box_attack_on_defense_raises_error_with_names(tiny_model):
    def build_gradient_attack(model):
        search = GreedyWordSwapWIR("gradient")
        return Attack(UntargetedClassification(model), [], WordSwapQWERTY(), search)

    assert (
        run_evaluation(tiny_model(), attacks=[build_gradient_attack], settings="sae")
        .rows[0]
        .queries
        > 1
    )
    with pytest.raises(
        td.InputError, match=r"gradient_attack failed against rsv .* has no gradients"
    ):
        run_evaluation(tiny_model(), attacks=[build_gradient_attack], settings="tae")


def test_constant_victim_emits_warning():
    with pytest.warns(td.ResultWarning, match="constant"):
        run_evaluation(lambda texts: [[0.7, 0.3]] * len(texts), examples=4)


def test_low_synonym_coverage_emits_warning():
    rows = [("der Streifen war wunderbar", 1), ("eine schreckliche Geschichte", 1)]
    assert has_warning(run_evaluation(test=rows), "Only 0% of the content words have synonyms")


def test_exhausted_query_budget_emits_warning(threat_model):
    report = run_evaluation(threat_model=replace(threat_model, query_budget=2), examples=4)
    assert has_warning(report, "budget ended 4 of 4 searches")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attacks": ["pws"]}, 'attack "pws" is not one of pwws'),
        ({"settings": ["both"]}, 'setting "both" is not one of sae, tae'),
        ({"defenses": ["disp"]}, "disp needs training texts.*`train`"),
        ({"defenses": ["rsv", "rsv"]}, "given twice"),
        ({"defenses": ["disp:encoder=./typo"], "train": toys.TRAIN}, "typo.* neither a model"),
        ({"model": td.RSV(toys.score_sentiment)}, "itself the defense rsv"),
        ({"fresh_seeds": 0}, "fresh_seeds must be an integer of at least 1"),
        ({"examples": 0}, "examples must be an integer"),
        ({"test": [("a", 0), ("b", 2)]}, "row 2: label 2 does not fit"),
        ({"attack_log": "log.csv"}, "either `test` and `attacks`, or `attack_log`"),
    ],
)
def test_invalid_argument_raises_before_directory_is_created(options, message):
    with pytest.raises(td.InputError, match=message):
        run_evaluation(out="run", **options)
    assert not Path("run").exists()
