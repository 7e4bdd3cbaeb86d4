"""Build training examples in which known heights are hidden as they are at prediction time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.evaluation.splits import assign_stripes
from urbanlens.models.height.input_columns import build_matrix
from urbanlens.models.height.intervals import find_far_rows
from urbanlens.models.height.known_heights import compute_known_height_features
from urbanlens.models.height.neighbour_statistics import Columns
from urbanlens.models.height.neighbours import Neighbours
from urbanlens.models.height.trees import Examples

_BLOCK_GROUP_COUNT = 5  # Hiding one group hides about as many blocks as a fold does.
_MAX_ROWS_IN_EVERY_VIEW = 60_000  # Above this, a row is in either the gap or the block views.


class LabelView(NamedTuple):
    """The known-height features of a subset of the rows, with one set of labels hidden."""

    indices: IntArray
    columns: Columns


class ExampleBuilder:
    """Combines labelled rows with their shape features and known-height features.

    Args:
        rows: Buildings with `region` and `position`, and optionally `stripe_width_m` and
            `region_row_count`. Every `indices` argument of a method indexes these rows.
        heights: The label of each row in metres.
        shape_columns: The features of each row that depend on no label.
        neighbours: The buildings of each region, with the heights that the examples may use.
        weighted: Whether a region's total weight is the square root of its row count.
    """

    def __init__(
        self,
        rows: pd.DataFrame,
        heights: FloatArray,
        shape_columns: Columns,
        neighbours: Mapping[str, Neighbours],
        weighted: bool,
    ) -> None:
        self._rows = rows
        self._heights = heights
        self._shape_columns = shape_columns
        self._neighbours = neighbours
        self._positions = rows["position"].to_numpy()
        self._weights = np.ones(len(rows))
        if weighted:
            counts = rows.groupby("region")["region"].transform("size")
            self._weights = (np.sqrt(rows.get("region_row_count", counts)) / counts).to_numpy()
            self._weights /= self._weights.mean()

    def build_shape_examples(self, names: list[str], indices: IntArray) -> Examples:
        """Build examples from features that depend on no label.

        Args:
            names: The features to include, in order.
            indices: The rows to include.

        Returns:
            One example for each index.
        """
        inputs = build_matrix(self._shape_columns, names, indices)
        return Examples(inputs, self._heights[indices], self._weights[indices])

    def build_view_examples(self, names: list[str], views: list[LabelView]) -> Examples:
        """Build examples by joining views to the shape features of their rows.

        Args:
            names: The features to include, in order.
            views: The known-height features. A row may occur in several views.

        Returns:
            One example for each row of each view.
        """
        indices = np.concatenate([view.indices for view in views])
        inputs = np.empty((len(names), len(indices)), np.float32)
        for values, name in zip(inputs, names, strict=True):
            if name in self._shape_columns:
                values[:] = self._shape_columns[name][indices]
            else:
                values[:] = np.concatenate([view.columns[name] for view in views])
        return Examples(inputs.T, self._heights[indices], self._weights[indices])

    def build_training_views(self, indices: IntArray) -> list[LabelView]:
        """Build views of the rows at `indices` that hide their label, block or stripe."""
        gap_indices = block_indices = indices
        if len(indices) > _MAX_ROWS_IN_EVERY_VIEW:
            gap_indices = indices[::2]
            block_indices = indices[1::2]
        return [
            *self.build_gap_views(gap_indices),
            *self._build_block_views(block_indices),
            *self._build_stripe_views(gap_indices),
        ]

    def build_gap_views(self, indices: IntArray) -> list[LabelView]:
        """Build a view for each region, in which a row at `indices` lacks only its own label."""
        return [
            self._build_view(self._neighbours[region], region_indices)
            for region, region_indices in self._group_by_region(indices)
        ]

    def _build_block_views(self, indices: IntArray) -> list[LabelView]:
        views = []
        for region, region_indices in self._group_by_region(indices):
            groups = self._neighbours[region].blocks % _BLOCK_GROUP_COUNT
            views += self._hide_each_group(region, region_indices, groups.astype(np.int64))
        return views

    def _build_stripe_views(self, indices: IntArray) -> list[LabelView]:
        """Hide alternate stripes of the regions that have any, and drop rows far from a label."""
        views = []
        for region, region_indices in self._group_by_region(indices):
            width_m = self._rows.iloc[region_indices[0]].get("stripe_width_m", np.nan)
            if not np.isfinite(width_m):
                continue
            xy = self._neighbours[region].layout["xy"]
            stripes = assign_stripes(xy, xy[self._positions[region_indices]], width_m)
            for view in self._hide_each_group(region, region_indices, stripes):
                is_near = ~find_far_rows(view.columns["known_distance"])
                near_columns = {name: values[is_near] for name, values in view.columns.items()}
                views.append(LabelView(view.indices[is_near], near_columns))
        return views

    def _group_by_region(self, indices: IntArray) -> list[tuple[str, IntArray]]:
        groups = self._rows.iloc[indices].groupby("region").indices
        return [(region, indices[group]) for region, group in groups.items()]

    def _hide_each_group(self, region: str, indices: IntArray, groups: IntArray) -> list[LabelView]:
        """Build a view for each group. `groups` has a value for every building of the region."""
        row_groups = groups[self._positions[indices]]
        views = []
        for group in np.unique(row_groups):
            neighbours = self._neighbours[region].hide_labels(groups == group)
            views.append(self._build_view(neighbours, indices[row_groups == group]))
        return views

    def _build_view(self, neighbours: Neighbours, indices: IntArray) -> LabelView:
        positions = self._positions[indices]
        layout = neighbours.layout[positions]
        columns = compute_known_height_features(neighbours, layout, positions[:, None])
        return LabelView(indices, columns)
