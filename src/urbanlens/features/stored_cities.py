"""Load the cities of a region from the workspace, each with the geometry in its margin."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from urbanlens.arrays import BoolArray, GeometryArray, IntArray
from urbanlens.features.morphology.cities import add_margin, select_city_contexts
from urbanlens.workspace import tables
from urbanlens.workspace.records import RegionSnapshot, Snapshot
from urbanlens.workspace.store import Workspace


class StoredCity(NamedTuple):
    """The geometry of a city and of the margin around it.

    Attributes:
        footprints: The building footprints, shape (building_count,).
        building_indices: The index of each footprint among the region's buildings, or -1 if it is
            outside the region's boundary.
        streets: The street centre lines, or None if there are none.
        boundary: The city's boundary, or None if the region has no boundary source.
        crossings_join: Whether streets that cross form a junction. In OpenStreetMap data, only
            shared nodes do.
        is_member: Whether each footprint belongs to the city and not only to its margin.
    """

    footprints: GeometryArray
    building_indices: IntArray
    streets: GeometryArray | None
    boundary: shapely.Geometry | None
    crossings_join: bool
    is_member: BoolArray


def load_cities(
    workspace: Workspace, region: RegionSnapshot, city_indices: list[int]
) -> Iterator[StoredCity]:
    """Load cities. If the region has several, only the geometry near the selected ones is read.

    Args:
        workspace: Contains the region's validated sources.
        region: The region that contains the cities.
        city_indices: The rows of the cities in the boundary source.

    Yields:
        Each city, in the order of `city_indices`.
    """
    record = workspace.read_buildings(region.buildings)
    source_keys = record.sources
    is_single_city = len(record.cities) < 2

    boundaries = np.empty(0, object)
    bbox = None
    if record.cities:
        boundary_table = tables.read_source_table(workspace, source_keys["boundary"])
        boundaries = boundary_table.geometry.to_numpy()[city_indices]
        if not is_single_city:
            bbox = tuple(shapely.total_bounds(add_margin(boundaries)))

    streets = None
    crossings_join = True
    if streets_key := source_keys.get("streets"):
        streets = tables.read_source_table(workspace, streets_key, bbox).geometry.to_numpy()
        crossings_join = not workspace.read_source(streets_key).summary.from_osm

    buildings = tables.read_source_table(workspace, source_keys["buildings"], bbox)
    footprints = buildings.geometry.to_numpy()
    building_indices, building_cities = _locate_buildings(workspace, region, buildings)
    contexts = select_city_contexts(footprints, streets, boundaries, is_single_city)
    for city_index, (indices, city_streets, boundary) in zip(city_indices, contexts, strict=True):
        is_member = building_cities[indices] == city_index
        yield StoredCity(
            footprints[indices],
            building_indices[indices],
            city_streets,
            boundary,
            crossings_join,
            is_member,
        )


def _locate_buildings(
    workspace: Workspace, region: RegionSnapshot, buildings: pd.DataFrame
) -> tuple[IntArray, IntArray]:
    """Return each building's index in the region and its city's index, or -1 if it is outside."""
    snapshot = Snapshot(regions=[region])
    subjects = tables.read_subjects(workspace, snapshot, columns=["building_id", "city"])
    building_indices = pd.Index(subjects["building_id"]).get_indexer(buildings["building_id"])
    return building_indices, np.append(subjects["city"], -1)[building_indices]
