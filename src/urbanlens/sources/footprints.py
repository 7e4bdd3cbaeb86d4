"""The reader of building footprints, with their ids, heights, storeys, energy bands and uses."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import CRS

from urbanlens.arrays import BoolArray
from urbanlens.config import BuildingSource
from urbanlens.errors import InputError
from urbanlens.io.layers import Layer
from urbanlens.io.parsing import MISSING_VALUE_MARKERS, find_long_ids, format_ids, parse_bands
from urbanlens.io.vectors import find_column
from urbanlens.limits import MAX_PERIMETER_M
from urbanlens.sources.geometry import GeometryReading, GeometryRules, read_geometry_files
from urbanlens.sources.uses import classify_residential

FOOTPRINTS = GeometryRules(
    "footprints",
    "Polygon",
    max_vertices=20_000,
    is_rectilinear=True,
    max_perimeter_m=MAX_PERIMETER_M,
    edge_margin_m=0.05,  # The buffer that closes the gaps in a block.
    edges_per_box=1,
)

_KEPT_COLUMNS = "shape_hash", "building_id", "height_m", "levels", "band", "home", "geometry"
_METRES_PER_UNIT = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "'": 0.3048}
_FEET_AND_INCHES = r"""^(\d+) *(?:'|ft) *(\d+(?:\.\d+)?) *(?:"|''|in)$"""
_QUANTITY = r"^([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*(m|dm|cm|mm|ft|')?$"
_MIN_UNIQUE_ID_SHARE = 0.9


def read_footprints(
    files: list[Path], source: BuildingSource, projection: CRS | None
) -> GeometryReading:
    """Read footprints with their ids and labels.

    Args:
        files: Vector files.
        source: The source's settings.
        projection: The region's projection, or None to choose one.

    Returns:
        A reading with the additional columns `building_id`, `height_m`, `levels`, `band` and
        `home` (NA if the use is unknown), and the flags `long_id`, `repeated_id`,
        `height_unreadable`, `levels_unreadable` and `band_unreadable`.

    Raises:
        InputError: If a column is missing, or if the heights may be in feet and
            `source.height_unit` is not set.
    """

    def select_columns(file: Path, layer: Layer) -> dict[str, str]:
        headings = {
            "id": next(iter(layer.find_columns("id")), None) if source.id is None else source.id,
            "height_m": source.height,
            "levels": source.levels,
            "band": source.energy_band,
            "use": source.use,
        }
        return {
            column: find_column(file, layer, heading)
            for column, heading in headings.items()
            if heading
        }

    reading = read_geometry_files(files, source, FOOTPRINTS, projection, select_columns)
    rows = reading.rows
    no_numbers = pd.Series(np.nan, rows.index)
    rows["height_m"], rows["height_unreadable"] = _parse_quantities(
        rows.get("height_m", no_numbers), _METRES_PER_UNIT[source.height_unit or "m"]
    )
    rows["levels"], rows["levels_unreadable"] = _parse_quantities(
        rows.get("levels", no_numbers), None
    )
    if source.height and not source.height_unit:
        _check_heights_not_in_feet(reading, source.height)
    no_text = pd.Series(None, rows.index, object)
    rows["band"], rows["band_unreadable"] = parse_bands(format_ids(rows.get("band", no_text)))
    rows["home"] = classify_residential(format_ids(rows.get("use", no_text)), source.residential)
    _assign_building_ids(rows, reading.is_distinct, source)
    _flag_duplicates(rows)
    return replace(reading, kept_columns=list(_KEPT_COLUMNS))


def _check_heights_not_in_feet(reading: GeometryReading, heading: str) -> None:
    """Look for indirect evidence of feet, because the values alone could be tall buildings."""
    storey_heights = (reading.rows["height_m"] / reading.rows["levels"]).dropna()
    if re.search("(?<![a-z])ft(?![a-z])|feet", heading, re.I):
        evidence = "the column is named so"
    elif reading.has_coordinates_in_feet:
        evidence = "its coordinates are"
    elif len(storey_heights) >= 20 and 8 < storey_heights.median() < 25:
        evidence = "a storey comes to over 8"
    else:
        return
    raise InputError(
        f"{reading.name}: the heights in {heading!r} may be feet, since {evidence}. Set "
        'height_unit = "ft" on this source, or height_unit = "m" if they are not.'
    )


def _assign_building_ids(
    rows: pd.DataFrame, is_distinct: BoolArray, source: BuildingSource
) -> None:
    """Set `building_id` from the column `id`, falling back to the hash of the geometry.

    A column that the user did not name is used only if it is filled and unique enough to be a key.
    """
    hex_hashes = rows["shape_hash"].to_numpy().astype(">u8").tobytes().hex(" ", 8).split()
    # The prefix stops a spreadsheet from parsing a hash such as 120e45 as a number.
    ids = ("b" + pd.Series(hex_hashes, rows.index, object)).where(rows["geometry"].notna(), None)
    if "id" in rows:
        file_ids = format_ids(rows.pop("id"))
        if source.id or file_ids[is_distinct].nunique() >= _MIN_UNIQUE_ID_SHARE * is_distinct.sum():
            ids = file_ids.where(file_ids.notna(), ids)
    rows["building_id"] = ids
    rows["long_id"] = find_long_ids(ids)


def _flag_duplicates(rows: pd.DataFrame) -> None:
    """Set `duplicate` for repeated geometries, and then `repeated_id` for repeated ids.

    The row that is kept has labels if any does, and does not depend on the order of the rows.
    """
    is_candidate = rows["geometry"].notna()
    rows["repeated_id"] = False
    for key, flag, tiebreaker in (
        ("shape_hash", "duplicate", "building_id"),
        ("building_id", "repeated_id", "shape_hash"),
    ):
        ranked = rows[is_candidate & rows[key].duplicated(keep=False)].sort_values(
            ["long_id", "height_m", "levels", "band", "home", tiebreaker],
            ascending=[True, False, False, False, False, True],
        )
        rows.loc[ranked.index, flag] = ranked[key].duplicated()
        is_candidate &= ~rows[flag]


def _parse_quantities(
    cells: pd.Series, metres_per_unit: float | None
) -> tuple[pd.Series, pd.Series]:
    """Parse cells such as `12,5`, `12.5 m` and `40'`.

    Args:
        cells: Numbers or text.
        metres_per_unit: The scale of a number with no unit. None for a count, which may have none.

    Returns:
        The values (in metres, if they are lengths), and a flag for each cell that is not blank
        and cannot be parsed.
    """
    default_scale = metres_per_unit or 1.0
    if cells.dtype.kind in "fiu":
        return cells.astype(float) * default_scale, pd.Series(False, cells.index)
    text = cells.astype("string").str.normalize("NFKC").str.strip().str.lower()
    text = text.str.replace(_FEET_AND_INCHES, _format_decimal_feet, regex=True)
    text = text.str.replace(r"met(er|re)s?$|m\.$", "m", regex=True)
    text = text.str.replace("feet$|foot$|[\u2019\u2032]$", "ft", regex=True)
    groups = text.str.extract(_QUANTITY)
    values = groups[0].str.replace(",", ".").astype("Float64").astype(float)
    units = groups[1]
    if metres_per_unit is None:
        values = values.where(units.isna())
    values *= units.map(_METRES_PER_UNIT).astype(float).fillna(default_scale)
    return values, values.isna() & text.notna() & ~text.isin(MISSING_VALUE_MARKERS)


def _format_decimal_feet(match: re.Match[str]) -> str:
    feet, inches = match.groups()
    return f"{int(feet) + float(inches) / 12}ft"
