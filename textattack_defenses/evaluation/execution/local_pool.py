"""Workers as processes on this machine. Executing this module starts one of them.

They are plain subprocesses. `multiprocessing` would rerun the user's script in each, and an
executor would neither identify a crashed worker nor terminate its workers when the main process
is killed.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any

from textattack_defenses.evaluation.execution.workers import Pool, Worker, WorkerLostError

if TYPE_CHECKING:
    from textattack_defenses.evaluation.config import EvaluationConfig

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)


def build_thread_limits(thread_count: int) -> dict[str, str]:
    """Build the environment variables that limit the threads of numerical libraries.

    Args:
        thread_count: The limit, which is raised to at least 1.

    Returns:
        The variables.
    """
    return dict.fromkeys(_THREAD_VARIABLES, str(max(1, thread_count)))


def get_thread_count() -> int:
    """Get the number of threads to divide among the workers.

    Returns:
        `OMP_NUM_THREADS`, or else the number of physical cores.
    """
    import joblib

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else joblib.cpu_count(only_physical_cores=True)


def select_gpu(worker_index: int) -> None:
    """Hide every GPU except this worker's, so that `cuda` refers to it in any model.

    Args:
        worker_index: The worker. GPUs are assigned round-robin, unless `TA_DEVICE` names one.
    """
    import torch

    # Counting does not initialize CUDA, which reads the visible devices only once.
    gpu_count = torch.cuda.device_count()
    device = torch.device(os.environ.get("TA_DEVICE", "cuda"))
    if gpu_count and device.type == "cuda":
        visible_ids = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpu_ids = visible_ids.split(",") if visible_ids else list(map(str, range(gpu_count)))
        gpu_index = worker_index % gpu_count if device.index is None else device.index
        os.environ.update(CUDA_VISIBLE_DEVICES=gpu_ids[gpu_index].strip(), TA_DEVICE="cuda")


class LocalPool(Pool):
    """Worker subprocesses, which exit when the main process does.

    Args:
        size: The number of workers.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._thread_limits = build_thread_limits(get_thread_count() // size)
        self._payload: bytes | None = None
        self._processes = [_WorkerProcess(index, self._thread_limits) for index in range(size)]

    def load_config(self, worker_index: int, config: EvaluationConfig) -> Future[object]:
        from textattack_defenses.evaluation.execution.serialization import serialize_config

        self._payload = self._payload or serialize_config(config)
        return self.submit_call(worker_index, "load_config", self._payload)

    def submit_call(self, worker_index: int, method: str, *arguments: object) -> Future[object]:
        return self._processes[worker_index].submit_request(method, arguments)

    def restart_worker(self, worker_index: int) -> None:
        self._processes[worker_index].terminate()
        self._processes[worker_index] = _WorkerProcess(worker_index, self._thread_limits)

    def close(self) -> None:
        for process in self._processes:
            process.terminate()


class _WorkerProcess:
    def __init__(self, worker_index: int, thread_limits: dict[str, str]) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(worker_index)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | thread_limits | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            # Only the main process receives Ctrl-C, and it then terminates its workers.
            start_new_session=True,
        )
        self._executor = ThreadPoolExecutor(1)

    def submit_request(self, method: str, arguments: tuple[object, ...]) -> Future[object]:
        """Send a request from a thread that waits for the response."""
        return self._executor.submit(self._send_request, method, arguments)

    def _send_request(self, method: str, arguments: tuple[object, ...]) -> object:
        try:
            # A model's file may have added to `sys.path` since the worker started.
            request = method, arguments, sys.path
            # Wrapped as bytes, so that the worker's reader thread imports nothing to read it.
            _write_message(pickle.dumps(request, pickle.HIGHEST_PROTOCOL), self._process.stdin)
            return pickle.load(self._process.stdout)
        except EOFError, OSError, pickle.UnpicklingError:
            self._process.kill()
            status = self._process.wait()
            cause = f"signal {-status}" if status < 0 else f"exit status {status}"
            raise WorkerLostError(cause) from None

    def terminate(self) -> None:
        """Kill the process, and release its thread and pipes."""
        self._process.kill()
        self._executor.shutdown(cancel_futures=True)
        # Leaving the block closes the pipes, one of which may buffer an unsent request.
        with suppress(BrokenPipeError), self._process:
            pass


def _write_message(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve_requests(worker_index: int) -> None:
    # Duplicate the pipes, so that a model that uses stdin or stdout cannot corrupt them.
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    request_queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_requests() -> None:
        """Queue requests. Exit, even mid-example, when the main process's exit closes the pipe."""
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                request_queue.put(pickle.load(requests))
        os._exit(0)

    threading.Thread(target=read_requests, daemon=True).start()
    try:
        select_gpu(worker_index)
        worker = Worker()
        while True:
            method, arguments, sys.path[:] = pickle.loads(request_queue.get())
            _write_message(getattr(worker, method)(*arguments), responses)
            # The arguments of `load_config` are a second copy of the models.
            del arguments
    except BaseException as error:
        if not isinstance(error, BrokenPipeError):
            sys.excepthook(*sys.exc_info())
        # A normal exit would block on the pipe's lock, which the reader thread holds.
        os._exit(1)


if __name__ == "__main__":
    _serve_requests(int(sys.argv[1]))
