"""Recovery from killed processes, full disks, worker crashes and errors on single examples."""

import errno
import json
import multiprocessing
import os
import resource
import signal
import time
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import textattack_defenses as td
from tests.evaluation.test_evaluate import RSV, build_deletion_attack, has_warning, run_evaluation
from tests.support import toys
from textattack_defenses.cli.main import main
from textattack_defenses.evaluation.execution.task_runner import TaskRunner
from textattack_defenses.evaluation.execution.workers import Pool, WorkerLostError

pytestmark = pytest.mark.filterwarnings(
    "ignore::textattack_defenses.ResultWarning", "ignore:.*use of fork:DeprecationWarning"
)

GRID_OPTIONS = {"train": toys.TRAIN, "defenses": [RSV, "fgws"], "examples": 6}
SAE_OPTIONS = {"settings": "sae", "examples": None}


def read_lines(path="run/examples.jsonl"):
    """Read the complete lines of a file, which need not exist."""
    return Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []


def snapshot_directory(directory):
    files = (path for path in Path(directory).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(directory): path.read_bytes() for path in files}


def start_process(function):
    """Fork, which avoids importing TextAttack again."""
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    return process


def run_in_process(function):
    process = start_process(function)
    process.join()
    return process.exitcode


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
def test_resume_after_three_kills_matches_uninterrupted_run():
    def kill_process():
        os.kill(os.getpid(), signal.SIGKILL)

    def predict(texts):
        if kill_after_count and len(read_lines()) >= kill_after_count[0]:
            kill_process()
        return toys.score_sentiment(texts)

    def kill_while_saving_defense():
        td.FGWS._save_learned = lambda *_: kill_process()
        run_evaluation(predict, out="run", **GRID_OPTIONS)

    def kill_during_example():
        kill_after_count.append(16)
        run_evaluation(predict, out="run", **GRID_OPTIONS)

    def kill_while_writing_log():
        from textattack.loggers import CSVLogger

        CSVLogger.flush = lambda _: kill_process()
        run_evaluation(predict, out="run", **GRID_OPTIONS)

    kill_after_count = []
    expected = run_evaluation(predict, out="expected", **GRID_OPTIONS)
    for function, line_count in [
        (kill_while_saving_defense, 0),
        (kill_during_example, 16),
        (kill_while_writing_log, 36),
    ]:
        assert run_in_process(function) == -signal.SIGKILL
        assert read_lines() == read_lines("expected/examples.jsonl")[:line_count]
    assert not list(Path("run/logs").glob("[!.]*"))
    assert run_evaluation(predict, out="run", **GRID_OPTIONS).records == expected.records
    assert snapshot_directory("run") == snapshot_directory("expected")


def test_resume_after_full_disk_loses_no_record():
    def run_with_file_size_limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        with pytest.raises(td.Error, match=r"run cannot be written .* Free some space"):
            run_evaluation(out="run", **GRID_OPTIONS)

    run_evaluation(out="expected", **GRID_OPTIONS)
    expected = Path("expected/examples.jsonl").read_bytes()
    # The first limit fails the manifest, and the others truncate a record.
    for size in (100, len(expected) // 2, len(expected) - 1):
        assert run_in_process(lambda size=size: run_with_file_size_limit(size)) == 0
    assert Path("run/examples.jsonl").read_bytes() == expected[:-1]
    run_evaluation(out="run", **GRID_OPTIONS)
    assert snapshot_directory("run") == snapshot_directory("expected")


def test_full_disk_keeps_existing_summary_and_logs(monkeypatch):
    def raise_disk_full(self):
        Path(self.filename).write_text("half a")
        raise OSError(errno.ENOSPC, "No space left on device")

    run_evaluation(out="run", examples=2)
    original_files = snapshot_directory("run")
    monkeypatch.setattr("textattack.loggers.CSVLogger.flush", raise_disk_full)
    with pytest.raises(td.Error, match="No space left"):
        run_evaluation(out="run", examples=2)
    assert original_files.items() <= snapshot_directory("run").items()


def test_sigint_keeps_finished_records_and_logs_no_failure(request):
    # A shell's background job starts with this signal ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))

    def predict_until_sigint(texts):
        if len(read_lines()) >= 7:
            signal.raise_signal(signal.SIGINT)
        return toys.score_sentiment(texts)

    with pytest.raises(KeyboardInterrupt):
        run_evaluation(predict_until_sigint, out="run", examples=4)
    assert len(read_lines()) == 7
    assert not Path("run/errors.jsonl").exists()
    assert run_evaluation(out="run", examples=4).records == run_evaluation(examples=4).records


@pytest.mark.slow
def test_workers_exit_with_killed_parent_and_run_resumes(files, capsys):
    # One worker crashes once. Later a worker blocks in an example until it is terminated.
    Path("model.py").write_text(
        "import os, pathlib, time\nfrom tests.support.toys import score_sentiment\n"
        "pid = os.getpid()\n"
        "def model(texts):\n"
        "    count = sum(p.read_text().count('\\n') for p in pathlib.Path().glob('runs/*/ex*'))\n"
        "    if os.getpid() != pid and count >= 8 and not os.path.exists('crashed'):\n"
        "        os.mkdir('crashed')\n"
        "        os.kill(os.getpid(), 9)\n"
        "    if os.getpid() != pid and count >= 40:\n"
        "        open('blocked', 'w').close()\n"
        "        time.sleep(1000)\n"
        "    return score_sentiment(texts)\n"
    )
    command = ["evaluate", "--model", "model.py", "--dataset", str(files / "test.csv")]
    command += ["--synonyms", str(files / "synonyms.json")]
    process = start_process(lambda: main([*command, "--workers", "2"]))
    try:
        wait_until(lambda: Path("blocked").exists() or not process.is_alive())
        wait_until(lambda: len(psutil.Process(process.pid).children()) == 2)
        workers = psutil.Process(process.pid).children()
        assert main(command) == 1
        assert "Another run is writing" in capsys.readouterr().err
    finally:
        process.kill()
        process.join()

    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, workers)))
    [records_path] = Path("runs").glob("*/examples.jsonl")
    kept_lines = read_lines(records_path)
    assert Path("crashed").exists()
    assert 40 <= len(kept_lines) < 96
    assert main(command) == main([*command, "--out", "expected"]) == 0
    assert read_lines(records_path)[: len(kept_lines)] == kept_lines
    assert sorted(read_lines(records_path)) == sorted(read_lines("expected/examples.jsonl"))


class CrashingPool(Pool):
    """In-process workers that flush after each record, and crash when `should_crash` is true."""

    def __init__(self, size, should_crash):
        self.size, self.should_crash, self.runners = size, should_crash, {}

    def load_config(self, worker_index, config):
        self.runners[worker_index] = TaskRunner(config, flush_interval_seconds=0)
        return self.submit_call(worker_index, "load_config")

    def submit_call(self, worker_index, method, *arguments):
        future, runner = Future(), self.runners[worker_index]
        if self.should_crash(method, *arguments):
            future.set_exception(WorkerLostError("signal 9"))
        else:
            future.set_result(
                None if method == "load_config" else getattr(runner, method)(*arguments)
            )
        return future

    def restart_worker(self, worker_index):
        del self.runners[worker_index]

    def close(self):
        pass


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(size=st.integers(1, 6), fatal_call=st.integers(0, 20))
@pytest.mark.slow
def test_worker_crash_changes_no_record(size, fatal_call):
    calls = iter(range(1000))
    report = run_evaluation(
        examples=4, workers=CrashingPool(size, lambda *_: next(calls) == fatal_call)
    )
    assert report.records == run_evaluation(examples=4).records


def test_example_that_crashes_two_workers_is_excluded():
    pool = CrashingPool(2, lambda method, *task: method == "start_task" and task[0].index == 3)
    report = run_evaluation(workers=pool, **SAE_OPTIONS)
    [failure] = report.errors
    assert (failure.index, report.rows[0].examples) == (3, 23)
    assert "Two workers crashed on the text" in failure.message


def test_repeated_startup_crash_aborts_run():
    with pytest.raises(td.Error, match=r"crashed twice while starting \(signal 9\)"):
        run_evaluation(workers=CrashingPool(2, lambda *_: True))


def build_failing_model(*phrases):
    def predict(texts):
        has_phrase = [[any(phrase in text for phrase in phrases)] for text in texts]
        return np.where(has_phrase, np.nan, toys.score_sentiment(texts))

    return predict


@pytest.mark.parametrize(("phrase", "index"), [("a lovely story", 2), ("a tedious story", 4)])
@pytest.mark.slow
def test_failed_example_is_excluded_and_retried(phrase, index):
    # The first phrase is in a clean text, and the second in an attack's.
    rows = toys.TEST[12:] + toys.TEST[:12]
    options = SAE_OPTIONS | {"defenses": [toys.score_sentiment]}
    report = run_evaluation(build_failing_model(phrase), rows, out="run", **options)
    reference = run_evaluation(test=rows[:index] + rows[index + 1 :], **options)
    for row, expected in zip(report.rows, reference.rows, strict=True):
        assert (row.examples, row.errors) == (23, 1)
        assert row.accuracy_fresh == expected.accuracy_fresh
    assert has_warning(report, "1 of the 24 examples failed with an error")
    [logged_failure] = map(json.loads, read_lines("run/errors.jsonl"))
    assert logged_failure["index"] == index
    assert (
        f"predict returned NaN or infinity, on the text 'we saw {phrase}"
        in logged_failure["message"]
    )
    assert json.loads(Path("run/summary.json").read_text())["errors"] == [logged_failure]

    resumed = run_evaluation(test=rows, out="run", **options)
    assert resumed.rows == run_evaluation(test=rows, **options).rows
    assert not (resumed.errors or resumed.warnings)


def test_defense_error_excludes_example_from_every_row():
    report = run_evaluation(
        defenses={"failing": build_failing_model("estimable story")}, **SAE_OPTIONS
    )
    assert [(failure.defense, failure.index) for failure in report.errors] == [("failing", 12)]
    assert [(row.examples, row.errors) for row in report.rows] == [(23, 1)] * 2
    assert 12 not in {record.index for record in report.records}
    assert has_warning(report, "lower an accuracy by up to 4.2 points")


def test_known_failures_do_not_abort_resumed_run():
    rows = [(f"a {'great' if index % 4 else 'good'} film {index}", 1) for index in range(24)]
    for _ in range(2):
        report = run_evaluation(
            build_failing_model("estimable"), rows, defenses=[], out="run", **SAE_OPTIONS
        )
        assert (report.rows[0].examples, report.rows[0].errors) == (18, 6)


def test_failing_victim_aborts_run_at_first_error():
    def predict(texts):
        return toys.score_sentiment(texts) * (np.nan if len(read_lines()) >= 6 else 1)

    with pytest.raises(td.VictimError, match=r"The victim predict returned NaN.* on the text"):
        run_evaluation(predict, out="run", **SAE_OPTIONS)
    assert (len(read_lines()), len(read_lines("run/errors.jsonl"))) == (6, 1)


def test_circuit_breaker_aborts_run_when_most_examples_fail():
    def build_failing_attack(model):
        attack = build_deletion_attack(model)
        attack.attack = lambda *_: 1 / 0
        return attack

    with pytest.raises(td.InputError, match=r"ZeroDivisionError.* 5 of the last 5 examples"):
        run_evaluation(attacks=[build_failing_attack], out="run")
    assert len(read_lines("run/errors.jsonl")) == 5
    with pytest.raises(td.InputError, match="2 of the 2 examples failed"):
        run_evaluation(attacks=[build_failing_attack], examples=2)
    with pytest.raises(td.VictimError, match="returned NaN"):
        run_evaluation(build_failing_model("great", "lovely", "bad", "dull"), out="never")
    assert not Path("never").exists()


@pytest.mark.parametrize("content", ['{"other": 1}', "[]"])
def test_foreign_run_json_is_not_overwritten(content):
    Path("run").mkdir()
    Path("run/run.json").write_text(content)
    with pytest.raises(td.InputError, match="is not a run"):
        run_evaluation(out="run")
    assert snapshot_directory("run") == {Path("run.json"): content.encode()}


def test_corrupt_record_is_reported_and_recomputed_after_deletion():
    expected = run_evaluation(out="run", examples=3)
    valid_lines = read_lines()
    Path("run/examples.jsonl").write_text(
        "\n".join([*valid_lines[:4], valid_lines[4][:30], *valid_lines[5:], ""])
    )
    with pytest.raises(td.InputError, match="line 5 is corrupt"):
        run_evaluation(out="run", examples=3)
    Path("run/examples.jsonl").write_text("\n".join([*valid_lines[:4], "", *valid_lines[5:], ""]))
    assert run_evaluation(out="run", examples=3).records == expected.records
