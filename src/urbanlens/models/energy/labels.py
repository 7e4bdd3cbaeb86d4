"""Convert energy bands to binary labels, and merge recorded bands into the predictions."""

import numpy as np
import pandas as pd

CLASS_NAMES = {0: "low", 1: "high"}


def encode_high_bands(bands: pd.Series, high_bands: str) -> pd.Series:
    """Convert energy bands to binary labels.

    Args:
        bands: Letters from A to G, or null.
        high_bands: The bands of the high class, such as "ABC".

    Returns:
        1.0 for a high band, 0.0 for a low band and NaN for null, on the index of `bands`.
    """
    return bands.isin(list(high_bands)).astype(float).where(bands.notna())


def encode_efficiency(efficiency: pd.Series) -> pd.Series:
    """Convert "high" to 1.0, "low" to 0.0, and null to NaN."""
    return efficiency.map({"low": 0.0, "high": 1.0}).astype(float)


def add_recorded_bands(rows: pd.DataFrame, outputs: pd.DataFrame, high_bands: str) -> pd.DataFrame:
    """Add each building's recorded values to a classifier's outputs.

    Args:
        rows: The buildings, with the columns `band` and `residential`.
        outputs: The result of `EnergyClassifier.predict` for `rows`.
        high_bands: The bands of the high class, such as "ABC".

    Returns:
        `outputs` with `band_recorded`, `residential`, `efficiency_best` and `efficiency_source`.
        The best efficiency is the recorded one if there is a band, and otherwise the estimate.
    """
    recorded = encode_high_bands(rows["band"], high_bands).map(CLASS_NAMES).astype("string")
    best = recorded.fillna(outputs["efficiency"])
    source = pd.Series(np.where(recorded.notna(), "recorded", "estimated"), rows.index, "string")
    table = outputs.assign(efficiency_best=best, efficiency_source=source.where(best.notna()))
    table.insert(2, "band_recorded", rows["band"].astype("string"))
    table.insert(3, "residential", rows["residential"])
    return table
