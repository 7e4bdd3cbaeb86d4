"""Row-wise statistics over each building's neighbours, in which NaN marks a missing neighbour."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from urbanlens.arrays import BoolArray, FloatArray

Columns = dict[str, FloatArray]
"""Feature values by name, each of shape (row_count,)."""

_CHUNK_SIZE = 2000
_THREAD_COUNT = min(os.cpu_count() or 1, 8)


def compute_in_chunks(compute_chunk: Callable[[slice], Columns], row_count: int) -> Columns:
    """Compute columns for chunks of rows on a thread pool, and concatenate them as float32.

    The first chunk runs before the others, so that it builds the cached indexes that they share.

    Args:
        compute_chunk: Returns the columns for a slice of the rows.
        row_count: The total number of rows, which may be 0.

    Returns:
        The columns for all rows.
    """
    starts = range(0, max(row_count, 1), _CHUNK_SIZE)
    chunks = [slice(start, start + _CHUNK_SIZE) for start in starts]
    results = [compute_chunk(chunks[0])]
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        results.extend(executor.map(compute_chunk, chunks[1:]))
    return {
        name: np.concatenate([result[name] for result in results], dtype=np.float32)
        for name in results[0]
    }


def compute_dissimilarity(neighbour_shapes: FloatArray, shapes: FloatArray) -> FloatArray:
    """Compute the Euclidean distance from each shape descriptor to those of its neighbours.

    Args:
        neighbour_shapes: The neighbours' descriptors, shape (row_count, neighbour_count, 5).
        shapes: The buildings' descriptors, shape (row_count, 5).

    Returns:
        The distances, shape (row_count, neighbour_count).
    """
    difference = neighbour_shapes - shapes[:, None]
    return np.asarray(np.sqrt(np.einsum("ijk,ijk->ij", difference, difference)))


def compute_row_mean(values: FloatArray, weights: FloatArray | BoolArray | float) -> FloatArray:
    """Compute the weighted mean of each row, ignoring NaN.

    Args:
        values: An array of shape (row_count, neighbour_count).
        weights: Non-negative weights that broadcast to `values`.

    Returns:
        The means, shape (row_count,). A row with a total weight of 0 gives NaN.
    """
    weights = np.where(np.isnan(values), 0, weights)
    total = weights.sum(axis=1)
    return np.asarray(np.nansum(values * weights, axis=1) / np.where(total > 0, total, np.nan))


def compute_row_quantile(values: FloatArray, quantile: float) -> FloatArray:
    """Compute a quantile of each row without interpolation, ignoring NaN.

    Args:
        values: An array of shape (row_count, neighbour_count).
        quantile: A fraction in [0, 1).

    Returns:
        The quantiles, shape (row_count,). A row that contains only NaN gives NaN.
    """
    ranks = (quantile * (~np.isnan(values)).sum(axis=1)).astype(int)
    return np.asarray(np.sort(values, axis=1)[np.arange(len(values)), ranks])
