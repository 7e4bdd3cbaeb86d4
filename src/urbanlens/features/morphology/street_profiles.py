"""Street profiles: the distances from a street to the buildings on both sides."""

from typing import NamedTuple

import numpy as np

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.kernels import compile_kernel, run_in_chunks
from urbanlens.features.morphology.primitives import (
    LENGTH_TOLERANCE_M,
    compute_edge_length,
    contains_point,
    find_intersection,
)
from urbanlens.features.morphology.shapes import Shapes
from urbanlens.features.morphology.spatial_index import SpatialIndex, query_box

_MAX_RAY_SPACING_M = 10.0
_RAY_LENGTH_M = 25.0


class StreetProfiles(NamedTuple):
    """Profile measurements, each of shape (segment_count,).

    Attributes:
        width: Mean hit distance on the left plus that on the right, in metres. A side without hits
            contributes the ray length, 25 m.
        width_sd: Population standard deviation of all hit distances, or NaN without hits.
        openness: Fraction of the rays that hit no building.
    """

    width: FloatArray
    width_sd: FloatArray
    openness: FloatArray


def measure_street_profiles(segments: Shapes, footprints: Shapes) -> StreetProfiles:
    """Cast perpendicular rays to both sides of each street segment, at most 10 m apart.

    As in `momepy.street_profile`, the rays at the two ends of a segment have zero length.

    Args:
        segments: The street segments.
        footprints: The buildings that stop the rays.

    Returns:
        The profile of each segment.
    """
    profiles = StreetProfiles(*np.empty((3, len(segments))))
    run_in_chunks(
        _measure_chunk,
        len(segments),
        segments.edges,
        segments.offsets,
        segments.index.order,
        footprints.edges,
        footprints.offsets,
        footprints.index,
        *profiles,
    )
    return profiles


@compile_kernel
def _measure_chunk(
    start: int,
    stop: int,
    street_edges: FloatArray,
    street_offsets: IntArray,
    street_order: IntArray,
    edges: FloatArray,
    offsets: IntArray,
    index: SpatialIndex,
    widths: FloatArray,
    width_stds: FloatArray,
    openness: FloatArray,
) -> None:
    candidates = np.empty(len(index.order), np.int64)
    for street in street_order[start:stop]:
        rays = _generate_rays(street_edges[street_offsets[street] : street_offsets[street + 1]])
        hit_counts, distance_sums = np.zeros(2), np.zeros(2)
        square_sum = 0.0
        for ray in range(len(rays)):
            distance = _RAY_LENGTH_M * _find_first_hit(rays, ray, edges, offsets, index, candidates)
            if distance <= _RAY_LENGTH_M:
                side = ray % 2
                hit_counts[side] += 1
                distance_sums[side] += distance
                square_sum += distance**2
        right_width = distance_sums[0] / hit_counts[0] if hit_counts[0] else _RAY_LENGTH_M
        left_width = distance_sums[1] / hit_counts[1] if hit_counts[1] else _RAY_LENGTH_M
        widths[street] = right_width + left_width
        hit_count = hit_counts[0] + hit_counts[1]
        variance = square_sum / hit_count - ((distance_sums[0] + distance_sums[1]) / hit_count) ** 2
        width_stds[street] = np.sqrt(max(variance, 0.0)) if hit_count else np.nan
        openness[street] = 1 - hit_count / len(rays)


@compile_kernel
def _count_steps(length: float) -> int:
    return max(1, int(np.ceil((length - LENGTH_TOLERANCE_M) / _MAX_RAY_SPACING_M)))


@compile_kernel
def _generate_rays(edges: FloatArray) -> FloatArray:
    """Return the rays of one segment as edges, alternately to its right and to its left."""
    origin_count = 1
    for edge in range(len(edges)):
        origin_count += _count_steps(compute_edge_length(edges, edge))
    rays = np.empty((2 * origin_count, 4))
    ray = 0
    for edge in range(len(edges)):
        dx, dy = edges[edge, 2] - edges[edge, 0], edges[edge, 3] - edges[edge, 1]
        length = compute_edge_length(edges, edge)
        step_count = _count_steps(length)
        is_last_edge = edge == len(edges) - 1
        for step in range(step_count + 1 if is_last_edge else step_count):
            is_endpoint = step == step_count or (edge == 0 and step == 0)
            x = edges[edge, 0] + dx * step / step_count
            y = edges[edge, 1] + dy * step / step_count
            for sign in (-1, 1):
                scale = 0.0 if is_endpoint else sign * _RAY_LENGTH_M / length
                rays[ray, 0], rays[ray, 1] = x, y
                rays[ray, 2], rays[ray, 3] = x - dy * scale, y + dx * scale
                ray += 1
    return rays[:ray]


@compile_kernel
def _find_first_hit(
    rays: FloatArray,
    ray: int,
    edges: FloatArray,
    offsets: IntArray,
    index: SpatialIndex,
    candidates: IntArray,
) -> float:
    """Return the fraction of the ray, in [0, 1], at which it hits a footprint, or infinity."""
    x0, y0, x1, y1 = rays[ray, 0], rays[ray, 1], rays[ray, 2], rays[ray, 3]
    min_fraction = np.inf
    count = query_box(index, min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1), candidates)
    for shape in candidates[:count]:
        if contains_point(edges, offsets[shape], offsets[shape + 1], x0, y0):
            return 0.0
        for edge in range(offsets[shape], offsets[shape + 1]):
            min_fraction = min(min_fraction, find_intersection(rays, ray, edges, edge))
    return min_fraction
