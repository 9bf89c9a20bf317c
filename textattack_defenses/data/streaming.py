"""Batching of a row stream. The rows before an invalid one are yielded before its error."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import batched
from queue import Queue, ShutDown

from textattack_defenses.errors import Error


def iterate_full_batches[Item](items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Group items into batches of a fixed size.

    Args:
        items: The items, consumed lazily.
        size: The size of every batch except the last.

    Yields:
        Non-empty batches, in order.

    Raises:
        Error: If `items` raises one, after the preceding items have been yielded.
    """
    errors: list[Exception] = []
    yield from map(list, batched(_iterate_until_error(items, Error, errors), size, strict=False))
    if errors:
        raise errors[0]


def iterate_available_batches[Item](items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Batch the items that are available: one from a slow producer, many from a fast one.

    Args:
        items: The items, consumed in a background thread.
        size: The maximum batch size.

    Yields:
        Non-empty batches, in order.

    Raises:
        Exception: Whatever `items` raises, after the preceding items have been yielded.
    """
    queue: Queue[Item] = Queue(size)
    errors: list[Exception] = []

    def fill_queue() -> None:
        for item in _iterate_until_error(items, Exception, errors):
            queue.put(item)
        queue.shutdown()

    threading.Thread(target=fill_queue, daemon=True).start()
    with suppress(ShutDown):
        while True:
            batch = [queue.get()]
            while len(batch) < size and not queue.empty():
                batch.append(queue.get())
            yield batch
    if errors:
        raise errors[0]


def _iterate_until_error[Item](
    items: Iterable[Item], error_type: type[Exception], errors: list[Exception]
) -> Iterator[Item]:
    try:
        yield from items
    except error_type as error:
        errors.append(error)
