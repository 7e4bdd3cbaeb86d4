import asyncio

import pytest

from urbanlens.serving.executor import BoundedExecutor


@pytest.mark.parametrize(
    ("requests", "expected_batches"),
    [
        ([[1, 2], [3], [4, 5], [6, 7]], [[1, 2, 3], [4, 5], [6, 7]]),
        ([[1], [2, 3, 4, 5], [6]], [[1], [2, 3, 4, 5], [6]]),
    ],
    ids=["requests within the limit", "one request over the limit"],
)
def test_run_batched_rows_over_the_limit_start_a_new_batch(requests, expected_batches):
    executor = BoundedExecutor(capacity=8, max_batch_rows=3)
    batches = []

    async def submit_requests():
        await asyncio.gather(
            *(executor.run_batched("a", rows, batches.append) for rows in requests)
        )

    asyncio.run(submit_requests())
    assert batches == expected_batches
