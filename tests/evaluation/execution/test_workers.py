"""Local worker processes, and the serialization of models for them."""

import json
import os
import pickle
import subprocess
import sys
import threading
import types
from pathlib import Path

import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import textattack_defenses as td
from tests.evaluation.test_evaluate import RSV, build_deletion_attack, has_warning, run_evaluation
from tests.support import toys
from textattack_defenses.evaluation.execution import local_pool, serialization
from textattack_defenses.evaluation.execution.workers import (
    InProcessPool,
    Worker,
    _create_finished_future,
)

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")


class PicklingPool(InProcessPool):
    """Pickles every message like a process pool, without the startup time."""

    def __init__(self):
        self.worker, self.request_sizes = Worker(), []

    def load_config(self, worker_index, config):
        return self.submit_call(worker_index, "load_config", serialization.serialize_config(config))

    def submit_call(self, worker_index, method, *arguments):
        request = pickle.dumps(arguments)
        self.request_sizes.append(len(request))
        result = getattr(self.worker, method)(*pickle.loads(request))
        return _create_finished_future(pickle.loads(pickle.dumps(result)))


@pytest.mark.slow
def test_two_workers_match_one_for_every_model_type(tiny_model, files, tmp_path):
    scale = 2

    class LocalClassModel:
        def __call__(self, texts):
            print("output that must not reach the pipe")
            with Path("pids").open("a") as file:
                file.write(f"{os.getpid()} {torch.get_num_threads()}\n")
            return scale * toys.score_sentiment(texts)

    # A lock cannot be pickled, and the imported module is not on the workers' initial `sys.path`.
    Path("lib").mkdir()
    Path("lib/sibling.py").write_text("from tests.support.toys import score_sentiment")
    Path("locked.py").write_text(
        f"import sys, threading\nsys.path.append({str(tmp_path / 'lib')!r})\n"
        "import sibling\nlock = threading.Lock()\n"
        "def model(texts):\n    with lock:\n        return sibling.score_sentiment(texts)\n"
    )
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression())
    options = {
        "train": toys.TRAIN,
        "defenses": {
            "rsv": RSV,
            "fgws": "fgws",
            "class": LocalClassModel(),
            "lambda": lambda texts: toys.score_sentiment([text.lower() for text in texts]),
            "locked": "locked.py",
            "pipeline": pipeline.fit(*zip(*toys.TRAIN, strict=True)),
            "transformer": td.load_victim(tiny_model()),
        },
        "attacks": {
            "pwws": "pwws",
            "ga": "ga:population=4,generations=2",
            "deletion": build_deletion_attack,
        },
        "examples": 4,
    }
    expected = run_evaluation(files / "model.py", **options)
    Path("pids").unlink()
    actual = run_evaluation(files / "model.py", workers=2, out="run", **options)

    def get_exact_records(report):
        return [record for record in report.records if record.defense != "transformer"]

    assert get_exact_records(actual) == get_exact_records(expected)
    assert [record.perturbed for record in actual.records] == [
        record.perturbed for record in expected.records
    ]
    assert (actual.rows, actual.warnings) == (expected.rows, expected.warnings)
    assert len(Path("run/examples.jsonl").read_text().splitlines()) == len(expected.records)
    threads_by_pid = dict(map(str.split, Path("pids").read_text().splitlines()))
    del threads_by_pid[str(os.getpid())]
    assert set(threads_by_pid.values()) == {str(max(1, local_pool.get_thread_count() // 2))}
    assert not any(Path("/proc", pid).exists() for pid in threads_by_pid)


def test_request_size_is_independent_of_dataset_size():
    def measure_max_request_size(count):
        pool = PicklingPool()
        lines = [f"1,a good film {index:05},a [[fine]] film {index:05}\n" for index in range(count)]
        Path("log.csv").write_text("ground_truth_output,original_text,perturbed_text\n")
        with Path("log.csv").open("a") as file:
            file.writelines(lines)
        report = run_evaluation(test=None, attack_log="log.csv", examples=5, workers=pool)
        assert all(
            record.perturbed == f"a fine film {record.index:05}" for record in report.records
        )
        return max(pool.request_sizes)

    assert measure_max_request_size(2000) < 1.05 * measure_max_request_size(20)


def test_worker_truncation_is_reported(tiny_model):
    # The clean text just fits the window, and only the attack's longer words overflow it.
    victim = td.load_victim(tiny_model())
    text = " ".join(["film"] * (victim.max_length - 3) + ["good"])
    rows = [(text, victim.predict([text])[0])]
    assert victim.truncation_length is None
    pool = PicklingPool()
    with pytest.warns(td.ResultWarning, match="reads only the first"):
        report = run_evaluation(victim, rows, defenses=[], settings="sae", workers=pool)
    assert has_warning(report, "What follows is truncated")


def test_unpicklable_model_raises_error_with_remedy():
    lock = threading.Lock()

    def predict(texts):
        with lock:
            return toys.score_sentiment(texts)

    with pytest.raises(td.InputError, match=r"cannot be sent to workers .*lock.* Python file"):
        run_evaluation(predict, workers=PicklingPool())


def test_model_copy_with_different_outputs_is_rejected():
    class LossyPickleModel:
        sign = 1

        def __getstate__(self):
            return {"sign": -1}

        def __call__(self, texts):
            return self.sign * toys.score_sentiment(texts)

    with pytest.raises(td.InputError, match='copy of the model "none" returns different outputs'):
        run_evaluation(LossyPickleModel(), workers=PicklingPool())


@pytest.mark.parametrize(
    ("count", "environment", "expected"),
    [
        (2, {}, ["0", "1", "0"]),
        (2, {"CUDA_VISIBLE_DEVICES": "5, GPU-7"}, ["5", "GPU-7", "5"]),
        (2, {"CUDA_VISIBLE_DEVICES": "5,7", "TA_DEVICE": "cuda:1"}, ["7", "7", "7"]),
        (2, {"TA_DEVICE": "cpu"}, [None] * 3),
        (0, {}, [None] * 3),
    ],
)
def test_select_gpu_assigns_round_robin(monkeypatch, count, environment, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    for worker_index, gpu in enumerate(expected):
        monkeypatch.setattr(os, "environ", dict(environment))
        local_pool.select_gpu(worker_index)
        assert os.environ.get("CUDA_VISIBLE_DEVICES") == gpu
        assert gpu is None or os.environ["TA_DEVICE"] == "cuda"


@pytest.mark.parametrize(("gpu_count", "expected"), [(0, None), (1, 0), (4, 3)])
def test_map_storage_uses_worker_gpu(monkeypatch, gpu_count, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    storage = types.SimpleNamespace(cuda=lambda index: index)
    assert serialization._map_storage(storage, "cuda:3") == (
        storage if expected is None else expected
    )


def test_local_pool_divides_threads(monkeypatch):
    worker_limits = []
    monkeypatch.setattr(
        local_pool, "_WorkerProcess", lambda _, limits: worker_limits.append(limits)
    )
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    local_pool.LocalPool(3)
    local_pool.LocalPool(8)
    assert [limits["MKL_NUM_THREADS"] for limits in worker_limits] == ["2"] * 3 + ["1"] * 8


def test_pools_module_imports_no_slow_library():
    module = "textattack_defenses.evaluation.execution.pools"
    script = f"import sys, json, {module}; print(json.dumps([*sys.modules]))"
    root = Path(td.__file__).parent.parent
    modules = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=root))
    assert not {"torch", "textattack", "ray"} & set(modules)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "workers must be an integer of at least 1"),
        ({"workers": 10**6}, "too many for this machine"),
        ({"gpus_per_worker": 1}, "`gpus_per_worker` needs `ray`"),
        ({"gpus_per_worker": -1}, "gpus_per_worker must be a number from 0"),
        ({"gpus_per_worker": 1.5}, "must be <= 1 or an integer"),
    ],
)
def test_invalid_worker_option_raises_input_error(options, message):
    with pytest.raises(td.InputError, match=message):
        run_evaluation(**options)
