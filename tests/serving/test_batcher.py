import asyncio
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textattack_defenses.serving.batcher import Batcher, QueueFullError
from textattack_defenses.serving.config import ServerLimits


def submit_concurrently(requests, **limits):
    """Queue all requests before the first batch, and return their results and the batches."""
    batches = []

    def score_texts(texts):
        batches.append(texts)
        if "invalid" in texts:
            raise ValueError
        return [text.upper() for text in texts]

    async def submit_all():
        batcher = Batcher(score_texts, ServerLimits(**limits))
        return await asyncio.gather(*map(batcher.submit_texts, requests), return_exceptions=True)

    return asyncio.run(submit_all()), batches


@settings(max_examples=50)
@given(
    st.lists(st.lists(st.sampled_from(["a", "b", "c", "invalid"]), max_size=5), max_size=12),
    st.integers(1, 8),
)
def test_each_request_gets_own_results_and_only_invalid_ones_fail(requests, batch_size):
    results, batches = submit_concurrently(requests, batch_size=batch_size)
    for texts, result in zip(requests, results, strict=True):
        if "invalid" in texts:
            assert isinstance(result, ValueError)
        else:
            assert result == [text.upper() for text in texts]
    assert all(len(batch) <= batch_size or batch in requests for batch in batches)


def test_waiting_requests_share_batches_in_arrival_order():
    _, batches = submit_concurrently([["a"], ["b", "c"], ["d"], ["e"]], batch_size=3)
    assert batches == [["a", "b", "c"], ["d", "e"]]


def test_queue_refuses_texts_over_length_limit():
    results, _ = submit_concurrently(
        [["a", "b"], ["c", "d"], ["e"]], max_texts=2, max_queue_length=3
    )
    assert (results[0], type(results[1]), results[2]) == (["A", "B"], QueueFullError, ["E"])


def test_queue_refuses_characters_of_more_than_16_bodies():
    results, _ = submit_concurrently([["a" * 10]] * 17, max_body_size=10)
    assert list(map(type, results)) == [list] * 16 + [QueueFullError]


@pytest.mark.parametrize("cancelled_index", [0, 1])
def test_cancelled_request_does_not_block_others(cancelled_index):
    has_started, may_finish = threading.Event(), threading.Event()

    def score_texts(texts):
        has_started.set()
        may_finish.wait(60)
        return texts

    async def submit_and_cancel():
        batcher = Batcher(score_texts, ServerLimits(batch_size=1))
        tasks = [asyncio.create_task(batcher.submit_texts([text])) for text in "abc"]
        await asyncio.to_thread(has_started.wait, 60)
        tasks[cancelled_index].cancel()
        may_finish.set()
        return await asyncio.wait_for(tasks[2], 60)

    assert asyncio.run(submit_and_cancel()) == ["c"]
