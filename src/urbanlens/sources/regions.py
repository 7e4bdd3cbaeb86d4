"""A region's footprints, streets and cities, and the check that they overlap."""

import pkgutil
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import shapely
from pyproj import CRS

from urbanlens.arrays import BoolArray, GeometryArray, IntArray
from urbanlens.config import Source
from urbanlens.errors import InputError
from urbanlens.geo.crs import (
    LONLAT,
    MAX_SCALE_ERROR,
    LonLat,
    compute_scale_error,
    format_crs,
    get_transformer,
)
from urbanlens.sources.geometry import GeometryReading
from urbanlens.sources.spec import get_source_spec

_MAX_STREET_DISTANCE_M = 1000
_SAMPLE_SIZE = 400


def read_geometry(
    role: str, source: Source, files: list[Path], projection: CRS | None
) -> GeometryReading:
    """Read a source with its spec's standalone reader.

    Args:
        role: `buildings`, `streets`, `boundary`, or `zones` in a region that has no buildings.
        source: The source's settings.
        files: The local files of `source.path`.
        projection: The region's projection. It is None only for a region's first source, which
            then determines it.

    Returns:
        Every row of the files, valid or not.

    Raises:
        InputError: If a file has no valid geometry, or if the projection is not true to scale
            where the buildings lie.
    """
    reader = get_source_spec(role, source).standalone_reader
    assert reader is not None
    reading: GeometryReading = pkgutil.resolve_name(reader)(files, source, projection)
    if role == "buildings":
        _check_projection_scale(reading)
    return reading


def _check_projection_scale(reading: GeometryReading) -> None:
    for name, location in reading.file_locations.items():
        if compute_scale_error(reading.projection, location) > 2 * MAX_SCALE_ERROR:
            raise InputError(
                f"{name}: the buildings lie near {location}, where this region's projection, "
                f"{format_crs(reading.projection)}, is not true to scale. Check the file and its "
                "crs. A region keeps its first projection, so another place needs its own."
            )


class RegionGeometry(NamedTuple):
    """A region's valid geometries, in its projection.

    Attributes:
        footprints: The buildings, or the zones of a region that has no buildings.
        streets: The drivable streets, or None if the region has no such source.
        cities: The polygons of the boundary. It is empty if the region has no boundary.
    """

    footprints: GeometryArray
    streets: GeometryArray | None
    cities: GeometryArray

    @classmethod
    def from_roles(cls, by_role: dict[str, GeometryArray]) -> Self:
        """Create an instance from the geometries of each source, keyed by role."""
        subjects = by_role["buildings" if "buildings" in by_role else "zones"]
        return cls(subjects, by_role.get("streets"), by_role.get("boundary", np.empty(0, object)))

    def assign_cities(self) -> IntArray:
        """Find the smallest city that contains each footprint's centroid.

        Returns:
            An index into `cities`, or -1, for each footprint. Without a boundary, all are 0.
        """
        if not len(self.cities):
            return np.zeros(len(self.footprints), int)
        city_indices = np.full(len(self.footprints), -1)
        centroids = shapely.get_coordinates(shapely.centroid(self.footprints))
        x_order = np.argsort(centroids[:, 0])
        x, y = centroids[x_order].T
        shapely.prepare(self.cities)
        for city_index in np.argsort(-shapely.area(self.cities)):
            city = self.cities[city_index]
            left, bottom, right, top = city.bounds
            candidates = np.arange(x.searchsorted(left), x.searchsorted(right, "right"))
            candidates = candidates[(bottom <= y[candidates]) & (y[candidates] <= top)]
            is_inside = shapely.intersects_xy(city, x[candidates], y[candidates])
            city_indices[x_order[candidates[is_inside]]] = city_index
        return city_indices

    def find_footprints_in_boundary(self) -> BoolArray:
        """Flag the footprints that are in a city. The others are used only as neighbours."""
        return self.assign_cities() >= 0


def check_colocation(names: dict[str, str], projection: CRS, geometry: RegionGeometry) -> None:
    """Check that the boundary and the streets overlap the buildings.

    Args:
        names: The display name of each source by role, starting with that of the footprints.
        projection: The region's projection.
        geometry: The region's geometries.

    Raises:
        InputError: If the boundary contains no footprint, or if over half of the footprints in it
            have no street within 1 km.
    """

    def build_error(role: str, shapes: GeometryArray, problem: str) -> InputError:
        source_location = _compute_median_location(shapes, projection)
        region_location = _compute_median_location(geometry.footprints, projection)
        return InputError(
            f"{names[role]}: {problem}. It lies near {source_location}, and "
            f"{next(iter(names.values()))} near {region_location}. If it is not of another town, "
            "check each file's crs, and the order of its axes."
        )

    sample = _sample_footprints_in_boundary(geometry)
    if not len(sample):
        raise build_error("boundary", geometry.cities, "nothing is inside this boundary")
    if geometry.streets is None:
        return
    tree = shapely.STRtree(geometry.streets)
    near_indices, _ = tree.query_nearest(sample, _MAX_STREET_DISTANCE_M, all_matches=False)
    far_share = 1 - len(near_indices) / len(sample)
    if far_share > 0.5:
        raise build_error(
            "streets",
            geometry.streets,
            f"these streets do not overlap the buildings: {far_share:.0%} have none within 1 km",
        )


def _sample_footprints_in_boundary(geometry: RegionGeometry) -> GeometryArray:
    """Test a regular sample, or every footprint if the boundary contains too few of the sample."""
    stride = max(1, len(geometry.footprints) // _SAMPLE_SIZE)
    sampled = geometry._replace(footprints=geometry.footprints[::stride])
    inside: GeometryArray = sampled.footprints[sampled.find_footprints_in_boundary()]
    if len(inside) < _SAMPLE_SIZE / 10:
        inside = geometry.footprints[geometry.find_footprints_in_boundary()]
    return inside


def _compute_median_location(shapes: GeometryArray, projection: CRS) -> LonLat:
    x, y = np.median(shapely.bounds(shapes)[:, :2], axis=0)
    return LonLat(*get_transformer(projection, LONLAT).transform(x, y))
