"""Errors on single examples, and detection of a fault that would fail every example."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from textattack_defenses.errors import Error
from textattack_defenses.text.pairs import Text

_WINDOW_SIZE = 10
_FAILURE_THRESHOLD = 5


@dataclass(frozen=True)
class Failure:
    """An example that could not be evaluated: a line of `errors.jsonl`.

    Args:
        defense: The defense of the cell that failed.
        attack: The attack of that cell.
        setting: The setting of that cell.
        index: The example's index.
        original: The example's text.
        message: The error message.
        traceback: The formatted traceback, if there is one.
    """

    defense: str
    attack: str
    setting: str
    index: int
    original: Text
    message: str
    traceback: str = ""


class CircuitBreaker:
    """Aborts a run in which too many examples fail.

    Args:
        known_failures: The indices that failed before a resume. They are retried consecutively,
            which says nothing about other examples, so the sliding window ignores them.
    """

    def __init__(self, known_failures: Collection[int] = ()) -> None:
        self._known_failures = known_failures
        self._window: deque[bool] = deque(maxlen=_WINDOW_SIZE)
        self._last_error: Error | None = None

    def record_result(self, index: int, error: Error | None) -> None:
        """Add an example's result to the sliding window.

        Args:
            index: The example's index.
            error: Its error, or `None` if it succeeded.

        Raises:
            Error: If 5 of the last 10 examples failed. It has the type of the last error.
        """
        self._last_error = error or self._last_error
        if index not in self._known_failures:
            self._window.append(error is not None)
            if sum(self._window) >= _FAILURE_THRESHOLD:
                self._abort_run(f"{_FAILURE_THRESHOLD} of the last {len(self._window)}")

    def check_failure_rate(self, failure_count: int, example_count: int) -> None:
        """Check the failure rate of the whole run.

        Args:
            failure_count: The number of failed examples.
            example_count: The sample size.

        Raises:
            Error: If more than half failed. It has the type of the last error.
        """
        if 2 * failure_count > example_count:
            self._abort_run(f"{failure_count} of the {example_count}")

    def _abort_run(self, count_text: str) -> None:
        if self._last_error:
            message = f"{self._last_error} The run stopped, because {count_text} examples failed."
            raise type(self._last_error)(message) from self._last_error.__cause__


def check_failures(failures: Sequence[Failure], example_count: int) -> Iterator[str]:
    """Check how much the failed examples could bias an accuracy.

    Args:
        failures: The failed examples.
        example_count: The sample size, including the failures.

    Yields:
        A message if there is a failure.
    """
    if failures:
        yield (
            f"{len(failures)} of the {example_count} examples failed with an error, and are "
            "excluded from every row. Counted as misclassified, they would lower an accuracy by up "
            f"to {100 * len(failures) / example_count:.1f} points. Repeat the command to retry "
            f"them. The first error: {failures[0].message}"
        )
