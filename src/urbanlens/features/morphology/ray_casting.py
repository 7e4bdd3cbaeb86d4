"""Rays cast perpendicular to the walls of footprints, both outwards and inwards."""

from typing import NamedTuple

import numpy as np

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.kernels import compile_kernel, compile_vector_kernel
from urbanlens.features.morphology.primitives import compute_edge_length
from urbanlens.features.morphology.shapes import Shapes
from urbanlens.features.morphology.spatial_index import SpatialIndex, query_box

_RAY_LENGTH_M = 50.0
_RAY_SPACING_M = 3.0
_MAX_DEPTH_M = 100.0
_OVERLAP_TOLERANCE_M = 0.2  # Digitised neighbours may overlap slightly.
_MAX_WALL_COUNT = 256  # The walls of a footprint with more are subsampled at a regular stride.

# The rows of the depth buffer.
_BUILDING_ROW = 0
_STREET_ROW = 1
_INTERIOR_ROW = 2

# Origin (x, y), unit direction (dx, dy), rays per metre, and 1 for outwards or -1 for inwards.
_WallFrame = tuple[float, float, float, float, float, float]


class RayHits(NamedTuple):
    """The results of ray casting, each of shape (ray_count,). Lengths are in metres.

    Attributes:
        source: Position in `footprint_indices` of the footprint that casts the ray.
        wall_length: Length of wall that the ray represents.
        building_distance: Distance to the first building, which may be the source itself. It is
            the ray length, 50 m, if there is none.
        hit_building: Index of that building, or -1.
        street_distance: Distance to the first street if it is nearer than that building, or NaN.
        depth: Distance inwards to the opposite side of the footprint, at most 100 m.
    """

    source: IntArray
    wall_length: FloatArray
    building_distance: FloatArray
    hit_building: IntArray
    street_distance: FloatArray
    depth: FloatArray


def cast_rays(footprints: Shapes, street_edges: Shapes, footprint_indices: IntArray) -> RayHits:
    """Cast rays about every 3 m along the walls of the given footprints.

    Args:
        footprints: All footprints, which are the obstacles.
        street_edges: The streets, with one edge per shape.
        footprint_indices: The footprints that cast rays.

    Returns:
        The hits, ordered by footprint, by wall, and along the wall.
    """
    wall_counts = footprints.edge_counts[footprint_indices]
    walls = footprints.get_edge_indices(footprint_indices)
    sources = np.repeat(np.arange(len(footprint_indices)), wall_counts)
    strides = np.ceil(wall_counts / _MAX_WALL_COUNT).astype(np.int64)[sources]
    is_sampled = (walls - footprints.offsets[footprint_indices][sources]) % strides == 0
    walls, sources, strides = walls[is_sampled], sources[is_sampled], strides[is_sampled]

    edges = footprints.edges[walls]
    lengths = np.hypot(*(edges[:, 2:] - edges[:, :2]).T)
    ray_counts = np.maximum(np.rint(lengths / _RAY_SPACING_M), 1).astype(np.int64)
    max_distances = [[_RAY_LENGTH_M], [_RAY_LENGTH_M], [_MAX_DEPTH_M]]
    distances = np.repeat(max_distances, ray_counts.sum(), axis=1)
    hit_shapes = np.full(distances.shape, -1)
    _cast_from_walls(
        walls,
        footprint_indices[sources],
        ray_counts,
        footprints.edges,
        footprints.offsets,
        footprints.index,
        street_edges.edges,
        street_edges.index,
        distances,
        hit_shapes,
    )
    building_distance, street_distance, depth = np.maximum(distances, 0)
    street_distance[street_distance >= building_distance] = np.nan
    return RayHits(
        source=np.repeat(sources, ray_counts),
        wall_length=np.repeat(lengths * strides / ray_counts, ray_counts),
        building_distance=building_distance,
        hit_building=hit_shapes[_BUILDING_ROW],
        street_distance=street_distance,
        depth=depth,
    )


@compile_kernel
def _cast_from_walls(
    walls: IntArray,
    wall_footprints: IntArray,
    ray_counts: IntArray,
    edges: FloatArray,
    offsets: IntArray,
    index: SpatialIndex,
    street_edges: FloatArray,
    street_index: SpatialIndex,
    distances: FloatArray,
    hits: IntArray,
) -> None:
    """Fill `distances` and `hits`, each of shape (3, ray_count).

    The rays of one wall are parallel, so nearby edges are rasterised into them as a depth buffer.
    """
    candidates = np.empty(max(len(offsets), len(street_edges)), np.int64)
    first_ray = 0
    for i, wall in enumerate(walls):
        footprint = wall_footprints[i]
        rays = (first_ray, ray_counts[i])
        length = compute_edge_length(edges, wall)
        x0, y0, x1, y1 = edges[wall, 0], edges[wall, 1], edges[wall, 2], edges[wall, 3]
        dx, dy = (x1 - x0) / length, (y1 - y0) / length
        outward = (x0, y0, dx, dy, ray_counts[i] / length, 1.0)
        inward = (x0, y0, dx, dy, ray_counts[i] / length, -1.0)
        box = _compute_swept_box(x0, y0, x1, y1, dy * _RAY_LENGTH_M, -dx * _RAY_LENGTH_M)

        candidate_count = query_box(index, *box, candidates)
        for shape in candidates[:candidate_count]:
            near_clip = 0.0 if shape == footprint else -_OVERLAP_TOLERANCE_M
            for edge in range(offsets[shape], offsets[shape + 1]):
                if edge == wall:
                    continue
                _rasterise_edge(
                    outward, rays, edges, edge, shape, near_clip, _BUILDING_ROW, distances, hits
                )
                if shape == footprint:
                    _rasterise_edge(
                        inward, rays, edges, edge, shape, near_clip, _INTERIOR_ROW, distances, hits
                    )

        near_clip = -_OVERLAP_TOLERANCE_M
        candidate_count = query_box(street_index, *box, candidates)
        for edge in candidates[:candidate_count]:
            _rasterise_edge(
                outward, rays, street_edges, edge, edge, near_clip, _STREET_ROW, distances, hits
            )
        first_ray += ray_counts[i]


@compile_kernel
def _compute_swept_box(
    x0: float, y0: float, x1: float, y1: float, ray_dx: float, ray_dy: float
) -> tuple[float, float, float, float]:
    """Compute the bounding box of a wall and its rays, expanded by `_OVERLAP_TOLERANCE_M`."""
    left = min(x0, x1) + min(ray_dx, 0) - _OVERLAP_TOLERANCE_M
    bottom = min(y0, y1) + min(ray_dy, 0) - _OVERLAP_TOLERANCE_M
    right = max(x0, x1) + max(ray_dx, 0) + _OVERLAP_TOLERANCE_M
    top = max(y0, y1) + max(ray_dy, 0) + _OVERLAP_TOLERANCE_M
    return left, bottom, right, top


@compile_vector_kernel
def _rasterise_edge(
    frame: _WallFrame,
    rays: tuple[int, int],
    edges: FloatArray,
    edge: int,
    shape: int,
    near_clip: float,
    row: int,
    distances: FloatArray,
    hits: IntArray,
) -> None:
    """Shorten the rays of one wall that cross `edge` at a distance greater than `near_clip`.

    In the frame of the wall, ray `i` starts at `u = i` and runs along the `v` axis.
    """
    x, y, dx, dy, rays_per_metre, sign = frame
    first_ray, ray_count = rays
    ax, ay = edges[edge, 0] - x, edges[edge, 1] - y
    bx, by = edges[edge, 2] - x, edges[edge, 3] - y
    u0 = (ax * dx + ay * dy) * rays_per_metre - 0.5
    u1 = (bx * dx + by * dy) * rays_per_metre - 0.5
    start = max(int(np.ceil(min(u0, u1))), 0)
    stop = min(int(np.ceil(max(u0, u1))), ray_count)
    for i in range(start, stop):
        v0, v1 = ax * dy - ay * dx, bx * dy - by * dx
        distance = sign * (v0 + (v1 - v0) * (i - u0) / (u1 - u0))
        if near_clip < distance < distances[row, first_ray + i]:
            distances[row, first_ray + i] = distance
            hits[row, first_ray + i] = shape
