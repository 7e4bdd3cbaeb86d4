"""The reader of the Energy Performance Certificates of Scotland, England and Wales."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from urbanlens.arrays import hash_uint64
from urbanlens.config import Source
from urbanlens.errors import InputError
from urbanlens.io import parsing
from urbanlens.io.files import expand_directories, get_display_name
from urbanlens.io.headers import HeaderedSheet, find_tables
from urbanlens.io.sheets import SUFFIXES, TEXT, normalize_name
from urbanlens.sources.points import COORDINATES, Extent, find_containing_footprints
from urbanlens.sources.readings import Reading
from urbanlens.sources.uprns import UPRN_SPELLINGS

_COLUMN_SPELLINGS = COORDINATES | {
    "band": ["CURRENT_ENERGY_RATING", "Current energy efficiency rating band", "band"],
    "lodged": ["LODGEMENT_DATE", "Date of Certificate", "LODGEMENT_DATETIME"],
    "time": ["LODGEMENT_DATETIME", "CREATED_AT"],
    "uprn": UPRN_SPELLINGS,
    "reference": ["BUILDING_REFERENCE_NUMBER", "Property_UPRN"],
    "postcode": ["POSTCODE"],
    "address": ["ADDRESS", "ADDRESS1"],
    "kind": ["PROPERTY_TYPE"],
}
_REQUIRED_COLUMN_SETS = (
    ["band", "lodged", "uprn"],
    ["band", "lodged", "lat", "lon"],
    ["band", "lodged", "x", "y"],
)
_AUXILIARY_FILE_NAME = re.compile(r"recommendations|columns|licen[cs]e|schema|readme", re.I)
_LODGEMENT_YEAR_RANGE = 2000, 2099


def read_certificates(
    files: list[Path],
    source: Source,
    extent: Extent,
    buildings: pd.DataFrame,
    uprns: pd.DataFrame | None = None,
) -> Reading:
    """Read certificates, and join each to a footprint by its UPRN or else by its coordinates.

    Every certificate of a dwelling is kept, because which one is the latest depends on the month.
    No address or postcode is kept. They are read only from files that have coordinates, to
    distinguish dwellings and to detect postcode centroids.

    Args:
        files: Tables of certificates, or directories of them.
        source: The source's settings.
        extent: The region's extent.
        buildings: The kept rows of the buildings.
        uprns: The kept rows of the UPRNs, if the region has them.

    Returns:
        A reading whose kept columns are `building_id`, `dwelling` (an integer id), `uprn` (0 if
        unknown), `lodged` and `band`.

    Raises:
        InputError: If the certificates have no coordinates and `uprns` is None.
    """
    name = get_display_name(source.path)
    files = expand_directories(files, SUFFIXES | {".zip"})
    files = [file for file in files if not _AUXILIARY_FILE_NAME.match(file.name)] or files
    tables = find_tables(files, source.layer, _COLUMN_SPELLINGS, *_REQUIRED_COLUMN_SETS)
    locations = pd.DataFrame(columns=["uprn", "x", "y"], dtype=int) if uprns is None else uprns
    with ThreadPoolExecutor(1) as executor:  # The spatial join runs while the files are parsed.
        uprn_join = executor.submit(find_containing_footprints, locations, buildings)
        frames = (_read_table(table, source, extent) for table in tables)
        rows = pd.concat(frames, ignore_index=True)
    if uprns is None and rows["x"].isna().all() and len(rows):
        raise InputError(
            f"{name}: these certificates have no coordinates, and a postcode does not say which "
            'building is meant. Name OS Open UPRN: certificates = { path = "...", uprns = "..." }.'
        )
    _fill_uprns_by_reference(rows)
    rows["dwelling"] = _assign_dwelling_ids(rows)
    is_centroid = _find_postcode_centroids(rows)

    uprn_indices = pd.Index(locations["uprn"]).get_indexer(rows["uprn"])
    building_indices = np.append(uprn_join.result(), -1)[uprn_indices]
    uses_coordinates = (uprn_indices < 0) & rows["x"].notna()
    if uses_coordinates.any():
        points = rows.loc[uses_coordinates, ["x", "y"]]
        building_indices[uses_coordinates] = find_containing_footprints(points, buildings)
    has_no_location = (uprn_indices < 0) & ~uses_coordinates
    rows = rows[["file", "row", "dwelling", "uprn", "lodged", "band", "band_unreadable"]].assign(
        centroid=is_centroid & uses_coordinates,
        no_band=rows["band"].isna(),
        no_date=~rows["lodged"].dt.year.between(*_LODGEMENT_YEAR_RANGE),
        unplaced=has_no_location & (rows["uprn"] == 0),
        unknown_uprn=has_no_location,
        no_footprint=building_indices < 0,
        building_id=pd.Categorical.from_codes(building_indices, buildings["building_id"]),
    )
    is_invalid = rows["no_band"] | rows["no_date"] | rows["centroid"] | rows["no_footprint"]
    valid = rows.loc[~is_invalid, ["dwelling", "lodged", "band", "building_id"]]
    rows["duplicate"] = _find_duplicates(valid).reindex(rows.index, fill_value=False)
    return Reading(
        name=name,
        rows=rows,
        kept_columns=["building_id", "dwelling", "uprn", "lodged", "band"],
        totals={"in_region": len(valid)},
        notes={
            "dwellings": valid["dwelling"].nunique(),
            "buildings with a certificate": valid["building_id"].nunique(),
        },
    )


def _read_table(table: HeaderedSheet, source: Source, extent: Extent) -> pd.DataFrame:
    file_name = table.sheet.name
    xy_columns = extent.select_coordinate_columns(set(table.columns), source.crs, file_name)
    columns = ["band", "lodged", "time", "uprn", "reference"]
    if xy_columns:
        columns += [*xy_columns, "postcode", "address", "kind"]
    cells = _drop_repeated_headers(table.read(*columns))

    blank = pd.Series(None, cells.index, TEXT)
    bands, is_band_unreadable = parsing.parse_bands(cells["band"])
    if xy_columns:
        xy = extent.parse_points(cells[list(xy_columns)], source.crs, file_name)
    else:
        xy = np.full((len(cells), 2), np.nan)
    dates = parsing.parse_dates(cells["lodged"], file_name)
    rows = {
        "file": pd.Series(file_name, cells.index, "category"),
        "band": bands,
        "band_unreadable": is_band_unreadable,
        "lodged": dates + parsing.parse_times(cells.get("time", blank)),
        "uprn": parsing.parse_uprns(cells.get("uprn", blank), file_name),
        "reference": cells.get("reference", blank),
        "x": xy[:, 0],
        "y": xy[:, 1],
        "postcode": cells.get("postcode", blank).str.upper().str.replace(" ", ""),
        "address": cells.get("address", blank).str.upper(),
        "house": cells.get("kind", blank).str.contains("house|bungalow", case=False, na=False),
    }
    return pd.DataFrame(rows).reset_index()


def _drop_repeated_headers(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop the second header row of Scottish files, and the headers of concatenated files."""
    headings = {normalize_name(spelling) for spelling in _COLUMN_SPELLINGS["band"]}
    band_texts = cells["band"].dropna().unique()
    header_texts = [text for text in band_texts if normalize_name(text) in headings]
    return cells[~cells["band"].isin(header_texts)]


def _fill_uprns_by_reference(rows: pd.DataFrame) -> None:
    """Give a certificate with no UPRN that of another with the same building reference number.

    Afterwards `reference` is set only in the rows that had no UPRN and a valid reference.
    """
    is_valid = rows["reference"][rows["uprn"] == 0].str.fullmatch(r"[\w-]*[1-9][\w-]*", na=False)
    needs_uprn = is_valid.astype(bool).reindex(rows.index, fill_value=False)
    references = pa.array(rows["reference"])
    needed_references = references.filter(needs_uprn.to_numpy())
    group_ids = pc.index_in(references, needed_references).fill_null(-1).to_numpy()
    in_group = group_ids >= 0
    group_uprns = rows["uprn"][in_group].groupby(group_ids[in_group]).transform("max")
    rows.loc[needs_uprn, "uprn"] = group_uprns[needs_uprn[in_group]]
    rows["reference"] = rows["reference"].where(needs_uprn)


def _assign_dwelling_ids(rows: pd.DataFrame) -> pd.Series:
    """Return the UPRN, or a negative id for each reference number, or else address and point."""
    keys = rows.loc[rows["uprn"] == 0, ["reference", "address", "x", "y"]]
    keys.loc[keys["reference"].notna(), ["address", "x", "y"]] = None
    generated_ids = -1 - keys.groupby(list(keys.columns), dropna=False).ngroup()
    return rows["uprn"] + generated_ids.reindex(rows.index, fill_value=0)


def _find_postcode_centroids(rows: pd.DataFrame) -> pd.Series:
    """Flag the rows whose coordinates are the centroid of their postcode.

    Flats may share a point, but several houses cannot. If the houses of over half of a file's
    postcodes share a point, the entire file has been geocoded by postcode.
    """
    located = rows[np.isfinite(rows["x"]) & rows["postcode"].notna()]
    located = located.assign(house_id=located["dwelling"].where(located["house"].astype(bool)))
    postcodes = located.groupby(["file", "postcode"], observed=True)
    has_several_houses = postcodes["house_id"].transform("nunique") > 1
    has_one_point = (postcodes[["x", "y"]].transform("nunique") == 1).all(axis=1)
    file_shares = has_one_point[has_several_houses].groupby(located["file"], observed=True).mean()
    in_geocoded_file = rows["file"].isin(file_shares.index[file_shares > 0.5]) & rows["x"].notna()
    is_centroid = (has_several_houses & has_one_point).reindex(rows.index, fill_value=False)
    return in_geocoded_file | is_centroid


def _find_duplicates(certificates: pd.DataFrame) -> pd.Series:
    """Flag all but the latest certificate with the same dwelling, day and band.

    For speed, only the rows whose hash repeats are sorted, and the result has only those rows.
    """
    days = certificates["lodged"].to_numpy().astype("datetime64[D]").view(np.int64)
    band_codes = certificates["band"].array.codes
    hashes = pd.Series(hash_uint64(certificates["dwelling"].to_numpy(), days, band_codes))
    candidates = certificates[hashes.duplicated(keep=False).to_numpy()]
    candidates = candidates.sort_values("lodged", ascending=False, kind="stable")
    candidates = candidates.assign(lodged=candidates["lodged"].dt.floor("D"))
    return candidates.duplicated(["dwelling", "lodged", "band"])
