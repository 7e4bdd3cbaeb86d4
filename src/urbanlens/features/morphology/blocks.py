"""Blocks, which are the connected components of touching buildings, and their outlines."""

from dataclasses import dataclass

import numpy as np
import shapely

from urbanlens.arrays import (
    BoolArray,
    FloatArray,
    GeometryArray,
    IntArray,
    compute_offsets,
    concatenate_ranges,
)
from urbanlens.features.morphology.graphs import label_components
from urbanlens.features.morphology.hulls import Hulls, measure_hulls
from urbanlens.features.morphology.kernels import compile_kernel, run_in_chunks
from urbanlens.features.morphology.outlines import Outlines, measure_outlines
from urbanlens.features.morphology.shapes import Polygons, Shapes, convert_polygons
from urbanlens.features.morphology.shared_walls import TOUCH_TOLERANCE_M, SharedWalls

_MAX_TRACED_EDGE_COUNT = 2000  # Tracing takes quadratic time.
_MAX_AREA_LOSS_M2 = 0.5
_SIMPLIFY_TOLERANCE_M = 1e-3


@dataclass(frozen=True)
class Blocks:
    """The blocks of a set of buildings. A detached building is a block of size 1.

    Attributes:
        labels: Block index of each building, shape (building_count,).
        members: Building indices sorted by block, shape (building_count,).
        sizes: Number of buildings in each block, shape (block_count,).
        shapes: The edges of each block's members, without exactly shared party walls.
        hulls: Convex hull measurements of each block.
        area: Area of each block in square metres.
        perimeter: Perimeter of each block in metres, including courtyards.
        corner_count: Number of exterior corners of each block.
    """

    labels: IntArray
    members: IntArray
    sizes: IntArray
    shapes: Shapes
    hulls: Hulls
    area: FloatArray
    perimeter: FloatArray
    corner_count: FloatArray

    def get_members(self, block_indices: IntArray) -> IntArray:
        """Return the building indices of the given blocks, block by block."""
        return _select_members(self.members, self.sizes, block_indices)


def find_blocks(
    geometries: GeometryArray, footprints: Polygons, outlines: Outlines, walls: SharedWalls
) -> Blocks:
    """Group touching footprints, and measure the union of each group with its gaps closed.

    In most blocks, neighbours have identical party-wall edges. Dropping those edges leaves the
    outline, which is much faster than an overlay. GEOS dissolves the remaining blocks.

    Args:
        geometries: The footprints as shapely geometries, shape (building_count,).
        footprints: The same footprints as edges.
        outlines: Their outline measurements.
        walls: Their contacts.

    Returns:
        The blocks, numbered in the order of their lowest building index.
    """
    labels = label_components(len(footprints), walls.pairs)
    members = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)
    # These sums are final for blocks of one building, and are overwritten for the others.
    measurements = np.array([np.bincount(labels, values) for values in _get_measurements(outlines)])

    is_exact = np.bincount(labels, ~walls.is_exact) == 0
    is_party_wall = walls.has_twin & np.repeat(is_exact[labels], footprints.edge_counts)
    shapes = footprints.drop_edges(is_party_wall).merge_groups(members, sizes)
    traced_blocks, traced_polygons = _trace_outlines(shapes, np.flatnonzero(is_exact & (sizes > 1)))
    measurements[:, traced_blocks] = _get_measurements(measure_outlines(traced_polygons))

    untraced_blocks = np.setdiff1d(np.flatnonzero(sizes > 1), traced_blocks)
    if len(untraced_blocks):
        collections = shapely.geometrycollections(
            geometries[_select_members(members, sizes, untraced_blocks)],
            indices=np.repeat(np.arange(len(untraced_blocks)), sizes[untraced_blocks]),
        )
        chunks = run_in_chunks(
            lambda start, stop: _dissolve_collections(collections[start:stop]), len(collections)
        )
        dissolved_polygons = convert_polygons(np.concatenate(chunks))
        measurements[:, untraced_blocks] = _get_measurements(measure_outlines(dissolved_polygons))
    return Blocks(labels, members, sizes, shapes, measure_hulls(shapes), *measurements)


def _get_measurements(outlines: Outlines) -> tuple[FloatArray, FloatArray, FloatArray]:
    return outlines.area, outlines.perimeter, outlines.corner_count


def _select_members(members: IntArray, sizes: IntArray, block_indices: IntArray) -> IntArray:
    return members[concatenate_ranges(compute_offsets(sizes)[block_indices], sizes[block_indices])]


def _dissolve_collections(collections: GeometryArray) -> GeometryArray:
    """Union each collection, and fill gaps up to `TOUCH_TOLERANCE_M` by morphological closing."""
    unions = shapely.union_all(collections[:, None], axis=1)
    # Near the origin, GEOS has smaller rounding errors, which do not depend on the location.
    xy, union_indices = shapely.get_coordinates(unions, return_index=True)
    local_xy = np.round(xy - shapely.bounds(unions)[union_indices, :2], 6)
    translated = shapely.normalize(shapely.set_coordinates(unions.copy(), local_xy))
    buffer_m = TOUCH_TOLERANCE_M / 2 + 1e-4
    dilated = shapely.buffer(translated, buffer_m, join_style="mitre")
    closed = shapely.buffer(dilated, -buffer_m, join_style="mitre")
    # Erosion can remove a building that is attached only at a corner, or is very thin.
    has_lost_area = shapely.area(closed) <= np.maximum(shapely.area(unions) - _MAX_AREA_LOSS_M2, 0)
    closed[has_lost_area] = unions[has_lost_area]
    # Buffering leaves very short edges at the joints, which would count as corners.
    return np.asarray(shapely.simplify(closed, _SIMPLIFY_TOLERANCE_M))


def _trace_outlines(shapes: Shapes, block_indices: IntArray) -> tuple[IntArray, Polygons]:
    """Return those of the given blocks whose edges form one simple polygon, and the polygons."""
    edges = shapes.edges[shapes.get_edge_indices(block_indices)]
    edge_counts = shapes.edge_counts[block_indices]
    is_exterior = np.zeros(len(edges), bool)
    is_simple = np.zeros(len(block_indices), bool)
    offsets = compute_offsets(edge_counts)
    run_in_chunks(_trace_chunk, len(block_indices), edges, offsets, is_exterior, is_simple)
    is_kept = np.repeat(is_simple, edge_counts)
    polygons = Polygons(
        edges[is_kept],
        compute_offsets(edge_counts[is_simple]),
        has_interior=True,
        is_exterior=is_exterior[is_kept],
    )
    return block_indices[is_simple], polygons


@compile_kernel
def _trace_chunk(
    start: int,
    stop: int,
    edges: FloatArray,
    offsets: IntArray,
    is_exterior: BoolArray,
    is_simple: BoolArray,
) -> None:
    for block in range(start, stop):
        edge_start, edge_stop = offsets[block], offsets[block + 1]
        if edge_stop - edge_start <= _MAX_TRACED_EDGE_COUNT:
            is_simple[block] = _sort_into_rings(edges, edge_start, edge_stop, is_exterior)


@compile_kernel
def _sort_into_rings(edges: FloatArray, start: int, stop: int, is_exterior: BoolArray) -> bool:
    """Sort `edges[start:stop]` head to tail in place, and mark the edges of exterior rings.

    Return whether every edge has a unique successor and exactly one ring is exterior.
    """
    ring_start = start
    exterior_ring_count = 0
    doubled_area = 0.0
    for edge in range(start, stop):
        x_sum = edges[edge, 0] + edges[edge, 2] - 2 * edges[ring_start, 0]
        doubled_area += x_sum * (edges[edge, 3] - edges[edge, 1])
        successor = _find_unique_successor(edges, start, stop, edge)
        if successor == ring_start:
            is_exterior[ring_start : edge + 1] = doubled_area > 0
            if doubled_area > 0:
                exterior_ring_count += 1
            ring_start = edge + 1
            doubled_area = 0.0
        elif successor > edge:
            for k in range(4):
                edges[edge + 1, k], edges[successor, k] = edges[successor, k], edges[edge + 1, k]
        else:
            return False
    return ring_start == stop and exterior_ring_count == 1


@compile_kernel
def _find_unique_successor(edges: FloatArray, start: int, stop: int, edge: int) -> int:
    """Return the edge that starts at the end of `edge`, or -1 unless there is exactly one."""
    successor = -1
    successor_count = 0
    for other in range(start, stop):
        if edges[other, 0] == edges[edge, 2] and edges[other, 1] == edges[edge, 3]:
            successor = other
            successor_count += 1
    return successor if successor_count == 1 else -1
