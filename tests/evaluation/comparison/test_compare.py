"""`compare`, and the conclusions of a run."""

from dataclasses import replace

import pytest

import textattack_defenses as td
from tests.support.comparisons import build_run, build_seeds_run
from tests.support.runs import add_filter_metrics, build_evasion_report, save_report
from textattack_defenses.evaluation.comparison.conclusions import draw_conclusions
from textattack_defenses.evaluation.results.records import Cell
from textattack_defenses.evaluation.results.run_summary import summarize_run

COUNTS = {"none": 20, "rsv:votes=5": 60, "posterior": 74}


def list_differences(comparison):
    return [
        (item.candidate.model, item.baseline.model, round(item.value, 6))
        for item in comparison.differences
    ]


def test_conclusion_finds_paired_lead_although_intervals_overlap():
    report = build_run(COUNTS)
    rsv, posterior = (row.intervals["accuracy_fresh"] for row in report.rows[1:])
    assert posterior[0] < rsv[1]
    [conclusion] = draw_conclusions(report)
    assert (conclusion.leader, conclusion.runner_up) == ("posterior", "rsv:votes=5")
    assert conclusion.lead == pytest.approx(0.14)
    assert conclusion.is_significant
    assert conclusion.sentence.startswith(
        "Under threat model words (pwws, TAE), posterior is ahead of rsv:votes=5 by 14.0 points"
    )
    assert td.compare(report).conclusions == (conclusion,)


def test_conclusion_does_not_claim_insignificant_lead():
    [conclusion] = draw_conclusions(build_run(COUNTS | {"posterior": 62}))
    assert not conclusion.is_significant
    assert "no significant lead" in conclusion.sentence
    assert "leads the bare victim by 42.0 points" in conclusion.sentence


def test_conclusion_uses_strongest_attack_on_each_defense():
    counts = {("a", "pwws"): 90, ("a", "ga"): 10, ("b", "pwws"): 40, ("b", "ga"): 50}
    [conclusion] = draw_conclusions(build_run(counts))
    assert (conclusion.leader, conclusion.lead) == ("b", pytest.approx(0.3))


def test_conclusion_follows_worst_case_that_was_lowered_to_another_row():
    counts = {("none", "pwws"): 10, ("a", "pwws"): 50}
    report = build_run(counts | {("none", "worst-case"): 10, ("a", "worst-case"): 55}, attacks={})
    groups = {row.cell: [r for r in report.records if r.cell == row.cell] for row in report.rows}
    report = replace(report, rows=summarize_run(groups, report.config, 0))
    assert Cell("a", "worst-case", "tae") in groups
    assert draw_conclusions(report)[0].lead == pytest.approx(0.4)


def test_conclusion_excludes_oracle_and_qualifies_static_attack():
    [conclusion] = draw_conclusions(build_run(COUNTS, setting="sae", oracles=["posterior"]))
    assert (conclusion.leader, conclusion.runner_up) == ("rsv:votes=5", "none")
    assert "No attack adapted" in conclusion.sentence
    assert draw_conclusions(build_run({"none": 5})) == ()


def test_conclusions_start_with_overall_worst_case():
    first, second = (build_evasion_report(name) for name in ("none", "sanitize"))
    report = replace(first, rows=first.rows + second.rows, records=first.records + second.records)
    names = [conclusion.threat_model for conclusion in draw_conclusions(report)]
    assert names == ["any", "words", "characters", "obfuscation", "padding"]


def test_conclusion_warns_of_recall_from_false_positives():
    report = add_filter_metrics(build_run({"none": 20, "all": 100}))
    name = "benign_false_positive_rate"
    row = replace(
        report.rows[1], **{name: 1}, intervals=report.rows[1].intervals | {name: (0.9, 1)}
    )
    [conclusion] = draw_conclusions(replace(report, rows=(report.rows[0], row)))
    assert "But all flags 100.0% of the negatives" in conclusion.sentence


def test_correction_covers_all_pairs_or_only_those_with_baseline():
    report = build_run({"none": 50, "a": 56, "b": 50, "c": 50})
    all_pairs, with_baseline = td.compare(report), td.compare(report, baseline="none")
    for comparison, size in ((all_pairs, 6), (with_baseline, 3)):
        difference = comparison.differences[0]
        assert len(comparison.differences) == difference.family_size == size
        assert difference.raw_p_value < 0.05 < difference.p_value
        assert difference.p_value == pytest.approx(size * difference.raw_p_value)
        assert difference.simultaneous_interval[0] < 0 < difference.interval[0]


def test_baseline_accepts_defense_name_without_options():
    assert list_differences(td.compare(build_run(COUNTS), baseline="rsv")) == [
        ("none", "rsv:votes=5", -0.4),
        ("posterior", "rsv:votes=5", 0.14),
    ]
    with pytest.raises(td.InputError, match="Its defenses are none, rsv:votes=5, posterior"):
        td.compare(build_run(COUNTS), baseline="fgws")


def test_runs_with_distinct_defenses_are_merged():
    runs = [build_run({"none": 20, "rsv": 60}), build_run({"none": 20, "fgws": 50})]
    assert list_differences(td.compare(runs)) == [
        ("rsv", "fgws", 0.1),
        ("rsv", "none", 0.4),
        ("fgws", "none", 0.3),
    ]


@pytest.mark.parametrize(
    ("runs", "baseline"), [(["old", "new"], None), (["new", "old"], "old/"), (["new"], "old")]
)
def test_runs_that_repeat_defense_are_paired_with_baseline_run(tmp_path, runs, baseline):
    save_report(build_run({"none": 20, "rsv": 60}), tmp_path / "old")
    save_report(build_run({"none": 20, "rsv": 45}), tmp_path / "new")
    comparison = td.compare(runs, baseline=baseline)
    assert list_differences(comparison) == [("rsv in new", "rsv in old", -0.15)]
    assert comparison.conclusions[0].leader == "rsv in old"


def test_runs_with_different_seed_counts_are_paired_by_example():
    runs = [build_run({"rsv": 60}), build_seeds_run([{"rsv": count} for count in (70, 72, 74)])]
    [difference] = td.compare(runs).differences
    assert (difference.value, difference.seed_count) == (pytest.approx(0.12), 1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"example_count": 80}, "examples differ .100 from reviews.csv with seed 0 against 80"),
        ({"examples": "other digest"}, "but the texts, labels or positive class changed"),
        ({"threat_model": {"max_perturbed": 0.5}}, "max_perturbed is 0.25 against 0.5"),
        ({"attack": "ga"}, r"attacks is \['pwws'\] against \['ga'\]"),
        ({"attacks": {"pwws": {"origin": "ga"}}}, "the attack pwws differs in origin"),
        ({"setting": "sae"}, r"settings is \['tae'\] against \['sae'\]"),
        ({"worst_case": "also"}, "command is evaluate against audit"),
        ({"filter": {"positive_label": 1}}, "positive_label is None against 1"),
    ],
)
def test_incomparable_runs_are_refused_with_difference(overrides, message):
    runs = [build_run(COUNTS), build_run(COUNTS, **overrides)]
    with pytest.raises(td.InputError, match=f"run 1 and run 2 are not comparable: .*{message}"):
        td.compare(runs)


def test_run_whose_attack_violated_limits_is_refused():
    report = build_run(COUNTS)
    rows = tuple(replace(row, threat_model="custom") for row in report.rows)
    with pytest.raises(td.InputError, match="pwws are under threat model words against custom"):
        td.compare([report, replace(report, rows=rows)])


def test_headings_separate_datasets():
    comparison = td.compare({"A": build_run(COUNTS), "B": [build_run(COUNTS, 80)]}, baseline="rsv")
    assert [(c.dataset, c.example_count) for c in comparison.conclusions] == [("A", 100), ("B", 80)]
    assert {item.family_size for item in comparison.differences} == {4}


def test_secret_seeds_are_redacted():
    report = build_seeds_run([{"none": 1, "rsv:seed=987123": 5}] * 2, 10)
    assert td.compare(report).conclusions[0].leader == "rsv:seed=secret-1"


def test_repeated_defense_under_one_heading_leaves_other_heading_compared():
    runs = {"A": [build_run(COUNTS), build_run(COUNTS)], "B": build_run(COUNTS, 80)}
    assert [item.dataset for item in td.compare(runs).conclusions] == ["A", "B"]
