"""Betweenness and closeness centrality of street segments."""

from typing import NamedTuple

import numpy as np

from urbanlens.arrays import FloatArray, IntArray, compute_offsets
from urbanlens.features.morphology.graphs import label_components
from urbanlens.features.morphology.kernels import compile_kernel, run_in_chunks
from urbanlens.features.morphology.primitives import LENGTH_TOLERANCE_M
from urbanlens.features.morphology.shapes import convert_points
from urbanlens.features.morphology.shortest_paths import (
    Graph,
    create_search_state,
    search_shortest_paths,
)
from urbanlens.features.morphology.street_network import StreetNetwork

# Exact values take time quadratic in the node count, so larger components are sampled.
EXACT_NODES = 5000
PIVOT_COUNT = 1024
LOCAL_RADIUS_M = 500.0  # network distance


class Centrality(NamedTuple):
    """Centrality measures, each of shape (segment_count,).

    Attributes:
        betweenness: Fraction of node pairs whose shortest path uses the segment. Tied paths share
            their pair equally.
        closeness: Mean over both end nodes of (k / Σd) × (k / (n − 1)), where k of the n nodes
            are reachable, at distances d in metres.
        closeness_local: The same, counting only nodes within `LOCAL_RADIUS_M` as reachable.
    """

    betweenness: FloatArray
    closeness: FloatArray
    closeness_local: FloatArray


def compute_centrality(network: StreetNetwork) -> Centrality:
    """Compute the centrality of each street segment.

    Args:
        network: The street network.

    Returns:
        The measures. In a connected component of more than `EXACT_NODES` nodes, `betweenness` and
        `closeness` are estimated from `PIVOT_COUNT` source nodes.
    """
    node_count = len(network.nodes)
    # In spatial-index order, neighbours are close in memory and ranges of nodes are compact areas.
    node_ranks = np.argsort(convert_points(network.nodes).index.order)
    end_nodes = node_ranks[network.end_nodes]
    graph, arc_segments = _build_graph(node_count, end_nodes, network.lengths)

    components = label_components(node_count, end_nodes)
    sources, weights = _select_sources(components)
    arc_flows = np.zeros(len(arc_segments))
    distance_sums = np.zeros(node_count)
    chunks = run_in_chunks(_accumulate_paths, len(sources), graph, sources, weights)
    for chunk_flows, chunk_distance_sums in chunks:
        arc_flows += chunk_flows
        distance_sums += chunk_distance_sums
    reachable_counts = np.bincount(components)[components] - 1.0

    local_counts = np.empty(node_count)
    local_distance_sums = np.empty(node_count)
    run_in_chunks(_sum_local_distances, node_count, graph, local_counts, local_distance_sums)

    pair_count = max(node_count * (node_count - 1) / 2, 1)
    return Centrality(
        betweenness=np.bincount(arc_segments, arc_flows) / pair_count,
        closeness=_compute_closeness(reachable_counts, distance_sums, end_nodes),
        closeness_local=_compute_closeness(local_counts, local_distance_sums, end_nodes),
    )


def _build_graph(
    node_count: int, end_nodes: IntArray, lengths: FloatArray
) -> tuple[Graph, IntArray]:
    """Return a graph with two arcs per segment, and the segment index of each arc."""
    tails, heads = np.concatenate([end_nodes, end_nodes[:, ::-1]]).T
    arc_order = np.argsort(tails, kind="stable")
    arc_segments = arc_order % len(end_nodes)
    graph = Graph(
        offsets=compute_offsets(np.bincount(tails, minlength=node_count)).astype(np.uint32),
        tails=tails[arc_order].astype(np.uint32),
        heads=heads[arc_order].astype(np.uint32),
        lengths=lengths[arc_segments],
    )
    return graph, arc_segments


def _compute_closeness(
    reachable_counts: FloatArray, distance_sums: FloatArray, end_nodes: IntArray
) -> FloatArray:
    node_count = len(reachable_counts)
    denominators = np.where(reachable_counts > 0, distance_sums * (node_count - 1), np.inf)
    node_closeness = reachable_counts**2 / denominators
    return np.asarray(node_closeness[end_nodes].mean(axis=1))


def _select_sources(components: IntArray) -> tuple[IntArray, FloatArray]:
    """Return the source nodes of the searches, and the number of nodes that each represents.

    A large component is split into strata of consecutive nodes, and one pivot is drawn from each
    with a fixed seed.
    """
    sizes = np.bincount(components)
    exact_sources = np.flatnonzero(sizes[components] <= EXACT_NODES)
    sources = [exact_sources]
    weights = [np.ones(len(exact_sources))]
    for component in np.flatnonzero(sizes > EXACT_NODES):
        stratum_offsets = np.linspace(0, sizes[component], PIVOT_COUNT + 1).astype(int)
        pivots = np.random.RandomState(0).randint(stratum_offsets[:-1], stratum_offsets[1:])
        sources.append(np.flatnonzero(components == component)[pivots])
        weights.append(np.diff(stratum_offsets).astype(float))
    return np.concatenate(sources), np.concatenate(weights)


@compile_kernel
def _accumulate_paths(
    start: int, stop: int, graph: Graph, sources: IntArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Run Brandes's algorithm from `sources[start:stop]`.

    Return the weighted number of node pairs that use each arc, and each node's weighted sum of
    distances to the sources.

    Every path is searched from both ends. Each search credits an arc with the fraction of the path
    between the source and the arc (the linear scaling of Geisberger, Sanders and Schultes). The two
    credits sum to 1, and a pivot does not inflate the betweenness of the streets next to it.
    """
    node_count = len(graph.offsets) - 1
    arc_flows = np.zeros(len(graph.heads))
    distance_sums = np.zeros(node_count)
    path_counts = np.zeros(node_count)
    dependencies = np.zeros(node_count)
    state = create_search_state(graph)
    distances, predecessor_arcs = state.distances, state.predecessor_arcs
    for i in range(start, stop):
        settled_count, arc_count = search_shortest_paths(graph, sources[i], np.inf, state)
        path_counts[sources[i]] = 1.0
        for arc in predecessor_arcs[:arc_count]:
            path_counts[graph.tails[arc]] += path_counts[graph.heads[arc]]
        for k in range(arc_count - 1, -1, -1):
            arc = predecessor_arcs[k]
            node, predecessor = graph.tails[arc], graph.heads[arc]
            path_fraction = path_counts[predecessor] / path_counts[node]
            dependency = path_fraction * (1 / distances[node] + dependencies[node])
            end_distance_sum = distances[predecessor] + distances[node]
            arc_flows[arc] += weights[i] * dependency * end_distance_sum / 2
            dependencies[predecessor] += dependency
        for node in state.settled_nodes[:settled_count]:
            distance_sums[node] += weights[i] * distances[node]
            distances[node] = np.inf
            path_counts[node] = 0.0
            dependencies[node] = 0.0
    return arc_flows, distance_sums


@compile_kernel
def _sum_local_distances(
    start: int, stop: int, graph: Graph, reachable_counts: FloatArray, distance_sums: FloatArray
) -> None:
    """Count the other nodes within `LOCAL_RADIUS_M` of each node, and sum their distances."""
    state = create_search_state(graph)
    distances = state.distances
    max_distance = LOCAL_RADIUS_M + LENGTH_TOLERANCE_M
    for source in range(start, stop):
        settled_count, _ = search_shortest_paths(graph, source, max_distance, state)
        reachable_counts[source] = settled_count - 1
        distance_sums[source] = 0.0
        for node in state.settled_nodes[:settled_count]:
            distance_sums[source] += distances[node]
            distances[node] = np.inf
