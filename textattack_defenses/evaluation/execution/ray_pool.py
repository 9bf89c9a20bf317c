"""Workers as actors on a Ray cluster, whose nodes need no file system shared with the run."""

import logging
import math
import os
import socket
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from textattack_defenses.errors import InputError, MissingResourceError, summarize_exception
from textattack_defenses.evaluation.execution.local_pool import build_thread_limits
from textattack_defenses.evaluation.execution.workers import Pool, Worker, WorkerLostError

if TYPE_CHECKING:
    from textattack_defenses.evaluation.config import EvaluationConfig

_CONNECT_TIMEOUT_SECONDS = 10


def allocate_resources(
    nodes: list[dict[str, float]], workers: int | None, gpus: float | None
) -> tuple[int, int, float]:
    """Divide a cluster's resources among the workers.

    Args:
        nodes: The resources of each node.
        workers: The requested worker count, or `None` for as many as fit.
        gpus: The requested GPUs per worker, or `None` to derive it.

    Returns:
        The worker count, and the CPUs and GPUs per worker.

    Raises:
        InputError: If `workers` is `None` and no node fits a worker.
    """
    if gpus is None:
        total_gpus = sum(node.get("GPU", 0) for node in nodes)
        # Ray counts in ten-thousandths, and a fraction that is rounded up would not fit.
        gpus = (
            10_000 // math.ceil((workers or total_gpus) / total_gpus) / 10_000 if total_gpus else 0
        )

    def count_slots(cpus: int) -> int:
        return sum(
            int(min(node.get("CPU", 0) // cpus, _count_gpu_slots(node, gpus) if gpus else math.inf))
            for node in nodes
        )

    size = workers or count_slots(1)
    if not size:
        raise InputError(
            f"No node of the Ray cluster has a CPU and {gpus:g} GPUs for a worker. Lower "
            "`gpus_per_worker`, or pass `workers` to wait for nodes to join."
        )
    max_cpus = int(max((node.get("CPU", 0) for node in nodes), default=0))
    return (
        size,
        next((cpus for cpus in range(max_cpus, 0, -1) if count_slots(cpus) >= size), 1),
        gpus,
    )


def _count_gpu_slots(node: dict[str, float], gpus: float) -> float:
    """Count the workers that fit on a node's GPUs. A fractional request cannot span two GPUs."""
    gpu_count = node.get("GPU", 0)
    return gpu_count * int(1 / gpus + 1e-9) if gpus < 1 else gpu_count // gpus


class RayPool(Pool):
    """Workers as Ray actors.

    Args:
        address: The head node's `HOST:PORT`, or `"auto"`.
        workers: The worker count, or `None` for as many as fit.
        gpus: The GPUs per worker, or `None` to derive it.

    Raises:
        InputError: If Ray is not installed, the cluster is unreachable, or no worker fits.
    """

    def __init__(self, address: str, workers: int | None, gpus: float | None) -> None:
        try:
            import ray
        except ImportError as error:
            raise MissingResourceError(
                f"`ray` needs Ray ({summarize_exception(error)}). Install textattack-defenses[ray]."
            ) from error
        self._ray: Any = ray
        self._payload: Any = None
        self._actors: list[Any] = []
        # A caller that is already connected keeps its connection and runtime environment.
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            self._connect_cluster(address)
        try:
            nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
            self.size, cpus, gpus = allocate_resources(nodes, workers, gpus)
            remote = self._ray.remote(num_cpus=cpus, num_gpus=gpus, scheduling_strategy="SPREAD")
            self._start_actor = partial(remote(_Actor).remote, build_thread_limits(cpus))
            self._actors += [self._start_actor() for _ in range(self.size)]
        except BaseException:
            self.close()
            raise

    def _connect_cluster(self, address: str) -> None:
        try:
            if address != "auto":
                _check_reachable(address)
            self._ray.init(address, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError, ImportError) as error:
            raise InputError(
                f'The Ray cluster at "{address}" cannot be joined ({summarize_exception(error)}). '
                "Pass the HOST:PORT that `ray start --head` printed, and run on a cluster node."
            ) from error

    def load_config(self, worker_index: int, config: EvaluationConfig) -> Future[object]:
        from textattack_defenses.evaluation.execution.serialization import serialize_config

        if self._payload is None:
            self._payload = self._ray.put(serialize_config(config, shares_disk=False))
        return self.submit_call(worker_index, "load_config", self._payload)

    def submit_call(self, worker_index: int, method: str, *arguments: object) -> Future[object]:
        return getattr(self._actors[worker_index], method).remote(*arguments).future()

    def get_result(self, future: Future[object]) -> object:
        try:
            return future.result()
        except self._ray.exceptions.RayError as error:
            # Ray's messages end with their cause.
            raise WorkerLostError(str(error).strip().splitlines()[-1][:300]) from error

    def restart_worker(self, worker_index: int) -> None:
        self._ray.kill(self._actors[worker_index])
        self._actors[worker_index] = self._start_actor()

    def close(self) -> None:
        if self._owns_connection:
            # Actors terminate with the connection that created them.
            self._ray.shutdown()
        else:
            for actor in self._actors:
                self._ray.kill(actor)


def _check_reachable(address: str) -> None:
    """Fail fast, because Ray retries an unreachable address for many minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("the address lacks a host or port")
    socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_SECONDS).close()


class _Actor(Worker):
    def __init__(self, thread_limits: dict[str, str]) -> None:
        os.environ.update(thread_limits)
        super().__init__()
