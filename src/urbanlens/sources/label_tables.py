"""The reader of a table or a vector file that has a label for each building id."""

from pathlib import Path

import pandas as pd

from urbanlens.config.sources import LabelSource
from urbanlens.io.files import expand_directories, get_display_name
from urbanlens.io.headers import find_tables
from urbanlens.io.parsing import MISSING_VALUE_MARKERS, format_ids, parse_numbers
from urbanlens.io.sheets import SUFFIXES, TEXT
from urbanlens.io.vectors import convert_driver_errors, find_column, open_layer
from urbanlens.sources.points import Extent
from urbanlens.sources.readings import Reading

_TABLE_SUFFIXES = SUFFIXES | {".zip"}
# Among text labels, "none" is a class, as in "no basement".
_MISSING_TEXT_LABELS = [text for text in MISSING_VALUE_MARKERS if text != "none"]


def read_labels(
    files: list[Path], source: LabelSource, extent: Extent, buildings: pd.DataFrame
) -> Reading:
    """Read labels and match them to the region's buildings by id.

    Args:
        files: Tables or vector files with the columns `source.id` and `source.column`.
        source: The source's settings.
        extent: Unused.
        buildings: The kept rows of the buildings, with `building_id`.

    Returns:
        A reading whose kept columns are `code` (the building id) and `value`. `value` is a float
        if every label in the files is a number, and trimmed text otherwise. The rows of other
        regions count too, so all regions that share a file get the same type.

    Raises:
        InputError: If a file is unreadable, or lacks one of the two columns.
    """
    tables = []
    for file in expand_directories(files, _TABLE_SUFFIXES):
        if file.suffix.lower() in _TABLE_SUFFIXES:
            tables += _read_sheets(file, source)
        else:
            tables.append(_read_vector_file(file, source))
    cells = pd.concat(tables, ignore_index=True)

    rows = cells[["file", "row"]].assign(code=format_ids(cells["id"]), value=_parse_labels(cells))
    rows["no_id"] = rows["code"].isna()
    rows["unknown_id"] = ~rows["code"].isin(buildings["building_id"])
    rows["blank"] = rows["value"].isna()
    matched = rows[~rows["unknown_id"] & ~rows["blank"]]
    rows["duplicate"] = matched["code"].duplicated().reindex(rows.index, fill_value=False)
    label_counts = matched.groupby("code")["value"].nunique()
    return Reading(
        name=get_display_name(source.path),
        rows=rows,
        kept_columns=["code", "value"],
        totals={"in_region": len(matched), "conflicts": (label_counts > 1).sum()},
        notes={"buildings with no label": len(buildings) - len(label_counts)},
    )


def _read_sheets(file: Path, source: LabelSource) -> list[pd.DataFrame]:
    """Return each sheet's `file`, `row`, `id`, `text`, and `number` (NaN if `text` is not one)."""
    spellings = {"id": [source.id], "text": [source.column]}
    tables = []
    for table in find_tables([file], source.layer, spellings, ["id", "text"]):
        cells = table.read().reset_index()
        numbers = parse_numbers(cells["text"], table.sheet.decimal_comma)
        tables.append(cells.assign(file=table.sheet.name, number=numbers))
    return tables


def _read_vector_file(file: Path, source: LabelSource) -> pd.DataFrame:
    """Return a layer's attributes in the columns that `_read_sheets` returns."""
    layer = open_layer(file, "Polygon", source.layer)
    id_column = find_column(file, layer, source.id)
    label_column = find_column(file, layer, source.column)
    with convert_driver_errors(file):
        attributes = layer.load([id_column, label_column])
    text = format_ids(attributes[label_column]).astype(TEXT)
    return pd.DataFrame(
        {
            "file": file.name,
            "row": range(1, len(attributes) + 1),
            "id": format_ids(attributes[id_column]),
            "text": text,
            "number": parse_numbers(text, False),
        }
    )


def _parse_labels(cells: pd.DataFrame) -> pd.Series:
    lowercase_text = cells["text"].str.lower()
    is_filled = lowercase_text.notna() & ~lowercase_text.isin(MISSING_VALUE_MARKERS)
    if cells["number"][is_filled].notna().all():
        return cells["number"]
    return format_ids(cells["text"].mask(lowercase_text.isin(_MISSING_TEXT_LABELS)))
