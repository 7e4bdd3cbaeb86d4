"""The reader and the expectations of a table that has an outcome's value for each zone."""

from pathlib import Path

import numpy as np
import pandas as pd

from urbanlens.config import Quality
from urbanlens.io.files import get_display_name
from urbanlens.io.parsing import find_filled_cells, parse_numbers
from urbanlens.io.sheets import normalize_name
from urbanlens.models.wellbeing.settings import OutcomeSource
from urbanlens.sources.area_tables import (
    AreaTable,
    OtherAreasError,
    describe_missing_areas,
    read_area_tables,
)
from urbanlens.sources.points import Extent
from urbanlens.sources.readings import Reading
from urbanlens.validation.checks import Check, exclude_if, quarantine_if, require_total
from urbanlens.validation.suites import AREA_ROW_CHECKS

_COLUMNS = ["file", "row", "code", "value", "other_area", "duplicate", "unreadable", "blank"]


def read_outcome(
    files: list[Path], source: OutcomeSource, extent: Extent, zones: pd.DataFrame
) -> Reading:
    """Read an outcome's value for each zone.

    Args:
        files: Tables by zone code. A file that has none of the region's zones is skipped.
        source: The source's settings.
        extent: Unused.
        zones: The kept rows of the zones.

    Returns:
        A reading whose kept columns are `code` and `value`. A higher value is always better.

    Raises:
        InputError: If a column is missing, or if no file has any of the zones and `source.shared`
            is false.
    """
    frames = []
    errors = []
    for file in files:
        try:
            tables = read_area_tables(file, source.layer, zones)
        except OtherAreasError as error:
            errors.append(error)
        else:
            frames.append(_parse_values(_select_table(tables, source.columns[0]), source))
    if not frames and not source.shared:
        raise errors[0]

    rows = pd.concat(frames or [pd.DataFrame(columns=_COLUMNS)], ignore_index=True)
    rows["duplicate"] = rows["code"].duplicated()
    region_rows = rows[~rows["other_area"].astype(bool)]
    return Reading(
        name=get_display_name(source.path),
        rows=rows,
        kept_columns=["code", "value"],
        totals={
            "distinct": region_rows["value"].nunique() if len(region_rows) else np.nan,
            "conflicts": (region_rows.groupby("code")["value"].nunique() > 1).sum(),
        },
        notes=describe_missing_areas(rows["code"], zones) if frames else {},
    )


def build_outcome_suite(source: OutcomeSource, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_outcome` returns."""
    return [
        *AREA_ROW_CHECKS,
        quarantine_if("unreadable", "not a number"),
        exclude_if("blank", "no value"),
        require_total(
            "distinct",
            "this column has {observed:.0f} different numbers for the region's zones, too few to "
            "rank them by. Is it the right column?",
            min_value=2,
        ),
        require_total(
            "conflicts",
            "{observed:.0f} zones have several rows with different values, as for several years. "
            "Keep one row for each zone.",
            max_value=0,
        ),
    ]


def _select_table(tables: list[AreaTable], column: str) -> AreaTable:
    """Return the first table that has `column`, or else the first table."""
    for table in tables:
        if normalize_name(column) in map(normalize_name, table.cells):
            return table
    return tables[0]


def _parse_values(table: AreaTable, source: OutcomeSource) -> pd.DataFrame:
    """Sum `source.columns`, divide by `source.of` if it is set, and negate if lower is better."""
    names = filter(None, [*source.columns, source.of])
    cells = table.cells[[table.find_column(name) for name in names]]
    are_counts = bool(source.of)
    if are_counts:
        cells = cells.replace("-", "0")  # Census tables print a count of zero as a dash.
    numbers = pd.concat(
        [parse_numbers(column, table.decimal_comma, are_counts) for _, column in cells.items()],
        axis=1,
    )
    values = numbers.iloc[:, : len(source.columns)].sum(axis=1, skipna=False)
    if are_counts:
        denominators = numbers.iloc[:, -1]
        values /= denominators.where(denominators > 0)
    is_unreadable = find_filled_cells(cells).to_numpy(bool) & numbers.isna().to_numpy()
    return table.build_rows().assign(
        value=values if source.better == "higher" else -values,
        unreadable=is_unreadable.any(axis=1),
        blank=values.isna(),
    )
