"""A thread pool that produces results ahead of their consumer."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

WORKER_COUNT = min(os.cpu_count() or 1, 16)

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def prefetch(
    function: Callable[[_Job], _Result],
    jobs: Iterable[_Job],
    worker_count: int = WORKER_COUNT,
    initializer: Callable[[], None] | None = None,
) -> Iterator[_Result]:
    """Map `function` over `jobs` on threads, in order, ahead of the consumer.

    Pillow, GDAL and torch release the GIL. Unlike processes, threads need no shared memory, of
    which a pod has only 64 MB by default.

    Args:
        function: Computes the result of one job.
        jobs: The inputs, which are consumed at most `worker_count` + 1 ahead of the results.
        worker_count: The number of threads.
        initializer: Runs once in each thread when it starts.

    Yields:
        The result of each job.
    """
    with ThreadPoolExecutor(worker_count, initializer=initializer) as pool:
        pending: deque[Future[_Result]] = deque()
        for job in jobs:
            pending.append(pool.submit(function, job))
            if len(pending) > worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def split_chunks(items: Iterable[_Job], chunk_size: int) -> Iterator[list[_Job]]:
    """Split an iterable into consecutive chunks, lazily.

    Args:
        items: The items to split.
        chunk_size: The number of items in a chunk.

    Yields:
        Lists of `chunk_size` items. The last may be shorter.
    """
    iterator = iter(items)
    while chunk := list(islice(iterator, chunk_size)):
        yield chunk
