"""The kernels of `DiscAggregator`.

No list of (disc, shape) pairs is materialised. Discs are processed in tiles of up to `LANE_COUNT`
neighbours, with one lane per disc, and each tile traverses the index of the shapes once:

1. A node that is inside all discs of the tile adds its precomputed totals in one step.
2. Each remaining shape in range is classified for all lanes by its bounding circle.
3. The lanes whose disc boundary crosses that circle get an exact test from `disc_clipping`.
"""

from typing import NamedTuple

import numpy as np

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.disc_clipping import (
    AREA_ROW,
    BATCH_SIZE,
    LANE_COUNT,
    MASK_ROW,
    VECTOR_WIDTH,
    X_ROW,
    Y_ROW,
    compute_clipped_area,
    mark_contained,
    mark_intersecting,
)
from urbanlens.features.morphology.kernels import compile_kernel, compile_vector_kernel
from urbanlens.features.morphology.primitives import LENGTH_TOLERANCE_M
from urbanlens.features.morphology.spatial_index import (
    SpatialIndex,
    compute_box_distance_squared,
    get_next_subtree,
)

# Aggregation modes. `CLIP` is `INTERSECTS`, and also sums the area outside the disc.
INTERSECTS = 0
WITHIN = 1
CLIP = 2

_TILE_HEIGHT = 3  # A node this many levels above the leaves has at most `LANE_COUNT` items.

# The top 6 bits of `_DE_BRUIJN << bit` are different for each bit in [0, 64).
_DE_BRUIJN = 0x03F79D71B4CB0A89
_BIT_BY_DE_BRUIJN_PREFIX = np.argsort([(_DE_BRUIJN << bit) % 2**64 >> 58 for bit in range(64)])


class ValueTable(NamedTuple):
    """The values to aggregate, for the items (in tree order) and nodes of a spatial index.

    Attributes:
        item_sums: 1, the quantities and their squares, shape (item_count, sum_column_count).
        node_sums: Their sums in each node, shape (node_count, sum_column_count).
        item_maxima: The quantities to maximise, shape (item_count, max_column_count).
        node_maxima: Their maxima in each node, shape (node_count, max_column_count).
    """

    item_sums: FloatArray
    node_sums: FloatArray
    item_maxima: FloatArray
    node_maxima: FloatArray


def count_tiles(centres: SpatialIndex) -> int:
    """Count the tiles of disc centres. Tile `i` is node `tile_count + i` of their index."""
    leaf_count = len(centres.node_start) // 2
    return max(1, leaf_count >> _TILE_HEIGHT)


@compile_kernel
def compute_bounding_circles(
    edges: FloatArray, offsets: IntArray, index: SpatialIndex
) -> FloatArray:
    """Compute an enclosing circle for each shape, centred on its bounding box.

    Args:
        edges: `Shapes.edges`.
        offsets: `Shapes.offsets`.
        index: `Shapes.index`.

    Returns:
        `x, y, radius` in metres and in tree order, shape (shape_count, 3).
    """
    circles = np.empty((len(index.order), 3))
    for item, shape in enumerate(index.order):
        box = index.item_boxes[item]
        x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        radius_squared = 0.0
        for edge in range(offsets[shape], offsets[shape + 1]):
            for column in (0, 2):
                dx, dy = edges[edge, column] - x, edges[edge, column + 1] - y
                radius_squared = max(radius_squared, dx**2 + dy**2)
        circles[item, 0], circles[item, 1] = x, y
        circles[item, 2] = np.sqrt(radius_squared) + LENGTH_TOLERANCE_M
    return circles


@compile_kernel
def aggregate_tiles(
    start: int,
    stop: int,
    tile_count: int,
    centres: SpatialIndex,
    excluded_shapes: IntArray,
    radius: float,
    edges: FloatArray,
    offsets: IntArray,
    has_interior: bool,
    index: SpatialIndex,
    circles: FloatArray,
    table: ValueTable,
    mode: int,
    totals: FloatArray,
) -> None:
    """Aggregate the shapes in each disc of a range of tiles.

    Args:
        start: First tile.
        stop: Exclusive last tile.
        tile_count: The result of `count_tiles`.
        centres: Spatial index of the disc centres.
        excluded_shapes: The shape to exclude from each disc, or -1, shape (disc_count,).
        radius: Disc radius in metres.
        edges: `Shapes.edges`.
        offsets: `Shapes.offsets`.
        has_interior: `Shapes.has_interior`.
        index: `Shapes.index`.
        circles: The result of `compute_bounding_circles`.
        table: The values to aggregate.
        mode: `INTERSECTS`, `WITHIN` or `CLIP`.
        totals: Output with one row per disc: the sums, the maxima and the area outside the disc.
    """
    item_sums, item_maxima = table.item_sums, table.item_maxima
    column_count = totals.shape[1]
    candidates = np.empty(len(index.order), np.int64)
    x, y = np.empty(LANE_COUNT), np.zeros(LANE_COUNT)
    lane_exclusions = np.empty(LANE_COUNT, np.int64)
    weights = np.empty(LANE_COUNT)
    boundary_lanes = np.empty(LANE_COUNT, np.int64)
    batch = np.zeros(BATCH_SIZE)
    lane_totals = np.empty((column_count, LANE_COUNT))
    common_totals = np.empty(column_count)

    for tile in range(tile_count + start, tile_count + stop):
        _load_tile(centres, tile, excluded_shapes, x, y, lane_exclusions)
        candidate_count = _traverse_index(
            centres.node_boxes, tile, radius, index, table, common_totals, candidates
        )
        for column in range(column_count):
            for lane in range(LANE_COUNT):
                lane_totals[column, lane] = common_totals[column]

        for candidate in range(candidate_count):
            item = candidates[candidate]
            shape = index.order[item]
            overlap_bits, boundary_bits = _classify_lanes(
                circles, item, shape, radius, x, y, lane_exclusions, weights
            )
            if not overlap_bits:
                continue
            if boundary_bits:
                batch_count = _gather_lanes(boundary_bits, x, y, boundary_lanes, batch)
                padded_count = (batch_count + VECTOR_WIDTH - 1) // VECTOR_WIDTH * VECTOR_WIDTH
                edge_start, edge_stop = offsets[shape], offsets[shape + 1]
                if mode == WITHIN:
                    mark_contained(edges, edge_start, edge_stop, radius, batch, padded_count)
                else:
                    mark_intersecting(
                        edges, edge_start, edge_stop, has_interior, radius, batch, padded_count
                    )
                for i in range(batch_count):
                    weights[boundary_lanes[i]] = batch[MASK_ROW + i]
                if mode == CLIP:
                    compute_clipped_area(edges, edge_start, edge_stop, radius, batch, padded_count)
                    for i in range(batch_count):
                        outside_area = item_sums[item, 1] - batch[AREA_ROW + i]
                        lane_totals[-1, boundary_lanes[i]] += batch[MASK_ROW + i] * outside_area
            _accumulate_item(item_sums, item_maxima, item, weights, lane_totals)

        _store_tile(centres, tile, lane_totals, totals)


@compile_kernel
def _load_tile(
    centres: SpatialIndex,
    tile: int,
    excluded_shapes: IntArray,
    x: FloatArray,
    y: FloatArray,
    lane_exclusions: IntArray,
) -> None:
    """Copy the centre and the excluded shape of each disc in a tile to its lane."""
    x[:] = np.inf  # An unused lane intersects no shape.
    for lane, item in enumerate(range(centres.node_start[tile], centres.node_stop[tile])):
        x[lane], y[lane] = centres.item_boxes[item, 0], centres.item_boxes[item, 1]
        lane_exclusions[lane] = excluded_shapes[centres.order[item]]


@compile_kernel
def _store_tile(
    centres: SpatialIndex, tile: int, lane_totals: FloatArray, totals: FloatArray
) -> None:
    """Copy the totals of each lane to the output row of its disc."""
    for lane, item in enumerate(range(centres.node_start[tile], centres.node_stop[tile])):
        for column in range(totals.shape[1]):
            totals[centres.order[item], column] = lane_totals[column, lane]


@compile_kernel
def _traverse_index(
    tile_boxes: FloatArray,
    tile: int,
    radius: float,
    index: SpatialIndex,
    table: ValueTable,
    common_totals: FloatArray,
    candidates: IntArray,
) -> int:
    """Aggregate the nodes inside all discs of a tile into `common_totals`.

    Write the other items that may intersect a disc to `candidates`, and return their number.
    """
    node_boxes = index.node_boxes
    sum_column_count = table.item_sums.shape[1]
    common_totals[:sum_column_count] = 0.0
    common_totals[sum_column_count:-1] = -np.inf
    common_totals[-1] = 0.0
    max_gap_squared = (radius + LENGTH_TOLERANCE_M) ** 2
    candidate_count = 0
    node = 1
    while node:
        gap_squared = compute_box_distance_squared(tile_boxes, tile, node_boxes, node)
        max_dx = max(
            node_boxes[node, 2] - tile_boxes[tile, 0], tile_boxes[tile, 2] - node_boxes[node, 0]
        )
        max_dy = max(
            node_boxes[node, 3] - tile_boxes[tile, 1], tile_boxes[tile, 3] - node_boxes[node, 1]
        )
        if gap_squared > max_gap_squared:
            node = get_next_subtree(node)
        # A node that intersects the tile may contain an excluded shape, so it is not added in bulk.
        elif gap_squared > 0 and max_dx * max_dx + max_dy * max_dy <= radius**2:
            for column in range(sum_column_count):
                common_totals[column] += table.node_sums[node, column]
            for k in range(table.node_maxima.shape[1]):
                column = sum_column_count + k
                common_totals[column] = max(common_totals[column], table.node_maxima[node, k])
            node = get_next_subtree(node)
        elif 2 * node < len(node_boxes):
            node *= 2
        else:
            for item in range(index.node_start[node], index.node_stop[node]):
                gap_squared = compute_box_distance_squared(tile_boxes, tile, index.item_boxes, item)
                # The unconditional write avoids an unpredictable branch.
                candidates[candidate_count] = item
                candidate_count += int(gap_squared <= max_gap_squared)
            node = get_next_subtree(node)
    return candidate_count


@compile_vector_kernel
def _classify_lanes(
    circles: FloatArray,
    item: int,
    shape: int,
    radius: float,
    x: FloatArray,
    y: FloatArray,
    lane_exclusions: IntArray,
    weights: FloatArray,
) -> tuple[int, int]:
    """Set `weights` to 1 for the discs that overlap a shape's bounding circle, and otherwise to 0.

    Return bit masks of those lanes, and of the subset whose discs do not contain the circle.
    """
    circle_x, circle_y, circle_radius = circles[item, 0], circles[item, 1], circles[item, 2]
    inner_squared = max(radius - circle_radius, 0.0) ** 2
    outer_squared = (radius + circle_radius) ** 2
    overlap_bits = boundary_bits = 0
    for lane in range(LANE_COUNT):
        distance_squared = (x[lane] - circle_x) ** 2 + (y[lane] - circle_y) ** 2
        overlaps = (distance_squared <= outer_squared) & (lane_exclusions[lane] != shape)
        crosses_boundary = overlaps & (distance_squared >= inner_squared)
        weights[lane] = 1.0 if overlaps else 0.0
        overlap_bits |= int(overlaps) << lane
        boundary_bits |= int(crosses_boundary) << lane
    return overlap_bits, boundary_bits


@compile_vector_kernel
def _gather_lanes(
    lane_bits: int, x: FloatArray, y: FloatArray, source_lanes: IntArray, batch: FloatArray
) -> int:
    """Pack the discs whose bits are set into the first lanes of `batch`, and return their number.

    `source_lanes` receives the original lane of each.
    """
    count = 0
    while lane_bits:
        lane = _count_trailing_zeros(lane_bits)
        lane_bits &= lane_bits - 1
        source_lanes[count] = lane
        batch[X_ROW + count], batch[Y_ROW + count] = x[lane], y[lane]
        count += 1
    return count


@compile_vector_kernel
def _count_trailing_zeros(bits: int) -> int:
    """Return the index of the lowest set bit of a non-zero integer, by de Bruijn multiplication."""
    unsigned_bits = np.uint64(bits)
    lowest_bit = unsigned_bits & (~unsigned_bits + np.uint64(1))
    prefix = (lowest_bit * np.uint64(_DE_BRUIJN)) >> np.uint64(58)
    return int(_BIT_BY_DE_BRUIJN_PREFIX[prefix])


@compile_vector_kernel
def _accumulate_item(
    item_sums: FloatArray,
    item_maxima: FloatArray,
    item: int,
    weights: FloatArray,
    lane_totals: FloatArray,
) -> None:
    """Add the values of an item to the totals of the lanes whose weight is 1."""
    sum_column_count = item_sums.shape[1]
    for column in range(sum_column_count):
        value = item_sums[item, column]
        for lane in range(LANE_COUNT):
            lane_totals[column, lane] += weights[lane] * value
    for k in range(item_maxima.shape[1]):
        value = item_maxima[item, k]
        column = sum_column_count + k
        for lane in range(LANE_COUNT):
            is_greater = (weights[lane] != 0) & (value > lane_totals[column, lane])
            lane_totals[column, lane] = value if is_greater else lane_totals[column, lane]
