"""Dispatch of examples to a pool's workers, with recovery from worker crashes."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future

from textattack_defenses.errors import Error
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.execution.result_store import ResultStore
from textattack_defenses.evaluation.execution.task_runner import TaskProgress
from textattack_defenses.evaluation.execution.workers import Pool, WorkerLostError
from textattack_defenses.text.pairs import format_excerpt

# The machine may cause one crash. A second is attributed to the example or the configuration.
_MAX_CRASH_COUNT = 2


class Scheduler:
    """Keeps each worker busy with one example at a time.

    Args:
        pool: The workers.
        config: The run's configuration.
        store: The source of tasks and the destination of results.
        indices: The examples to evaluate.
    """

    def __init__(
        self, pool: Pool, config: EvaluationConfig, store: ResultStore, indices: Iterable[int]
    ) -> None:
        self._pool = pool
        self._config = config
        self._store = store
        self._pending_indices = deque(indices)
        self._idle_workers: deque[int] = deque()
        self._worker_by_future: dict[Future[object], int] = {}
        self._index_by_worker: dict[int, int] = {}
        self._example_crash_counts: Counter[int] = Counter()
        self._startup_crash_counts: Counter[int] = Counter()

    def run_tasks(self) -> Iterator[int]:
        """Evaluate the examples.

        Yields:
            Each example's index, once it has finished or failed.

        Raises:
            Error: If a worker cannot start, an error is fatal, or too many examples fail.
        """
        for worker in range(
            min(self._pool.count_workers(self._config), len(self._pending_indices))
        ):
            self._load_config(worker)
        while self._pending_indices or self._index_by_worker:
            while self._pending_indices and self._idle_workers:
                worker, index = self._idle_workers.popleft(), self._pending_indices.popleft()
                self._submit_call(worker, index, "start_task", self._store.create_task(index))
            done = self._pool.wait_for_calls(self._worker_by_future)
            results = {self._worker_by_future.pop(call): self._get_result(call) for call in done}
            # Store every received record before an error can abort the run.
            for worker, result in results.items():
                if isinstance(result, TaskProgress):
                    self._store.add_progress(self._index_by_worker[worker], result)
            for worker, result in results.items():
                if (running_index := self._index_by_worker.pop(worker, None)) is None:
                    self._handle_startup(worker, result)
                    continue
                if isinstance(result, TaskProgress):
                    self._handle_progress(worker, running_index, result)
                else:
                    self._handle_crash(worker, running_index, result)
                if not self._store.is_pending(running_index):
                    yield running_index

    def _get_result(self, future: Future[object]) -> object:
        try:
            return self._pool.get_result(future)
        except WorkerLostError as error:
            return error

    def _load_config(self, worker: int) -> None:
        self._worker_by_future[self._pool.load_config(worker, self._config)] = worker

    def _submit_call(self, worker: int, index: int, method: str, *arguments: object) -> None:
        self._index_by_worker[worker] = index
        self._worker_by_future[self._pool.submit_call(worker, method, *arguments)] = worker

    def _restart_worker(self, worker: int) -> None:
        self._pool.restart_worker(worker)
        self._load_config(worker)

    def _handle_startup(self, worker: int, error: object) -> None:
        if isinstance(error, WorkerLostError):
            self._startup_crash_counts[worker] += 1
            if self._startup_crash_counts[worker] >= _MAX_CRASH_COUNT:
                raise Error(
                    f"A worker crashed twice while starting ({error}). Check that its machine has "
                    "this package installed, and memory for a copy of the models per worker."
                )
            self._restart_worker(worker)
        elif isinstance(error, Error):
            raise error
        else:
            self._startup_crash_counts[worker] = 0
            self._idle_workers.append(worker)

    def _handle_progress(self, worker: int, index: int, progress: TaskProgress) -> None:
        self._store.check_progress(index, progress)
        if self._store.is_pending(index):
            self._submit_call(worker, index, "resume_task")
        else:
            self._idle_workers.append(worker)

    def _handle_crash(self, worker: int, index: int, cause: object) -> None:
        self._example_crash_counts[index] += 1
        if self._example_crash_counts[index] < _MAX_CRASH_COUNT:
            self._pending_indices.appendleft(index)
        else:
            text = format_excerpt(self._store.create_task(index).example.text)
            message = f"Two workers crashed on the text {text} ({cause}), perhaps out of memory."
            progress = TaskProgress(error=Error(message))
            self._store.add_progress(index, progress)
            self._store.check_progress(index, progress)
        self._restart_worker(worker)
