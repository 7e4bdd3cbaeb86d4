"""Support for CSV files with a WKT column, as spreadsheets export them."""

import codecs
import re
from pathlib import Path

import geopandas as gpd

_GEOMETRY_COLUMNS = "geometry", "geom", "the_geom", "wkt"
_GEOMETRY_HEADING = re.compile(
    rf'(?:^|[,;\t|])[ "]*(?:{"|".join(_GEOMETRY_COLUMNS)})[ "]*(?:[,;\t|\r]|$)'.encode(),
    re.IGNORECASE | re.MULTILINE,
)
_MAX_PREAMBLE_BYTES = 1 << 16

OPEN_OPTIONS = {"GEOM_POSSIBLE_NAMES": ",".join(_GEOMETRY_COLUMNS), "KEEP_GEOM_COLUMNS": "NO"}


def get_path_from_header(file: Path) -> str:
    """Return a GDAL path that starts at the header row of `file`, below any title rows."""
    with file.open("rb") as stream:
        preamble = stream.read(_MAX_PREAMBLE_BYTES)
    # Spaces replace the byte order mark, so that the offsets do not change.
    heading = _GEOMETRY_HEADING.search(preamble.replace(codecs.BOM_UTF8, b"   "))
    offset = preamble.rfind(b"\n", 0, heading.start()) + 1 if heading else 0
    return f"/vsisubfile/{offset},{file}" if offset else str(file)


def drop_empty_rows(table: gpd.GeoDataFrame, gdal_path: str) -> gpd.GeoDataFrame:
    """Drop the rows that are blank in every column of the file.

    Args:
        table: All rows of the file, with any subset of its columns.
        gdal_path: The path from which `table` was read.

    Returns:
        The rows of `table` that have a geometry or any other value in the file.
    """
    has_geometry = table.geometry.notna()
    if has_geometry.all():
        return table
    # Latin-1 decodes any bytes, which suffices to test whether a cell is blank.
    cells = gpd.read_file(gdal_path, ignore_geometry=True, encoding="latin-1").fillna("")
    has_value = cells.astype(str).map(str.strip).ne("").any(axis=1).to_numpy()
    return table[has_value | has_geometry]
