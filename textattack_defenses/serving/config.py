"""The server's limits. This module imports no dependency, so that `--help` can show them."""

from dataclasses import asdict, dataclass

from textattack_defenses.errors import InputError, check_count


@dataclass(frozen=True, kw_only=True)
class ServerLimits:
    """The bounds on one request, and on the work that may wait.

    Args:
        max_body_size: The bytes in a request's body. More gets status 413.
        max_texts: The texts in a request. More gets status 422.
        max_queue_length: The texts that may wait for the model. More gets status 503.
        batch_size: The number of texts up to which waiting requests are combined.

    Raises:
        InputError: If a limit is not a positive integer, or the queue cannot hold one request.
    """

    max_body_size: int = 2 * 2**20
    max_texts: int = 256
    max_queue_length: int = 1024
    batch_size: int = 64

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            check_count(f"`{name}`", value)
        if self.max_queue_length < self.max_texts:
            raise InputError(
                f"`max_queue_length` is {self.max_queue_length}, so a request of `max_texts` "
                f"({self.max_texts}) texts would never be accepted. Raise one or lower the other."
            )
