"""Read the buildings and drivable streets of an OpenStreetMap extract.

osmium omits a building that crosses the edge of the extract, whereas GDAL returns a partial shape.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import geopandas as gpd
import osmium
import shapely
from osmium import filter as filters

from urbanlens.geo.crs import LONLAT

_BUILDING_TAGS = ["height", "building:levels", "building"]
COLUMNS = ["id", *_BUILDING_TAGS]

_MAIN_HIGHWAY_TYPES = "motorway", "trunk", "primary", "secondary", "tertiary"
_DRIVABLE_HIGHWAY_TYPES = (
    *_MAIN_HIGHWAY_TYPES,
    *(f"{highway_type}_link" for highway_type in _MAIN_HIGHWAY_TYPES),
    "unclassified",
    "residential",
    "living_street",
    "road",
)

_Row = tuple[Any, ...]
"""A WKB geometry, followed by the values of `COLUMNS`."""


def read_osm(file: osmium.io.File, family: str) -> gpd.GeoDataFrame:
    """Read the buildings or the streets of an extract.

    Args:
        file: The extract, as XML or PBF.
        family: `Polygon` for buildings, or `LineString` for drivable streets.

    Returns:
        `COLUMNS` and `geometry`, in EPSG:4326. Of the columns, streets have only `id`.
    """
    read_rows = _read_buildings if family == "Polygon" else _read_streets
    rows = list(read_rows(osmium.FileProcessor(file)))
    geometries = gpd.GeoSeries.from_wkb([row[0] for row in rows], crs=LONLAT)
    is_single_part = geometries.count_geometries() == 1
    geometries[is_single_part] = geometries[is_single_part].get_geometry(0)
    return gpd.GeoDataFrame([row[1:] for row in rows], columns=COLUMNS, geometry=geometries)


def _read_buildings(processor: Any) -> Iterator[_Row]:
    building_filter = filters.KeyFilter("building")
    factory = osmium.geom.WKBFactory()
    areas = processor.with_areas(building_filter).with_filter(filters.EntityFilter(osmium.osm.AREA))
    for area in areas.with_filter(building_filter):
        outer_ring_count, _ = area.num_rings()
        if area.tags["building"] != "no" and outer_ring_count:
            element_type = "way" if area.from_way() else "relation"
            tags = map(area.tags.get, _BUILDING_TAGS)
            yield factory.create_multipolygon(area), f"{element_type}/{area.orig_id()}", *tags


def _read_streets(processor: Any) -> Iterator[_Row]:
    """Yield each drivable way. One that leaves the extract gives a row per section inside it."""
    drivable_filter = filters.TagFilter(*(("highway", value) for value in _DRIVABLE_HIGHWAY_TYPES))
    ways = processor.with_locations().with_filter(filters.EntityFilter(osmium.osm.WAY))
    for way in ways.with_filter(drivable_filter):
        for has_location, nodes in groupby(way.nodes, lambda node: node.location.valid()):
            if not has_location:
                continue
            coordinates = [(node.lon, node.lat) for node in nodes]
            if len(coordinates) > 1:
                yield shapely.linestrings(coordinates).wkb, f"way/{way.id}", None, None, None
