"""The checks of a gate."""

from dataclasses import replace

import pytest

import textattack_defenses as td
from tests.support.comparisons import build_run, fail_examples
from tests.support.runs import add_filter_metrics
from textattack_defenses.evaluation.results.intervals import compute_proportion_interval


def build_filter_run(robust_counts, false_positive_count, negative_count=200, target_rate=0.01):
    report = add_filter_metrics(build_run(robust_counts), target_rate=target_rate)
    name, rate = "benign_false_positive_rate", false_positive_count / negative_count
    intervals = {name: compute_proportion_interval(false_positive_count, negative_count)}
    rows = (
        replace(row, **{name: rate}, intervals=row.intervals | intervals) for row in report.rows
    )
    config = report.config | {
        "filter": report.config["filter"] | {"held_out_count": negative_count}
    }
    return replace(report, rows=tuple(rows), config=config)


def run_checks(runs, baseline=None, **limits):
    return td.run_gate(td.compare(runs, baseline=baseline), td.Gate(**limits))


def list_failures(runs, **options):
    return [check.name for check in run_checks(runs, **options) if not check.has_passed]


@pytest.mark.parametrize(
    ("limit", "if_undecided", "has_passed", "is_decided"),
    [
        (0.4, "fail", True, True),
        (0.55, "estimate", True, False),
        (0.55, "fail", False, False),
        (0.6, "estimate", True, False),
        (0.65, "estimate", False, False),
        (0.65, "pass", True, False),
        (0.8, "pass", False, True),
    ],
)
def test_fail_under_checks_defense_against_limit(limit, if_undecided, has_passed, is_decided):
    run = build_run({"none": 0, "rsv": 60})
    [check] = run_checks(run, fail_under=limit, if_undecided=if_undecided)
    assert (check.model, check.has_passed, check.is_decided) == ("rsv", has_passed, is_decided)
    assert ("too small to decide" in check.message) != is_decided


def test_fail_under_checks_first_run_unless_it_is_named_as_baseline():
    runs = [build_run({"none": 5, "rsv": count}) for count in (10, 70)]
    assert len(list_failures(runs, fail_under=0.6)) == 1


def test_suggested_sample_size_decides_check():
    [check] = run_checks(build_run({"none": 60}), fail_under=0.55)
    size = int(check.message.split("about ")[1].split()[0])
    assert 300 < size < 500
    [check] = run_checks(build_run({"none": round(0.6 * size) + 1}, size), fail_under=0.55)
    assert check.is_decided


def test_failed_examples_count_as_errors():
    old, new = build_run({"rsv": 100}), fail_examples(build_run({"rsv": 100}), 30)
    assert new.rows[0].accuracy_fresh == 1
    assert run_checks(new, fail_under=0.9)[0].value == pytest.approx(0.7)
    assert run_checks([old, new], max_regression=0.1)[0].value == pytest.approx(0.3)


@pytest.mark.parametrize(("count", "failure_count"), [(90, 0), (80, 0), (75, 0), (74, 1)])
def test_max_regression_allows_loss_up_to_limit(count, failure_count):
    runs = [build_run({"none": 50, "rsv": 80}), build_run({"none": 0, "rsv": count})]
    assert len(list_failures(runs, max_regression=0.05)) == failure_count


@pytest.mark.parametrize("counts", [{"none": 10}, {"none": 10, "window": 12}])
def test_removed_defense_is_compared_with_its_replacement(counts):
    runs = [build_run({"none": 10, "sanitize+window": 90}), build_run(counts)]
    [name] = list_failures(runs, baseline=runs[0], max_regression=0.05)
    assert name.endswith("against sanitize+window in run 1")


def test_max_regression_against_defense_ignores_bare_victim():
    run = build_run({"none": 10, "rsv": 60, "fgws": 58})
    checks = run_checks(run, "rsv", max_regression=0.05)
    assert {(check.model, check.has_passed) for check in checks} == {("fgws", True)}


@pytest.mark.parametrize("negative_count", [1, 200])
@pytest.mark.parametrize("limits", [{"fail_under": 0.9}, {"max_regression": 0.05}])
@pytest.mark.parametrize("target_rate", [None, 0.9])
def test_filter_that_flags_everything_fails(limits, negative_count, target_rate):
    counts = negative_count, negative_count
    runs = [build_filter_run({"all": 100}, *counts, target_rate) for _ in range(2)]
    assert list_failures(runs, baseline=runs[0], if_undecided="pass", **limits) == [
        "the false-positive rate"
    ]


def test_filter_fails_on_more_false_positives():
    runs = [build_filter_run({"a": 50}, 2), build_filter_run({"a": 100}, 30)]
    [name] = list_failures(runs, max_regression=0.05)
    assert name.startswith("the increase of the false-positive rate")
    assert list_failures(runs[1], fail_under=0.9) == ["the false-positive rate"]
    assert list_failures(runs[1], fail_under=0.9, max_false_positive_rate=0.2) == []


def test_default_false_positive_limit_tolerates_sampling_noise():
    run = build_filter_run({"a": 100}, 2, negative_count=20)
    assert list_failures(run, fail_under=0.9) == []
    assert len(list_failures(run, max_false_positive_rate=0.05)) == 1


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"fail_under": 70}, "from 0 to 1, not 70"),
        ({"fail_under": float("nan")}, "from 0 to 1, not nan"),
        ({"max_regression": 0.1}, "nothing to check"),
        ({"max_false_positive_rate": 0.1}, "needs a run with `positive_label`"),
        ({}, "no limit"),
    ],
)
def test_gate_that_could_not_fail_is_refused(limits, message):
    with pytest.raises(td.InputError, match=message):
        run_checks(build_run({"none": 1, "rsv": 2}, 4), **limits)
