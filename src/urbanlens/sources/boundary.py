"""The reader of a region's boundary, which has a polygon for each city."""

from dataclasses import replace
from pathlib import Path

from pyproj import CRS

from urbanlens.config import Source
from urbanlens.io.parsing import format_ids
from urbanlens.sources.geometry import GeometryReading, GeometryRules, read_geometry_files

BOUNDARY = GeometryRules("the boundary", "Polygon", max_vertices=5_000_000)

_NAME_COLUMNS = "name", "nom", "naam", "gen", "nome", "nombre", "municipality", "city"


def read_boundary(files: list[Path], source: Source, projection: CRS | None) -> GeometryReading:
    """Read the polygons of a boundary.

    Args:
        files: Vector files.
        source: The source's settings.
        projection: The region's projection, or None to choose one.

    Returns:
        A reading with the additional column `name`. It is taken from a column with a common
        heading for names, or else is the row's number.
    """
    reading = read_geometry_files(
        files,
        source,
        BOUNDARY,
        projection,
        lambda _, layer: layer.map_first_column("name", _NAME_COLUMNS),
    )
    rows = reading.rows
    rows["name"] = format_ids(rows.get("name", rows["row"])).fillna(format_ids(rows["row"]))
    return replace(reading, kept_columns=[*reading.kept_columns, "name"])
