"""Array type aliases, offset arithmetic, and a hash that is the same on every platform."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
HashArray = NDArray[np.uint64]
ImageArray = NDArray[np.uint8]
IndexedImages = Iterator[tuple[int, ImageArray]]
"""Images in any order, each with the index of its subject. A subject may have none."""
GeometryArray = NDArray[np.object_]


def hash_uint64(*columns: NDArray[Any]) -> HashArray:
    """Hash rows of integers to 64 bits, with the SplitMix64 finaliser.

    Building ids and the test split are derived from these hashes, so they must never change.

    Args:
        *columns: Arrays that broadcast to one shape. Their values are cast to int64.

    Returns:
        The hash of each row, in the broadcast shape.
    """
    state = np.zeros(np.broadcast(*columns).shape, np.uint64)
    for column in columns:
        state += column.astype(np.int64, copy=False).view(np.uint64)
        state += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state


def compute_offsets(counts: IntArray | BoolArray) -> IntArray:
    """Compute the offsets of consecutive segments.

    Args:
        counts: The length of each segment, shape (segment_count,).

    Returns:
        The start of each segment and then the total length, shape (segment_count + 1,).
    """
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def concatenate_ranges(starts: IntArray, counts: IntArray) -> IntArray:
    """Concatenate the ranges `start, ..., start + count - 1`.

    Args:
        starts: The first value of each range, shape (range_count,).
        counts: The length of each range, shape (range_count,).

    Returns:
        The values of all ranges, shape (counts.sum(),).
    """
    return np.repeat(starts - compute_offsets(counts)[:-1], counts) + np.arange(counts.sum())
