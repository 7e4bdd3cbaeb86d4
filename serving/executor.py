"""Run blocking work off the event loop, with a bounded queue and load shedding."""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from urbanlens.errors import OverloadedError
from urbanlens.serving.schemas import MAX_LIVE_IDS

_Result = TypeVar("_Result")


class _Batch(NamedTuple):
    rows: list[Any]
    task: asyncio.Task[None]


class BoundedExecutor:
    """A single worker thread that rejects requests once its queue is full.

    Each class of work has a separate executor, so that slow requests cannot delay fast ones.

    Args:
        capacity: The maximum total cost of the queued and running requests.
        max_batch_rows: The maximum number of rows that `run_batched` merges into one call.
    """

    def __init__(self, capacity: int, max_batch_rows: int = MAX_LIVE_IDS) -> None:
        self._free_capacity = capacity
        self._max_batch_rows = max_batch_rows
        self._pool = ThreadPoolExecutor(max_workers=1)
        self._batch_lock = asyncio.Lock()
        self._open_batches: dict[Hashable, _Batch] = {}

    @contextmanager
    def reserve(self, cost: int = 1) -> Iterator[None]:
        """Reserve capacity for the duration of the context.

        Args:
            cost: The units of capacity to reserve.

        Raises:
            OverloadedError: If less than `cost` is free.
        """
        if cost > self._free_capacity:
            raise OverloadedError("Too many such requests are waiting. Try again in a moment.")
        self._free_capacity -= cost
        try:
            yield
        finally:
            self._free_capacity += cost

    async def run(self, function: Callable[[], _Result]) -> _Result:
        """Call a function on the worker thread.

        Args:
            function: The blocking work.

        Returns:
            The function's result.

        Raises:
            OverloadedError: If the queue is full.
        """
        with self.reserve():
            return await asyncio.wrap_future(self._pool.submit(function))

    async def run_batched(
        self, batch_key: Hashable, rows: list[Any], function: Callable[[list[Any]], None]
    ) -> None:
        """Process rows on the worker thread, merged with those of other waiting requests.

        A request is never split: if it does not fit in the open batch, it starts a new one.

        Args:
            batch_key: Only requests with equal keys are merged.
            rows: The request's rows.
            function: Updates a batch's rows in place. A batch calls that of its first request.

        Raises:
            OverloadedError: If the queue is full.
        """
        with self.reserve():
            batch = self._open_batches.get(batch_key)
            if batch is None or len(batch.rows) + len(rows) > self._max_batch_rows:
                batch_rows: list[Any] = []
                task = asyncio.create_task(self._run_batch(batch_key, batch_rows, function))
                batch = _Batch(batch_rows, task)
                self._open_batches[batch_key] = batch
            batch.rows.extend(rows)
            # Cancelling one request must not cancel the others in its batch.
            await asyncio.shield(batch.task)

    async def _run_batch(
        self, batch_key: Hashable, rows: list[Any], function: Callable[[list[Any]], None]
    ) -> None:
        # The lock is FIFO, so the batches of a key run in the order of their creation.
        async with self._batch_lock:
            if self._open_batches[batch_key].rows is rows:
                del self._open_batches[batch_key]
            await asyncio.wrap_future(self._pool.submit(function, rows))
