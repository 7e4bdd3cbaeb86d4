"""Detection of touching footprints, and of the length of outline that they share."""

from typing import NamedTuple

import numpy as np

from urbanlens.arrays import BoolArray, FloatArray, IntArray
from urbanlens.features.morphology.kernels import compile_kernel, run_in_chunks
from urbanlens.features.morphology.primitives import (
    LENGTH_TOLERANCE_M,
    compute_cross_product,
    compute_edge_box_distance_squared,
    compute_edge_length,
    compute_shape_distance_squared,
    contains_point,
    find_intersection,
)
from urbanlens.features.morphology.shapes import Shapes
from urbanlens.features.morphology.spatial_index import SpatialIndex, query_expanded_box

TOUCH_TOLERANCE_M = 0.1  # Digitising gaps would otherwise split terraces.
_MAX_GAP_M = TOUCH_TOLERANCE_M + LENGTH_TOLERANCE_M
_MAX_PARALLEL_SINE = float(np.sin(np.radians(10)))

# Intervals of one edge as fractions in [0, 1], sorted by their lower bound.
_Intervals = list[tuple[float, float]]


class SharedWalls(NamedTuple):
    """The contacts between footprints.

    Attributes:
        pairs: Indices of touching footprints, shape (pair_count, 2). Both orders are included.
        shared_length: Metres of each footprint's outline that are along or inside another.
        has_twin: Whether a neighbour has the same edge in reverse, shape (edge_count,).
        is_exact: Whether all the shared length of each footprint is on edges with a twin.
    """

    pairs: IntArray
    shared_length: FloatArray
    has_twin: BoolArray
    is_exact: BoolArray


def find_shared_walls(footprints: Shapes) -> SharedWalls:
    """Find the footprints within `TOUCH_TOLERANCE_M` of each other, and measure their contact."""
    shared_length = np.zeros(len(footprints))
    has_twin = np.zeros(len(footprints.edges), bool)
    is_exact = np.ones(len(footprints), bool)
    chunk_pairs = run_in_chunks(
        _measure_chunk,
        len(footprints),
        footprints.edges,
        footprints.offsets,
        footprints.boxes,
        footprints.index,
        shared_length,
        has_twin,
        is_exact,
    )
    pairs = np.concatenate(chunk_pairs).reshape(-1, 2)
    return SharedWalls(pairs, shared_length, has_twin, is_exact)


@compile_kernel
def _measure_chunk(
    start: int,
    stop: int,
    edges: FloatArray,
    offsets: IntArray,
    boxes: FloatArray,
    index: SpatialIndex,
    shared_length: FloatArray,
    has_twin: BoolArray,
    is_exact: BoolArray,
) -> IntArray:
    """Fill the last three arrays for a chunk of footprints, and return its flattened pairs.

    An edge with a twin is shared entirely. Any other edge is shared over the union of the intervals
    that are parallel and close to a neighbour's edge, or inside a neighbour.
    """
    buffer = np.empty(len(boxes), np.int64)
    # The comprehensions create empty lists whose element types Numba can infer.
    pairs = [0 for _ in range(0)]
    intervals = [(0.0, 0.0) for _ in range(0)]
    crossings = [0.0 for _ in range(0)]
    for shape in index.order[start:stop]:
        neighbour_count = _find_neighbours(edges, offsets, boxes, index, shape, buffer)
        neighbours = buffer[:neighbour_count]
        for neighbour in neighbours:
            pairs.append(shape)
            pairs.append(neighbour)
        for edge in range(offsets[shape], offsets[shape + 1]):
            has_twin[edge] = _has_twin_edge(edges, offsets, boxes, edge, neighbours)
            if has_twin[edge]:
                shared_length[shape] += compute_edge_length(edges, edge)
                continue
            intervals.clear()
            for neighbour in neighbours:
                gap_squared = compute_edge_box_distance_squared(edges, edge, boxes, neighbour)
                if gap_squared <= _MAX_GAP_M**2:
                    edge_start, edge_stop = offsets[neighbour], offsets[neighbour + 1]
                    _add_parallel_intervals(edges, edge, edge_start, edge_stop, intervals)
                    _add_interior_intervals(
                        edges, edge, edge_start, edge_stop, crossings, intervals
                    )
            length = _compute_union_length(intervals) * compute_edge_length(edges, edge)
            shared_length[shape] += length
            is_exact[shape] &= length < LENGTH_TOLERANCE_M
    return np.array(pairs, np.int64)


@compile_kernel
def _find_neighbours(
    edges: FloatArray,
    offsets: IntArray,
    boxes: FloatArray,
    index: SpatialIndex,
    shape: int,
    buffer: IntArray,
) -> int:
    """Write the footprints that touch `shape` to `buffer`, and return their number."""
    candidate_count = query_expanded_box(index, boxes[shape], _MAX_GAP_M, buffer)
    neighbour_count = 0
    for candidate in buffer[:candidate_count]:
        if candidate != shape and _are_touching(edges, offsets, boxes, shape, candidate):
            buffer[neighbour_count] = candidate
            neighbour_count += 1
    return neighbour_count


@compile_kernel
def _are_touching(
    edges: FloatArray, offsets: IntArray, boxes: FloatArray, shape: int, other: int
) -> bool:
    max_gap_squared = _MAX_GAP_M**2
    gap_squared = compute_shape_distance_squared(
        edges, offsets, boxes, shape, edges, offsets[other], offsets[other + 1], max_gap_squared
    )
    if gap_squared <= max_gap_squared:
        return True
    # The outlines are disjoint, but `other` may still contain `shape`.
    gap_squared = compute_shape_distance_squared(
        edges, offsets, boxes, other, edges, offsets[shape], offsets[shape + 1], 0.0
    )
    return gap_squared == 0


@compile_kernel
def _has_twin_edge(
    edges: FloatArray, offsets: IntArray, boxes: FloatArray, edge: int, neighbours: IntArray
) -> bool:
    for neighbour in neighbours:
        if compute_edge_box_distance_squared(edges, edge, boxes, neighbour) == 0:
            for other in range(offsets[neighbour], offsets[neighbour + 1]):
                if (
                    edges[other, 0] == edges[edge, 2]
                    and edges[other, 1] == edges[edge, 3]
                    and edges[other, 2] == edges[edge, 0]
                    and edges[other, 3] == edges[edge, 1]
                ):
                    return True
    return False


@compile_kernel
def _add_parallel_intervals(
    edges: FloatArray, edge: int, start: int, stop: int, intervals: _Intervals
) -> None:
    """Add the intervals of `edge` that are close to a nearly parallel edge in `edges[start:stop]`.

    The gap is measured perpendicular to `edge`, so the tolerance does not lengthen a party wall.
    """
    length = compute_edge_length(edges, edge)
    for other in range(start, stop):
        tail_gap = compute_cross_product(edges, edge, edges[other, 0], edges[other, 1]) / length
        head_gap = compute_cross_product(edges, edge, edges[other, 2], edges[other, 3]) / length
        if min(tail_gap, head_gap) > _MAX_GAP_M or max(tail_gap, head_gap) < -_MAX_GAP_M:
            continue
        if abs(head_gap - tail_gap) > _MAX_PARALLEL_SINE * compute_edge_length(edges, other):
            continue
        # Clip `other` to the band within `_MAX_GAP_M` of the line through `edge`.
        clip_low, clip_high = 0.0, 1.0
        if tail_gap != head_gap:
            right_crossing = (-_MAX_GAP_M - tail_gap) / (head_gap - tail_gap)
            left_crossing = (_MAX_GAP_M - tail_gap) / (head_gap - tail_gap)
            clip_low = max(min(right_crossing, left_crossing), 0.0)
            clip_high = min(max(right_crossing, left_crossing), 1.0)
        tail = _project_point(edges, edge, edges[other, 0], edges[other, 1])
        head = _project_point(edges, edge, edges[other, 2], edges[other, 3])
        clipped_tail = tail + clip_low * (head - tail)
        clipped_head = tail + clip_high * (head - tail)
        low = max(min(clipped_tail, clipped_head), 0.0)
        high = min(max(clipped_tail, clipped_head), 1.0)
        _insert_interval(intervals, low, high)


@compile_kernel
def _add_interior_intervals(
    edges: FloatArray,
    edge: int,
    start: int,
    stop: int,
    crossings: list[float],
    intervals: _Intervals,
) -> None:
    """Add the intervals of `edge` that are inside the polygon `edges[start:stop]`.

    The edge is split where it crosses the outline, and the midpoint of each part is tested.
    `crossings` is a reusable buffer.
    """
    length = compute_edge_length(edges, edge)
    crossings.clear()
    for other in range(start, stop):
        x, y = edges[other, 0], edges[other, 1]
        # Rounding can hide the intersection at a vertex that lies on the edge.
        if abs(compute_cross_product(edges, edge, x, y)) <= LENGTH_TOLERANCE_M * length:
            crossing = _project_point(edges, edge, x, y)
        else:
            crossing = find_intersection(edges, edge, edges, other)
        if 0 < crossing < 1:
            crossings.append(crossing)

    dx, dy = edges[edge, 2] - edges[edge, 0], edges[edge, 3] - edges[edge, 1]
    low = 0.0
    while low < 1:
        high = 1.0
        for crossing in crossings:
            if low < crossing < high:
                high = crossing
        midpoint = (low + high) / 2
        x, y = edges[edge, 0] + midpoint * dx, edges[edge, 1] + midpoint * dy
        if contains_point(edges, start, stop, x, y):
            _insert_interval(intervals, low, high)
        low = high


@compile_kernel
def _project_point(edges: FloatArray, edge: int, x: float, y: float) -> float:
    """Project a point onto the line through an edge: 0 is the edge's start and 1 is its end."""
    dx, dy = edges[edge, 2] - edges[edge, 0], edges[edge, 3] - edges[edge, 1]
    return float(((x - edges[edge, 0]) * dx + (y - edges[edge, 1]) * dy) / (dx * dx + dy * dy))


@compile_kernel
def _insert_interval(intervals: _Intervals, low: float, high: float) -> None:
    """Insert an interval in sorted order, unless it is empty."""
    if low < high:
        index = len(intervals)
        while index > 0 and intervals[index - 1][0] > low:
            index -= 1
        intervals.insert(index, (low, high))


@compile_kernel
def _compute_union_length(intervals: _Intervals) -> float:
    length = 0.0
    max_high = 0.0
    for low, high in intervals:
        length += max(high - max(low, max_high), 0.0)
        max_high = max(max_high, high)
    return length
