"""The geographic cross-validation folds of the height experiments."""

import numpy as np

from urbanlens.arrays import IntArray
from urbanlens.models.height.experiments.sample import ExperimentSample

GEOGRAPHIC_FOLD_COUNT = 4


def assign_geographic_folds(sample: ExperimentSample) -> IntArray:
    """Assign rows to folds that are strips from west to east.

    If there are at least as many towns as folds, a fold consists of entire towns. Otherwise each
    town is cut into strips of entire blocks.

    Args:
        sample: The labelled buildings.

    Returns:
        The fold index of each row, in [0, GEOGRAPHIC_FOLD_COUNT).
    """
    rows = sample.rows.assign(x=sample.xy[:, 0])
    if rows["town"].nunique() < GEOGRAPHIC_FOLD_COUNT:
        block_eastings = rows.groupby("block")["x"].transform("mean")
        percentiles = block_eastings.groupby(rows["town"]).rank(pct=True)
        return np.asarray(np.ceil(GEOGRAPHIC_FOLD_COUNT * percentiles).astype(int) - 1)
    towns = rows.groupby(["region", "town"])["x"].mean().reset_index().sort_values(["region", "x"])
    town_folds = np.arange(len(towns)) * GEOGRAPHIC_FOLD_COUNT // len(towns)
    return np.asarray(rows["town"].map(dict(zip(towns["town"], town_folds, strict=True))))
