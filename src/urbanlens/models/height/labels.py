"""Derive height labels from the buildings table, and score estimates against them."""

import numpy as np
import pandas as pd

from urbanlens.arrays import FloatArray

# Buildings under either limit are predicted, but they are excluded from training and scoring.
MIN_AREA_M2 = 10.0
MIN_HEIGHT_M = 2.0
ONE_STOREY_M = 2.5
"""The error that the paper considers acceptable for planning."""
DIAGNOSTIC_COLUMNS = ["label_spread", "built_area_200"]
"""The outputs that calibration and the gate read, and that are not published."""

_BAND_UPPER_BOUNDS_M = {"2–5 m": 5, "5–10 m": 10, "10–15 m": 15, "15–25 m": 25, "over 25 m": np.inf}


def get_known_height(rows: pd.DataFrame) -> pd.Series:
    """Return each row's `height_m`, or `levels` times `storey_height` where that is missing."""
    return rows["height_m"].fillna(rows["levels"] * rows["storey_height"])


def get_usable_height(rows: pd.DataFrame) -> pd.Series:
    """Return each row's known height in metres, or NaN under `MIN_HEIGHT_M` or `MIN_AREA_M2`."""
    heights = get_known_height(rows)
    return heights.where((heights >= MIN_HEIGHT_M) & (rows["area"] >= MIN_AREA_M2))


def assign_height_band(heights: pd.Series) -> pd.Series:
    """Bin `heights`, in metres, into the categorical bands by which errors are reported."""
    return pd.cut(heights, [0, *_BAND_UPPER_BOUNDS_M.values()], labels=list(_BAND_UPPER_BOUNDS_M))


def compute_errors(y_true: FloatArray, y_pred: FloatArray) -> dict[str, float]:
    """Compute the paper's regression metrics.

    Args:
        y_true: The known heights in metres, shape (row_count,), with at least one row.
        y_pred: The finite estimates in metres, shape (row_count,).

    Returns:
        `mae` and `rmse` in metres, `r2` (NaN if `y_true` is constant), and `within_2_5_m`, the
        share of absolute errors under `ONE_STOREY_M`.
    """
    from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

    return {
        "mae": float(mean_absolute_error(y_true, y_pred)),
        "rmse": float(root_mean_squared_error(y_true, y_pred)),
        "r2": float(r2_score(y_true, y_pred)) if y_true.var() > 0 else np.nan,
        "within_2_5_m": float(np.mean(np.abs(y_pred - y_true) < ONE_STOREY_M)),
    }
