"""Measurements of polygon outlines: centroid, area, perimeter, compactness and corner count."""

from typing import NamedTuple

import numpy as np

from urbanlens.arrays import BoolArray, FloatArray, IntArray
from urbanlens.features.morphology.kernels import compile_kernel, run_in_chunks
from urbanlens.features.morphology.primitives import compute_edge_length
from urbanlens.features.morphology.shapes import Polygons

_MAX_CORNER_COSINE = float(np.cos(np.radians(10)))


class Outlines(NamedTuple):
    """Outline measurements, with one row per polygon.

    Attributes:
        centroid: Coordinates in metres, shape (polygon_count, 2).
        area: Area in square metres.
        perimeter: Length of all rings in metres, including courtyards.
        phi: Area divided by that of the smallest enclosing disc centred on the centroid.
        corner_count: Number of exterior vertices at which the outline turns by 10 degrees or more.
    """

    centroid: FloatArray
    area: FloatArray
    perimeter: FloatArray
    phi: FloatArray
    corner_count: FloatArray


def measure_outlines(polygons: Polygons) -> Outlines:
    """Measure the outline of each polygon."""
    polygon_count = len(polygons)
    outlines = Outlines(np.empty((polygon_count, 2)), *np.empty((4, polygon_count)))
    run_in_chunks(
        _measure_chunk,
        polygon_count,
        polygons.edges,
        polygons.offsets,
        polygons.is_exterior,
        *outlines,
    )
    return outlines


@compile_kernel
def _measure_chunk(
    start: int,
    stop: int,
    edges: FloatArray,
    offsets: IntArray,
    is_exterior: BoolArray,
    centroids: FloatArray,
    areas: FloatArray,
    perimeters: FloatArray,
    phis: FloatArray,
    corner_counts: FloatArray,
) -> None:
    for shape in range(start, stop):
        edge_start, edge_stop = offsets[shape], offsets[shape + 1]
        x, y, area = _compute_centroid_and_area(edges, edge_start, edge_stop)
        perimeter = 0.0
        radius_squared = 0.0
        for edge in range(edge_start, edge_stop):
            perimeter += compute_edge_length(edges, edge)
            dx, dy = edges[edge, 0] - x, edges[edge, 1] - y
            radius_squared = max(radius_squared, dx**2 + dy**2)
        centroids[shape, 0], centroids[shape, 1] = x, y
        areas[shape] = area
        perimeters[shape] = perimeter
        phis[shape] = area / (np.pi * radius_squared)
        corner_counts[shape] = _count_corners(edges, is_exterior, edge_start, edge_stop)


@compile_kernel
def _compute_centroid_and_area(
    edges: FloatArray, start: int, stop: int
) -> tuple[float, float, float]:
    """Compute `x, y, area` from a triangle fan around the first vertex."""
    x0, y0 = edges[start, 0], edges[start, 1]
    doubled_area = moment_x = moment_y = 0.0
    for edge in range(start, stop):
        ax, ay = edges[edge, 0] - x0, edges[edge, 1] - y0
        bx, by = edges[edge, 2] - x0, edges[edge, 3] - y0
        cross = ax * by - ay * bx
        doubled_area += cross
        moment_x += (ax + bx) * cross
        moment_y += (ay + by) * cross
    return x0 + moment_x / (3 * doubled_area), y0 + moment_y / (3 * doubled_area), doubled_area / 2


@compile_kernel
def _count_corners(edges: FloatArray, is_exterior: BoolArray, start: int, stop: int) -> int:
    corner_count = 0
    ring_start = start
    for edge in range(start, stop):
        next_edge = edge + 1
        if edges[edge, 2] == edges[ring_start, 0] and edges[edge, 3] == edges[ring_start, 1]:
            next_edge = ring_start
            ring_start = edge + 1
        if is_exterior[edge] and _is_corner(edges, edge, next_edge):
            corner_count += 1
    return corner_count


@compile_kernel
def _is_corner(edges: FloatArray, edge: int, next_edge: int) -> bool:
    dot = (edges[edge, 2] - edges[edge, 0]) * (edges[next_edge, 2] - edges[next_edge, 0])
    dot += (edges[edge, 3] - edges[edge, 1]) * (edges[next_edge, 3] - edges[next_edge, 1])
    length = compute_edge_length(edges, edge)
    next_length = compute_edge_length(edges, next_edge)
    return bool(dot <= _MAX_CORNER_COSINE * length * next_length)
