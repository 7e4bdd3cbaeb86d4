"""Construction of a network of nodes, segments and faces from street lines."""

from dataclasses import dataclass

import numpy as np
import shapely

from urbanlens.arrays import FloatArray, GeometryArray, IntArray, compute_offsets

_SNAP_TOLERANCE_M = 0.01  # Reprojection can leave a gap between lines that touched.


@dataclass(frozen=True)
class StreetNetwork:
    """A street network that is independent of the order and direction of the input lines.

    Attributes:
        segments: The lines between nodes, longest first, shape (segment_count,).
        lengths: Length of each segment in metres.
        end_nodes: Indices of the two nodes of each segment, shape (segment_count, 2).
        nodes: Coordinates of the junctions and dead ends, shape (node_count, 2).
        faces: The polygons that the streets enclose.
    """

    segments: GeometryArray
    lengths: FloatArray
    end_nodes: IntArray
    nodes: FloatArray
    faces: GeometryArray


def build_network(lines: GeometryArray, *, crossings_join: bool = True) -> StreetNetwork:
    """Split lines at their junctions, remove duplicates, and merge the parts between nodes.

    Args:
        lines: Line strings or multi-line strings, in metres.
        crossings_join: Whether every crossing is a junction. If false, lines join only at shared
            vertices, as in OpenStreetMap, so a bridge does not join the road beneath it.

    Returns:
        The network.
    """
    lines = shapely.get_parts(lines)
    noded_lines = shapely.union_all(_snap_endpoints(lines))
    segments = _merge_segments(noded_lines if crossings_join else _extract_unique_edges(lines))
    lengths = shapely.length(segments)

    origin = shapely.total_bounds(segments)[:2]
    endpoints = _get_vertices(segments, 0, -1).reshape(-1, 2)
    _, first_occurrences, end_nodes = np.unique(
        _compute_sort_keys(endpoints, origin), return_index=True, return_inverse=True
    )
    end_nodes = end_nodes.reshape(-1, 2)
    second_keys = _compute_sort_keys(_get_vertices(segments, 1)[:, 0], origin)
    order = np.lexsort((second_keys.imag, second_keys.real, end_nodes[:, 0], -lengths.round(5)))
    return StreetNetwork(
        segments=segments[order],
        lengths=lengths[order],
        end_nodes=end_nodes[order],
        nodes=endpoints[first_occurrences],
        faces=shapely.get_parts(shapely.polygonize(shapely.get_parts(noded_lines))),
    )


def _compute_sort_keys(xy: FloatArray, origin: FloatArray) -> FloatArray:
    """Encode points as translation-invariant complex numbers, which sort by x and then by y."""
    return np.asarray((xy - origin).round(5) @ np.array([1, 1j]))


def _get_vertices(lines: GeometryArray, *vertex_indices: int) -> FloatArray:
    """Return the given vertices of each line, shape (line_count, len(vertex_indices), 2).

    A negative index counts from the end of the line.
    """
    offsets = compute_offsets(shapely.get_num_coordinates(lines))
    starts, stops = offsets[:-1], offsets[1:]
    rows = np.column_stack([(starts if index >= 0 else stops) + index for index in vertex_indices])
    return np.asarray(shapely.get_coordinates(lines)[rows])


def _snap_endpoints(lines: GeometryArray) -> GeometryArray:
    """Snap each line to the endpoints of other lines that are within `_SNAP_TOLERANCE_M` of it."""
    endpoints = _get_vertices(lines, 0, -1)
    unique_endpoints = np.unique(endpoints.reshape(-1, 2).view(complex))
    points = shapely.points(unique_endpoints.real, unique_endpoints.imag)
    # Only the first endpoint of each cluster is kept, so the others snap to it.
    queried, matched = shapely.STRtree(points).query(points, "dwithin", distance=_SNAP_TOLERANCE_M)
    points = np.delete(points, queried[matched < queried])

    point_indices, line_indices = shapely.STRtree(lines).query(
        points, "dwithin", distance=_SNAP_TOLERANCE_M
    )
    displacements = endpoints[line_indices] - shapely.get_coordinates(points)[point_indices, None]
    needs_snap = displacements.any(axis=2).all(axis=1)  # The point is neither end of the line.
    snapped_lines = lines.copy()
    if needs_snap.any():
        order = np.flatnonzero(needs_snap)[np.argsort(line_indices[needs_snap], kind="stable")]
        affected_lines, groups = np.unique(line_indices[order], return_inverse=True)
        targets = shapely.multipoints(points[point_indices[order]], indices=groups)
        snapped_lines[affected_lines] = shapely.snap(
            lines[affected_lines], targets, _SNAP_TOLERANCE_M
        )
    return snapped_lines


def _extract_unique_edges(lines: GeometryArray) -> shapely.Geometry:
    """Split lines at every vertex, and remove duplicate and zero-length edges."""
    xy, line_indices = shapely.get_coordinates(lines, return_index=True)
    vertices = xy.view(complex)
    is_same_line = line_indices[:-1] == line_indices[1:]
    vertex_pairs = np.sort(np.hstack([vertices[:-1], vertices[1:]])[is_same_line], axis=1)
    has_length = vertex_pairs[:, 0] != vertex_pairs[:, 1]
    edges = np.unique(vertex_pairs[has_length].view(float), axis=0)
    return shapely.multilinestrings(shapely.linestrings(edges.reshape(-1, 2, 2)))


def _merge_segments(lines: shapely.Geometry) -> GeometryArray:
    """Merge lines at nodes of degree 2, and give each resulting segment a canonical direction."""
    segments: GeometryArray = shapely.get_parts(shapely.line_merge(lines))
    origin = shapely.total_bounds(segments)[:2]
    keys = _compute_sort_keys(_get_vertices(segments, 0, 1, -2, -1), origin)
    first, second, penultimate, last = keys.T
    _, end_nodes, degrees = np.unique(keys[:, [0, 3]], return_inverse=True, return_counts=True)
    is_loop = first == last
    is_reversed = np.where(is_loop, penultimate < second, last < first)
    segments[is_reversed] = shapely.reverse(segments[is_reversed])
    # An isolated ring has no junction to start at, so its start vertex is normalised too.
    is_isolated_ring = is_loop & (degrees[end_nodes[:, 0]] == 2)
    segments[is_isolated_ring] = shapely.normalize(segments[is_isolated_ring])
    return segments
