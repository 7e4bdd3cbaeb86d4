"""Extract the rings of polygons as flat arrays, and repair invalid polygons."""

from typing import Any, NamedTuple

import numpy as np
import shapely

from urbanlens.arrays import BoolArray, FloatArray, GeometryArray, IntArray, compute_offsets


class Rings(NamedTuple):
    """The rings of an array of polygons, in compressed sparse row layout.

    Attributes:
        xy: All vertices, shape (vertex_count, 2). The last vertex of a ring repeats its first.
        offsets: Ring `i` is `xy[offsets[i]:offsets[i + 1]]`. Shape (ring_count + 1,).
        polygon_indices: The index of each ring's polygon, shape (ring_count,).
        is_exterior: Whether each ring is an exterior and not a hole, shape (ring_count,).
    """

    xy: FloatArray
    offsets: IntArray
    polygon_indices: IntArray
    is_exterior: BoolArray


def extract_rings(polygons: GeometryArray) -> Rings:
    """Extract the rings of polygons and multipolygons, in order. A null geometry has none."""
    vertex_counts = shapely.get_num_coordinates(polygons)
    # Decomposing a polygon copies it, so the common case of a single ring is handled separately.
    is_polygon = shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON
    is_single_ring = is_polygon & (shapely.get_num_interior_rings(polygons) == 0)
    simple_indices = np.flatnonzero(is_single_ring & (vertex_counts > 0))
    compound_indices = np.flatnonzero(~is_single_ring)
    parts, part_parents = shapely.get_parts(polygons[compound_indices], return_index=True)
    rings, ring_parents = shapely.get_rings(parts, return_index=True)

    polygon_indices = np.concatenate([simple_indices, compound_indices[part_parents[ring_parents]]])
    ring_sizes = np.concatenate([vertex_counts[simple_indices], shapely.get_num_coordinates(rings)])
    is_first_in_part = np.diff(ring_parents, prepend=-1) > 0
    is_exterior = np.concatenate([np.ones(len(simple_indices), bool), is_first_in_part])
    order = np.argsort(polygon_indices, kind="stable")
    return Rings(
        shapely.get_coordinates(polygons),
        compute_offsets(ring_sizes[order]),
        polygon_indices[order],
        is_exterior[order],
    )


def repair_polygons(polygons: Any) -> Any:
    """Make a polygon or an array of them valid, keeping all area that the rings enclose."""
    return shapely.make_valid(polygons, method="structure", keep_collapsed=False)
