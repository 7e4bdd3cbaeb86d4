"""Convex hulls, with their minimum-area rectangles and minimum enclosing circles."""

from typing import NamedTuple

import numpy as np

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.kernels import compile_kernel, run_in_chunks
from urbanlens.features.morphology.shapes import Shapes

_RELATIVE_TOLERANCE = 1e-7
_HASH_MULTIPLIER = 2654435761  # Knuth's multiplicative hash

_Circle = tuple[float, float, float]  # x, y, squared radius


class Hulls(NamedTuple):
    """Convex hull measurements, each of shape (shape_count,).

    Attributes:
        area: Area of the hull in square metres.
        longest_axis: Diameter of the minimum enclosing circle in metres.
        elongation: Short side divided by long side of the minimum-area rectangle.
        orientation: Deviation of that rectangle from the coordinate axes, from 0 to 45 degrees.
    """

    area: FloatArray
    longest_axis: FloatArray
    elongation: FloatArray
    orientation: FloatArray


def measure_hulls(shapes: Shapes) -> Hulls:
    """Measure the convex hull of each shape."""
    hulls = Hulls(*np.empty((4, len(shapes))))
    run_in_chunks(_measure_chunk, len(shapes), shapes.edges, shapes.offsets, *hulls)
    return hulls


@compile_kernel
def _measure_chunk(
    start: int,
    stop: int,
    edges: FloatArray,
    offsets: IntArray,
    areas: FloatArray,
    diameters: FloatArray,
    elongations: FloatArray,
    orientations: FloatArray,
) -> None:
    for shape in range(start, stop):
        x, y = _compute_convex_hull(edges[offsets[shape] : offsets[shape + 1]])
        area = 0.0
        for i in range(len(x)):
            area += (x[i - 1] * y[i] - x[i] * y[i - 1]) / 2
        areas[shape] = area
        elongations[shape], orientations[shape] = _measure_minimum_rectangle(x, y)
        _shuffle_points(x, y)
        diameters[shape] = _compute_enclosing_diameter(x, y)


@compile_kernel
def _compute_convex_hull(edges: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Run Andrew's monotone chain. The hull is anticlockwise and relative to the first vertex."""
    points = [(edge[0] - edges[0, 0], edge[1] - edges[0, 1]) for edge in edges]
    _sort_points(points)
    x, y = np.empty(2 * len(points)), np.empty(2 * len(points))
    size = 0
    for is_upper_chain in (False, True):
        min_size = size + 1
        for i in range(len(points)):
            px, py = points[-1 - i if is_upper_chain else i]
            while size > min_size:
                dx, dy = x[size - 1] - x[size - 2], y[size - 1] - y[size - 2]
                turns_left = dx * (py - y[size - 2]) > dy * (px - x[size - 2])
                if turns_left:
                    break
                size -= 1
            x[size], y[size] = px, py
            size += 1
        size -= 1
    return x[:size], y[:size]


@compile_kernel
def _sort_points(points: list[tuple[float, float]]) -> None:
    """Run Shell sort in place. On a dozen points, Numba's sort is dominated by its setup."""
    gap = len(points)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 12 else 1
        for i in range(gap, len(points)):
            point = points[i]
            j = i
            while j >= gap and point < points[j - gap]:
                points[j] = points[j - gap]
                j -= gap
            points[j] = point


@compile_kernel
def _measure_minimum_rectangle(x: FloatArray, y: FloatArray) -> tuple[float, float]:
    """Compute the elongation and orientation of the minimum-area rectangle by rotating calipers.

    One side of that rectangle is collinear with an edge of the hull. If several rectangles have the
    minimum area, as for a triangle, the squarest is selected, and then the smallest orientation.
    """
    min_area = np.inf
    elongation = orientation = np.nan
    front = top = back = 0
    for i in range(len(x)):
        dx, dy = x[i] - x[i - 1], y[i] - y[i - 1]
        front = _find_extreme_vertex(x, y, dx, dy, front)
        top = _find_extreme_vertex(x, y, -dy, dx, top if i > 0 else front)
        back = _find_extreme_vertex(x, y, -dx, -dy, back if i > 0 else top)
        # Both sides are scaled by the length of the hull edge.
        width = (x[front] - x[back]) * dx + (y[front] - y[back]) * dy
        height = (y[top] - y[i]) * dx - (x[top] - x[i]) * dy
        area = width * height / (dx * dx + dy * dy)
        if area > min_area * (1 + _RELATIVE_TOLERANCE):
            continue
        ratio = min(width, height) / max(width, height)
        angle = np.degrees(np.arctan(min(abs(dx), abs(dy)) / max(abs(dx), abs(dy))))
        is_smaller = area < min_area * (1 - _RELATIVE_TOLERANCE)
        is_squarer = ratio > elongation + _RELATIVE_TOLERANCE
        is_better_aligned = ratio > elongation - _RELATIVE_TOLERANCE and angle < orientation
        if is_smaller or is_squarer or is_better_aligned:
            min_area = area
            elongation = ratio
            orientation = angle
    return elongation, orientation


@compile_kernel
def _find_extreme_vertex(x: FloatArray, y: FloatArray, dx: float, dy: float, vertex: int) -> int:
    """Advance from `vertex` along the hull until the projection onto `dx, dy` decreases."""
    tolerance = 1e-9 * (abs(dx) + abs(dy))  # Consecutive vertices may nearly coincide.
    for _ in range(len(x)):
        next_vertex = vertex + 1 if vertex + 1 < len(x) else 0
        if (x[next_vertex] - x[vertex]) * dx + (y[next_vertex] - y[vertex]) * dy < -tolerance:
            break
        vertex = next_vertex
    return vertex


@compile_kernel
def _shuffle_points(x: FloatArray, y: FloatArray) -> None:
    """Shuffle the points in place and deterministically."""
    for i in range(1, len(x)):
        j = (i * i * _HASH_MULTIPLIER >> 7) % (i + 1)
        x[i], x[j] = x[j], x[i]
        y[i], y[j] = y[j], y[i]


@compile_kernel
def _compute_enclosing_diameter(x: FloatArray, y: FloatArray) -> float:
    """Run Welzl's algorithm, which takes expected linear time on shuffled points."""
    circle = (x[0], y[0], 0.0)
    for i in range(len(x)):
        if not _is_outside_circle(circle, x[i], y[i]):
            continue
        circle = (x[i], y[i], 0.0)
        for j in range(i):
            if not _is_outside_circle(circle, x[j], y[j]):
                continue
            dx, dy = (x[j] - x[i]) / 2, (y[j] - y[i]) / 2
            circle = (x[i] + dx, y[i] + dy, dx * dx + dy * dy)
            for k in range(j):
                if _is_outside_circle(circle, x[k], y[k]):
                    circle = _compute_circumcircle(x, y, i, j, k)
    return float(2 * np.sqrt(circle[2]))


@compile_kernel
def _is_outside_circle(circle: _Circle, x: float, y: float) -> bool:
    centre_x, centre_y, radius_squared = circle
    return (x - centre_x) ** 2 + (y - centre_y) ** 2 > radius_squared * (1 + _RELATIVE_TOLERANCE)


@compile_kernel
def _compute_circumcircle(x: FloatArray, y: FloatArray, i: int, j: int, k: int) -> _Circle:
    ax, ay = x[j] - x[i], y[j] - y[i]
    bx, by = x[k] - x[i], y[k] - y[i]
    a_squared = ax * ax + ay * ay
    b_squared = bx * bx + by * by
    determinant = 2 * (ax * by - ay * bx)
    dx = (by * a_squared - ay * b_squared) / determinant
    dy = (ax * b_squared - bx * a_squared) / determinant
    return x[i] + dx, y[i] + dy, dx * dx + dy * dy
