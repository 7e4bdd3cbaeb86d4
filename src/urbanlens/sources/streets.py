"""The reader of street centre lines."""

from pathlib import Path

import pandas as pd
from pyproj import CRS

from urbanlens.config import Source
from urbanlens.errors import InputError
from urbanlens.sources.geometry import (
    GeometryReading,
    GeometryRules,
    find_duplicate_geometries,
    read_geometry_files,
)

STREETS = GeometryRules("streets", "LineString", max_vertices=1_000_000)

# These are the names in OpenStreetMap and in the extracts derived from it.
_CLASS_COLUMNS = "highway", "fclass", "class", "kind"
_UNDRIVABLE_CLASSES = (
    "bridleway|construction|corridor|cycleway|elevator|footway|path|pedestrian|platform|proposed|"
    "steps|track(_grade.)?"
)


def read_streets(files: list[Path], source: Source, projection: CRS | None) -> GeometryReading:
    """Read street centre lines, and drop those that are not drivable.

    Args:
        files: Vector files.
        source: The source's settings.
        projection: The region's projection, or None to choose one.

    Returns:
        A reading with the additional flag `undrivable`. It is false for every row of a file that
        has no column of road classes.

    Raises:
        InputError: If no street is drivable.
    """
    reading = read_geometry_files(
        files,
        source,
        STREETS,
        projection,
        lambda _, layer: layer.map_first_column("way", _CLASS_COLUMNS),
    )
    rows = reading.rows
    classes = rows.pop("way") if "way" in rows else pd.Series(None, rows.index)
    is_undrivable = classes.astype("string").str.fullmatch(
        _UNDRIVABLE_CLASSES, case=False, na=False
    )
    rows["undrivable"] = is_undrivable.astype(bool)
    if not (rows["geometry"].notna() & ~rows["undrivable"]).any():
        raise InputError(f"{reading.name}: it has only paths and tracks, and no drivable street.")
    rows["geometry"] = rows["geometry"].where(~rows["undrivable"], None)
    rows["duplicate"] = find_duplicate_geometries(rows)
    return reading
