"""The reader of deprivation indices: Scotland's SIMD, England's IMD, or any table of ranks."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from urbanlens.config import DeprivationSource
from urbanlens.errors import InputError
from urbanlens.io.files import get_display_name
from urbanlens.io.sheets import normalize_name
from urbanlens.sources.area_tables import (
    AreaTable,
    compute_coverage,
    describe_missing_areas,
    read_area_tables,
)
from urbanlens.sources.points import Extent
from urbanlens.sources.readings import Reading

# It matches the part of a normalised heading that precedes "rank" or "score".
_OVERALL_INDEX_NAME = re.compile(
    r"(?:[sw]?imd[\dv]*|indexofmultipledeprivation(?:imd)?|deprivation|overall)?"
)


def read_deprivation(
    files: list[Path], source: DeprivationSource, extent: Extent, zones: pd.DataFrame
) -> Reading:
    """Read each zone's deprivation rank. Scores, in which high is deprived, are ranked first.

    Args:
        files: Tables by zone code.
        source: The source's settings.
        extent: Unused.
        zones: The kept rows of the zones.

    Returns:
        A reading whose kept columns are `code`, `rank` and `decile`. In both, 1 is the most
        deprived of the entire file, which may cover more than the region.

    Raises:
        InputError: If a file has none of the zones, or no column of ranks or scores.
    """
    frames = []
    for file in files:
        table = read_area_tables(file, source.layer, zones)[0]
        heading = table.find_column(source.column) if source.column else _find_overall_column(table)
        ranks = table.parse_numbers(heading)
        if "score" in heading.casefold():
            ranks = ranks.rank(ascending=False)
        frames.append(table.build_rows().assign(rank=ranks))
    rows = pd.concat(frames, ignore_index=True)
    rows["decile"] = np.ceil(10 * rows["rank"] / rows["rank"].max())
    rows["no_rank"] = ~(rows["rank"] >= 1)
    rows["duplicate"] = rows["code"].duplicated()
    return Reading(
        name=get_display_name(source.path),
        rows=rows,
        kept_columns=["code", "rank", "decile"],
        totals={"covered": compute_coverage(rows["code"], zones)},
        notes=describe_missing_areas(rows["code"], zones),
    )


def _find_overall_column(table: AreaTable) -> str:
    for measure in "rank", "score":
        for heading in table.cells:
            index_name, separator, _ = normalize_name(heading).partition(measure)
            if separator and _OVERALL_INDEX_NAME.fullmatch(index_name):
                return str(heading)
    raise InputError(
        f"{table.name}: it has no overall rank. Name a column of ranks, or of scores in which "
        f'high is deprived: deprivation = {{ path = "...", column = "..." }}. Choose from: '
        f"{', '.join(table.cells.columns[:40])}."
    )
