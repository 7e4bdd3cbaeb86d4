"""Reduce each building of a 3D city model to one footprint and one height."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from urbanlens.arrays import FloatArray, GeometryArray
from urbanlens.geo.complexity import find_excess_complexity
from urbanlens.geo.rings import repair_polygons

COLUMNS = ["id", "height", "levels"]
MAX_OBJECT_BYTES = 256 << 20  # The text of one city object is parsed in memory.

# Thickness of a wall in plan view, as a fraction of the perimeter of its convex hull.
_MAX_WALL_THICKNESS = 1e-3
_NODATA_THRESHOLD = 9999  # Heights and storey counts from this value up are nodata codes.

_EPSG_CODE = re.compile(r"EPSG(?::[\d.]*:|:|/\d+/|\.xml#)(\d{4,5})", re.IGNORECASE)
# CRS identifiers of AdV, the association of the German state surveys.
_EPSG_CODES_BY_ADV_NAME = {
    "ETRS89_UTM32": 25832,
    "ETRS89_UTM33": 25833,
    "DE_DHDN_3GK2": 31466,
    "DE_DHDN_3GK3": 31467,
    "DE_DHDN_3GK4": 31468,
    "DE_DHDN_3GK5": 31469,
}

BuildingRow = tuple[str, float, float, shapely.Geometry]
"""The id, the height in metres, the storey count and the footprint of a building."""


class Surface(NamedTuple):
    """A planar face of a building.

    Attributes:
        rings: Coordinates of each ring, shape (vertex_count, 3). The first is the exterior.
        level_of_detail: The CityGML level of detail. Level 0 is flat and gives no height.
        is_ground: Whether the model labels the face as a ground surface.
    """

    rings: list[FloatArray]
    level_of_detail: float
    is_ground: bool


@dataclass
class Part:
    """The geometry and attributes of a building, or of one of its building parts.

    Attributes:
        surfaces: The faces at every level of detail.
        height: The declared height in metres, or NaN.
        levels: The declared number of storeys above ground, or NaN.
    """

    surfaces: list[Surface] = field(default_factory=list)
    height: float = np.nan
    levels: float = np.nan

    def select_finest_surfaces(self) -> list[Surface]:
        """Return the surfaces at the highest level of detail."""
        max_level = max((surface.level_of_detail for surface in self.surfaces), default=0)
        return [surface for surface in self.surfaces if surface.level_of_detail == max_level]

    def compute_height(self) -> float:
        """Return the declared height in metres, or else the vertical extent, or else NaN."""
        if self.height > 0:
            return self.height
        elevations = [
            surface.rings[0][:, 2]
            for surface in self.select_finest_surfaces()
            if surface.level_of_detail >= 1
        ]
        if not elevations:
            return np.nan
        return round(float(np.ptp(np.concatenate(elevations))), 3) or np.nan

    def extract_ground_polygons(self) -> list[shapely.Geometry]:
        """Project the ground surfaces, or else all surfaces, to 2D polygons that may be invalid."""
        surfaces = self.select_finest_surfaces()
        ground_surfaces = [surface for surface in surfaces if surface.is_ground]
        polygons = []
        for surface in ground_surfaces or surfaces:
            rings = [ring[:, :2] for ring in surface.rings if len(ring) > 2]
            if rings:
                polygons.append(shapely.Polygon(rings[0], rings[1:]))
        return polygons


def flatten_building(building_id: str, parts: list[Part]) -> BuildingRow:
    """Merge the parts of a building into one table row.

    Args:
        building_id: The id of the city object.
        parts: The building itself, followed by its building parts.

    Returns:
        The row. If the building declares no height, it has the height of its tallest part.
    """
    if parts[0].height > 0:
        height = parts[0].height
    else:
        height = _compute_valid_max(part.compute_height() for part in parts)
    levels = _compute_valid_max(part.levels for part in parts)
    polygons = [polygon for part in parts for polygon in part.extract_ground_polygons()]
    return building_id, height, levels, _merge_polygons(np.array(polygons, object))


def build_table(rows: list[BuildingRow], crs_identifier: str | None) -> gpd.GeoDataFrame:
    """Build the table of a city model.

    Args:
        rows: The result of `flatten_building` for each building.
        crs_identifier: The URN or URL of the model's CRS, which may include a vertical CRS.

    Returns:
        `COLUMNS` and `geometry`, in the horizontal CRS. An unknown identifier gives no CRS.
    """
    epsg_code = _parse_epsg_code(crs_identifier or "")
    crs = CRS.from_epsg(epsg_code).to_2d() if epsg_code else None
    return gpd.GeoDataFrame(rows, columns=[*COLUMNS, "geometry"], crs=crs)


def _parse_epsg_code(crs_identifier: str) -> int | None:
    if match := _EPSG_CODE.search(crs_identifier):
        return int(match[1])
    for adv_name, epsg_code in _EPSG_CODES_BY_ADV_NAME.items():
        if adv_name in crs_identifier:
            return epsg_code
    return None


def _merge_polygons(polygons: GeometryArray) -> shapely.Geometry:
    """Return the union, or all polygons unrepaired, for quarantine, if one is too complex."""
    is_too_complex = pd.notna(find_excess_complexity(polygons))
    # In plan view the edges of a wall's windows coincide, but the wall has no area to contribute.
    for hull in shapely.convex_hull(polygons[is_too_complex]):
        if hull.area > _MAX_WALL_THICKNESS * hull.length**2:
            return shapely.MultiPolygon(list(polygons))
    return shapely.union_all(repair_polygons(polygons[~is_too_complex]))


def _compute_valid_max(values: Iterable[float]) -> float:
    return max((value for value in values if 0 < value < _NODATA_THRESHOLD), default=np.nan)
