"""Polygons, lines and points as arrays of straight edges, the input format of every kernel."""

from dataclasses import dataclass
from functools import cached_property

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
from urbanlens.features.morphology.kernels import compile_kernel
from urbanlens.features.morphology.spatial_index import SpatialIndex, build_index
from urbanlens.geo.rings import extract_rings


@dataclass(frozen=True)
class Shapes:
    """A ragged array of shapes, in which shape `i` is `edges[offsets[i]:offsets[i + 1]]`.

    Attributes:
        edges: `x0, y0, x1, y1` of each edge in metres, shape (edge_count, 4). A point is one edge
            of zero length.
        offsets: Index of the first edge of each shape, shape (shape_count + 1,).
        has_interior: Whether the shapes are areas, with the interior to the left of every edge.
    """

    edges: FloatArray
    offsets: IntArray
    has_interior: bool

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def edge_counts(self) -> IntArray:
        """The number of edges of each shape."""
        return np.diff(self.offsets)

    @cached_property
    def boxes(self) -> FloatArray:
        """`left, bottom, right, top` of each shape, shape (shape_count, 4)."""
        return _compute_boxes(self.edges, self.offsets)

    @cached_property
    def index(self) -> SpatialIndex:
        """The spatial index of `boxes`."""
        return build_index(self.boxes)

    def get_edge_indices(self, shape_indices: IntArray) -> IntArray:
        """Return the rows of `edges` that belong to the given shapes, shape by shape."""
        return concatenate_ranges(self.offsets[shape_indices], self.edge_counts[shape_indices])

    def drop_edges(self, is_dropped: BoolArray) -> "Shapes":
        """Return the same shapes without the edges for which `is_dropped` is true."""
        is_kept = ~is_dropped
        offsets = compute_offsets(is_kept)[self.offsets]
        return Shapes(self.edges[is_kept], offsets, self.has_interior)

    def merge_groups(self, members: IntArray, group_sizes: IntArray) -> "Shapes":
        """Concatenate the edges of each group of shapes.

        Args:
            members: Shape indices, group by group.
            group_sizes: Number of members of each group.

        Returns:
            One shape per group.
        """
        offsets = compute_offsets(self.edge_counts[members])[compute_offsets(group_sizes)]
        return Shapes(self.edges[self.get_edge_indices(members)], offsets, self.has_interior)


@dataclass(frozen=True)
class Polygons(Shapes):
    """Shapes with an interior, whose edges are ordered ring by ring.

    Attributes:
        is_exterior: Whether each edge is on an exterior ring, not a hole, shape (edge_count,).
    """

    is_exterior: BoolArray


def convert_polygons(polygons: GeometryArray) -> Polygons:
    """Convert polygons and multipolygons to edges, with exterior rings anticlockwise."""
    rings = extract_rings(polygons)
    area_signs = np.where(rings.is_exterior, 1.0, -1.0)
    edges, edge_counts = _extract_edges(rings.xy, rings.offsets, area_signs)
    ring_offsets = np.searchsorted(rings.polygon_indices, np.arange(len(polygons) + 1))
    return Polygons(
        edges,
        compute_offsets(edge_counts)[ring_offsets],
        has_interior=True,
        is_exterior=np.repeat(rings.is_exterior, edge_counts),
    )


def convert_lines(lines: GeometryArray) -> Shapes:
    """Convert line strings to edges, keeping their direction."""
    vertex_offsets = compute_offsets(shapely.get_num_coordinates(lines))
    area_signs = np.zeros(len(lines))
    edges, edge_counts = _extract_edges(shapely.get_coordinates(lines), vertex_offsets, area_signs)
    return Shapes(edges, compute_offsets(edge_counts), has_interior=False)


def convert_points(xy: FloatArray) -> Shapes:
    """Convert coordinates of shape (point_count, 2) to edges of zero length."""
    edges = np.ascontiguousarray(np.hstack([xy, xy]))
    return Shapes(edges, np.arange(len(xy) + 1), has_interior=False)


@compile_kernel
def _extract_edges(
    xy: FloatArray, vertex_offsets: IntArray, area_signs: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Return the edges of all paths, without repeated vertices, and the edge count of each path.

    A path is reversed if the sign of its area is opposite to its entry in `area_signs`.
    """
    edges = np.empty((len(xy), 4))
    edge_counts = np.zeros(len(area_signs), np.int64)
    edge = 0
    for path in range(len(area_signs)):
        first, last = vertex_offsets[path], vertex_offsets[path + 1] - 1
        is_reversed = _compute_doubled_area(xy, first, last) * area_signs[path] < 0
        tail = last if is_reversed else first
        step = -1 if is_reversed else 1
        for _ in range(first, last):
            head = tail + step
            if xy[tail, 0] != xy[head, 0] or xy[tail, 1] != xy[head, 1]:
                edges[edge, 0], edges[edge, 1] = xy[tail, 0], xy[tail, 1]
                edges[edge, 2], edges[edge, 3] = xy[head, 0], xy[head, 1]
                edge += 1
                edge_counts[path] += 1
            tail = head
    return edges[:edge], edge_counts


@compile_kernel
def _compute_doubled_area(xy: FloatArray, first: int, last: int) -> float:
    """Compute twice the signed area of the path through the vertices `first` to `last`."""
    doubled_area = 0.0
    for i in range(first, last):
        doubled_area += (xy[i, 0] - xy[first, 0]) * (xy[i + 1, 1] - xy[i, 1])
        doubled_area -= (xy[i, 1] - xy[first, 1]) * (xy[i + 1, 0] - xy[i, 0])
    return doubled_area


@compile_kernel
def _compute_boxes(edges: FloatArray, offsets: IntArray) -> FloatArray:
    boxes = np.empty((len(offsets) - 1, 4))
    for shape in range(len(boxes)):
        for axis in range(2):
            minimum, maximum = np.inf, -np.inf
            for edge in range(offsets[shape], offsets[shape + 1]):
                minimum = min(minimum, edges[edge, axis], edges[edge, axis + 2])
                maximum = max(maximum, edges[edge, axis], edges[edge, axis + 2])
            boxes[shape, axis], boxes[shape, axis + 2] = minimum, maximum
    return boxes
