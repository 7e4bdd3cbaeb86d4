"""The reader of postcode centroids, such as the ONS Postcode Directory."""

from pathlib import Path

import numpy as np
import pandas as pd

from urbanlens.config import Source
from urbanlens.io.files import get_display_name
from urbanlens.io.headers import find_tables
from urbanlens.sources.points import COORDINATES, Extent
from urbanlens.sources.readings import Reading

_COLUMN_SPELLINGS = {
    "postcode": ["pcds", "pcd", "pcd7", "postcode"],
    "ended": ["doterm"],
    "lat": COORDINATES["lat"],
    "lon": COORDINATES["lon"],
    "x": ["oseast1m", "east1m", *COORDINATES["x"]],
    "y": ["osnrth1m", "north1m", *COORDINATES["y"]],
}
_REQUIRED_COLUMN_SETS = ["postcode", "lat", "lon"], ["postcode", "x", "y"]


def read_postcodes(files: list[Path], source: Source, extent: Extent) -> Reading:
    """Read the postcodes within an extent.

    The ONS Postcode Directory has 2.7 million rows, so those outside the extent are only counted.

    Args:
        files: Tables of postcodes with coordinates.
        source: The source's settings.
        extent: The region's extent.

    Returns:
        A reading whose kept columns are `x` and `y`, in metres in the region's projection.
    """
    frames = []
    outside_count = 0
    for table in find_tables(files, source.layer, _COLUMN_SPELLINGS, *_REQUIRED_COLUMN_SETS):
        file_name = table.sheet.name
        xy_columns = extent.select_coordinate_columns(set(table.columns), source.crs, file_name)
        for batch in table.read_batches("postcode", "ended", *xy_columns):
            xy = extent.parse_points(batch[list(xy_columns)], source.crs, file_name)
            is_inside = np.isfinite(xy[:, 0])
            outside_count += int((~is_inside).sum())
            frame = batch[is_inside].reindex(columns=["postcode", "ended"]).reset_index()
            frames.append(frame.assign(file=file_name, x=xy[is_inside, 0], y=xy[is_inside, 1]))

    empty = pd.DataFrame(columns=["file", "row", "postcode", "ended", "x", "y"], dtype=str)
    rows = pd.concat(frames or [empty], ignore_index=True)
    rows["ended"] = rows["ended"].notna()
    rows["duplicate"] = rows["postcode"].str.upper().str.replace(" ", "").duplicated()
    return Reading(
        name=get_display_name(source.path),
        rows=rows,
        kept_columns=["x", "y"],
        projection=extent.projection,
        totals={"in_region": (~rows["ended"]).sum()},
        outside_count=outside_count,
    )
