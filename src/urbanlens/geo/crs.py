"""Resolve and validate the CRS of a source, and choose a projection to measure it in."""

from functools import cache
from typing import NamedTuple, TypeVar, cast

import numpy as np
import shapely
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import ProjError

from urbanlens.arrays import FloatArray, GeometryArray
from urbanlens.errors import InputError

LONLAT = CRS("EPSG:4326")
MAX_SCALE_ERROR = 0.005

_AREA_MARGIN_DEGREES = 5  # Grids are often used somewhat beyond their official area of use.
_EARTH_RADIUS_M = 6_371_000
_PROBE_DISTANCE_M = 100.0
_AXIS_CHECK_FOOTPRINTS = 500
_AXIS_CHECK_VERTICES = 20_000
_RIGHT_ANGLE_TOLERANCE_DEGREES = 2
_MIN_RIGHT_ANGLE_COUNT = 40
_SET_CRS_HINT = 'Set crs on this source, for example crs = "EPSG:{}".'

_Geometries = TypeVar("_Geometries")


class LonLat(NamedTuple):
    """A WGS 84 location, in degrees."""

    lon: float
    lat: float

    def __str__(self) -> str:
        north_or_south = "S" if self.lat < 0 else "N"
        east_or_west = "W" if self.lon < 0 else "E"
        return f"{abs(self.lat):.2f}°{north_or_south} {abs(self.lon):.2f}°{east_or_west}"


@cache
def get_transformer(source: CRS, target: CRS | str) -> Transformer:
    """Return a cached transformer.

    Args:
        source: The CRS of the input.
        target: The CRS of the output.

    Returns:
        A transformer that takes and returns x or longitude first, whatever the CRS declares.
    """
    return Transformer.from_crs(source, target, always_xy=True)


def reproject(geometries: _Geometries, source: CRS, target: CRS) -> _Geometries:
    """Transform geometries to another CRS.

    Args:
        geometries: A geometry or an array of them.
        source: Their current CRS.
        target: The CRS of the result.

    Returns:
        Two-dimensional copies, in the same shape as the input.
    """
    transform = get_transformer(source, target).transform
    return cast(_Geometries, shapely.transform(geometries, transform, interleaved=False))


def format_crs(crs: CRS) -> str:
    """Return the authority code of `crs`, such as `EPSG:2154`, or else its name."""
    return ":".join(crs.to_authority(min_confidence=100) or (crs.name,))


def parse_crs(file_name: str, setting: str) -> CRS:
    """Parse the `crs` setting of a source.

    Args:
        file_name: The file to name in errors.
        setting: An authority code, a PROJ string or WKT.

    Returns:
        The CRS.

    Raises:
        InputError: `setting` is not a known geographic or projected CRS.
    """
    try:
        crs = CRS.from_user_input(setting.strip())
    except ProjError:
        crs = None
    if crs is None or not (crs.is_geographic or crs.is_projected):
        raise InputError(
            f"{file_name}: crs = {setting!r} is not a known CRS. {_SET_CRS_HINT.format(2154)}"
        )
    return crs


def resolve_crs(
    file_name: str, setting: str | None, declared_crs: CRS | None, xy: FloatArray
) -> tuple[CRS, LonLat]:
    """Determine the CRS of a file, and check that its coordinates are plausible in it.

    Args:
        file_name: The file to name in errors.
        setting: The `crs` setting of the source, which overrides `declared_crs`.
        declared_crs: The CRS in the file's metadata. If there is neither, coordinates that look
            like degrees are read as EPSG:4326.
        xy: One point for each row of the file, shape (row_count, 2).

    Returns:
        The two-dimensional CRS, and the median location of the rows.

    Raises:
        InputError: The CRS is unknown, or the coordinates contradict its unit, axis order or area.
    """
    x, y = map(float, np.median(xy, axis=0))
    prefix = f"{file_name}: coordinates near ({x:.7g}, {y:.7g})"
    interdecile_range = np.subtract(*np.percentile(xy, [90, 10], axis=0)).max()
    looks_like_degrees = abs(x) <= 180 and abs(y) <= 90 and interdecile_range < 5

    crs = parse_crs(file_name, setting) if setting else declared_crs
    if crs is None or not (crs.is_geographic or crs.is_projected):
        if not looks_like_degrees:
            raise InputError(f"{prefix} come with no CRS. {_SET_CRS_HINT.format(2154)}")
        crs = LONLAT
    crs = crs.to_2d()
    origin = "crs is set to" if setting else "the file declares"
    declaration = f"{origin} {format_crs(crs)}"
    if crs.is_geographic and (abs(x) > 360 or abs(y) > 90):
        if abs(x) <= 90 and abs(y) <= 180:
            raise InputError(
                f"{prefix} have latitude first, and {declaration}. Swap the axes, or correct crs."
            )
        raise InputError(
            f"{prefix} are not degrees, but {declaration}. {_SET_CRS_HINT.format(2154)}"
        )
    if crs.is_projected and looks_like_degrees and 0 < interdecile_range < 1:
        raise InputError(
            f"{prefix} look like degrees, but {declaration}. {_SET_CRS_HINT.format(4326)}"
        )

    try:
        location = LonLat(*get_transformer(crs, LONLAT).transform(x, y, errcheck=True))
    except ProjError:
        location = None
    if location is None or not _is_in_area_of_use(crs, location):
        raise InputError(
            f"{prefix} are far outside the area of their CRS: {declaration}. Set crs on this "
            "source to the actual CRS of the coordinates."
        )
    return crs, LonLat((location.lon + 180) % 360 - 180, location.lat)


def check_axis_order(file_name: str, footprints: GeometryArray, location: LonLat) -> None:
    """Detect footprints whose longitude and latitude are swapped.

    Swapped coordinates are often a valid location too. But a degree of longitude has another
    length there, so the right angles of the buildings are skewed.

    Args:
        file_name: The file to name in errors.
        footprints: Polygons in degrees, of which a sample is checked.
        location: Their median location, with the axes as given.

    Raises:
        InputError: Swapping the axes gives far more right angles.
    """
    if abs(location.lon) > 90:
        return
    sample = footprints[:: len(footprints) // _AXIS_CHECK_FOOTPRINTS + 1]
    xy, footprint_indices = shapely.get_coordinates(sample, return_index=True)
    edges = np.diff(xy[:_AXIS_CHECK_VERTICES], axis=0)
    footprint_indices = footprint_indices[:_AXIS_CHECK_VERTICES]
    is_corner = footprint_indices[:-2] == footprint_indices[2:]

    def count_right_angles(x_scale: float, y_scale: float) -> int:
        bearings = np.degrees(np.arctan2(edges[:, 0] * x_scale, edges[:, 1] * y_scale))
        turns = np.diff(bearings)[is_corner]
        return int((np.abs(turns % 180 - 90) < _RIGHT_ANGLE_TOLERANCE_DEGREES).sum())

    original_count = count_right_angles(np.cos(np.radians(location.lat)), 1)
    swapped_count = count_right_angles(1, np.cos(np.radians(location.lon)))
    if swapped_count > max(2 * original_count, is_corner.sum() / 3, _MIN_RIGHT_ANGLE_COUNT):
        raise InputError(
            f"{file_name}: it seems to have latitude first. Its buildings are skewed at "
            f"{location}, and square at {LonLat(location.lat, location.lon)}. Swap the axes, or "
            "set crs to confirm their order."
        )


def choose_projection(source_crs: CRS, location: LonLat) -> CRS:
    """Choose the CRS in which to measure geometry.

    Args:
        source_crs: The CRS of the file.
        location: Where the geometry is.

    Returns:
        `source_crs` if its unit is a metre at `location` to within `MAX_SCALE_ERROR`, and
        otherwise the WGS 84 UTM zone of `location`.
    """
    if source_crs.is_projected and compute_scale_error(source_crs, location) <= MAX_SCALE_ERROR:
        return source_crs
    first_zone_code = 32601 if location.lat >= 0 else 32701
    return CRS.from_epsg(first_zone_code + int((location.lon + 180) // 6) % 60)


def compute_scale_error(crs: CRS, location: LonLat) -> float:
    """Compute the relative difference between one unit of a CRS and one metre on the ground.

    Args:
        crs: A projected CRS.
        location: Where to measure.

    Returns:
        The maximum over all directions, or infinity if `location` cannot be projected.
    """
    bearings = np.arange(0.0, 180.0, 15.0)
    lon = np.full_like(bearings, location.lon)
    lat = np.full_like(bearings, location.lat)
    distances = np.full_like(bearings, _PROBE_DISTANCE_M)
    end_lon, end_lat, _ = Geod(ellps="WGS84").fwd(lon, lat, bearings, distances)
    project = get_transformer(LONLAT, crs).transform
    with np.errstate(invalid="ignore"):
        dx, dy = np.subtract(project(end_lon, end_lat), project(lon, lat))
        errors = np.abs(np.hypot(dx, dy) / distances - 1)
    return float(np.nan_to_num(errors, nan=np.inf).max())


def compute_north_bearing(projection: CRS, lon: float, lat: float) -> float:
    """Compute the direction of true north on the grid of a projection.

    Args:
        projection: A projected CRS.
        lon: Longitude in degrees.
        lat: Latitude in degrees.

    Returns:
        Degrees clockwise from grid north.
    """
    end_lon, end_lat, _ = Geod(ellps="WGS84").fwd(lon, lat, 0, _PROBE_DISTANCE_M)
    project = get_transformer(LONLAT, projection).transform
    dx, dy = np.subtract(project(end_lon, end_lat), project(lon, lat))
    return float(np.degrees(np.arctan2(dx, dy)))


def get_metres_per_unit(crs: CRS) -> float:
    """Return the length in metres of one unit of `crs`, which is approximate for degrees."""
    factor = crs.axis_info[0].unit_conversion_factor  # to metres, or to radians
    return factor * _EARTH_RADIUS_M if crs.is_geographic else factor


def _is_in_area_of_use(crs: CRS, location: LonLat) -> bool:
    area = crs.area_of_use
    if area is None and (authority := crs.to_authority()):
        area = CRS.from_authority(*authority).area_of_use
    if area is None:
        return True
    margin = _AREA_MARGIN_DEGREES
    # Longitudes are taken modulo 360, since an area may cross the antimeridian.
    width = (area.east - area.west) % 360 or 360
    contains_lon = (location.lon - area.west + margin) % 360 <= width + 2 * margin
    return contains_lon and area.south - margin <= location.lat <= area.north + margin
