"""Features from a building's visibility measures and from the footprints of adjacent buildings.

The order of the columns determines the order of the booster's inputs, and therefore its trees.
"""

import numpy as np

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.layout import VISIBILITY_COLUMNS, Layout
from urbanlens.models.height.neighbour_statistics import (
    Columns,
    compute_dissimilarity,
    compute_in_chunks,
    compute_row_mean,
    compute_row_quantile,
)
from urbanlens.models.height.neighbours import (
    SHARED_WALL,
    SIZE,
    THICKNESS,
    Neighbours,
    compute_shape_descriptor,
    get_facing_wall_lengths,
)

_NEIGHBOUR_COUNT = 16


def compute_adjacency_features(
    neighbours: Neighbours, layout: Layout, excluded: IntArray
) -> Columns:
    """Compute the features of each building's surroundings that depend on no label.

    Args:
        neighbours: All buildings of the region.
        layout: The layout rows of the buildings to describe.
        excluded: The positions that are not neighbours of each building, such as the building
            itself, shape (row_count, excluded_count).

    Returns:
        A float32 array of shape (row_count,) for each feature.
    """
    return compute_in_chunks(
        lambda chunk: _compute_chunk(neighbours, layout[chunk], excluded[chunk]), len(layout)
    )


def _compute_chunk(neighbours: Neighbours, layout: Layout, excluded: IntArray) -> Columns:
    shapes = compute_shape_descriptor(layout)
    return {
        **{name: layout[name] for name in VISIBILITY_COLUMNS},
        **neighbours.districts.get_values_at(layout["xy"]),
        **_compute_faced_features(neighbours, layout),
        **_compute_footprint_features(layout, shapes),
        **_compute_nearest_features(neighbours, layout, shapes, excluded),
        **_compute_touching_features(neighbours, layout, shapes),
    }


def _compute_faced_features(neighbours: Neighbours, layout: Layout) -> Columns:
    """Average over the buildings that the walls face, weighted by wall length."""
    faced = layout["faced"]
    wall_lengths, attached_lengths = get_facing_wall_lengths(layout)
    log_area_ratios = np.log(neighbours.layout["area"][faced] / layout["area"][:, None])
    length_on_larger = (attached_lengths * (log_area_ratios > 0)).sum(axis=1)
    return {
        "faced_size": compute_row_mean(log_area_ratios, wall_lengths - attached_lengths),
        "touching_larger_share": length_on_larger / layout["perimeter"],
        "touching_depth": compute_row_mean(neighbours.layout["depth"][faced], attached_lengths),
        "touching_front": compute_row_mean(neighbours.layout["front"][faced], attached_lengths),
    }


def _compute_footprint_features(layout: Layout, shapes: FloatArray) -> Columns:
    return {
        "front_share": layout["front"] / layout["perimeter"],
        "front_per_area": layout["front"] / layout["area"],
        "thickness": shapes[:, THICKNESS],
        "shared_wall_share": shapes[:, SHARED_WALL],
        "free_wall": layout["perimeter"] - layout["shared_wall"],
        "short_side": np.sqrt(layout["area"] * layout["elongation"] / layout["convexity"]),
    }


def _compute_nearest_features(
    neighbours: Neighbours, layout: Layout, shapes: FloatArray, excluded: IntArray
) -> Columns:
    """Summarise the buildings with the nearest centroids."""
    distances, positions = neighbours.building_index.query(layout["xy"], _NEIGHBOUR_COUNT, excluded)
    neighbour_shapes = neighbours.shapes[positions]
    dissimilarities = compute_dissimilarity(neighbour_shapes, shapes)
    size = shapes[:, SIZE]
    neighbour_sizes = neighbour_shapes[:, :, SIZE]
    # exp(size / 4) is the side of a square with the footprint's area.
    side_sums = np.exp(neighbour_sizes / 4) + np.exp(size / 4)[:, None]
    median_setback = compute_row_quantile(neighbours.layout["street_distance"][positions], 0.5)
    orientations = neighbours.layout["orientation"][positions[:, :6]]
    orientation_differences = np.abs(orientations - layout["orientation"][:, None])
    return {
        "nearest_distance": distances[:, 0],
        "nearest_4_distance": distances[:, 3],
        "nearest_16_distance": distances[:, -1],
        "nearest_gap": np.fmin.reduce(distances - side_sums / 2, axis=1),
        "nearest_size": neighbour_sizes[:, 0] - size,
        "nearest_4_size": neighbour_sizes[:, :4].mean(axis=1),
        "nearest_16_size": compute_row_quantile(neighbour_sizes, 0.5),
        "nearest_largest": np.fmax.reduce(neighbour_sizes, axis=1) - size,
        "nearest_4_thickness": neighbour_shapes[:, :4, THICKNESS].mean(axis=1),
        "nearest_16_thickness": compute_row_quantile(neighbour_shapes[:, :, THICKNESS], 0.5),
        "nearest_shared_wall": neighbour_shapes[:, :, SHARED_WALL].mean(axis=1),
        "nearest_unlikeness": np.fmin.reduce(dissimilarities, axis=1),
        "nearest_twins": np.exp(-2 * dissimilarities).sum(axis=1),
        "nearest_setback": median_setback - layout["street_distance"],
        "nearest_turn": compute_row_quantile(orientation_differences, 0.5),
    }


def _compute_touching_features(
    neighbours: Neighbours, layout: Layout, shapes: FloatArray
) -> Columns:
    """Summarise the buildings that touch the footprint."""
    touching = layout["touching"]
    touching_shapes = neighbours.shapes[touching]
    sizes = touching_shapes[:, :, SIZE]
    max_thickness = np.fmax.reduce(touching_shapes[:, :, THICKNESS], axis=1)
    mean_setback = compute_row_mean(neighbours.layout["street_distance"][touching], touching >= 0)
    return {
        "touching_largest": sizes[:, 0] - shapes[:, SIZE],
        "touching_smallest": np.fmin.reduce(sizes, axis=1) - shapes[:, SIZE],
        "touching_size": compute_row_mean(sizes, 1),
        "touching_area": np.nansum(np.exp(sizes / 2), axis=1) / layout["area"],
        "touching_thickest": max_thickness - shapes[:, THICKNESS],
        "touching_shared_wall": compute_row_mean(touching_shapes[:, :, SHARED_WALL], 1),
        "touching_setback": mean_setback - layout["street_distance"],
    }
