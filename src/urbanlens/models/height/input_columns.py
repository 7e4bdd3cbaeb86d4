"""Assemble the input features of the height model."""

import numpy as np
import pandas as pd

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.layout import Layout
from urbanlens.features.morphology.names import FEATURE_GROUPS, FEATURE_NAMES
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.height.adjacency import compute_adjacency_features
from urbanlens.models.height.known_heights import compute_known_height_features
from urbanlens.models.height.neighbour_statistics import Columns
from urbanlens.models.height.neighbours import Neighbours

LOCAL_FEATURES = [name for name in FEATURE_NAMES if name not in FEATURE_GROUPS["city"]]
"""The urban-form features without the city-level ones, which only identify the town."""
SHORT_RANGE_FEATURES = [name for name in LOCAL_FEATURES if not name.endswith(("_200", "_500"))]
"""The local features without the wide buffers, which overfit to locations beside known heights."""

_MEASURED_TO_RIDGE = {"gutter": 0.0, "ridge": 1.0}


def compute_shape_features(
    form: FloatArray,
    height_to: str | None,
    neighbours: Neighbours | None,
    layout: Layout,
    excluded: IntArray,
) -> Columns:
    """Compute the features that depend on no label, for buildings of one region.

    Args:
        form: The buildings' urban-form features, shape (row_count, 152).
        height_to: "gutter" or "ridge", if the region states what its heights are measured to.
        neighbours: All buildings of the region, or None to compute only the paper's features.
        layout: The buildings' layout rows.
        excluded: The positions that are not neighbours, shape (row_count, excluded_count).

    Returns:
        An array of shape (row_count,) for each feature.
    """
    columns = dict(zip(FEATURE_NAMES, form.T, strict=True))
    measured_to_ridge = _MEASURED_TO_RIDGE.get(height_to or "", np.nan)
    columns["measured_to_ridge"] = np.full(len(form), measured_to_ridge)
    if neighbours is None:
        return columns
    columns["block_share"] = columns["area"] / columns["block_area"]
    columns["block_relative_area"] = columns["area"] / columns["block_member_area_mean"]
    columns["corner_density"] = columns["corners"] / columns["perimeter"]
    return columns | compute_adjacency_features(neighbours, layout, excluded)


def compute_prediction_features(
    form: FloatArray,
    height_to: str | None,
    neighbours: Neighbours,
    layout: Layout,
    excluded: IntArray,
    is_paper_preset: bool,
) -> Columns:
    """Compute the shape features and the known-height features, for buildings of one region.

    Args:
        form: The buildings' urban-form features, shape (row_count, 152).
        height_to: "gutter" or "ridge", if the region states what its heights are measured to.
        neighbours: All buildings of the region, with the heights that may be used.
        layout: The buildings' layout rows.
        excluded: The positions that are not neighbours, shape (row_count, excluded_count).
        is_paper_preset: Whether to compute only the paper's features and `known_distance`.

    Returns:
        An array of shape (row_count,) for each feature.
    """
    if is_paper_preset:
        distances_m, _ = neighbours.labelled_index.query(layout["xy"], 2, excluded)
        columns = compute_shape_features(form, height_to, None, layout, excluded)
        return columns | {"known_distance": distances_m[:, 0].astype(np.float32)}
    columns = compute_shape_features(form, height_to, neighbours, layout, excluded)
    return columns | compute_known_height_features(neighbours, layout, excluded)


def compute_training_shape_features(
    rows: pd.DataFrame, inputs: ModelInputs, is_paper_preset: bool
) -> Columns:
    """Apply `compute_shape_features` to rows from any number of regions.

    Args:
        rows: Buildings with the columns `region`, `position` and `height_to`.
        inputs: The urban-form features of `rows`, and the neighbours of each region.
        is_paper_preset: Whether to compute only the paper's features.

    Returns:
        A float32 array for each feature, in the order of `rows`.
    """
    form = inputs.tables["form"].to_numpy()
    columns: Columns = {}
    for region, indices in rows.groupby("region").indices.items():
        positions = rows["position"].to_numpy()[indices]
        neighbours = inputs.neighbours[region]
        region_columns = compute_shape_features(
            form[indices],
            rows["height_to"].iat[indices[0]],
            None if is_paper_preset else neighbours,
            neighbours.layout[positions],
            positions[:, None],
        )
        for name, values in region_columns.items():
            columns.setdefault(name, np.empty(len(rows), np.float32))[indices] = values
    return columns


def build_matrix(
    columns: Columns, names: list[str], indices: IntArray | slice = slice(None)
) -> FloatArray:
    """Stack columns into a feature matrix.

    Args:
        columns: The feature values by name.
        names: The features to include, in order.
        indices: The rows to include. The default is all rows.

    Returns:
        A float32 array of shape (row_count, len(names)).
    """
    return np.array([columns[name][indices] for name in names], np.float32).T
