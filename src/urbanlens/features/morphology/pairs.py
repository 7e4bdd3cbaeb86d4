"""Selection of the highest-scoring neighbours of each building."""

import numpy as np

from urbanlens.arrays import FloatArray, IntArray


def select_top_pairs(
    rows: IntArray, neighbours: IntArray, scores: FloatArray, max_per_row: int
) -> tuple[IntArray, IntArray]:
    """Select the highest-scoring (row, neighbour) pairs of each row.

    Args:
        rows: Row index of each pair, shape (pair_count,).
        neighbours: Neighbour index of each pair. On equal scores, the lower index ranks first.
        scores: Score of each pair.
        max_per_row: Maximum number of pairs to select for one row.

    Returns:
        The indices of the selected pairs, and the rank of each within its row, counted from 0.
    """
    order = np.lexsort((neighbours, -scores, rows))
    sorted_rows = rows[order]
    ranks = np.arange(len(rows)) - np.searchsorted(sorted_rows, sorted_rows)
    is_selected = ranks < max_per_row
    return order[is_selected], ranks[is_selected]
