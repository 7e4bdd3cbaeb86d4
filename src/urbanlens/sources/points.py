"""Point coordinates in tables, and point-in-polygon joins."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from urbanlens.arrays import FloatArray, GeometryArray, IntArray
from urbanlens.geo.crs import LONLAT, LonLat, get_transformer, parse_crs
from urbanlens.io.parsing import parse_angles, parse_numbers

COORDINATES = {
    "lat": ["latitude", "lat"],
    "lon": ["longitude", "lon", "long", "lng"],
    "x": ["X_COORDINATE", "easting", "x"],
    "y": ["Y_COORDINATE", "northing", "y"],
}
"""The accepted headings of each coordinate column."""

_DEFAULT_GRID_CRS = "EPSG:27700"  # British National Grid
_FOOTPRINT_TOLERANCE_M = 1.0
_POINT_BATCH_SIZE = 100_000  # GEOS allocates over 200 bytes for each point.


@dataclass(frozen=True)
class Extent:
    """A region's bounding box.

    Attributes:
        projection: The region's projection.
        box: Left, bottom, right and top, in metres.
    """

    projection: CRS
    box: tuple[float, float, float, float]

    @property
    def centre(self) -> LonLat:
        """The centre of the box, in degrees."""
        x, y = np.reshape(self.box, (2, 2)).mean(axis=0)
        return LonLat(*get_transformer(self.projection, LONLAT).transform(x, y))

    def transform_box(self, crs: CRS) -> tuple[float, float, float, float]:
        """Return the bounds of the box in `crs`."""
        return get_transformer(self.projection, crs).transform_bounds(*self.box)

    def select_coordinate_columns(
        self, columns: set[str], crs_setting: str | None, file_name: str
    ) -> tuple[str, ...]:
        """Choose between a table's geographic and grid coordinates.

        Grid coordinates are preferred only if they are in the region's projection. They are exact
        in it, and have an error of a metre or two in any other.

        Args:
            columns: The keys of `COORDINATES` that the table has.
            crs_setting: The source's `crs`. It defaults to the British National Grid.
            file_name: The table's name in error messages.

        Returns:
            `("lon", "lat")`, `("x", "y")`, or an empty tuple if the table has neither pair.
        """
        pairs = [("lon", "lat"), ("x", "y")]
        if self.projection.equals(parse_crs(file_name, crs_setting or _DEFAULT_GRID_CRS)):
            pairs.reverse()
        return next((pair for pair in pairs if columns >= set(pair)), ())

    def parse_points(
        self, cells: pd.DataFrame, crs_setting: str | None, file_name: str
    ) -> FloatArray:
        """Parse coordinates, and transform them to the region's projection.

        Args:
            cells: The two columns that `select_coordinate_columns` returned.
            crs_setting: The source's `crs`, which applies to grid coordinates.
            file_name: The table's name in error messages.

        Returns:
            Coordinates in metres, shape (row_count, 2). They are NaN for a row that cannot be
            parsed, and infinite for a point outside the box.
        """
        crs = LONLAT if "lon" in cells else parse_crs(file_name, crs_setting or _DEFAULT_GRID_CRS)
        if crs.is_geographic:
            xy = np.column_stack([parse_angles(column) for _, column in cells.items()])
        else:
            xy = np.column_stack([parse_numbers(column, False) for _, column in cells.items()])
        box = self.transform_box(crs)
        is_inside = ((box[:2] <= xy) & (xy <= box[2:])).all(axis=1)
        projected = np.where(np.isnan(xy).any(axis=1, keepdims=True), np.nan, np.full(2, np.inf))
        transformer = get_transformer(crs, self.projection)
        projected[is_inside] = np.transpose(transformer.transform(*xy[is_inside].T))
        return projected


def find_containing_polygons(
    xy: FloatArray, polygons: GeometryArray, tolerance_m: float = 0
) -> IntArray:
    """Find the smallest polygon that contains each point.

    Args:
        xy: Coordinates in metres, shape (point_count, 2). Points that are not finite match nothing.
        polygons: Polygons in the same projection.
        tolerance_m: A point in no polygon matches the nearest one within this distance.

    Returns:
        An index into `polygons`, or -1, for each point.
    """
    is_finite = np.isfinite(xy).all(axis=1)
    # As complex numbers, points are deduplicated by one hash table lookup each.
    inverse, unique_points = pd.factorize(xy[is_finite] @ [1, 1j])
    tree = shapely.STRtree(polygons)
    areas = shapely.area(polygons)
    batches = np.array_split(unique_points, len(unique_points) // _POINT_BATCH_SIZE + 1)
    matches = [_query_batch(batch, tree, areas, tolerance_m) for batch in batches]
    polygon_indices = np.full(len(xy), -1)
    polygon_indices[is_finite] = np.concatenate(matches)[inverse]
    return polygon_indices


def find_containing_footprints(points: pd.DataFrame, buildings: pd.DataFrame) -> IntArray:
    """Find the building at each point, allowing 1 m for the offset between different surveys.

    Args:
        points: A table with `x` and `y` in metres.
        buildings: Footprints in the same projection.

    Returns:
        A position in `buildings`, or -1, for each point.
    """
    xy = points[["x", "y"]].to_numpy()
    return find_containing_polygons(xy, buildings.geometry.to_numpy(), _FOOTPRINT_TOLERANCE_M)


def compute_interior_points(polygons: GeometryArray) -> FloatArray:
    """Return the coordinates of a point inside each polygon, shape (polygon_count, 2)."""
    return np.asarray(shapely.get_coordinates(shapely.point_on_surface(polygons)))


def _query_batch(
    batch: NDArray[np.complex128], tree: shapely.STRtree, areas: FloatArray, tolerance_m: float
) -> IntArray:
    x, y = batch.real, batch.imag
    points = shapely.points(x, y)
    point_indices, polygon_indices = tree.query(points)
    candidates = tree.geometries[polygon_indices]
    is_inside = shapely.intersects_xy(candidates, x[point_indices], y[point_indices])
    point_indices = point_indices[is_inside]
    polygon_indices = polygon_indices[is_inside]

    # The last assignment to a point wins, so the smallest polygon is assigned last.
    largest_first = np.argsort(-areas[polygon_indices], kind="stable")
    matches = np.full(len(points), -1)
    matches[point_indices[largest_first]] = polygon_indices[largest_first]

    unmatched = np.flatnonzero(matches < 0)
    if tolerance_m and len(unmatched):
        near, nearest = tree.query_nearest(points[unmatched], tolerance_m, all_matches=False)
        matches[unmatched[near]] = nearest
    return matches
