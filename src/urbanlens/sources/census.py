"""The reader of census tables, which converts counts to shares of each table's total."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from urbanlens.config import CensusTables
from urbanlens.errors import InputError
from urbanlens.io.files import expand_directories
from urbanlens.io.parsing import find_filled_cells, parse_numbers
from urbanlens.io.sheets import SUFFIXES
from urbanlens.sources.area_tables import (
    AreaTable,
    compute_coverage,
    describe_missing_areas,
    read_area_tables,
)
from urbanlens.sources.points import Extent
from urbanlens.sources.readings import Reading

_TOTAL_HEADING = re.compile(r"(?:^|: )(?:all|total)\b", re.I)
_OBSERVATION_HEADING = re.compile(r"observation|count|obs_value|value", re.I)
_METADATA_HEADING = re.compile(r"(?:date|year)$|.*\bcode$", re.I)


def read_census(
    files: list[Path], source: CensusTables, extent: Extent, census: pd.DataFrame
) -> Reading:
    """Read census tables as shares.

    Args:
        files: Tables of counts by area code, or directories of them.
        source: Unused.
        extent: Unused.
        census: The kept rows of the census areas.

    Returns:
        A reading with a row for each row of each table. Its kept columns are `code`, `columns`
        (the table's headings, joined by newlines) and `shares` (a float32 array in that order).

    Raises:
        InputError: If a file has none of the areas, or no numeric column.
    """
    files = expand_directories(files, SUFFIXES | {".zip"})
    frames = [
        _build_share_rows(table) for file in files for table in read_area_tables(file, None, census)
    ]
    rows = pd.concat(frames, ignore_index=True)
    # One table may be split into several files, such as one for each council.
    codes_by_table = dict(list(rows.groupby("columns")["code"]))
    sparsest_codes = min(codes_by_table.values(), key=lambda codes: compute_coverage(codes, census))
    share_count = sum(headings.count("\n") + 1 for headings in codes_by_table)
    name = files[0].name
    if len(files) > 1:
        name += f" and {len(files) - 1} more"
    return Reading(
        name=name,
        rows=rows,
        kept_columns=["code", "columns", "shares"],
        totals={"covered": compute_coverage(sparsest_codes, census)},
        notes={
            "shares for each area": share_count,
            **describe_missing_areas(sparsest_codes, census),
        },
    )


def join_shares_by_area(kept: pd.DataFrame) -> pd.DataFrame:
    """Join all census tables on their area codes.

    Args:
        kept: The kept rows of the reading that `read_census` returns.

    Returns:
        One column for each distinct heading, indexed by code.
    """
    tables = [
        pd.DataFrame(np.stack(rows["shares"]), rows["code"], headings.split("\n"))
        for headings, rows in kept.drop_duplicates(["columns", "code"]).groupby("columns")
    ]
    return pd.concat(tables, axis=1).T.groupby(level=0).first().T


def _build_share_rows(table: AreaTable) -> pd.DataFrame:
    rows = table.build_rows()
    counts = _extract_counts(table)
    rows["duplicate"] = rows["code"].duplicated()
    rows["negative"] = (counts < 0).any(axis=1)
    rows["empty"] = counts.isna().all(axis=1)
    shares = _compute_shares(counts[~rows["other_area"]])
    rows["shares"] = pd.Series(list(shares.to_numpy(np.float32)), shares.index, object)
    rows["columns"] = "\n".join(shares.columns)
    return rows


def _extract_counts(table: AreaTable) -> pd.DataFrame:
    """Parse the numeric columns. A dash is zero, as in Scotland's tables.

    A long table, with a row for each area and category, is pivoted so that each of an area's rows
    has all of its counts.
    """
    cells = table.cells
    # The columns left of the codes hold names and row numbers, unless the codes come last.
    if table.code_column_index < cells.shape[1]:
        cells = cells.iloc[:, table.code_column_index :]
    cells = cells.loc[:, [not _METADATA_HEADING.match(heading) for heading in cells]]
    parsed = {
        heading: parse_numbers(column.replace("-", "0"), table.decimal_comma, expect_integers=True)
        for heading, column in cells.items()
    }
    counts = pd.DataFrame(parsed, cells.index)
    counts = counts.loc[:, counts.count() > find_filled_cells(cells).sum() / 2]
    if counts.columns.empty:
        raise InputError(f"{table.name}: there is no column of numbers after its codes.")
    if table.codes.dropna().is_unique or not _OBSERVATION_HEADING.fullmatch(counts.columns[-1]):
        return counts

    dimensions = cells.drop(columns=counts.columns)
    dimensions = dimensions.loc[:, dimensions.groupby(table.codes).nunique().max() > 1]
    if dimensions.columns.empty:
        return counts
    categories = dimensions.fillna("").agg(": ".join, axis=1)
    observations = counts.iloc[:, -1].groupby([table.codes, categories], sort=False).first()
    return observations.unstack(sort=False).reindex(table.codes).set_axis(cells.index)


def _compute_shares(counts: pd.DataFrame) -> pd.DataFrame:
    """Divide each count by the table's total column, or else by the sum of its row.

    An area with a total of zero gets NaN. Columns with fractions are rates, and are not divided.
    """
    counts = counts.rename(columns=lambda heading: " ".join(heading.casefold().split()))
    is_integer = (counts.fillna(0) % 1 == 0).all()
    rates = counts.loc[:, ~is_integer]
    counts = counts.loc[:, is_integer]
    if counts.shape[1] < 2:
        return pd.concat([counts, rates], axis=1)
    total_heading = _find_total_column(counts)
    if total_heading is None:
        total_heading = "all"
        totals = counts.sum(axis=1)
    else:
        totals = counts[total_heading]
        counts = counts.drop(columns=total_heading)
    shares = counts.div(totals.where(totals > 0), axis=0)
    return pd.concat([shares.add_suffix(f" / {total_heading}"), rates], axis=1)


def _find_total_column(counts: pd.DataFrame) -> str | None:
    """Find a column that is named like a total, or else a first column that sums the others."""
    column_sums = counts.sum()
    candidates = [heading for heading in counts if _TOTAL_HEADING.search(heading)]
    max_part_sum = column_sums.drop(candidates).max() if len(candidates) < len(column_sums) else 0
    for heading in candidates:
        if column_sums[heading] >= max_part_sum:
            return str(heading)
    if counts.iloc[:, 1:].sum(axis=1).eq(counts.iloc[:, 0]).mean() > 0.9:
        return str(counts.columns[0])
    return None
