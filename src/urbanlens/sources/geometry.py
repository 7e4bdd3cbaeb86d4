"""The common reader of vector sources, which makes geometries 2D, projected and valid."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS
from shapely import GeometryType

from urbanlens.arrays import (
    BoolArray,
    FloatArray,
    GeometryArray,
    HashArray,
    compute_offsets,
    hash_uint64,
)
from urbanlens.config import Source
from urbanlens.errors import InputError
from urbanlens.geo.complexity import MAX_POLYGON_OVERLAPS, find_excess_complexity, find_stacked
from urbanlens.geo.crs import (
    LONLAT,
    LonLat,
    check_axis_order,
    choose_projection,
    get_metres_per_unit,
    get_transformer,
    reproject,
    resolve_crs,
)
from urbanlens.geo.rings import extract_rings, repair_polygons
from urbanlens.io.files import get_display_name
from urbanlens.io.layers import Family, Layer
from urbanlens.io.vectors import convert_driver_errors, open_layer
from urbanlens.sources.readings import Reading

MAX_DISTANCE_KM = 300
"""The limit on a geometry's distance from the source's centre. UTM is true to scale that far."""
STACKED_REASON = f"in a stack of over {MAX_POLYGON_OVERLAPS} overlapping polygons"

# Indexed by type id. A missing geometry has the id -1, which selects None.
_TYPE_NAMES = np.array([type_.name.lower() for type_ in sorted(GeometryType)[1:]] + [None])
_TYPE_IDS = {
    "Polygon": [GeometryType.POLYGON, GeometryType.MULTIPOLYGON],
    "LineString": [GeometryType.LINESTRING, GeometryType.LINEARRING, GeometryType.MULTILINESTRING],
}
# Both are a resolution of about a millimetre.
_HASH_STEPS_PER_DEGREE = 1e8
_HASH_STEPS_PER_LINEAR_UNIT = 1e3


@dataclass(frozen=True)
class GeometryRules:
    """The requirements on the geometries of one kind of source.

    Attributes:
        noun: The name of the source's content in error messages.
        family: The geometry type. Its multi-part type is accepted too.
        max_vertices: The limit for one geometry.
        is_rectilinear: Whether most corners are right angles, so that skew reveals swapped axes.
        max_perimeter_m: The limit for one polygon.
        edge_margin_m: The distance by which later steps buffer a polygon's edges.
        edges_per_box: The number of consecutive edges that the check for dense edges counts as one.
    """

    noun: str
    family: Family
    max_vertices: int
    is_rectilinear: bool = False
    max_perimeter_m: float = np.inf
    edge_margin_m: float = 0
    edges_per_box: int = 32

    def find_excess_complexity(self, geometries: GeometryArray) -> GeometryArray:
        """Find the geometries that are too expensive to repair and measure.

        Args:
            geometries: Geometries of this family, in metres. Missing ones pass.

        Returns:
            The reason for each such geometry, and None for the others.
        """
        if self.family != "Polygon":
            return np.full(len(geometries), None)
        reasons = find_excess_complexity(geometries, self.edge_margin_m, self.edges_per_box)
        is_too_long = pd.isna(reasons) & (shapely.length(geometries) > self.max_perimeter_m)
        reasons[is_too_long] = self.perimeter_reason
        return reasons

    @property
    def perimeter_reason(self) -> str:
        """The quarantine reason of a polygon that exceeds `max_perimeter_m`."""
        return f"a perimeter of over {self.max_perimeter_m / 1000:g} km"

    @property
    def type_ids(self) -> list[int]:
        """The accepted values of `shapely.get_type_id`."""
        return [int(type_id) for type_id in _TYPE_IDS[self.family]]

    @property
    def type_names(self) -> list[str]:
        """The accepted values of the column `geometry_type`."""
        return list(_TYPE_NAMES[self.type_ids])


@dataclass(frozen=True, kw_only=True)
class GeometryReading(Reading):
    """A reading with one row for each row of the vector files, in order.

    `rows` has `geometry` (None if invalid), `shape_hash` and `repaired`, and the columns that
    expectations test: `geometry_type`, `vertices`, `distance_km`, `collapsed`, `excess_complexity`
    (a reason, or None), `stacked` and `duplicate`.

    Attributes:
        projection: The CRS of `geometry`, in metres.
        file_locations: The centre of each file's geometries, by file name.
        has_coordinates_in_feet: Whether the CRS of any file is in feet.
    """

    projection: CRS
    file_locations: dict[str, LonLat]
    has_coordinates_in_feet: bool

    @property
    def geometries(self) -> GeometryArray:
        """The geometry of each row, or None if it is invalid."""
        return np.asarray(self.rows["geometry"])

    @property
    def is_distinct(self) -> BoolArray:
        """The mask of the rows whose geometry is valid and is not a duplicate."""
        return np.asarray(~shapely.is_missing(self.geometries) & ~self.rows["duplicate"])


def read_geometry_files(
    files: list[Path],
    source: Source,
    rules: GeometryRules,
    projection: CRS | None,
    select_columns: Callable[[Path, Layer], dict[str, str]],
    region_centre: LonLat | None = None,
) -> GeometryReading:
    """Read, project and repair the geometries of vector files.

    Args:
        files: Vector files, which may differ in CRS.
        source: The source's settings.
        rules: The requirements on the geometries.
        projection: The target CRS, or None to choose one for the first file.
        select_columns: Returns the attributes to read from a layer, as `{column: heading}`.
        region_centre: The origin of `distance_km`. It defaults to the centre of each file.

    Returns:
        A reading whose kept columns are `shape_hash` and `geometry`.

    Raises:
        InputError: If a file is unreadable or has the wrong CRS, or if no geometry is valid.
    """
    name = get_display_name(source.path)
    tables = []
    file_locations: dict[str, LonLat] = {}
    from_osm = False
    has_coordinates_in_feet = False
    for file in files:
        layer = open_layer(file, rules.family, source.layer)
        headings = select_columns(file, layer) if layer.row_count else {}
        with convert_driver_errors(file):
            loaded = layer.load(list(dict.fromkeys(headings.values())))
        geometries = _flatten_geometries(loaded.geometry.to_numpy(), rules)
        bounds = shapely.bounds(geometries)
        centres = (bounds[:, :2] + bounds[:, 2:]) / 2
        is_located = np.isfinite(centres).all(axis=1)
        crs = LONLAT
        distances_km = np.full(len(loaded), np.inf)
        if is_located.any():
            crs, location = resolve_crs(file.name, source.crs, loaded.crs, centres[is_located])
            if crs.is_geographic and rules.is_rectilinear and not source.crs:
                check_axis_order(file.name, geometries[is_located], location)
            file_locations[file.name] = location
            projection = projection or choose_projection(crs, location)
            distances_km = _compute_distances_km(centres, is_located, crs, region_centre)
        attributes = {column: loaded[heading].array for column, heading in headings.items()}
        table = pd.DataFrame(attributes).assign(
            row=np.arange(1, len(loaded) + 1), file=file.name, distance_km=distances_km
        )
        tables.append(_add_clean_geometries(table, geometries, rules, crs, projection or crs))
        from_osm |= layer.from_osm
        has_coordinates_in_feet |= "foot" in crs.axis_info[0].unit_name

    rows = pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
    if region_centre and file_locations and not rows["distance_km"].le(MAX_DISTANCE_KM).any():
        raise InputError(
            f"{name}: it lies near {next(iter(file_locations.values()))}, and the region near "
            f"{region_centre}. If it is not of another place, check its crs, and the order of its "
            "axes."
        )
    rows["duplicate"] = find_duplicate_geometries(rows)
    rows["stacked"] = _find_stacked_rows(rows) if rules.family == "Polygon" else False
    rows["geometry"] = _keep_where(rows["geometry"].to_numpy(), ~rows["stacked"].to_numpy())
    if projection is None or not rows["geometry"].notna().any():
        raise InputError(_format_no_valid_rows_error(name, rules, rows))
    return GeometryReading(
        name=name,
        rows=rows,
        kept_columns=["shape_hash", "geometry"],
        projection=projection,
        file_locations=file_locations,
        has_coordinates_in_feet=has_coordinates_in_feet,
        from_osm=from_osm,
    )


def find_duplicate_geometries(rows: pd.DataFrame) -> pd.Series:
    """Flag the `rows` with a valid geometry whose `shape_hash` an earlier such row has too."""
    hashes = rows["shape_hash"][rows["geometry"].notna()]
    return hashes.duplicated().reindex(rows.index, fill_value=False)


def _compute_distances_km(
    centres: FloatArray, is_located: BoolArray, crs: CRS, origin: LonLat | None
) -> FloatArray:
    """Measure from `origin`, or else from the median centre. A missing centre is infinitely far."""
    if origin:
        offsets = centres - get_transformer(LONLAT, crs).transform(*origin)
    else:
        offsets = centres - np.median(centres[is_located], axis=0)
    offsets *= get_metres_per_unit(crs)
    return np.asarray(np.nan_to_num(np.hypot(*offsets.T) / 1000, nan=np.inf))


def _find_stacked_rows(rows: pd.DataFrame) -> pd.Series:
    """Flag stacked polygons. Duplicates count once, and get the result of their original."""
    originals = rows.loc[rows["geometry"].notna() & ~rows["duplicate"], ["shape_hash", "geometry"]]
    is_stacked = find_stacked(originals["geometry"].to_numpy(), MAX_POLYGON_OVERLAPS)
    return rows["shape_hash"].isin(originals["shape_hash"][is_stacked])


def _format_no_valid_rows_error(name: str, rules: GeometryRules, rows: pd.DataFrame) -> str:
    if rows.empty:
        return f"{name}: the file is empty: it has no rows. Fetch or export it again."
    descriptions = rows["excess_complexity"].fillna(rows["geometry_type"]).fillna("empty")
    contents = ", ".join(descriptions.mask(rows["stacked"], STACKED_REASON).unique())
    return (
        f"{name}: none of its {len(rows):,} rows is a usable {rules.family.lower()} (found: "
        f"{contents}). Check that this is the file of {rules.noun}, and its crs."
    )


def _keep_where(geometries: GeometryArray, mask: BoolArray) -> GeometryArray:
    """Return a copy of `geometries` with None where `mask` is false."""
    return np.where(mask, geometries, np.array(None))


def _flatten_geometries(geometries: GeometryArray, rules: GeometryRules) -> GeometryArray:
    """Drop Z and M, and reduce each collection to its parts of `rules.family`."""
    geometries = _keep_where(geometries, ~shapely.is_empty(geometries))
    has_extra_dimension = shapely.has_z(geometries) | shapely.has_m(geometries)
    geometries[has_extra_dimension] = shapely.force_2d(geometries[has_extra_dimension])
    merge_parts = shapely.multipolygons if rules.family == "Polygon" else shapely.multilinestrings
    for index in np.flatnonzero(shapely.get_type_id(geometries) == GeometryType.GEOMETRYCOLLECTION):
        parts = shapely.get_parts(shapely.get_parts(geometries[index]))
        parts = parts[np.isin(shapely.get_type_id(parts), rules.type_ids)]
        if len(parts):
            geometries[index] = merge_parts(parts)
    return geometries


def _add_clean_geometries(
    table: pd.DataFrame, geometries: GeometryArray, rules: GeometryRules, crs: CRS, projection: CRS
) -> pd.DataFrame:
    """Hash, reproject and repair `geometries`, and add them to `table` with their statistics."""
    type_ids = shapely.get_type_id(geometries)
    vertex_counts = shapely.get_num_coordinates(geometries)
    is_accepted = np.isin(type_ids, rules.type_ids) & (vertex_counts <= rules.max_vertices)
    is_accepted &= table["distance_km"].to_numpy() <= MAX_DISTANCE_KM
    geometries = _keep_where(geometries, is_accepted)
    steps_per_unit = _HASH_STEPS_PER_DEGREE if crs.is_geographic else _HASH_STEPS_PER_LINEAR_UNIT
    hashes = _hash_geometries(geometries, rules, steps_per_unit)
    if crs != projection:
        geometries = reproject(geometries, crs, projection)

    excess_complexity = rules.find_excess_complexity(geometries)
    is_accepted &= pd.isna(excess_complexity)
    geometries = _keep_where(geometries, is_accepted)
    needs_repair = is_accepted & ~shapely.is_valid(geometries)
    geometries[needs_repair] = repair_polygons(geometries[needs_repair])
    sizes = shapely.area(geometries) if rules.family == "Polygon" else shapely.length(geometries)
    is_collapsed = is_accepted & ~(sizes > 1e-6)
    return table.assign(
        geometry=_keep_where(geometries, ~is_collapsed),
        shape_hash=hashes,
        geometry_type=_TYPE_NAMES[type_ids],
        vertices=vertex_counts,
        collapsed=is_collapsed,
        excess_complexity=excess_complexity,
        repaired=needs_repair & ~is_collapsed,
    )


def _hash_geometries(
    geometries: GeometryArray, rules: GeometryRules, steps_per_unit: float
) -> HashArray:
    """Hash each geometry's edges, with the file's coordinates rounded to `1 / steps_per_unit`.

    The hash is a sum over the edges, so it is independent of a ring's start and direction.
    """
    if rules.family == "Polygon":
        xy, offsets, geometry_indices, _ = extract_rings(geometries)
    else:
        parts, geometry_indices = shapely.get_parts(geometries, return_index=True)
        xy = shapely.get_coordinates(parts)
        offsets = compute_offsets(shapely.get_num_coordinates(parts))
    quantized = np.rint(np.nan_to_num(xy, posinf=0, neginf=0) * steps_per_unit)
    point_hashes = hash_uint64(quantized[:, 0], quantized[:, 1])
    edge_hashes = hash_uint64(point_hashes[:-1] + point_hashes[1:])
    edge_hashes[point_hashes[:-1] == point_hashes[1:]] = 0  # A repeated vertex adds no edge.
    cumulative = np.concatenate([np.zeros(1, np.uint64), np.cumsum(edge_hashes)])
    has_points = np.diff(offsets) > 0
    part_hashes = cumulative[offsets[1:][has_points] - 1] - cumulative[offsets[:-1][has_points]]
    hashes = np.zeros(len(geometries), np.uint64)
    np.add.at(hashes, geometry_indices[has_points], part_hashes)
    return hashes
