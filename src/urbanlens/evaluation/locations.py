"""Distances between rows, within a region and across regions that use different projections."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urbanlens.arrays import BoolArray, FloatArray, IntArray

_EARTH_RADIUS_M = 6_371_000


def compute_points(rows: pd.DataFrame) -> FloatArray:
    """Convert `longitude` and `latitude` to geocentric metres, shape (row_count, 3)."""
    longitude, latitude = np.radians(rows[["longitude", "latitude"]].to_numpy(float)).T
    x = np.cos(latitude) * np.cos(longitude)
    y = np.cos(latitude) * np.sin(longitude)
    z = np.sin(latitude)
    return np.asarray(_EARTH_RADIUS_M * np.column_stack([x, y, z]))


def measure_label_distances(rows: pd.DataFrame, labelled: pd.DataFrame) -> FloatArray:
    """Measure the distance from each row to the nearest labelled row of its region.

    Args:
        rows: The query rows, with `region`, `longitude` and `latitude`.
        labelled: The labelled rows, with the same columns.

    Returns:
        The distances in metres, shape (row_count,). They are infinite in a region without labels.
    """
    distances = np.full(len(rows), np.inf)
    labelled_indices = labelled.groupby("region").indices
    for region, indices in rows.groupby("region").indices.items():
        if region in labelled_indices:
            tree = _build_tree(compute_points(labelled.iloc[labelled_indices[region]]))
            distances[indices] = tree.query(compute_points(rows.iloc[indices]))[0]
    return distances


def find_canonical_rows(rows: pd.DataFrame) -> IntArray:
    """Map each row that overlaps an earlier region to the nearest row of that region.

    A row overlaps if it is within its `overlap_radius_m` of a row of a region whose name sorts
    earlier. Any other row maps to itself.

    Args:
        rows: Rows with `region`, `longitude`, `latitude` and `overlap_radius_m`.

    Returns:
        Row indices, shape (row_count,). A split that is indexed with them puts all copies of a
        building or zone on one side.
    """
    canonical = np.arange(len(rows))
    points = compute_points(rows)
    regions = list(rows.groupby("region").indices.values())
    minima = np.array([points[indices].min(axis=0) for indices in regions])
    maxima = np.array([points[indices].max(axis=0) for indices in regions])
    for region_index, indices in enumerate(regions):
        radius_m = rows["overlap_radius_m"].iat[indices[0]]
        # The gaps between this region's bounding box and those of the earlier regions.
        gaps_m = np.maximum(
            minima[:region_index] - maxima[region_index],
            minima[region_index] - maxima[:region_index],
        )
        adjacent = [regions[index] for index in np.flatnonzero(gaps_m.max(axis=1) <= radius_m)]
        if adjacent:
            earlier = np.concatenate(adjacent)
            distances, nearest = _build_tree(points[earlier]).query(points[indices])
            overlaps = distances <= radius_m
            canonical[indices[overlaps]] = canonical[earlier[nearest[overlaps]]]
    return canonical


def find_overlapping_rows(rows: pd.DataFrame, points: FloatArray) -> BoolArray:
    """Find the rows that are within their `overlap_radius_m` of any of the points.

    Args:
        rows: Rows with `longitude`, `latitude` and `overlap_radius_m`.
        points: Geocentric coordinates from `compute_points`, shape (point_count, 3).

    Returns:
        A mask of shape (row_count,).
    """
    distances, _ = _build_tree(points).query(compute_points(rows))
    return np.asarray(distances <= rows["overlap_radius_m"].to_numpy())


def _build_tree(points: FloatArray) -> KDTree:
    return KDTree(points, balanced_tree=False)
