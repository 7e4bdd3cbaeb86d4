"""Features from the known heights around a building. All heights here are natural logarithms.

A building's label cannot leak into its features: it is excluded from the nearest-neighbour queries,
and it never touches or faces itself.
"""

import numpy as np

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.layout import Layout
from urbanlens.models.height.neighbour_statistics import (
    Columns,
    compute_dissimilarity,
    compute_in_chunks,
    compute_row_mean,
    compute_row_quantile,
)
from urbanlens.models.height.neighbours import (
    SIZE,
    Neighbours,
    compute_located_shape_descriptor,
    compute_shape_descriptor,
    get_facing_wall_lengths,
)

_NEAREST_COUNT = 32
_SIMILAR_COUNT = 16


def compute_known_height_features(
    neighbours: Neighbours, layout: Layout, excluded: IntArray
) -> Columns:
    """Compute the features that summarise the known heights of each building's neighbours.

    Args:
        neighbours: All buildings of the region, with the heights that may be used.
        layout: The layout rows of the buildings to describe.
        excluded: The positions that are not neighbours of each building, including the building
            itself, shape (row_count, excluded_count).

    Returns:
        A float32 array of shape (row_count,) for each feature, with NaN where no height is known.
    """
    return compute_in_chunks(
        lambda chunk: _compute_chunk(neighbours, layout[chunk], excluded[chunk]), len(layout)
    )


def _compute_chunk(neighbours: Neighbours, layout: Layout, excluded: IntArray) -> Columns:
    shapes = compute_shape_descriptor(layout)
    return {
        **_compute_faced_features(neighbours, layout),
        **_compute_nearest_features(neighbours, layout, shapes, excluded),
        **_compute_touching_features(neighbours, layout, shapes),
        **_compute_similar_features(neighbours, layout, excluded),
    }


def _compute_faced_features(neighbours: Neighbours, layout: Layout) -> Columns:
    """Average the heights of the buildings that the walls face, weighted by wall length."""
    faced = layout["faced"]
    wall_lengths, attached_lengths = get_facing_wall_lengths(layout)
    heights = neighbours.log_heights[faced]
    area_ratios = neighbours.layout["area"][faced] / layout["area"][:, None]
    similarities = np.exp(-np.abs(np.log(area_ratios)))
    has_same_frontage = (neighbours.layout["front"][faced] > 1) == (layout["front"][:, None] > 1)
    similar_weights = attached_lengths * similarities * np.where(has_same_frontage, 1.1, 0.1)
    faced_weights = wall_lengths * similarities / (layout["faced_gap"] + 3)
    return {
        "known_by_wall": compute_row_mean(heights, attached_lengths),
        "known_by_wall_similar": compute_row_mean(heights, similar_weights),
        "known_faced": compute_row_mean(heights, faced_weights),
    }


def _compute_nearest_features(
    neighbours: Neighbours, layout: Layout, shapes: FloatArray, excluded: IntArray
) -> Columns:
    """Summarise the labelled buildings with the nearest centroids."""
    distances, positions = neighbours.labelled_index.query(layout["xy"], _NEAREST_COUNT, excluded)
    heights = neighbours.log_heights[positions]
    neighbour_shapes = neighbours.shapes[positions]
    size_differences = neighbour_shapes[:, :, SIZE] - shapes[:, SIZE, None]

    dissimilarities = compute_dissimilarity(neighbour_shapes, shapes)
    similarities = np.exp(np.fmin.reduce(dissimilarities, axis=1, keepdims=True) - dissimilarities)
    distance_decay = (distances + 10) ** 1.5
    similar_weights = similarities**3 / distance_decay
    similar_mean = compute_row_mean(heights, similar_weights)
    similar_variance = compute_row_mean((heights - similar_mean[:, None]) ** 2, similar_weights)

    match_costs = np.nan_to_num(dissimilarities + distances / 60, nan=np.inf)
    best_match = (np.arange(len(layout)), match_costs.argmin(axis=1))
    in_same_block = neighbours.layout["block"][positions] == layout["block"][:, None]
    block_weights = in_same_block * np.exp(-dissimilarities / 2) / (distances + 3)
    return {
        "known_distance": distances[:, 0],
        "known_height": heights[:, 0],
        "known_size": size_differences[:, 0],
        "known_second_distance": distances[:, 1],
        "known_second_height": heights[:, 1],
        "known_32_distance": distances[:, -1],
        "known_32_size": compute_row_mean(size_differences, 1),
        "known_32_median": compute_row_quantile(heights, 0.5),
        "known_32_high": compute_row_quantile(heights, 0.85),
        "known_8_median": compute_row_quantile(heights[:, :8], 0.5),
        "known_8_sd": heights[:, :8].std(axis=1),
        "known_8_max": np.fmax.reduce(heights[:, :8], axis=1),
        "known_8_min": np.fmin.reduce(heights[:, :8], axis=1),
        "known_by_distance": compute_row_mean(heights, (distances + 3) ** -2),
        "known_by_likeness": compute_row_mean(heights, similarities / distance_decay),
        "known_similar": similar_mean,
        "known_similar_sd": np.sqrt(similar_variance),
        "known_match_height": heights[best_match],
        "known_match_unlikeness": dissimilarities[best_match],
        "known_match_distance": distances[best_match],
        "known_in_block": compute_row_mean(heights, block_weights),
    }


def _compute_touching_features(
    neighbours: Neighbours, layout: Layout, shapes: FloatArray
) -> Columns:
    """Summarise the labelled buildings that touch the footprint."""
    heights = neighbours.log_heights[layout["touching"]]
    touching_shapes = neighbours.shapes[layout["touching"]]
    areas = np.exp(touching_shapes[:, :, SIZE] / 2)
    dissimilarities = compute_dissimilarity(touching_shapes, shapes)
    dissimilarities[np.isnan(heights)] = np.nan
    return {
        "known_touching_max": np.fmax.reduce(heights, axis=1),
        "known_touching_min": np.fmin.reduce(heights, axis=1),
        "known_touching_similar": compute_row_mean(heights, np.exp(-dissimilarities)),
        "known_touching_by_area": compute_row_mean(heights, areas),
        "known_touching_unlikeness": np.fmin.reduce(dissimilarities, axis=1),
    }


def _compute_similar_features(
    neighbours: Neighbours, layout: Layout, excluded: IntArray
) -> Columns:
    """Summarise the labelled buildings that are nearest in location and shape together."""
    descriptors = compute_located_shape_descriptor(layout)
    distances, positions = neighbours.labelled_shape_index.query(
        descriptors, _SIMILAR_COUNT, excluded
    )
    heights = neighbours.log_heights[positions]
    weights = np.exp(2 * (distances[:, :1] - distances))
    return {
        "known_alike_median": compute_row_quantile(heights, 0.5),
        "known_alike_mean": compute_row_mean(heights, weights),
        "known_alike_high": compute_row_quantile(heights, 0.8),
        "known_alike_distance": distances[:, 0],
    }
