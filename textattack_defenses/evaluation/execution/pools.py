"""Selection of the pool for a run's options."""

import os

from textattack_defenses.errors import InputError, check_count, check_range
from textattack_defenses.evaluation.execution.local_pool import LocalPool
from textattack_defenses.evaluation.execution.ray_pool import RayPool
from textattack_defenses.evaluation.execution.workers import InProcessPool, Pool

# Each worker takes over half a gigabyte, so a mistyped count would exhaust the memory.
_MAX_WORKERS_PER_CPU = 4
_MAX_GPUS_PER_WORKER = 64


def open_pool(workers: int | None, ray: str | None, gpus_per_worker: float | None) -> Pool:
    """Start the workers, and return without waiting for them.

    Args:
        workers: The worker count. `None` means the calling process, or with `ray` the whole
            cluster.
        ray: The address of a Ray cluster, or `None` for this machine.
        gpus_per_worker: The GPUs to reserve for each Ray worker.

    Returns:
        The pool, which is a context manager.

    Raises:
        InputError: If an argument is invalid, or the cluster is unreachable.
    """
    if workers is not None:
        check_count("workers", workers)
    if gpus_per_worker is not None:
        check_range("gpus_per_worker", gpus_per_worker, 0, _MAX_GPUS_PER_WORKER)
        if gpus_per_worker > 1 and gpus_per_worker % 1:
            raise InputError(f"`gpus_per_worker={gpus_per_worker}` must be <= 1 or an integer.")
        if ray is None:
            raise InputError("`gpus_per_worker` needs `ray`. Local workers get GPUs round-robin.")
    if ray is not None:
        return RayPool(ray, workers, gpus_per_worker)
    if workers is None or workers == 1:
        return InProcessPool()
    cpu_count = os.cpu_count() or 1
    if workers > _MAX_WORKERS_PER_CPU * cpu_count:
        raise InputError(
            f"`workers={workers}` is too many for this machine's {cpu_count} CPUs. Use at most "
            f"{_MAX_WORKERS_PER_CPU * cpu_count}, or a cluster with `ray`."
        )
    return LocalPool(workers)
