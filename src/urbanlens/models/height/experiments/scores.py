"""The score tables and the residual statistics of the height experiments."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urbanlens.arrays import FloatArray
from urbanlens.models.height.labels import assign_height_band, compute_errors

_TOWN_SIZE_UPPER_BOUNDS = {"under 5,000": 5000, "5,000–25,000": 25_000, "over 25,000": np.inf}


def compute_score_table(rows: pd.DataFrame, y_pred: FloatArray) -> pd.DataFrame:
    """Score estimates overall, and by height band, town and town size.

    Args:
        rows: Buildings with `truth`, `town` and `town_size`.
        y_pred: Their estimates in metres, shape (row_count,).

    Returns:
        A row for each group, with `by` (the grouping), `group`, `rows` and the error metrics.
    """
    rows = rows.assign(estimate=y_pred)
    size_bins = [0, *_TOWN_SIZE_UPPER_BOUNDS.values()]
    groupings = {
        "all": np.full(len(rows), "all"),
        "height band": assign_height_band(rows["truth"]),
        "town": rows["town"],
        "town size": pd.cut(rows["town_size"], size_bins, labels=list(_TOWN_SIZE_UPPER_BOUNDS)),
    }
    records = []
    for grouping, keys in groupings.items():
        for key, group_rows in rows.groupby(keys, observed=True):
            y_true = group_rows["truth"].to_numpy()
            errors = compute_errors(y_true, group_rows["estimate"].to_numpy())
            records.append({"by": grouping, "group": str(key), "rows": len(y_true), **errors})
    return pd.DataFrame(records)


def split_score_table(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Split concatenated results of `compute_score_table` by grouping.

    Args:
        table: Scores with the columns `by` and `group`.

    Returns:
        The overall scores, and the table of each other grouping by its title.
    """
    tables = {by: rows.drop(columns="by") for by, rows in table.groupby("by", sort=False)}
    overall = tables.pop("all").drop(columns="group")
    return overall, {f"By {by}": rows.rename(columns={"group": by}) for by, rows in tables.items()}


def compute_morans_i(xy: FloatArray, values: FloatArray, neighbour_count: int = 8) -> float:
    """Compute Moran's I, with equal weights on each point's nearest neighbours.

    Args:
        xy: Projected coordinates, shape (row_count, 2).
        values: The variable whose spatial autocorrelation is measured, shape (row_count,).
        neighbour_count: The number of neighbours of each point.

    Returns:
        The statistic, or NaN if there are no more than `neighbour_count` points.
    """
    if len(values) <= neighbour_count:
        return np.nan
    _, indices = KDTree(xy).query(xy, neighbour_count + 1)
    centred = values - values.mean()
    spatial_lag = centred[indices[:, 1:]].mean(axis=1)
    return float(centred @ spatial_lag / (centred @ centred))
