"""District averages of urban form, which predict a town's height level where it has no labels."""

import numpy as np
from scipy.spatial import KDTree

from urbanlens.arrays import FloatArray
from urbanlens.features.morphology.layout import Layout
from urbanlens.models.height.labels import MIN_AREA_M2

DISTRICT_FEATURES = (
    "district_area",
    "district_depth",
    "district_open_space",
    "district_shared_wall",
)
_CELL_SIZE_M = 200
_KERNEL_SIGMA_M = 500


class Districts:
    """Gaussian-weighted means of building measures, for each grid cell that contains a building.

    Buildings under `MIN_AREA_M2` do not contribute to the means.

    Args:
        layout: The layout rows of all buildings of a region.
    """

    def __init__(self, layout: Layout) -> None:
        # As complex numbers, the cell coordinates can be deduplicated in one dimension.
        cell_keys = (layout["xy"] // _CELL_SIZE_M) @ [1, 1j]
        cells, cell_indices = np.unique(cell_keys, return_inverse=True)
        self._cell_tree = KDTree((np.column_stack([cells.real, cells.imag]) + 0.5) * _CELL_SIZE_M)

        measures = [
            np.log(layout["area"]),
            np.log(layout["depth"]),
            np.log(layout["open_space"] + 0.1),
            layout["shared_wall"] / layout["perimeter"],
        ]
        weights = (layout["area"] >= MIN_AREA_M2).astype(np.float32)
        cell_sums = np.column_stack(
            [np.bincount(cell_indices, weights * values) for values in measures]
        )
        cell_counts = np.bincount(cell_indices, weights)[:, None]

        kernel = self._cell_tree.sparse_distance_matrix(
            self._cell_tree, 3 * _KERNEL_SIGMA_M, output_type="coo_matrix"
        )
        kernel.data = np.exp(-((kernel.data / _KERNEL_SIGMA_M) ** 2) / 2)
        smoothed = kernel @ np.hstack([cell_sums, cell_counts])
        smoothed_counts = smoothed[:, -1:]
        self._means = smoothed[:, :-1] / np.where(smoothed_counts > 0, smoothed_counts, np.nan)

    def get_values_at(self, xy: FloatArray) -> dict[str, FloatArray]:
        """Look up the means of the cell nearest to each point.

        Args:
            xy: Projected coordinates in metres, shape (row_count, 2).

        Returns:
            An array of shape (row_count,) for each name in `DISTRICT_FEATURES`.
        """
        _, cell_indices = self._cell_tree.query(xy)
        return dict(zip(DISTRICT_FEATURES, self._means[cell_indices].T, strict=True))
