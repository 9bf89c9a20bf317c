"""Workers on a Ray cluster, which the tests start on the loopback interface."""

import importlib
import os
import shutil
import socket
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from textattack.shared.utils.install import TEXTATTACK_CACHE_DIR

import textattack_defenses as td
from tests.evaluation.execution.test_long_runs import read_lines, wait_until
from tests.evaluation.test_evaluate import RSV, run_evaluation
from tests.support import toys
from textattack_defenses.cli.main import main
from textattack_defenses.evaluation.execution.ray_pool import allocate_resources
from textattack_defenses.evaluation.execution.workers import InProcessPool

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")

LOOPBACK = "127.0.0.1"


@pytest.fixture
def loopback_ray(monkeypatch):
    """Ray, configured for loopback only and with a temporary home directory."""
    # The path must be short, because Ray creates Unix sockets in it.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home_directory:
        # Without this file, Ray queries cloud metadata services, even with usage statistics off.
        Path(home_directory, "ray_bootstrap_config.yaml").write_text("{}")
        for name, value in {
            "HOME": home_directory,
            # TextAttack tries its downloads again if it finds a new home.
            "TA_CACHE_DIR": TEXTATTACK_CACHE_DIR,
            "RAY_TMPDIR": home_directory,
            "RAY_USAGE_STATS_ENABLED": "0",
            # Otherwise it finds its own address by opening a socket towards a public name server.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "PYTHONPATH": str(Path(td.__file__).parent.parent),
        }.items():
            monkeypatch.setenv(name, value)
        ray = pytest.importorskip("ray")
        importlib.import_module("ray.cluster_utils")

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early"
        # `include_dashboard=False` still starts the server that collects usage statistics.
        monkeypatch.setattr(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
        yield ray


@pytest.fixture
def cluster(loopback_ray):
    node_options = {"node_ip_address": LOOPBACK, "num_cpus": 1, "include_dashboard": False}
    # A node that finds a TPU asks a metadata service about it.
    node_options["resources"] = {"TPU": 0}
    cluster = loopback_ray.cluster_utils.Cluster()
    try:
        cluster.add_node(no_monitor=True, **node_options)
        cluster.add_node(**node_options)
        assert cluster.address.startswith(f"{LOOPBACK}:")
        yield cluster
    finally:
        cluster.shutdown()


@pytest.mark.ray
@pytest.mark.slow
def test_ray_pool_matches_one_process_after_node_failure(
    cluster, tiny_model, tmp_path, monkeypatch
):
    [second_node] = cluster.worker_nodes
    # The model is a user-defined module. On the second node it hangs after a few examples,
    # and on the first it waits for that, so both nodes are guaranteed to run tasks.
    model_directory = tmp_path / "model"
    shutil.copytree(tiny_model(), model_directory / "encoder")
    shutil.copy(toys.__file__, model_directory / "weights.py")
    (model_directory / "user_model.py").write_text(
        "import os, pathlib, time, ray, weights\n"
        f"pid, root = {os.getpid()}, pathlib.Path({str(tmp_path)!r})\n"
        "def model(texts):\n"
        "    records = root / 'run/examples.jsonl'\n"
        "    if os.getpid() != pid and records.exists():\n"
        "        node = ray.get_runtime_context().get_node_id()\n"
        "        (root / node).touch()\n"
        f"        if node == {second_node.node_id!r} and records.read_text().count('\\n') >= 12:\n"
        "            (root / 'blocked').touch()\n"
        "            time.sleep(1000)\n"
        f"        while node != {second_node.node_id!r} and not (root / 'blocked').exists():\n"
        "            time.sleep(0.1)\n"
        "    return weights.score_sentiment(texts)\n"
    )
    monkeypatch.syspath_prepend(model_directory)
    model = importlib.import_module("user_model").model
    threat_model = td.ThreatModel(
        toys.SYNONYMS, min_similarity=0.8, encoder=str(model_directory / "encoder")
    )
    options = {"train": toys.TRAIN, "defenses": [RSV, "fgws"], "threat_model": threat_model}
    expected = run_evaluation(model, examples=10, **options)

    # The nodes share this disk, so the user's files are removed as soon as they are serialized.
    original_put = sys.modules["ray"].put
    monkeypatch.setattr(
        "ray.put", lambda payload: (shutil.rmtree(model_directory), original_put(payload))[1]
    )

    def stop_second_node():
        wait_until(Path("blocked").exists)
        cluster.remove_node(second_node, allow_graceful=False)

    stop_thread = threading.Thread(target=stop_second_node, daemon=True)
    stop_thread.start()
    report = run_evaluation(model, examples=10, ray=cluster.address, out="run", **options)
    stop_thread.join()
    assert (report.records, report.rows) == (expected.records, expected.rows)
    assert len(read_lines()) == len(expected.records)
    assert not report.errors
    assert Path(cluster.head_node.node_id).exists()
    assert not model_directory.exists()


@pytest.mark.ray
def test_ray_pool_rejects_unreachable_address(loopback_ray):
    with socket.socket() as unused_socket:
        unused_socket.bind((LOOPBACK, 0))
        for address in (f"{LOOPBACK}:{unused_socket.getsockname()[1]}", LOOPBACK):
            with pytest.raises(td.InputError, match=f'cluster at "{address}" cannot be joined'):
                run_evaluation(ray=address)


def test_missing_ray_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(td.InputError, match=r"textattack-defenses\[ray\]"):
        run_evaluation(ray=LOOPBACK)


def test_cluster_run_resumes_locally_in_same_directory(files, monkeypatch):
    pool_arguments = []
    monkeypatch.setattr(
        "textattack_defenses.evaluation.execution.pools.RayPool",
        lambda *options: pool_arguments.append(options) or InProcessPool(),
    )
    command = ["evaluate", "--model", str(files / "model.py"), "--dataset", str(files / "test.csv")]
    command += ["--synonyms", str(files / "synonyms.json"), "--examples", "2"]
    assert main([*command, "--ray", LOOPBACK, "--workers", "3", "--gpus-per-worker", "0.5"]) == 0
    assert main(command) == 0
    assert pool_arguments == [(LOOPBACK, 3, 0.5)]
    assert len(list(Path("runs").iterdir())) == 1


GPU_NODES = [{"CPU": 4}, {"CPU": 16, "GPU": 2}, {"CPU": 8, "GPU": 1}]


@pytest.mark.parametrize(
    ("nodes", "workers", "gpus", "expected"),
    [
        ([{"CPU": 4}, {"CPU": 2}], None, None, (6, 1, 0)),
        ([{"CPU": 4}, {"CPU": 2}], 3, None, (3, 2, 0)),
        ([{"CPU": 1}], 5, None, (5, 1, 0)),
        (GPU_NODES, None, None, (3, 8, 1)),
        (GPU_NODES, 9, None, (9, 2, 0.3333)),
        (GPU_NODES, None, 0.4, (6, 4, 0.4)),
        (GPU_NODES, None, 2, (1, 16, 2)),
        (GPU_NODES, None, 0, (28, 1, 0)),
    ],
)
def test_allocate_resources_divides_cpus_and_gpus(nodes, workers, gpus, expected):
    assert allocate_resources(nodes, workers, gpus) == expected


def test_allocate_resources_rejects_unsatisfiable_gpu_request():
    with pytest.raises(td.InputError, match="Lower `gpus_per_worker`"):
        allocate_resources(GPU_NODES, None, 4)
