"""Runs with several seeds."""

import shutil
from pathlib import Path
from statistics import fmean

import pytest

import textattack_defenses as td
from tests.evaluation.test_evaluate import RSV, has_warning, run_evaluation
from tests.evaluation.test_filters import run_evaluation as run_filter_evaluation
from tests.support import toys
from tests.support.comparisons import build_run, build_seeds_run, fail_examples
from textattack_defenses.evaluation import api
from textattack_defenses.evaluation.execution.workers import InProcessPool
from textattack_defenses.evaluation.results.pooling import pool_reports
from textattack_defenses.reporting.api import render_report
from textattack_defenses.reporting.writers.terminal import format_report

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")

OPTIONS = {"examples": 4, "settings": "tae", "defenses": ["rsv:votes=1,protected=0"]}


@pytest.mark.slow
def test_seeds_repeat_defenses_on_same_examples_and_average_rows():
    report = run_evaluation(seed=1, seeds=range(3), out="run", **OPTIONS)
    single = run_evaluation(seed=1, **OPTIONS)
    assert report.seed_reports[1].records == single.records != report.seed_reports[0].records
    for seed, seed_report in enumerate(report.seed_reports):
        assert seed_report.config["indices"] == single.config["indices"]
        assert seed_report.config["defenses"][OPTIONS["defenses"][0]][0]["seed"] == seed
    for name in ("accuracy_fresh", "clean_accuracy", "queries"):
        expected = fmean(getattr(run.rows[1], name) for run in report.seed_reports)
        assert getattr(report.rows[1], name) == pytest.approx(expected)
    assert td.load_run("run").rows == report.rows
    assert "means over seeds 0, 1, 2" in format_report(report)
    for format in ("markdown", "latex", "html"):
        assert "means over 3 seeds" in render_report("run", format)


@pytest.mark.slow
def test_more_seeds_extend_stored_run():
    run_evaluation(seeds=[0], out="run", **OPTIONS)
    records = Path("run/seed-0/examples.jsonl").read_bytes()
    assert run_evaluation(seeds=[0, 1], out="run", **OPTIONS).config["seeds"] == [0, 1]
    assert Path("run/seed-0/examples.jsonl").read_bytes() == records
    with pytest.raises(td.InputError, match="Cannot resume"):
        run_evaluation(seed=5, seeds=[0, 1], out="run", **OPTIONS)
    with pytest.raises(td.InputError, match="was run with `seeds`"):
        run_evaluation(out="run", **OPTIONS)
    Path("run/summary.json").unlink()
    with pytest.raises(td.InputError, match="unfinished: 2 of its seeds are complete"):
        td.load_run("run")


def test_seeds_never_overwrite_another_directory():
    shutil.copytree(Path(__file__).parents[2] / "stored/format-1/run", "run")
    with pytest.raises(td.InputError, match="contains a run without `seeds`"):
        run_evaluation(seeds=[0, 1], out="run")
    with pytest.raises(td.InputError, match="exists and is not a run"):
        run_evaluation(seeds=[0, 1], out=".")


@pytest.mark.parametrize("seeds", [3, "012", [], [1, 1], [-1], [0.5], range(10**12)])
def test_invalid_seeds_are_refused(seeds):
    with pytest.raises(td.InputError, match="`seeds"):
        run_evaluation(seeds=seeds)


@pytest.mark.slow
def test_supplied_defense_is_reported_as_not_refitted(victim):
    defenses = {"mine": td.build_defense(RSV, victim, synonyms=toys.SYNONYMS, seed=0)}
    report = run_evaluation(victim, defenses=defenses, examples=2, settings="sae", seeds=[0, 1])
    assert has_warning(report, "mine is used unchanged with each of `seeds`")


@pytest.mark.slow
def test_filter_seeds_share_negatives():
    report = run_filter_evaluation(seeds=[3, 4], false_positive_rate=0.05, settings="sae")
    first, second = report.seed_reports
    assert first.config["filter"] == second.config["filter"]
    assert report.rows[0].attacked_recall == report.rows[0].accuracy_fresh
    assert report.rows[0].benign_false_positive_rate == first.rows[0].benign_false_positive_rate


def test_pooled_interval_grows_with_variance_between_seeds():
    steady, varied = (
        build_seeds_run([{"rsv": count} for count in counts]).rows[0]
        for counts in ((50, 50, 50), (30, 50, 70))
    )
    assert steady.accuracy_fresh == varied.accuracy_fresh == 0.5
    assert steady.intervals["accuracy_fresh"] == pytest.approx((0.404, 0.596), abs=1e-3)
    # The t interval of 0.3, 0.5 and 0.7 alone has a margin of 0.497.
    for name in ("accuracy_fresh", "accuracy_retried"):
        assert varied.intervals[name] == pytest.approx((0, 1), abs=0.01)


def test_pooling_drops_example_that_failed_with_one_seed():
    failed = fail_examples(build_run({"rsv": 4}, 10, seed=1), 2)
    assert pool_reports([build_run({"rsv": 4}, 10), failed], 0, None).rows[0].accuracy_fresh == 0.5


@pytest.mark.slow
def test_each_seed_reaches_workers_with_its_own_configuration(monkeypatch):
    # Like a real pool, this one serializes only the first configuration that it receives.
    class SingleConfigurationPool(InProcessPool):
        def load_config(self, worker_index, config):
            self.config = getattr(self, "config", config)
            return super().load_config(worker_index, self.config)

    expected = run_evaluation(seed=0, seeds=[1], **OPTIONS)
    monkeypatch.setattr(api, "open_pool", lambda *_: SingleConfigurationPool())
    assert run_evaluation(seeds=[0, 1], **OPTIONS).seed_reports[1].records == expected.records
