"""The pool interface, the in-process pool, and the worker that other pools run.

This module has no slow imports, so that workers can start before the run has loaded TextAttack.
"""

# Ray evaluates the annotations of an actor's methods, and some name lazily imported classes.
from __future__ import annotations

import socket
import warnings
from abc import abstractmethod
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from textattack_defenses.errors import (
    Error,
    InputError,
    MissingResourceError,
    ResultWarning,
    summarize_exception,
)

if TYPE_CHECKING:
    from textattack_defenses.evaluation.config import EvaluationConfig
    from textattack_defenses.evaluation.execution.task_runner import TaskProgress, TaskRunner
    from textattack_defenses.evaluation.tasks import ExampleTask
    from textattack_defenses.victims.shared_scorer import SharedScorer

# Fast cells are batched into one message, and a slow cell's record is sent without delay.
_FLUSH_INTERVAL_SECONDS = 1.0


class WorkerLostError(Exception):
    """A worker's process or machine has crashed."""


class Pool(AbstractContextManager["Pool"]):
    """`size` indexed workers, each of which runs one `Worker` method call at a time."""

    size: int

    def count_workers(self, config: EvaluationConfig) -> int:
        """Get the number of examples that can be in progress.

        Args:
            config: The run's configuration.

        Returns:
            The bound on worker indices.
        """
        return self.size

    @abstractmethod
    def load_config(self, worker_index: int, config: EvaluationConfig) -> Future[object]:
        """Send the configuration to a worker.

        Args:
            worker_index: The worker.
            config: The configuration, which must be the same in every call.

        Returns:
            The future result of `Worker.load_config`.
        """

    @abstractmethod
    def submit_call(self, worker_index: int, method: str, *arguments: object) -> Future[object]:
        """Call a worker's method asynchronously.

        Args:
            worker_index: The worker.
            method: The name of a `Worker` method.
            *arguments: The method's arguments.

        Returns:
            The future result, to pass to `get_result`.
        """

    def wait_for_calls(self, futures: Collection[Future[object]]) -> Collection[Future[object]]:
        """Block until at least one call has finished.

        Args:
            futures: The calls in progress.

        Returns:
            The finished ones.
        """
        return wait(futures, return_when=FIRST_COMPLETED).done

    def get_result(self, future: Future[object]) -> object:
        """Get the result of a finished call.

        Args:
            future: A future from `load_config` or `submit_call`.

        Returns:
            The method's return value.

        Raises:
            WorkerLostError: If the worker crashed during the call.
        """
        return future.result()

    @abstractmethod
    def restart_worker(self, worker_index: int) -> None:
        """Replace a lost worker with a new one, which has no configuration yet.

        Args:
            worker_index: The worker.
        """

    @abstractmethod
    def close(self) -> None:
        """Terminate the workers immediately, even during a call."""

    def __exit__(self, *_: object) -> None:
        self.close()


class InProcessPool(Pool):
    """Workers in the calling thread. They need no serialization, and several share batches."""

    size = 1
    _scorer: SharedScorer | None = None

    def __init__(self) -> None:
        self._runners: dict[int, TaskRunner] = {}

    def count_workers(self, config: EvaluationConfig) -> int:
        from textattack_defenses.victims.shared_scorer import SharedScorer

        self.close()
        worker_count = config.concurrent_example_count
        self._scorer = SharedScorer() if worker_count > 1 else None
        return worker_count

    def load_config(self, worker_index: int, config: EvaluationConfig) -> Future[object]:
        from textattack_defenses.evaluation.execution.task_runner import TaskRunner

        self._runners[worker_index] = TaskRunner(config, flush_interval_seconds=0)
        return _create_finished_future(None)

    def submit_call(self, worker_index: int, method: str, *arguments: object) -> Future[object]:
        call = partial(getattr(self._runners[worker_index], method), *arguments)
        return self._scorer.submit_call(call) if self._scorer else _create_finished_future(call())

    def wait_for_calls(self, futures: Collection[Future[object]]) -> Collection[Future[object]]:
        if self._scorer and not any(future.done() for future in futures):
            self._scorer.run_until_result()
        return [future for future in futures if future.done()]

    def restart_worker(self, worker_index: int) -> None:
        """Do nothing: these workers run in the main process."""

    def close(self) -> None:
        if self._scorer:
            self._scorer.close()


def _create_finished_future(result: object) -> Future[object]:
    future: Future[object] = Future()
    future.set_result(result)
    return future


class Worker:
    """The object in a worker process whose methods a pool calls."""

    def __init__(self) -> None:
        warnings.simplefilter("ignore")
        # This slow import overlaps with the main process's loading and fitting.
        import_module("textattack_defenses.evaluation.execution.serialization")

    def load_config(self, payload: bytes) -> Error | None:
        """Deserialize the configuration, and verify its models.

        Args:
            payload: The result of `serialize_config`.

        Returns:
            The error that prevents this worker from running tasks, or `None`.
        """
        from textattack_defenses.evaluation.execution import serialization, task_runner
        from textattack_defenses.victims.context import use_precision
        from textattack_defenses.victims.score_cache import ScoreCache

        try:
            config = serialization.deserialize_config(payload)
            with use_precision("exact"):
                task_runner.check_model_copies(config)
            self._cache = ScoreCache(Path(config.cache)) if config.cache else None
        except Exception as error:
            return _wrap_setup_error(error)
        self._runner = task_runner.TaskRunner(config, _FLUSH_INTERVAL_SECONDS)
        return None

    def start_task(self, task: ExampleTask) -> TaskProgress:
        """Run `TaskRunner.start_task`.

        Args:
            task: The example and its cells.

        Returns:
            The progress, including warnings.
        """
        return self._run_step(lambda: self._runner.start_task(task))

    def resume_task(self) -> TaskProgress:
        """Run `TaskRunner.resume_task`.

        Returns:
            The progress, including warnings.
        """
        return self._run_step(self._runner.resume_task)

    def _run_step(self, step: Callable[[], TaskProgress]) -> TaskProgress:
        """Run `step`, and add what the main process cannot observe: warnings and the host."""
        with (
            warnings.catch_warnings(record=True, action="default", category=ResultWarning) as items,
            self._cache.activate() if self._cache else nullcontext(),
        ):
            progress = step()
        messages = [str(item.message) for item in items if issubclass(item.category, ResultWarning)]
        if isinstance(progress.error, MissingResourceError):
            progress = replace(progress, error=_wrap_setup_error(progress.error))
        return replace(progress, warnings=messages)


def _wrap_setup_error(error: Exception) -> InputError:
    cause = str(error) if isinstance(error, Error) else f"{summarize_exception(error)}."
    return InputError(
        f"A worker on {socket.gethostname()} cannot run tasks. {cause} Packages, and files that a "
        "model or attack opens at run time, must have the same paths on every worker's machine."
    )
