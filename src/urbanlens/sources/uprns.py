"""The readers of Unique Property Reference Numbers (UPRNs): their locations, and the homes."""

from pathlib import Path

import numpy as np
import pandas as pd

from urbanlens.config import Source
from urbanlens.io.files import get_display_name
from urbanlens.io.headers import find_tables
from urbanlens.io.parsing import parse_uprns
from urbanlens.sources.points import COORDINATES, Extent
from urbanlens.sources.readings import Reading

# Scottish certificates also have a column named Property_UPRN, which does not hold UPRNs.
UPRN_SPELLINGS = ["UPRN", "OSG_REFERENCE_NUMBER", "OSG_UPRN"]

_COLUMN_SPELLINGS = {"uprn": UPRN_SPELLINGS} | COORDINATES
_REQUIRED_COLUMN_SETS = ["uprn", "x", "y"], ["uprn", "lat", "lon"]


def read_uprns(files: list[Path], source: Source, extent: Extent) -> Reading:
    """Read the locations of the UPRNs within an extent.

    OS Open UPRN has 40 million rows, so those outside the extent are only counted.

    Args:
        files: Tables of UPRNs with coordinates.
        source: The source's settings.
        extent: The region's extent.

    Returns:
        A reading whose kept columns are `uprn`, and `x` and `y` in the region's projection.
    """
    frames = []
    outside_count = 0
    for table in find_tables(files, source.layer, _COLUMN_SPELLINGS, *_REQUIRED_COLUMN_SETS):
        file_name = table.sheet.name
        xy_columns = extent.select_coordinate_columns(set(table.columns), source.crs, file_name)
        for batch in table.read_batches("uprn", *xy_columns):
            xy = extent.parse_points(batch[list(xy_columns)], source.crs, file_name)
            is_outside = np.isinf(xy[:, 0])
            outside_count += int(is_outside.sum())
            numbers = parse_uprns(batch["uprn"][~is_outside], file_name)
            x, y = xy[~is_outside].T
            frame = pd.DataFrame({"uprn": numbers, "file": file_name, "x": x, "y": y})
            frames.append(frame.reset_index())
    rows = _concatenate_batches(frames, "x", "y")
    rows["unplaced"] = rows["x"].isna()
    rows["duplicate"] = rows.sort_values(["x", "y"])["uprn"].duplicated()
    return Reading(
        name=get_display_name(source.path),
        rows=rows,
        kept_columns=["uprn", "x", "y"],
        projection=extent.projection,
        totals={"in_region": float((~rows["unplaced"] & ~rows["no_uprn"]).sum())},
        outside_count=outside_count,
    )


def read_residential_uprns(
    files: list[Path], source: Source, extent: Extent, uprns: pd.DataFrame
) -> Reading:
    """Read a list of the UPRNs that are homes. Those of other regions are only counted.

    Args:
        files: Tables with a column of UPRNs.
        source: The source's settings.
        extent: Unused.
        uprns: The kept rows of the reading that `read_uprns` returns.

    Returns:
        A reading whose only kept column is `uprn`.
    """
    frames = []
    outside_count = 0
    for table in find_tables(files, source.layer, {"uprn": UPRN_SPELLINGS}, ["uprn"]):
        for batch in table.read_batches():
            numbers = parse_uprns(batch["uprn"], table.sheet.name)
            is_outside = ~numbers.isin(uprns["uprn"]) & (numbers != 0)
            outside_count += int(is_outside.sum())
            frame = pd.DataFrame({"uprn": numbers[~is_outside], "file": table.sheet.name})
            frames.append(frame.reset_index())
    rows = _concatenate_batches(frames)
    rows["duplicate"] = rows["uprn"].duplicated()
    return Reading(
        name=get_display_name(source.path),
        rows=rows,
        kept_columns=["uprn"],
        totals={"in_region": float((~rows["no_uprn"]).sum())},
        outside_count=outside_count,
    )


def _concatenate_batches(frames: list[pd.DataFrame], *extra_columns: str) -> pd.DataFrame:
    empty = pd.DataFrame(columns=["file", "row", "uprn", *extra_columns], dtype=float)
    rows = pd.concat(frames or [empty], ignore_index=True)
    return rows.assign(no_uprn=rows["uprn"] == 0)
