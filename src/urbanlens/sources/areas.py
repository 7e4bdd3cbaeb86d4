"""The reader of zones and census output areas, which are polygons with a code each."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from urbanlens.arrays import FloatArray
from urbanlens.config import AreaSource
from urbanlens.errors import InputError
from urbanlens.geo.crs import LonLat
from urbanlens.io.layers import Layer
from urbanlens.io.parsing import find_long_ids, format_ids
from urbanlens.io.vectors import find_column
from urbanlens.sources.geometry import GeometryReading, GeometryRules, read_geometry_files
from urbanlens.sources.points import Extent, compute_interior_points, find_containing_polygons

AREAS = GeometryRules("areas", "Polygon", max_vertices=5_000_000)

_DEFAULT_CODE_COLUMNS = (
    "code", "DataZone", "DZCode", "OA21CD", "OA11CD", "LSOA21CD", "LSOA11CD", "GEOID", "zone_id",
    "tract", "id",
)  # fmt: skip


def read_areas(
    files: list[Path],
    source: AreaSource,
    projection: CRS | None,
    region_centre: LonLat | None = None,
    buildings: pd.DataFrame | None = None,
) -> GeometryReading:
    """Read areas, and merge the rows that share a code (such as islands) into the first of them.

    Args:
        files: Vector files.
        source: The source's settings.
        projection: The region's projection, or None to choose one.
        region_centre: The point from which distant areas are measured, as in `read_geometry_files`.
        buildings: The region's buildings, if it has any.

    Returns:
        A reading whose kept columns are `code`, `buildings` (the number in the area) and
        `geometry`.

    Raises:
        InputError: If there is no column of codes.
    """

    def select_columns(file: Path, layer: Layer) -> dict[str, str]:
        if name := source.code or next(iter(layer.find_columns(*_DEFAULT_CODE_COLUMNS)), None):
            return {"code": find_column(file, layer, name)}
        raise InputError(
            f'{file.name}: set code = "COLUMN" on this source, to the column that holds each '
            f"area's code. Choose from: {', '.join(layer.columns[:40])}."
        )

    reading = read_geometry_files(files, source, AREAS, projection, select_columns, region_centre)
    rows = reading.rows
    rows["code"] = format_ids(rows["code"])
    rows["no_code"] = rows["code"].isna()
    rows["long_id"] = find_long_ids(rows["code"])
    valid = rows[reading.is_distinct & ~rows["no_code"] & ~rows["long_id"]]
    rows["another_part"] = valid["code"].duplicated().reindex(rows.index, fill_value=False)
    for _, parts in valid[valid["code"].duplicated(keep=False)].groupby("code"):
        rows.at[parts.index[0], "geometry"] = shapely.union_all(parts["geometry"].to_numpy())

    merged = rows.loc[valid.drop_duplicates("code").index]
    points: FloatArray = np.empty((0, 2))
    if buildings is not None:
        points = compute_interior_points(buildings.geometry.to_numpy())
    area_indices = find_containing_polygons(points, merged["geometry"].to_numpy())
    is_covered = area_indices >= 0
    building_counts = pd.Series(merged.index[area_indices[is_covered]]).value_counts()
    rows["buildings"] = building_counts.reindex(rows.index, fill_value=0)
    return replace(
        reading,
        kept_columns=["code", "buildings", "geometry"],
        totals={
            "covered": is_covered.mean() if len(points) else 1,
            "repeated": rows["another_part"].sum() / max(len(valid), 1),
        },
        notes={"buildings in no area": int((~is_covered).sum())},
    )


def read_joined_areas(
    files: list[Path], source: AreaSource, extent: Extent, buildings: pd.DataFrame
) -> GeometryReading:
    """Call `read_areas` with the projection and the centre of a region that has buildings."""
    return read_areas(files, source, extent.projection, extent.centre, buildings)


def find_area_codes(areas: pd.DataFrame, buildings: pd.DataFrame) -> pd.Series:
    """Find the area that contains an interior point of each building.

    Args:
        areas: Polygons with a `code`.
        buildings: Footprints in the same projection.

    Returns:
        The area's code, or None, with the index of `buildings`.
    """
    points = compute_interior_points(buildings.geometry.to_numpy())
    area_indices = find_containing_polygons(points, areas.geometry.to_numpy())
    codes = np.append(areas["code"].to_numpy(object), [None])  # Index -1 selects None.
    return pd.Series(codes[area_indices], buildings.index)
