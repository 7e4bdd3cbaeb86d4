"""The layout: per-building inputs of the height model in addition to the urban-form features.

It records the location of each building, its visibility features, and the buildings that it touches
and faces. Importing this module does not import Numba.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.features.morphology.pairs import select_top_pairs

if TYPE_CHECKING:
    from urbanlens.features.morphology.buildings import BuildingGeometry
    from urbanlens.features.morphology.shapes import Shapes

ATTACHED_GAP_M = 0.7  # A narrower gap admits no daylight, so the wall counts as attached.
_MAX_NEIGHBOUR_COUNT = 8
_COPIED_FEATURES = (
    "area",
    "perimeter",
    "elongation",
    "convexity",
    "orientation",
    "shared_wall",
    "street_distance",
)
VISIBILITY_COLUMNS = (
    "open_2",
    "open_10",
    "open_45",
    "open_gap",
    "open_wall",
    "open_behind",
    "open_space",
    "depth",
    "depth_mean",
    "depth_shallow",
    "depth_of_flats",
    "front",
    "front_close",
    "front_setback",
    "front_gap",
    "front_depth",
    "walls",
    "wall_longest",
    "wall_shortest",
    "wall_squareness",
)

LAYOUT_DTYPE = np.dtype(
    [
        ("xy", "f8", 2),  # Centroid in metres.
        ("block", "i4"),  # Equal for all buildings of a block.
        ("touching", "i4", _MAX_NEIGHBOUR_COUNT),  # Row indices, largest area first, or -1.
        ("faced", "i4", _MAX_NEIGHBOUR_COUNT),  # Row indices of the buildings faced, or -1.
        ("faced_wall", "f2", _MAX_NEIGHBOUR_COUNT),  # Metres of wall that face each of them.
        ("faced_gap", "f2", _MAX_NEIGHBOUR_COUNT),  # Mean distance to each of them in metres.
        *((name, "f4") for name in _COPIED_FEATURES + VISIBILITY_COLUMNS),
    ]
)

Layout = NDArray[Any]
"""A structured array of `LAYOUT_DTYPE`, with one row per building."""


def compute_layout(
    buildings: "BuildingGeometry",
    street_edges: "Shapes",
    features: FloatArray,
    region_indices: IntArray,
    building_indices: IntArray,
) -> Layout:
    """Compute the layout rows of the given buildings of a city.

    Args:
        buildings: All buildings of the city, including those that are only context.
        street_edges: The result of `split_street_edges`.
        features: Their urban-form features, shape (building_count, len(FEATURE_NAMES)).
        region_indices: Row of each building in the layout of its region, or -1 for context, shape
            (building_count,). The `block`, `touching` and `faced` fields refer to these rows.
        building_indices: The buildings to compute rows for.

    Returns:
        One row per entry of `building_indices`.
    """
    # Imported here, because readers of stored layouts do not need Numba.
    from urbanlens.features.morphology.visibility import add_visibility

    rows = np.empty(len(region_indices), LAYOUT_DTYPE)
    rows["xy"] = buildings.outlines.centroid
    for name in _COPIED_FEATURES:
        rows[name] = features[:, FEATURE_NAMES.index(name)]

    # A block is identified by the highest region index among its members.
    block_ids = np.full(len(buildings.blocks.sizes), -1)
    np.maximum.at(block_ids, buildings.blocks.labels, region_indices)
    rows["block"] = block_ids[buildings.blocks.labels]

    pairs = buildings.walls.pairs
    sources, neighbours = pairs[region_indices[pairs[:, 1]] >= 0].T
    selected, ranks = select_top_pairs(
        sources, region_indices[neighbours], rows["area"][neighbours], _MAX_NEIGHBOUR_COUNT
    )
    rows["touching"] = -1
    rows["touching"][sources[selected], ranks] = region_indices[neighbours[selected]]

    rows = rows[building_indices]
    add_visibility(
        rows, buildings.footprints, street_edges, building_indices, region_indices, ATTACHED_GAP_M
    )
    return rows
