"""Detect geometry whose validation, repair or measurement would take quadratic time.

GEOS and the feature kernels compare every two items whose bounding boxes overlap, and a repair
creates a vertex for each self-intersection. The checks here stop counting at their limits.
"""

from collections.abc import Iterator

import numpy as np
import shapely

from urbanlens.arrays import BoolArray, FloatArray, GeometryArray, IntArray, concatenate_ranges
from urbanlens.geo.rings import extract_rings

MAX_EDGE_OVERLAPS = 100
MAX_POLYGON_OVERLAPS = 200
MAX_SELF_INTERSECTIONS = 1000
DENSE_EDGES = f"over {MAX_EDGE_OVERLAPS} edges lie on top of each other"
SELF_INTERSECTIONS = f"over {MAX_SELF_INTERSECTIONS:,} self-intersections"

_VERTICES_PER_SELF_INTERSECTION = 10  # raises the limit for outlines of over 10,000 vertices
_MAX_UNCHECKED_VERTICES = 45  # 45 edges form under MAX_SELF_INTERSECTIONS pairs
_QUERY_SIZE = 1024  # geometries per tree query, which bounds the size of its result
_FIRST_SAMPLE_SIZE = 1024
_SAMPLE_GROWTH_FACTOR = 8


def find_excess_complexity(
    polygons: GeometryArray, margin: float = 0, edges_per_box: int = 1
) -> GeometryArray:
    """Find the polygons that are too expensive to validate or repair.

    Args:
        polygons: Polygons and multipolygons, valid or not. Missing ones pass.
        margin: Distance by which the edges will be buffered, in the unit of the coordinates.
        edges_per_box: Number of consecutive edges that count as one. A value over 1 makes the
            check faster and more lenient.

    Returns:
        For each polygon `DENSE_EDGES`, `SELF_INTERSECTIONS` or None.
    """
    reasons = np.full(len(polygons), None)
    vertex_counts = shapely.get_num_coordinates(polygons)
    for index in np.flatnonzero(vertex_counts > _MAX_UNCHECKED_VERTICES):
        polygon = polygons[index]
        vertex_count = vertex_counts[index]
        may_be_dense = vertex_count > MAX_EDGE_OVERLAPS * edges_per_box
        limit = max(MAX_SELF_INTERSECTIONS, vertex_count // _VERTICES_PER_SELF_INTERSECTION)
        if may_be_dense and _has_dense_edges(polygon, margin, edges_per_box):
            reasons[index] = DENSE_EDGES
        elif not polygon.is_valid and _count_self_intersections(polygon, limit) > limit:
            reasons[index] = SELF_INTERSECTIONS
    return reasons


def find_stacked(geometries: GeometryArray, max_overlaps: int) -> BoolArray:
    """Find the geometries that are part of a stack.

    A geometry is crowded if its bounding box overlaps more than `max_overlaps` others, and stacked
    if more than `max_overlaps` of those are crowded too. So one large geometry among many small
    ones, which costs linear time, is not stacked.

    Args:
        geometries: Geometries of any type. The result does not depend on their order.
        max_overlaps: Number of other bounding boxes that one may overlap.

    Returns:
        Whether each geometry is stacked.
    """
    stacked = _find_crowded(geometries, max_overlaps)
    stacked[stacked] = _find_crowded(geometries[stacked], max_overlaps)
    return stacked


def _find_crowded(geometries: GeometryArray, max_overlaps: int) -> BoolArray:
    """Count overlaps with disjoint random samples of growing size, until a count is too high."""
    counts = np.full(len(geometries), -1)  # each geometry overlaps itself
    order = np.random.default_rng(0).permutation(len(geometries))
    start, stop = 0, _FIRST_SAMPLE_SIZE
    while start < len(geometries):
        tree = shapely.STRtree(geometries[np.sort(order[start:stop])])
        for indices in _split_queries(np.flatnonzero(counts <= max_overlaps)):
            query_indices, _ = tree.query(geometries[indices])
            counts[indices] += np.bincount(query_indices, minlength=len(indices))
        start, stop = stop, stop * _SAMPLE_GROWTH_FACTOR
    return counts > max_overlaps


def _split_queries(indices: IntArray) -> Iterator[IntArray]:
    for start in range(0, len(indices), _QUERY_SIZE):
        yield indices[start : start + _QUERY_SIZE]


def _extract_edges(polygon: shapely.Geometry) -> tuple[FloatArray, IntArray]:
    """Return the finite edges that have a length, shape (count, 2, 2), and each one's ring."""
    xy, ring_starts, _, _ = extract_rings(np.array([polygon]))
    ring_indices = np.repeat(np.arange(len(ring_starts) - 1), np.diff(ring_starts))
    edges = np.stack([xy[:-1], xy[1:]], axis=1)
    is_edge = (ring_indices[:-1] == ring_indices[1:]) & (xy[:-1] != xy[1:]).any(axis=1)
    is_edge &= np.isfinite(edges).all(axis=(1, 2))
    return edges[is_edge], ring_indices[1:][is_edge]


def _has_dense_edges(polygon: shapely.Geometry, margin: float, edges_per_box: int) -> bool:
    edges, ring_indices = _extract_edges(polygon)
    edge_counts = np.bincount(ring_indices)
    index_in_ring = concatenate_ranges(np.zeros_like(edge_counts), edge_counts)
    box_starts = np.flatnonzero(index_in_ring % edges_per_box == 0)
    lower = np.minimum.reduceat(edges.min(axis=1), box_starts) - margin
    upper = np.maximum.reduceat(edges.max(axis=1), box_starts) + margin
    diagonals = np.asarray(shapely.linestrings(np.stack([lower, upper], axis=1)))
    return bool(find_stacked(diagonals, MAX_EDGE_OVERLAPS).any())


def _count_self_intersections(polygon: shapely.Geometry, limit: int) -> int:
    """Count the pairs of edges that intersect and share no endpoint, stopping past `limit`."""
    edges, _ = _extract_edges(polygon)
    lines = np.asarray(shapely.linestrings(edges))
    tree = shapely.STRtree(lines)
    count = 0
    for indices in _split_queries(np.arange(len(edges))):
        query_indices, second = tree.query(lines[indices])
        first = indices[query_indices]
        first, second = first[first < second], second[first < second]
        is_same_point = (edges[first][:, :, None] == edges[second][:, None]).all(axis=3)
        is_nonadjacent = ~is_same_point.any(axis=(1, 2))
        count += int(
            shapely.intersects(lines[first[is_nonadjacent]], lines[second[is_nonadjacent]]).sum()
        )
        if count > limit:
            break
    return count
