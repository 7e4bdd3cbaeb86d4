"""Dijkstra's algorithm as a Numba kernel.

`scipy.sparse.csgraph.dijkstra` is not used. It returns one predecessor per node, whereas
betweenness needs all tied shortest paths. It also fills a dense row per source, so the 500 m
searches from all nodes take quadratic time: 0.56 s instead of 0.04 s for 11,718 nodes.
"""

from typing import NamedTuple

import numpy as np

from urbanlens.arrays import BoolArray, FloatArray, IntArray
from urbanlens.features.morphology.kernels import compile_kernel, compile_vector_kernel
from urbanlens.features.morphology.primitives import LENGTH_TOLERANCE_M

# A heap entry is one integer, with a quantised distance in its high bits and a node in its low
# bits. These values allow distances of up to 13,000 km.
_NODE_BITS = 26
_NODE_MASK = (1 << _NODE_BITS) - 1
_STEPS_PER_METRE = 1e4
_EMPTY_ENTRY = np.iinfo(np.int64).max
_HEAP_ARITY = 4


class Graph(NamedTuple):
    """A directed graph in compressed sparse row format, with a reverse arc for every arc.

    Indices are uint32, because Numba checks every signed index for a negative value.

    Attributes:
        offsets: The arcs that leave node `v` are `offsets[v]:offsets[v + 1]`.
        tails: Start node of each arc, shape (arc_count,).
        heads: End node of each arc.
        lengths: Length of each arc in metres.
    """

    offsets: IntArray
    tails: IntArray
    heads: IntArray
    lengths: FloatArray


class SearchState(NamedTuple):
    """Buffers that consecutive searches reuse.

    Attributes:
        distances: Metres from the source to each node. After a search, the caller must reset the
            entries of the settled nodes to infinity.
        settled_nodes: The nodes that the search reached, nearest first.
        predecessor_arcs: The arcs that lead towards the source on a shortest path, nearest first.
        heap: The priority queue, a 4-ary min-heap.
        is_settled: Whether each node has its final distance. It is all false between searches.
    """

    distances: FloatArray
    settled_nodes: IntArray
    predecessor_arcs: IntArray
    heap: IntArray
    is_settled: BoolArray


@compile_kernel
def create_search_state(graph: Graph) -> SearchState:
    """Allocate the buffers for searches in `graph`."""
    node_count = len(graph.offsets) - 1
    capacity = len(graph.heads) + _HEAP_ARITY
    return SearchState(
        np.full(node_count, np.inf),
        np.empty(node_count, np.uint32),
        np.empty(capacity, np.uint32),
        np.full(capacity, _EMPTY_ENTRY),
        np.zeros(node_count, np.bool_),
    )


@compile_kernel
def search_shortest_paths(
    graph: Graph, source: int, max_distance: float, state: SearchState
) -> tuple[int, int]:
    """Find all shortest paths from one node.

    Args:
        graph: The graph to search.
        source: The start node.
        max_distance: Nodes further than this many metres from `source` are not visited.
        state: The buffers that receive the result.

    Returns:
        The number of entries written to `state.settled_nodes` and to `state.predecessor_arcs`.
    """
    distances, settled_nodes, predecessor_arcs, heap, is_settled = state
    offsets, heads, lengths = graph.offsets, graph.heads, graph.lengths
    node_count = arc_count = 0
    distances[source] = 0.0
    heap[0] = source
    heap_size = 1
    while heap_size:
        node = np.uint32(heap[0] & _NODE_MASK)
        heap_size -= 1
        _remove_minimum(heap, heap_size)
        if is_settled[node]:
            continue
        distance = distances[node]
        settled_nodes[node_count] = node
        node_count += 1
        for arc in range(offsets[node], offsets[node + 1]):
            neighbour = heads[arc]
            old_distance = distances[neighbour]
            new_distance = distance + lengths[arc]
            is_shortest = old_distance + lengths[arc] <= distance + LENGTH_TOLERANCE_M
            # The unconditional write avoids an unpredictable branch.
            predecessor_arcs[arc_count] = arc
            arc_count += int(is_settled[neighbour] & is_shortest)
            if new_distance < old_distance and new_distance <= max_distance:
                distances[neighbour] = new_distance
                entry = int(new_distance * _STEPS_PER_METRE) << _NODE_BITS | int(neighbour)
                _sift_up(heap, heap_size, entry)
                heap_size += 1
        is_settled[node] = True
    for node in settled_nodes[:node_count]:
        is_settled[node] = False
    return node_count, arc_count


@compile_vector_kernel
def _remove_minimum(heap: IntArray, new_size: int) -> None:
    """Remove the root: move the vacancy down to a leaf, and insert the last entry there."""
    last_entry = heap[new_size]
    heap[new_size] = _EMPTY_ENTRY
    vacancy = 0
    while _HEAP_ARITY * vacancy + 1 < new_size:
        child = _HEAP_ARITY * vacancy + 1
        first, second = heap[np.uint64(child)], heap[np.uint64(child + 1)]
        third, fourth = heap[np.uint64(child + 2)], heap[np.uint64(child + 3)]
        left_minimum, right_minimum = min(first, second), min(third, fourth)
        heap[np.uint64(vacancy)] = min(left_minimum, right_minimum)
        # The smallest child is selected arithmetically, because a branch would be unpredictable.
        left_offset = int(second < first)
        right_offset = 2 + int(fourth < third)
        use_right = int(right_minimum < left_minimum)
        vacancy = child + use_right * right_offset + (1 - use_right) * left_offset
    if new_size:
        _sift_up(heap, vacancy, last_entry)


@compile_vector_kernel
def _sift_up(heap: IntArray, vacancy: int, entry: int) -> None:
    """Insert `entry` at the index `vacancy` or at one of its ancestors."""
    while vacancy:
        parent = (vacancy - 1) >> 2
        if heap[np.uint64(parent)] <= entry:
            break
        heap[np.uint64(vacancy)] = heap[np.uint64(parent)]
        vacancy = parent
    heap[np.uint64(vacancy)] = entry
