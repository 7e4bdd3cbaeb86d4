"""The result of a reader, which is the input of validation."""

from dataclasses import dataclass, field

import pandas as pd
from pyproj import CRS


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A source's rows, valid or not, with the values that its expectations test.

    Attributes:
        name: The source's name in messages and reports.
        rows: The columns `file`, `row` (from 1), `kept_columns`, and those that expectations test.
        kept_columns: The columns of the validated table. It is sorted by the first of them, so
            that the order of the rows in the file does not matter.
        projection: The CRS of the coordinates in `rows`, if there are any.
        totals: Statistics of the entire source, which `require_total` tests.
        notes: Counts to show to the user, by description. Zeros are not shown.
        outside_count: The number of rows outside the region that were left out of `rows`, because
            a national file would not fit in memory.
        from_osm: Whether any file is in an OpenStreetMap format.
    """

    name: str
    rows: pd.DataFrame
    kept_columns: list[str]
    projection: CRS | None = None
    totals: dict[str, float] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)
    outside_count: int = 0
    from_osm: bool = False
