"""Run independent compute jobs on threads that divide the cores among them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def map_on_cores(
    function: Callable[[_Job], _Result],
    jobs: Sequence[_Job],
    core_count: int,
    set_thread_count: Callable[[int], None],
) -> list[_Result]:
    """Apply `function` to each job, on at most one worker thread per core.

    Args:
        function: A function that releases the GIL while it computes.
        jobs: The arguments of `function`. There must be at least one.
        core_count: Number of cores to use.
        set_thread_count: Called once in each worker with its share of the cores, to limit the
            native library's intra-op threads.

    Returns:
        The results, in the order of `jobs`.
    """
    worker_count = min(core_count, len(jobs))
    threads_per_worker = core_count // worker_count
    with ThreadPoolExecutor(
        worker_count, initializer=set_thread_count, initargs=(threads_per_worker,)
    ) as executor:
        return list(executor.map(function, jobs))
