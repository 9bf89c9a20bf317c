"""Combines the texts of concurrent requests into batches for one scoring thread."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

from textattack_defenses.serving.config import ServerLimits
from textattack_defenses.text.pairs import Text, get_parts

# The queue holds at most the characters of this many maximal bodies, however few its texts.
_MAX_QUEUED_BODY_COUNT = 16


class QueueFullError(Exception):
    """The request was refused, because too much work is waiting."""


@dataclass(frozen=True)
class _Request[Result]:
    texts: Sequence[Text]
    character_count: int
    future: asyncio.Future[list[Result]]


class Batcher[Result]:
    """A bounded first-in, first-out queue in front of a scoring function.

    A batch is whatever arrived while the previous one was scored, so an idle server adds no delay.
    All methods must be called from one event loop.

    Args:
        score_texts: A function from texts to one result each. Calls never overlap.
        limits: The bounds on the queue and on a batch.
    """

    def __init__(
        self, score_texts: Callable[[list[Text]], Sequence[Result]], limits: ServerLimits
    ) -> None:
        self._score_texts = score_texts
        self._limits = limits
        self._queue: deque[_Request[Result]] = deque()
        self._text_count = self._character_count = 0
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="scorer")
        self._task: asyncio.Task[None] | None = None

    async def submit_texts(self, texts: Sequence[Text]) -> list[Result]:
        """Score the texts of one request.

        Args:
            texts: The texts, which are never split across batches.

        Returns:
            One result per text.

        Raises:
            QueueFullError: If the queue has no capacity for the texts.
            Exception: Whatever `score_texts` raised for these texts alone.
        """
        character_count = sum(len(part) for text in texts for part in get_parts(text))
        max_character_count = _MAX_QUEUED_BODY_COUNT * self._limits.max_body_size
        if (
            self._text_count + len(texts) > self._limits.max_queue_length
            or self._character_count + character_count > max_character_count
        ):
            raise QueueFullError
        if not texts:
            return []
        future: asyncio.Future[list[Result]] = asyncio.get_running_loop().create_future()
        self._queue.append(_Request(texts, character_count, future))
        self._text_count += len(texts)
        self._character_count += character_count
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain_queue())
        return await future

    async def _drain_queue(self) -> None:
        while self._queue:
            if batch := self._take_batch():
                await self._score_batch(batch)

    def _take_batch(self) -> list[_Request[Result]]:
        batch: list[_Request[Result]] = []
        capacity = self._limits.batch_size
        while self._queue and (not batch or len(self._queue[0].texts) <= capacity):
            request = self._queue.popleft()
            self._text_count -= len(request.texts)
            self._character_count -= request.character_count
            if not request.future.cancelled():
                batch.append(request)
                capacity -= len(request.texts)
        return batch

    async def _score_batch(self, batch: list[_Request[Result]]) -> None:
        """Resolve every future. A failing batch is bisected, so that only its cause fails."""
        texts = [text for request in batch for text in request.texts]
        loop = asyncio.get_running_loop()
        try:
            results = iter(await loop.run_in_executor(self._executor, self._score_texts, texts))
        except Exception as error:
            if len(batch) > 1:
                await self._score_batch(batch[: len(batch) // 2])
                await self._score_batch(batch[len(batch) // 2 :])
            elif not batch[0].future.cancelled():
                batch[0].future.set_exception(error)
            return
        for request in batch:
            request_results = list(islice(results, len(request.texts)))
            if not request.future.cancelled():
                request.future.set_result(request_results)
