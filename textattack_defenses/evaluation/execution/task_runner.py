"""Execution of tasks inside a worker, and the progress that it returns."""

import time
import traceback
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textattack_defenses.errors import (
    Error,
    InputError,
    MissingResourceError,
    VictimError,
    summarize_exception,
)
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.example_evaluator import ExampleEvaluator
from textattack_defenses.evaluation.results.records import Record
from textattack_defenses.evaluation.tasks import ExampleTask
from textattack_defenses.text.pairs import format_excerpt
from textattack_defenses.victims.context import use_seed

# Wide enough for half precision on another GPU model.
_PROBE_TOLERANCE = 0.02
# A noisy model may have repeated its probes by chance.
_MAX_PROBE_ATTEMPTS = 5


def check_model_copies(config: EvaluationConfig) -> None:
    """Compare a worker's models with the main process's, which may rely on state that is not sent.

    Args:
        config: The worker's copy of the configuration.

    Raises:
        InputError: If a model's outputs differ from its probes.
    """
    for name, expected in config.probes.items():
        attempts = (config.models[name](config.probe_texts) for _ in range(_MAX_PROBE_ATTEMPTS))
        with use_seed(config.seed, "probe"):
            if expected and not any(
                np.allclose(scores, expected, atol=_PROBE_TOLERANCE) for scores in attempts
            ):
                raise InputError(
                    f'Its copy of the model "{name}" returns different outputs. Keep all '
                    "state in the model object, not in an imported module's variables."
                )


@dataclass(frozen=True)
class TaskProgress:
    """A task's results since the worker's previous response.

    Args:
        records: The new records.
        error: The error that ended the example, in its first cell without a record.
        traceback: That error's formatted traceback.
        is_fatal: Whether that error would end every other example too.
        truncation_length: The token limit of the victim, if it has truncated a text.
        warnings: The messages of the `ResultWarning`s that a worker process captured.
    """

    records: Sequence[Record] = ()
    error: Error | None = None
    traceback: str = ""
    is_fatal: bool = False
    truncation_length: int | None = None
    warnings: Sequence[str] = ()


class TaskRunner:
    """Runs one task at a time, and pauses periodically to return its records.

    Args:
        config: The run's configuration.
        flush_interval_seconds: The time after which finished records are returned without waiting
            for the remaining cells.
    """

    def __init__(self, config: EvaluationConfig, flush_interval_seconds: float) -> None:
        self._config = config
        self._flush_interval_seconds = flush_interval_seconds

    def start_task(self, task: ExampleTask) -> TaskProgress:
        """Start a task, and run it until the first flush.

        Args:
            task: The example and its cells.

        Returns:
            The progress so far.
        """
        self._cells = deque(task.cells)
        self._text = task.example.text
        self._records = ExampleEvaluator(self._config, task).generate_records()
        return self.resume_task()

    def resume_task(self) -> TaskProgress:
        """Run the current task until the next flush, its end, or an error.

        Returns:
            The progress since the previous call.
        """
        deadline = time.monotonic() + self._flush_interval_seconds
        records = []
        progress = TaskProgress()
        try:
            for record in self._records:
                records.append(record)
                self._cells.popleft()
                if time.monotonic() >= deadline:
                    break
        except Exception as error:
            is_fatal = isinstance(error, MissingResourceError) or self._is_victim_failing()
            progress = TaskProgress((), self._wrap_error(error), traceback.format_exc(), is_fatal)
        truncation_length = self._config.victim.bare.truncation_length
        return replace(progress, records=records, truncation_length=truncation_length)

    def _wrap_error(self, error: Exception) -> Error:
        if isinstance(error, Error):
            return error
        cell = self._cells[0]
        wrapped_error = Error(
            f"{cell.attack} against {cell.defense} failed on {format_excerpt(self._text)} with "
            f"{summarize_exception(error).rstrip('.')}."
        )
        wrapped_error.__cause__ = error
        return wrapped_error

    def _is_victim_failing(self) -> bool:
        """Check whether the victim now fails on texts that it scored before the run."""
        try:
            with use_seed(self._config.seed, "probe"):
                self._config.victim(self._config.probe_texts)
        except VictimError:
            return True
        # That call may have read a cache.
        bare = self._config.victim.bare
        return bare.deterministic and bare.is_failing_batch(list(self._config.probe_texts))
