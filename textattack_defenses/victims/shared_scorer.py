"""Batches across examples: many searches run as coroutines, and one scorer serves them all.

TextAttack's searches call a model synchronously, so each runs in a greenlet, which is suspended
inside that call. Only one runs at a time, in a fixed order.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass

from greenlet import getcurrent, greenlet

from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.context import get_context
from textattack_defenses.victims.outputs import Scores


@dataclass(frozen=True)
class _Request:
    coroutine: greenlet
    compute: Callable[[list[Text]], Scores]
    texts: list[Text]


class _Coroutine(greenlet):
    scorer: SharedScorer


class SharedScorer:
    """Runs functions until each waits for scores, and then scores all their texts together."""

    def __init__(self) -> None:
        self._ready: deque[tuple[greenlet, Scores | None]] = deque()
        self._requests: dict[Hashable, list[_Request]] = defaultdict(list)

    def submit_call(self, function: Callable[[], object]) -> Future[object]:
        """Add a function, which runs during `run_until_result`.

        Args:
            function: The function. Its exception propagates from `run_until_result`.

        Returns:
            Its future result.
        """
        future: Future[object] = Future()
        coroutine = _Coroutine(lambda _: future.set_result(function()))
        coroutine.scorer, coroutine.gr_context = self, copy_context()
        self._ready.append((coroutine, None))
        return future

    def run_until_result(self) -> None:
        """Resume the functions in turn, until one of them returns."""
        while self._ready or self._requests:
            if not self._ready:
                self._serve_requests()
            coroutine, logits = self._ready.popleft()
            coroutine.switch(logits)
            if coroutine.dead:
                return

    def _serve_requests(self) -> None:
        while self._requests:
            requests = self._requests[key := next(iter(self._requests))]
            self._ready += zip(
                (request.coroutine for request in requests), _score_requests(requests), strict=True
            )
            del self._requests[key]

    def close(self) -> None:
        """Unwind every unfinished function."""
        waiting = [request.coroutine for group in self._requests.values() for request in group]
        for coroutine in waiting + [coroutine for coroutine, _ in self._ready]:
            coroutine.throw()
        self._ready.clear()
        self._requests.clear()


def _score_requests(requests: list[_Request]) -> list[Scores | None]:
    """Score the union of the texts. After a failure, each caller has to score its own."""
    texts = list(dict.fromkeys(text for request in requests for text in request.texts))
    row_by_text = {text: row for row, text in enumerate(texts)}
    with suppress(Exception):
        logits = requests[0].compute(texts)
        return [logits[[row_by_text[text] for text in request.texts]] for request in requests]
    return [None] * len(requests)


def score_in_shared_batch(
    key: Hashable, compute: Callable[[list[Text]], Scores], texts: list[Text]
) -> Scores:
    """Score texts, together with those of other functions if a `SharedScorer` runs the caller.

    Args:
        key: A value that is equal for interchangeable `compute` functions.
        compute: A function from texts to logits that depend on neither batch nor context.
        texts: The texts.

    Returns:
        One row per text.
    """
    if isinstance(coroutine := getcurrent(), _Coroutine) and coroutine.parent is not None:
        coroutine.scorer._requests[key].append(_Request(coroutine, compute, texts))
        with get_context().release_generators():
            logits = coroutine.parent.switch()
        if logits is not None:
            return logits
    return compute(texts)
