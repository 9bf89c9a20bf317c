"""A run's finished records and failures, in memory and in its directory."""

import warnings
from collections import defaultdict

from textattack_defenses.errors import ResultWarning
from textattack_defenses.evaluation.config import EvaluationConfig
from textattack_defenses.evaluation.execution.task_runner import TaskProgress
from textattack_defenses.evaluation.results.failures import CircuitBreaker, Failure
from textattack_defenses.evaluation.results.records import Cell, Record
from textattack_defenses.evaluation.storage.run_directory import RunDirectory
from textattack_defenses.evaluation.tasks import EvaluationData, ExampleTask


class ResultStore:
    """Collects the workers' results, starting from those stored in the directory.

    Args:
        config: The run's configuration.
        data: The examples.
        directory: The run directory to append each result to, or `None`.
    """

    def __init__(
        self, config: EvaluationConfig, data: EvaluationData, directory: RunDirectory | None
    ) -> None:
        self._cells, self._classifier = config.cells, config.victim.bare
        self._data = data
        self._directory = directory
        self._records: dict[int, dict[Cell, Record]] = defaultdict(dict)
        for record in directory.read_records() if directory else ():
            self._records[record.index][record.cell] = record
        self._failures: dict[int, Failure] = {}
        self._breaker = CircuitBreaker(directory.read_failed_indices() if directory else ())
        self._emitted_warnings: set[str] = set()

    def is_pending(self, index: int) -> bool:
        """Check whether an example needs more work.

        Args:
            index: The example's index.

        Returns:
            Whether it lacks a record and has not failed.
        """
        return index not in self._failures and len(self._records[index]) < len(self._cells)

    def create_task(self, index: int) -> ExampleTask:
        """Create the task for an example's missing cells.

        Args:
            index: The example's index.

        Returns:
            The task.
        """
        records, examples = self._records[index], self._data.examples
        cells = [cell for cell in self._cells if cell not in records]
        logged_text = self._data.logged_texts[index] if self._data.logged_texts else None
        return ExampleTask(
            index, examples[index], examples.columns, logged_text, cells, [*records.values()]
        )

    def add_progress(self, index: int, progress: TaskProgress) -> None:
        """Store a worker's records, and its error if it has one.

        Args:
            index: The example's index.
            progress: The worker's response.
        """
        for record in progress.records:
            if self._directory:
                self._directory.append_entry(record)
            self._records[index][record.cell] = record
        if progress.error:
            task = self.create_task(index)
            self._failures[index] = Failure(
                *task.cells[0], index, task.example.text, str(progress.error), progress.traceback
            )
            if self._directory:
                self._directory.append_entry(self._failures[index])
        if progress.truncation_length:
            self._classifier.truncation_length = progress.truncation_length

    def check_progress(self, index: int, progress: TaskProgress) -> None:
        """Emit a worker's new warnings, and decide whether the run continues.

        Args:
            index: The example's index.
            progress: The worker's response.

        Raises:
            Error: If the worker's error is fatal, or too many recent examples failed.
        """
        for message in progress.warnings:
            if message not in self._emitted_warnings:
                self._emitted_warnings.add(message)
                warnings.warn(message, ResultWarning, stacklevel=2)
        if progress.error and progress.is_fatal:
            raise progress.error
        if not self.is_pending(index):
            self._breaker.record_result(index, progress.error)

    def collect_results(self) -> tuple[dict[Cell, list[Record]], list[Failure]]:
        """Order the results like the sample.

        Returns:
            Each cell's records for the examples that failed in no cell, and the failures.

        Raises:
            Error: If more than half of the examples failed.
        """
        indices = self._data.indices
        self._breaker.check_failure_rate(len(self._failures), len(indices))
        complete = [self._records[index] for index in indices if index not in self._failures]
        failures = [self._failures[index] for index in indices if index in self._failures]
        return {cell: [records[cell] for records in complete] for cell in self._cells}, failures
