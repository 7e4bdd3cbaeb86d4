"""Statistics of the shapes in a disc around every building."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.disc_kernels import (
    CLIP,
    INTERSECTS,
    WITHIN,
    ValueTable,
    aggregate_tiles,
    compute_bounding_circles,
    count_tiles,
)
from urbanlens.features.morphology.kernels import run_in_chunks
from urbanlens.features.morphology.shapes import Shapes
from urbanlens.features.morphology.spatial_index import reduce_nodes


class DiscStatistics(NamedTuple):
    """Statistics of the shapes in each disc. An undefined statistic is NaN.

    Attributes:
        shape_count: Number of shapes, shape (disc_count,).
        sum: Sums, shape (quantity_count, disc_count).
        mean: Means, with the same shape.
        std: Sample standard deviations, with the same shape.
        max: Maxima, shape (max_quantity_count, disc_count).
        outside_area: Square metres of the counted shapes that are outside the disc, shape
            (disc_count,). It is 0 unless the aggregator clips.
    """

    shape_count: FloatArray
    sum: FloatArray
    mean: FloatArray
    std: FloatArray
    max: FloatArray
    outside_area: FloatArray


class DiscAggregator:
    """Aggregates per-shape quantities over discs with any centres and radius.

    Args:
        shapes: The shapes to aggregate.
        quantities: Arrays of shape (shape_count,) to compute sums, means and deviations of.
        max_quantities: Arrays of shape (shape_count,) to compute maxima of.
        within: Whether a shape counts only if the disc contains it entirely. By default it counts
            if it intersects the disc.
        clip: Whether to compute `outside_area`. The first quantity must then be the area.
    """

    def __init__(
        self,
        shapes: Shapes,
        quantities: Sequence[FloatArray] = (),
        *,
        max_quantities: Sequence[FloatArray] = (),
        within: bool = False,
        clip: bool = False,
    ) -> None:
        self._shapes = shapes
        self._quantity_count = len(quantities)
        if within:
            self._mode = WITHIN
        elif clip:
            self._mode = CLIP
        else:
            self._mode = INTERSECTS

        index = shapes.index
        values = np.array(quantities, float).reshape(len(quantities), len(shapes))
        item_sums = np.vstack([np.ones(len(shapes)), values, values**2]).T[index.order].copy()
        max_values = np.array(max_quantities, float).reshape(len(max_quantities), len(shapes))
        item_maxima = max_values.T[index.order].copy()
        self._table = ValueTable(
            item_sums,
            reduce_nodes(item_sums, index.node_start, np.add, 0.0),
            item_maxima,
            reduce_nodes(item_maxima, index.node_start, np.maximum, -np.inf),
        )
        self._circles = compute_bounding_circles(shapes.edges, shapes.offsets, index)

    def aggregate(
        self, centres: Shapes, radius: float, excluded_shapes: IntArray | None = None
    ) -> DiscStatistics:
        """Compute the statistics of a disc around each centre.

        Args:
            centres: The disc centres, as points.
            radius: Disc radius in metres.
            excluded_shapes: Index of one shape to exclude from each disc, or -1, shape
                (disc_count,). The bounding box of that shape must contain the disc centre.

        Returns:
            The statistics, in the order of `centres`.
        """
        if excluded_shapes is None:
            excluded_shapes = np.full(len(centres), -1)
        sum_column_count = self._table.item_sums.shape[1]
        max_column_count = self._table.item_maxima.shape[1]
        totals = np.empty((len(centres), sum_column_count + max_column_count + 1))
        tile_count = count_tiles(centres.index)
        run_in_chunks(
            aggregate_tiles,
            tile_count,
            tile_count,
            centres.index,
            excluded_shapes,
            float(radius),
            self._shapes.edges,
            self._shapes.offsets,
            self._shapes.has_interior,
            self._shapes.index,
            self._circles,
            self._table,
            self._mode,
            totals,
        )
        counts = totals[:, 0]
        sums = totals[:, 1 : self._quantity_count + 1].T
        square_sums = totals[:, self._quantity_count + 1 : sum_column_count].T
        mean, std = compute_mean_and_std(counts, sums, square_sums)
        maxima = np.where(counts > 0, totals[:, sum_column_count:-1].T, np.nan)
        return DiscStatistics(counts, sums, mean, std, maxima, outside_area=totals[:, -1])


def compute_mean_and_std(
    counts: FloatArray, sums: FloatArray, square_sums: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Compute means and sample standard deviations from power sums.

    Args:
        counts: Number of values in each group, shape (group_count,).
        sums: Sums of the values, shape (..., group_count).
        square_sums: Sums of the squared values, with the shape of `sums`.

    Returns:
        The means, which are NaN for empty groups, and the standard deviations, which are NaN for
        groups of fewer than two values.
    """
    mean = sums / np.where(counts > 0, counts, np.nan)
    squared_deviations = square_sums - sums * mean
    # Equal values leave a rounding error of either sign.
    squared_deviations[squared_deviations < 1e-14 * square_sums] = 0
    return mean, np.sqrt(squared_deviations / np.where(counts > 1, counts - 1, np.nan))
