"""Device selection, mixed precision, threading and compilation for torch."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from urbanlens.config import Device
from urbanlens.errors import InputError
from urbanlens.modeling.thread_pool import map_on_cores
from urbanlens.parallel import WORKER_COUNT, prefetch

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def select_device(device: Device) -> torch.device:
    """Resolve a model's `device` setting. "auto" selects the GPU if there is one.

    Raises:
        InputError: If `device` is "cuda" and there is no GPU.
    """
    if device != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if device == "cuda":
        raise InputError('A model has device = "cuda", but torch finds no GPU. Use "auto".')
    return torch.device("cpu")


def create_autocast(device: torch.device) -> torch.autocast:
    """Create a context that computes in bfloat16 if `device` supports it natively.

    Emulated bfloat16 is slower than float32, so the context is disabled on other hardware.
    """
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor to a GPU through pinned memory, without blocking the host.

    Args:
        tensor: The tensor to copy.
        device: The destination.

    Returns:
        The copy, or `tensor` itself if it is already on a GPU or `device` is the CPU.
    """
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor


def record_event() -> torch.cuda.Event:
    """Record an event on the current CUDA stream. Synchronising on it does not busy-wait."""
    event = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
    event.record()
    return event


def parallel_map(function: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> list[_Result]:
    """Run torch jobs concurrently, dividing torch's intra-op threads among them.

    One job per core is 1.5 times as fast as all cores on each job in turn.

    Args:
        function: A thread-safe function that calls torch.
        jobs: The arguments of `function`.

    Returns:
        The results, in the order of `jobs`.
    """
    with _preserve_thread_count() as core_count:
        return map_on_cores(function, jobs, core_count, _set_thread_count)


def prefetch_tensors(
    function: Callable[[_Job], _Result], jobs: Iterable[_Job], worker_count: int = WORKER_COUNT
) -> Iterator[_Result]:
    """Compute results ahead of their consumer, with one intra-op thread per worker.

    Args:
        function: A thread-safe function that calls torch.
        jobs: The arguments of `function`.
        worker_count: Number of worker threads.

    Yields:
        The results, in the order of `jobs`.
    """
    with _preserve_thread_count():
        yield from prefetch(function, jobs, worker_count, partial(_set_thread_count, 1))


class LazyCompiledFunction:
    """A function that runs eagerly until it has been called often enough to repay compilation.

    Args:
        function: The function to compile. Every call must pass a batch of the same shape.
        eager_call_count: Number of calls before compilation.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], eager_call_count: int) -> None:
        self._function = function
        self._remaining_eager_calls = eager_call_count

    def __call__(self, batch: Tensor) -> Tensor:
        """Apply the function to `batch`. If compilation fails, it continues to run eagerly."""
        if self._remaining_eager_calls == 0:
            self._compile(batch)
        self._remaining_eager_calls -= 1
        return self._function(batch)

    def _compile(self, batch: Tensor) -> None:
        try:
            compiled = torch.compile(self._function, dynamic=False, fullgraph=True)
            compiled(batch)
        except RuntimeError as error:  # For example, there is no C compiler.
            logging.getLogger(__name__).warning("The backbone is not compiled: %s", error)
        else:
            self._function = compiled


@contextmanager
def _preserve_thread_count() -> Iterator[int]:
    """Restore the thread count, because a worker's `set_num_threads` also sets the default."""
    thread_count = torch.get_num_threads()
    try:
        yield thread_count
    finally:
        torch.set_num_threads(thread_count)


def _set_thread_count(thread_count: int) -> None:
    torch.get_num_threads()  # A thread's first query resets its count to the process's default.
    torch.set_num_threads(thread_count)
