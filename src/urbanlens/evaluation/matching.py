"""Resample out-of-fold estimates so that they resemble the rows that have no label."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urbanlens.arrays import FloatArray
from urbanlens.modeling.protocols import AnyModel

_DRAW_COUNT = 20_000
_NEIGHBOUR_SHARE = 0.02
_MIN_NEIGHBOURS = 50
_MAX_NEIGHBOURS = 200
_DISTANCE_OFFSET_M = 10
_ESTIMATE_WEIGHT = 3  # A ratio of 1.26 between estimates equals one of 2 between distances.
_PATTERN_WEIGHT = 100


def match_unlabelled_rows(
    model: AnyModel, scored: pd.DataFrame, unlabelled: pd.DataFrame
) -> pd.DataFrame:
    """Resample the scored rows from the nearest neighbours of the unlabelled rows.

    Rows are matched on their distance to a label, on which inputs they have, and on the estimate if
    the model's error grows with it.

    Args:
        model: The model whose outputs both tables contain.
        scored: Out-of-fold rows with the estimate as `challenger`, and `distance_m` to the nearest
            usable label, which is infinite if there was none.
        unlabelled: The same columns for the rows that the served model predicts.

    Returns:
        A fixed number of rows of `scored`, drawn with replacement.
    """
    # A scored row with no usable label represents every distance beyond the scored ones.
    max_distance_m = 2 * get_max_label_distance(scored)

    def compute_coordinates(rows: pd.DataFrame) -> FloatArray:
        columns = [np.log(rows["distance_m"].clip(upper=max_distance_m) + _DISTANCE_OFFSET_M)]
        if model.input_pattern_column:
            for pattern in scored[model.input_pattern_column].unique():
                has_pattern = rows[model.input_pattern_column] == pattern
                columns.append(np.where(has_pattern.to_numpy(bool), _PATTERN_WEIGHT, 0.0))
        if model.error_grows_with_estimate:
            columns.append(_ESTIMATE_WEIGHT * np.log(rows["challenger"]))
        return np.column_stack(columns)

    rng = np.random.default_rng(0)
    # The noise breaks ties, which would otherwise always select the same neighbours.
    candidates = compute_coordinates(scored)
    candidates += rng.normal(0, 0.01, candidates.shape)
    queries = compute_coordinates(unlabelled)
    queries += rng.normal(0, 0.01, queries.shape)
    neighbour_count = int(np.clip(_NEIGHBOUR_SHARE * len(scored), _MIN_NEIGHBOURS, _MAX_NEIGHBOURS))
    _, neighbours = KDTree(candidates).query(queries, min(neighbour_count, len(scored)))
    return scored.iloc[rng.choice(neighbours.ravel(), _DRAW_COUNT)].reset_index(drop=True)


def get_max_label_distance(scored: pd.DataFrame) -> float:
    """Return the largest finite `distance_m` in `scored`, or 0 if there is none."""
    distances_m = scored["distance_m"].to_numpy()
    return float(distances_m.max(initial=0, where=np.isfinite(distances_m)))
