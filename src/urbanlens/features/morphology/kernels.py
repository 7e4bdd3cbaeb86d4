"""Compilation of Numba kernels, and their parallel execution.

Kernels release the GIL and run on Python threads, so they overlap with GEOS calls and are safe to
call from a server. `NUMBA_NUM_THREADS` limits the number of threads.
"""

import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")

# Independent of the core count, so that sums over chunks are identical on every machine.
_MAX_CHUNK_COUNT = 32

# Numba invalidates a cached kernel when its source file changes, but not when the file of a callee
# does. This checksum is part of every kernel's name, so any edit in the package recompiles all.
_SOURCE_PATHS = sorted(Path(__file__).parent.glob("*.py"))
_SOURCE_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCE_PATHS))


def compile_kernel(function: _Function, **options: Any) -> _Function:
    """Compile a function on its first call, and cache the machine code on disk.

    Args:
        function: A function that Numba can compile in nopython mode.
        **options: Additional options for `numba.njit`.

    Returns:
        The kernel. As in NumPy, division by zero gives NaN or infinity and does not raise.
    """
    function.__qualname__ += f"_{_SOURCE_CHECKSUM:08x}"
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    return cast(_Function, compiled)


def compile_vector_kernel(function: _Function) -> _Function:
    """Compile a kernel that is always inlined and may use fused multiply-add instructions.

    Args:
        function: A function that compares no result with exactly zero, because fused
            instructions round differently.

    Returns:
        The kernel.
    """
    return compile_kernel(function, fastmath={"contract"}, forceinline=True)


def run_in_chunks(
    function: Callable[..., _Result], item_count: int, *arguments: object
) -> list[_Result]:
    """Split `range(item_count)` into consecutive chunks, and process them on a thread pool.

    Args:
        function: Called as `function(start, stop, *arguments)` for each chunk. It is called once,
            with an empty range, if `item_count` is 0.
        item_count: Number of items.
        *arguments: Passed to every call.

    Returns:
        The result of each call, in chunk order.
    """
    chunk_count = min(_MAX_CHUNK_COUNT, max(item_count, 1))
    offsets = np.linspace(0, item_count, chunk_count + 1).astype(int).tolist()
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]
        return list(pool.map(lambda chunk: function(*chunk, *arguments), pairwise(offsets)))
