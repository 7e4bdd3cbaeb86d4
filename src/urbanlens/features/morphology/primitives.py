"""Geometric predicates and distances on the edge arrays of `Shapes`, for use in other kernels.

An `edges` argument has shape (edge_count, 4), and all coordinates are in metres. Functions take an
array and a row index, because creating a view of the row is slow in an inner loop.
"""

import numpy as np

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.kernels import compile_kernel

# Lengths that differ by less than this are treated as equal, to absorb rounding errors.
LENGTH_TOLERANCE_M = 1e-6


@compile_kernel
def contains_point(edges: FloatArray, start: int, stop: int, x: float, y: float) -> bool:
    """Test whether a polygon contains a point.

    Args:
        edges: The edge array.
        start: First edge of the polygon.
        stop: Exclusive last edge of the polygon.
        x: The point's x coordinate.
        y: The point's y coordinate.

    Returns:
        Whether the winding number of the polygon around the point is non-zero.
    """
    winding_number = 0
    for edge in range(start, stop):
        if (edges[edge, 1] <= y) != (edges[edge, 3] <= y):
            is_upward = edges[edge, 1] <= y
            if (compute_cross_product(edges, edge, x, y) > 0) == is_upward:
                winding_number += 1 if is_upward else -1
    return winding_number != 0


@compile_kernel
def compute_cross_product(edges: FloatArray, edge: int, x: float, y: float) -> float:
    """Compute the cross product of an edge with the vector from its start to a point.

    Args:
        edges: The edge array.
        edge: Index of the edge.
        x: The point's x coordinate.
        y: The point's y coordinate.

    Returns:
        The signed distance of the point to the left of the edge's line, times the edge's length.
    """
    dx, dy = edges[edge, 2] - edges[edge, 0], edges[edge, 3] - edges[edge, 1]
    return float(dx * (y - edges[edge, 1]) - dy * (x - edges[edge, 0]))


@compile_kernel
def compute_edge_length(edges: FloatArray, edge: int) -> float:
    """Compute the length of an edge.

    Args:
        edges: The edge array.
        edge: Index of the edge.

    Returns:
        The length in metres.
    """
    dx, dy = edges[edge, 2] - edges[edge, 0], edges[edge, 3] - edges[edge, 1]
    return float(np.sqrt(dx**2 + dy**2))


@compile_kernel
def _compute_point_distance_squared(edges: FloatArray, edge: int, x: float, y: float) -> float:
    """Compute the squared distance from a point to an edge, which may have zero length."""
    dx, dy = edges[edge, 2] - edges[edge, 0], edges[edge, 3] - edges[edge, 1]
    px, py = x - edges[edge, 0], y - edges[edge, 1]
    fraction = min(max((px * dx + py * dy) / (dx * dx + dy * dy + 1e-300), 0.0), 1.0)
    return float((px - fraction * dx) ** 2 + (py - fraction * dy) ** 2)


@compile_kernel
def find_intersection(edges: FloatArray, edge: int, other_edges: FloatArray, other: int) -> float:
    """Find the intersection of two edges.

    Args:
        edges: The array of the first edge.
        edge: Index of the first edge.
        other_edges: The array of the second edge.
        other: Index of the second edge.

    Returns:
        The fraction of the first edge, in [0, 1], at which they intersect. It is infinity if they
        are disjoint or parallel.
    """
    tail_side = compute_cross_product(other_edges, other, edges[edge, 0], edges[edge, 1])
    head_side = compute_cross_product(other_edges, other, edges[edge, 2], edges[edge, 3])
    if tail_side * head_side > 0 or tail_side == head_side:
        return np.inf
    x0, y0 = other_edges[other, 0], other_edges[other, 1]
    x1, y1 = other_edges[other, 2], other_edges[other, 3]
    if compute_cross_product(edges, edge, x0, y0) * compute_cross_product(edges, edge, x1, y1) > 0:
        return np.inf
    return tail_side / (tail_side - head_side)


@compile_kernel
def compute_edge_box_distance_squared(
    edges: FloatArray, edge: int, boxes: FloatArray, row: int
) -> float:
    """Compute a lower bound on the squared distance from an edge to a box.

    Args:
        edges: The edge array.
        edge: Index of the edge.
        boxes: Bounding boxes, shape (box_count, 4).
        row: Index of the box.

    Returns:
        The squared distance between the box and the bounding box of the edge.
    """
    x0, y0, x1, y1 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
    dx = max(min(x0, x1) - boxes[row, 2], boxes[row, 0] - max(x0, x1), 0.0)
    dy = max(min(y0, y1) - boxes[row, 3], boxes[row, 1] - max(y0, y1), 0.0)
    return float(dx * dx + dy * dy)


@compile_kernel
def compute_shape_distance_squared(
    edges: FloatArray,
    offsets: IntArray,
    boxes: FloatArray,
    shape: int,
    other_edges: FloatArray,
    other_start: int,
    other_stop: int,
    max_distance_squared: float,
) -> float:
    """Compute the squared distance from a polygon, including its interior, to a range of edges.

    Args:
        edges: `Shapes.edges` of the polygons.
        offsets: `Shapes.offsets` of the polygons.
        boxes: `Shapes.boxes` of the polygons.
        shape: Index of the polygon.
        other_edges: The array that contains the range.
        other_start: First edge of the range.
        other_stop: Exclusive last edge of the range.
        max_distance_squared: The largest result that must be exact.

    Returns:
        The squared distance if it is at most `max_distance_squared`, and otherwise an arbitrary
        value above `max_distance_squared`.
    """
    start, stop = offsets[shape], offsets[shape + 1]
    minimum = np.inf
    for other in range(other_start, other_stop):
        lower_bound = compute_edge_box_distance_squared(other_edges, other, boxes, shape)
        if lower_bound > min(minimum, max_distance_squared):
            continue
        x0, y0 = other_edges[other, 0], other_edges[other, 1]
        x1, y1 = other_edges[other, 2], other_edges[other, 3]
        if lower_bound == 0 and contains_point(edges, start, stop, x0, y0):
            return 0.0
        for edge in range(start, stop):
            if lower_bound == 0 and find_intersection(edges, edge, other_edges, other) <= 1:
                return 0.0
            minimum = min(
                minimum,
                _compute_point_distance_squared(other_edges, other, edges[edge, 0], edges[edge, 1]),
                _compute_point_distance_squared(edges, edge, x0, y0),
                _compute_point_distance_squared(edges, edge, x1, y1),
            )
    return minimum
