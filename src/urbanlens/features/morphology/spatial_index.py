"""A spatial index that Numba kernels can traverse: a balanced binary tree of bounding boxes."""

from typing import NamedTuple

import numpy as np

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.features.morphology.kernels import compile_kernel

_MAX_LEAF_SIZE = 8


class SpatialIndex(NamedTuple):
    """A bounding-box tree stored in arrays.

    The root is node 1, the children of node `k` are `2k` and `2k + 1`, and the second half of the
    nodes are the leaves. Node `k` contains the items `order[node_start[k]:node_stop[k]]`. Every box
    is `left, bottom, right, top`.

    Attributes:
        order: Item indices in tree order, shape (item_count,).
        node_start: First position in `order` of each node, shape (node_count,).
        node_stop: Exclusive last position in `order` of each node.
        node_boxes: Bounding box of each node, shape (node_count, 4).
        item_boxes: Bounding box of each item in tree order, shape (item_count, 4).
    """

    order: IntArray
    node_start: IntArray
    node_stop: IntArray
    node_boxes: FloatArray
    item_boxes: FloatArray


def build_index(boxes: FloatArray) -> SpatialIndex:
    """Build the index of bounding boxes with shape (item_count, 4)."""
    leaf_count = 1 << max(0, (len(boxes) - 1) // _MAX_LEAF_SIZE).bit_length()
    doubled_centres = (boxes[:, :2] + boxes[:, 2:]).T.copy()
    order, node_start, node_stop = _partition_items(doubled_centres, leaf_count)
    item_boxes = boxes[order]
    minima = reduce_nodes(item_boxes[:, :2], node_start, np.minimum, np.inf)
    maxima = reduce_nodes(item_boxes[:, 2:], node_start, np.maximum, -np.inf)
    return SpatialIndex(order, node_start, node_stop, np.hstack([minima, maxima]), item_boxes)


def reduce_nodes(
    values: FloatArray, node_start: IntArray, reduction: np.ufunc, identity: float
) -> FloatArray:
    """Reduce the values of the items in each node.

    Args:
        values: Item values in tree order, shape (item_count, column_count).
        node_start: `SpatialIndex.node_start`.
        reduction: A binary ufunc, such as `np.add`.
        identity: The result for an empty node.

    Returns:
        The reduced values, shape (node_count, column_count).
    """
    node_values = np.full((len(node_start), values.shape[1]), identity)
    level_start = len(node_start) // 2
    if len(values):
        node_values[level_start:] = reduction.reduceat(values, node_start[level_start:])
    while level_start > 1:
        children = node_values[level_start : 2 * level_start]
        node_values[level_start // 2 : level_start] = reduction(children[::2], children[1::2])
        level_start //= 2
    return node_values


@compile_kernel
def _partition_items(centres: FloatArray, leaf_count: int) -> tuple[IntArray, IntArray, IntArray]:
    """Split each node at the median of its longer axis. Return `order` and the node ranges."""
    order = np.arange(centres.shape[1])
    node_start = np.zeros(2 * leaf_count, np.int64)
    node_stop = np.zeros(2 * leaf_count, np.int64)
    node_stop[1] = len(order)
    for node in range(1, leaf_count):
        start, stop = node_start[node], node_stop[node]
        median = (start + stop) // 2
        width = _compute_extent(centres[0], start, stop)
        height = _compute_extent(centres[1], start, stop)
        axis = 0 if width >= height else 1
        _partition_at_rank(centres, order, axis, start, stop - 1, median)
        node_start[2 * node], node_stop[2 * node] = start, median
        node_start[2 * node + 1], node_stop[2 * node + 1] = median, stop
    return order, node_start, node_stop


@compile_kernel
def _compute_extent(values: FloatArray, start: int, stop: int) -> float:
    minimum, maximum = np.inf, -np.inf
    for i in range(start, stop):
        minimum = min(minimum, values[i])
        maximum = max(maximum, values[i])
    return maximum - minimum


@compile_kernel
def _partition_at_rank(
    centres: FloatArray, order: IntArray, axis: int, low: int, high: int, rank: int
) -> None:
    """Run Hoare's quickselect in place on the inclusive range from `low` to `high`.

    Numba's `argpartition` takes quadratic time on equal coordinates.
    """
    while low < high:
        pivot = centres[axis, rank]
        i, j = low, high
        while i <= j:
            while centres[axis, i] < pivot:
                i += 1
            while centres[axis, j] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                centres[0, i], centres[0, j] = centres[0, j], centres[0, i]
                centres[1, i], centres[1, j] = centres[1, j], centres[1, i]
                i += 1
                j -= 1
        if j < rank:
            low = i
        if rank < i:
            high = j


@compile_kernel
def get_next_subtree(node: int) -> int:
    """Return the next node in depth-first order after the subtree of `node`, or 0 at the end."""
    while node & 1:
        node >>= 1
    return node + 1 if node else 0


@compile_kernel
def query_box(
    index: SpatialIndex, left: float, bottom: float, right: float, top: float, matches: IntArray
) -> int:
    """Find the items whose bounding boxes intersect a query box.

    Args:
        index: The index to search.
        left: Minimum x of the query box.
        bottom: Minimum y.
        right: Maximum x.
        top: Maximum y.
        matches: Output buffer for the item indices, with capacity for all items.

    Returns:
        The number of indices written to `matches`.
    """
    node_boxes, item_boxes = index.node_boxes, index.item_boxes
    match_count = 0
    node = 1
    while node:
        if not _intersects_box(node_boxes, node, left, bottom, right, top):
            node = get_next_subtree(node)
        elif 2 * node < len(node_boxes):
            node *= 2
        else:
            for item in range(index.node_start[node], index.node_stop[node]):
                if _intersects_box(item_boxes, item, left, bottom, right, top):
                    matches[match_count] = index.order[item]
                    match_count += 1
            node = get_next_subtree(node)
    return match_count


@compile_kernel
def query_expanded_box(
    index: SpatialIndex, box: FloatArray, margin: float, matches: IntArray
) -> int:
    """Find the items whose bounding boxes intersect a box that is expanded on every side.

    Args:
        index: The index to search.
        box: The query box, shape (4,).
        margin: The expansion in metres.
        matches: Output buffer for the item indices, with capacity for all items.

    Returns:
        The number of indices written to `matches`.
    """
    left, bottom = box[0] - margin, box[1] - margin
    right, top = box[2] + margin, box[3] + margin
    return query_box(index, left, bottom, right, top, matches)


@compile_kernel
def _intersects_box(
    boxes: FloatArray, row: int, left: float, bottom: float, right: float, top: float
) -> bool:
    overlaps_in_x = (boxes[row, 0] <= right) & (boxes[row, 2] >= left)
    return bool(overlaps_in_x & (boxes[row, 1] <= top) & (boxes[row, 3] >= bottom))


@compile_kernel
def compute_box_distance_squared(
    boxes: FloatArray, row: int, other_boxes: FloatArray, other_row: int
) -> float:
    """Compute the squared distance between two bounding boxes.

    Args:
        boxes: Bounding boxes, shape (box_count, 4).
        row: Index of the first box in `boxes`.
        other_boxes: Bounding boxes, shape (other_count, 4).
        other_row: Index of the second box in `other_boxes`.

    Returns:
        The squared distance between their nearest points, which is 0 if they intersect.
    """
    dx = max(
        boxes[row, 0] - other_boxes[other_row, 2], other_boxes[other_row, 0] - boxes[row, 2], 0.0
    )
    dy = max(
        boxes[row, 1] - other_boxes[other_row, 3], other_boxes[other_row, 1] - boxes[row, 3], 0.0
    )
    return float(dx * dx + dy * dy)
