"""Connected components of an undirected graph."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from urbanlens.arrays import IntArray


def label_components(node_count: int, edges: IntArray) -> IntArray:
    """Label each node with the index of its connected component.

    Args:
        node_count: Number of nodes.
        edges: The two nodes of each edge, shape (edge_count, 2).

    Returns:
        The labels, shape (node_count,). Components are numbered from 0 in the order of their
        lowest node.
    """
    adjacency = coo_array(
        (np.ones(len(edges)), (edges[:, 0], edges[:, 1])), shape=(node_count, node_count)
    )
    _, labels = connected_components(adjacency, directed=False)
    return np.asarray(labels, np.int64)
