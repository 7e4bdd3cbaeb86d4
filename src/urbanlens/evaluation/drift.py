"""Distances between two samples of the same columns, for drift detection."""

import numpy as np

from urbanlens.arrays import FloatArray

_RELATIVE_TOLERANCE = 0.02


def compute_ks_distances(reference: FloatArray, current: FloatArray) -> FloatArray:
    """Compute the Kolmogorov-Smirnov distance of each column, ignoring shifts under 2%.

    Without that tolerance, any change in a value that all rows share, such as a town's mean, would
    give a distance of 1. NaN sorts last, so values that become missing count as drift.

    Args:
        reference: The earlier sample, shape (row_count, column_count).
        current: The later sample, with the same columns and any number of rows.

    Returns:
        A distance from 0 to 1 for each column.
    """
    distances = []
    for first, second in zip(np.sort(reference.T), np.sort(current.T), strict=True):
        distances.append(
            max(_compute_cdf_excess(first, second), _compute_cdf_excess(second, first))
        )
    return np.array(distances)


def compute_feature_distances(reference: FloatArray, current: FloatArray) -> FloatArray:
    """Compute `compute_ks_distances`, but the relative change for columns that are constant.

    The Kolmogorov-Smirnov distance between two distinct constants is 1 however close they are.

    Args:
        reference: The earlier sample, shape (row_count, column_count), with at least one row.
        current: The later sample, with the same columns and at least one row.

    Returns:
        A distance from 0 to 1 for each column. For constants a and b it is
        |a - b| / max(|a|, |b|, 1), capped at 1.
    """
    # NaN equals nothing, so a column with a missing value is not constant.
    is_constant = (reference == reference[0]).all(axis=0) & (current == current[0]).all(axis=0)
    scale = np.maximum(np.abs([reference[0], current[0]]).max(axis=0), 1)
    relative_change = np.minimum(np.abs(current[0] - reference[0]) / scale, 1)
    return np.where(is_constant, relative_change, compute_ks_distances(reference, current))


def _compute_cdf_excess(first: FloatArray, second: FloatArray) -> float:
    """Return the maximum by which the CDF of sorted `first` exceeds that of sorted `second`."""
    first_cdf = np.searchsorted(first, first, "right") / len(first)
    thresholds = first + _RELATIVE_TOLERANCE * np.abs(first)
    second_cdf = np.searchsorted(second, thresholds, "right") / len(second)
    return float((first_cdf - second_cdf).max())
