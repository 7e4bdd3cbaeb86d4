"""Nearest-neighbour and point-in-polygon queries on `Shapes`."""

import numpy as np

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.kernels import compile_kernel, run_in_chunks
from urbanlens.features.morphology.primitives import (
    LENGTH_TOLERANCE_M,
    compute_shape_distance_squared,
    contains_point,
)
from urbanlens.features.morphology.shapes import Shapes
from urbanlens.features.morphology.spatial_index import (
    SpatialIndex,
    compute_box_distance_squared,
    query_box,
    query_expanded_box,
)


def find_nearest(footprints: Shapes, targets: Shapes) -> tuple[IntArray, FloatArray]:
    """Find the nearest line or point to each footprint.

    Args:
        footprints: The query polygons.
        targets: At least one line or point.

    Returns:
        The index of the nearest target and its distance in metres, each of shape
        (footprint_count,). The lowest index wins a tie.
    """
    nearest_indices = np.empty(len(footprints), np.int64)
    distances = np.empty(len(footprints))
    run_in_chunks(
        _find_nearest_in_chunk,
        len(footprints),
        footprints.edges,
        footprints.offsets,
        footprints.boxes,
        footprints.index.order,
        targets.edges,
        targets.offsets,
        targets.boxes,
        targets.index,
        nearest_indices,
        distances,
    )
    return nearest_indices, distances


def find_containing_polygon(points: FloatArray, polygons: Shapes) -> IntArray:
    """Find the polygon that contains each point.

    Args:
        points: Coordinates in metres, shape (point_count, 2).
        polygons: The polygons to search.

    Returns:
        The lowest index of a containing polygon, or -1 if there is none, shape (point_count,).
    """
    polygon_indices = np.full(len(points), -1)
    run_in_chunks(
        _find_containing_in_chunk,
        len(points),
        points,
        polygons.edges,
        polygons.offsets,
        polygons.index,
        polygon_indices,
    )
    return polygon_indices


@compile_kernel
def _find_nearest_in_chunk(
    start: int,
    stop: int,
    edges: FloatArray,
    offsets: IntArray,
    boxes: FloatArray,
    order: IntArray,
    target_edges: FloatArray,
    target_offsets: IntArray,
    target_boxes: FloatArray,
    target_index: SpatialIndex,
    nearest_indices: IntArray,
    distances: FloatArray,
) -> None:
    """Visit footprints in spatial order, so that each result tightly bounds the next search."""
    candidates = np.empty(len(target_boxes), np.int64)
    nearest = 0
    for shape in order[start:stop]:
        previous = nearest
        edge_start, edge_stop = target_offsets[previous], target_offsets[previous + 1]
        distance_squared = compute_shape_distance_squared(
            edges, offsets, boxes, shape, target_edges, edge_start, edge_stop, np.inf
        )
        min_distance = np.sqrt(distance_squared)
        search_radius = min_distance + LENGTH_TOLERANCE_M
        candidate_count = query_expanded_box(target_index, boxes[shape], search_radius, candidates)
        for target in candidates[:candidate_count]:
            if target == previous:
                continue
            bound_squared = (min_distance + LENGTH_TOLERANCE_M) ** 2
            if compute_box_distance_squared(boxes, shape, target_boxes, target) > bound_squared:
                continue
            edge_start, edge_stop = target_offsets[target], target_offsets[target + 1]
            distance_squared = compute_shape_distance_squared(
                edges, offsets, boxes, shape, target_edges, edge_start, edge_stop, bound_squared
            )
            distance = np.sqrt(distance_squared)
            is_nearer = distance < min_distance - LENGTH_TOLERANCE_M
            wins_tie = distance <= min_distance + LENGTH_TOLERANCE_M and target < nearest
            if is_nearer or wins_tie:
                nearest = target
                min_distance = distance
        nearest_indices[shape] = nearest
        distances[shape] = min_distance


@compile_kernel
def _find_containing_in_chunk(
    start: int,
    stop: int,
    points: FloatArray,
    edges: FloatArray,
    offsets: IntArray,
    index: SpatialIndex,
    polygon_indices: IntArray,
) -> None:
    candidates = np.empty(len(index.order), np.int64)
    for point in range(start, stop):
        x, y = points[point, 0], points[point, 1]
        candidate_count = query_box(index, x, y, x, y, candidates)
        for polygon in candidates[:candidate_count]:
            is_lowest = polygon_indices[point] < 0 or polygon < polygon_indices[point]
            if is_lowest and contains_point(edges, offsets[polygon], offsets[polygon + 1], x, y):
                polygon_indices[point] = polygon
