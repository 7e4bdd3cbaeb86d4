"""Division of a region into cities, each of which is measured with a margin of context."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from urbanlens.arrays import GeometryArray, IntArray

# Twice the largest disc radius, so that blocks and streets on the edge of a disc are complete too.
_CONTEXT_MARGIN_M = 1000
_SIMPLIFY_TOLERANCE_M = 20


class City(NamedTuple):
    """The inputs for measuring one city.

    Attributes:
        members: Sorted indices of the region's footprints in the city or its margin.
        streets: The streets in the city or its margin, or None if there are none.
        boundary: The city polygon, or None if the region has none.
    """

    members: IntArray
    streets: GeometryArray | None
    boundary: shapely.Geometry | None


def add_margin(boundary: shapely.Geometry) -> shapely.Geometry:
    """Expand a boundary, or an array of them, by the context margin of 1,000 m."""
    return shapely.buffer(shapely.simplify(boundary, _SIMPLIFY_TOLERANCE_M), _CONTEXT_MARGIN_M)


def select_city_contexts(
    footprints: GeometryArray,
    streets: GeometryArray | None,
    boundaries: GeometryArray,
    is_single_city: bool,
) -> Iterator[City]:
    """Select the footprints and streets that intersect each city or its margin.

    Args:
        footprints: The footprints of the region, in metres.
        streets: The streets of the region, or None.
        boundaries: The city polygons.
        is_single_city: Whether the region is one city, which then has all footprints and streets
            as its context. `boundaries` may be empty in that case.

    Yields:
        The inputs of each city, in the order of `boundaries`.
    """
    if is_single_city:
        yield City(np.arange(len(footprints)), streets, next(iter(boundaries), None))
        return
    footprint_tree = shapely.STRtree(footprints)
    street_tree = shapely.STRtree([] if streets is None else streets)
    for boundary in boundaries:
        context_area = add_margin(boundary)
        members = np.sort(footprint_tree.query(context_area, "intersects"))
        street_indices = np.sort(street_tree.query(context_area, "intersects"))
        city_streets = street_tree.geometries[street_indices] if len(street_indices) else None
        yield City(members, city_streets, boundary)


def group_cities(order: IntArray, building_counts: IntArray, max_buildings: int) -> list[list[int]]:
    """Pack consecutive cities into groups, omitting cities without buildings.

    Args:
        order: City indices in the order in which to pack them.
        building_counts: Number of buildings in each city, shape (city_count,).
        max_buildings: Maximum number of buildings in a group. A larger city is a group by itself.

    Returns:
        The city indices of each group.
    """
    groups: list[list[int]] = [[]]
    for city in order[building_counts[order] > 0].tolist():
        current_group = groups[-1]
        if current_group and building_counts[[*current_group, city]].sum() > max_buildings:
            groups.append([city])
        else:
            current_group.append(city)
    return groups
