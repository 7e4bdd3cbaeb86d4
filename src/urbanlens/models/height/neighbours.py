"""A region's buildings and their known heights, with indexes for nearest-neighbour queries."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from urbanlens.arrays import BoolArray, FloatArray, HashArray, IntArray
from urbanlens.features.morphology.layout import ATTACHED_GAP_M, Layout
from urbanlens.models.height.districts import Districts

# The columns of a shape descriptor that are also used on their own.
SIZE = 0
THICKNESS = 1
SHARED_WALL = 2

_METRES_PER_DESCRIPTOR_UNIT = 150


def compute_shape_descriptor(layout: Layout) -> FloatArray:
    """Describe each footprint by its size, thickness, shared wall, elongation and convexity.

    Args:
        layout: The layout rows of the buildings.

    Returns:
        An array of shape (row_count, 5), scaled so that a Euclidean distance of 1 separates two
        clearly different footprints. The `SIZE` column is 2 * log(area).
    """
    area = layout["area"]
    perimeter = layout["perimeter"]
    columns = [
        np.log(area),
        2 * np.log(2 * area / perimeter),
        layout["shared_wall"] / perimeter,
        layout["elongation"],
        2 * layout["convexity"],
    ]
    return np.asarray(2 * np.column_stack(columns))


def compute_located_shape_descriptor(layout: Layout) -> FloatArray:
    """Describe each building by its location, size, street frontage and openness.

    Args:
        layout: The layout rows of the buildings.

    Returns:
        An array of shape (row_count, 8). Two rows are close if the buildings are near each other
        and of the same type, such as two street-front houses or two courtyard sheds.
    """
    log_front = np.nan_to_num(np.log1p(layout["front"]))
    log_street_distance = np.nan_to_num(np.log1p(layout["street_distance"]))
    return np.column_stack(
        [
            layout["xy"] / _METRES_PER_DESCRIPTOR_UNIT,
            1.2 * np.log(layout["area"]),
            3 * np.log(layout["depth"]),
            0.8 * log_front,
            log_street_distance,
            3 * layout["open_2"],
            2 * layout["open_10"],
        ]
    )


def get_facing_wall_lengths(layout: Layout) -> tuple[FloatArray, FloatArray]:
    """Return the length of wall that faces each building in `layout["faced"]`.

    Args:
        layout: The layout rows of the buildings.

    Returns:
        The lengths in metres, and a copy that is 0 where the faced building is not attached. Both
        have the shape of `layout["faced"]`.
    """
    wall_lengths = layout["faced_wall"].astype(np.float32)
    return wall_lengths, wall_lengths * (layout["faced_gap"] <= ATTACHED_GAP_M)


class NeighbourIndex:
    """A k-d tree over a subset of a region's buildings.

    Args:
        points: The coordinates of all buildings, shape (building_count, dimension_count).
        positions: The row indices of the buildings to index.
    """

    def __init__(self, points: FloatArray, positions: IntArray) -> None:
        self._tree = KDTree(points[positions], leafsize=40, balanced_tree=False)
        # KDTree returns the index after its last point for a missing neighbour.
        self._positions = np.append(positions, -1)

    def query(
        self, points: FloatArray, neighbour_count: int, excluded: IntArray
    ) -> tuple[FloatArray, IntArray]:
        """Find the nearest indexed buildings of each point.

        Args:
            points: The query points, shape (row_count, dimension_count).
            neighbour_count: The number of neighbours to return for each point.
            excluded: The positions to omit for each point, shape (row_count, excluded_count).

        Returns:
            The distances and positions, nearest first, each of shape (row_count, neighbour_count).
            A row with too few neighbours is padded with NaN and -1.
        """
        distances, tree_indices = self._tree.query(points, neighbour_count + excluded.shape[1])
        positions = self._positions[tree_indices]
        is_excluded = (positions[:, :, None] == excluded[:, None, :]).any(axis=2)
        rows = np.arange(len(points))[:, None]
        columns = is_excluded.argsort(axis=1, kind="stable")[:, :neighbour_count]
        positions = positions[rows, columns]
        return np.where(positions < 0, np.nan, distances[rows, columns]), positions


@dataclass(frozen=True)
class Neighbours:
    """All buildings of a region, indexed by position.

    Position -1 denotes a missing neighbour. `shapes` and `log_heights` end in a row of NaN, so
    indexing them with -1 gives NaN.

    Attributes:
        layout: The layout row of each building.
        heights: The known height of each building in metres, or NaN.
        blocks: The id of each building's cross-validation block.
    """

    layout: Layout
    heights: FloatArray
    blocks: HashArray

    def __len__(self) -> int:
        return len(self.heights)

    def hide_labels(self, hidden: BoolArray) -> Self:
        """Return a copy in which the heights of the `hidden` buildings are unknown."""
        masked = replace(self, heights=np.where(hidden, np.nan, self.heights))
        # These cached properties do not depend on the heights, so the copy shares them.
        vars(masked).update(
            shapes=self.shapes, districts=self.districts, building_index=self.building_index
        )
        return masked

    def find_nearest(self, xy: FloatArray) -> tuple[float, int]:
        """Find the building whose centroid is nearest to a point.

        Args:
            xy: The point in projected metres, shape (1, 2).

        Returns:
            The distance in metres, and the position of the building.
        """
        # With a count of 1, KDTree would drop the last axis.
        distances, positions = self.building_index.query(xy, 2, np.empty((1, 0), int))
        return distances[0, 0], positions[0, 0]

    @cached_property
    def shapes(self) -> FloatArray:
        """The shape descriptors, shape (building_count + 1, 5)."""
        return np.vstack([compute_shape_descriptor(self.layout), np.full(5, np.nan, np.float32)])

    @cached_property
    def log_heights(self) -> FloatArray:
        """The natural logarithms of the heights, shape (building_count + 1,)."""
        return np.append(np.log(self.heights), np.nan).astype(np.float32)

    @cached_property
    def districts(self) -> Districts:
        """The district averages of urban form."""
        return Districts(self.layout)

    @cached_property
    def building_index(self) -> NeighbourIndex:
        """The index of all buildings, by centroid."""
        return NeighbourIndex(self.layout["xy"], np.arange(len(self.layout)))

    @cached_property
    def labelled_index(self) -> NeighbourIndex:
        """The index of the buildings with a known height, by centroid."""
        return NeighbourIndex(self.layout["xy"], self._labelled_positions)

    @cached_property
    def labelled_shape_index(self) -> NeighbourIndex:
        """The index of the buildings with a known height, by located shape descriptor."""
        descriptors = compute_located_shape_descriptor(self.layout)
        return NeighbourIndex(descriptors, self._labelled_positions)

    @property
    def _labelled_positions(self) -> IntArray:
        return np.flatnonzero(~np.isnan(self.heights))
