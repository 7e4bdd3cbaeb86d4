"""Store and look up each UPRN inside a footprint, with its building and its latest certificate."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from urbanlens.workspace.prediction_index import hash_ids

if TYPE_CHECKING:
    import pandas as pd

_UPRNS_FILE = "uprns.npy"
_ROWS_FILE = "dwellings.npy"
_ROW_DTYPE = np.dtype([("building", "u8"), ("band", "S1"), ("lodged", "M8[D]")])


def write_dwellings(directory: Path, table: "pd.DataFrame") -> None:
    """Write a region's dwellings as arrays that are sorted by UPRN.

    Args:
        directory: The directory of the region's `buildings` artifact.
        table: One row per dwelling, with the columns `uprn`, `building_id`, `band` and `lodged`.
    """
    table = table.sort_values("uprn")
    rows = np.empty(len(table), _ROW_DTYPE)
    rows["building"] = hash_ids(table["building_id"])
    rows["lodged"] = table["lodged"]
    rows["band"] = table["band"].astype("string").fillna("").to_numpy("S1")
    np.save(directory / _UPRNS_FILE, table["uprn"].to_numpy(np.int64))
    np.save(directory / _ROWS_FILE, rows)


def find_dwellings(directory: Path, uprns: list[int]) -> dict[int, NDArray[Any]]:
    """Look up dwellings by binary search in the memory-mapped arrays.

    Args:
        directory: The directory of the region's `buildings` artifact.
        uprns: The UPRNs to look up.

    Returns:
        A record for each UPRN that exists in the region, with the fields `building` (the hash of
        the building id), `band` and `lodged` (the date of the certificate).
    """
    if not (directory / _UPRNS_FILE).exists():
        return {}
    stored_uprns = np.load(directory / _UPRNS_FILE, mmap_mode="r")
    rows = np.load(directory / _ROWS_FILE, mmap_mode="r")
    starts = stored_uprns.searchsorted(uprns, "left")
    stops = stored_uprns.searchsorted(uprns, "right")
    return {
        uprn: rows[start]
        for uprn, start, stop in zip(uprns, starts, stops, strict=True)
        if stop > start
    }
