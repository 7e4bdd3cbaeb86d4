"""Construction of street networks, and their centrality."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from shapely import LineString

from benchmarks import peer
from urbanlens.features.morphology import centrality
from urbanlens.features.morphology.centrality import compute_centrality
from urbanlens.features.morphology.street_network import build_network


def make_network(*lines, **options):
    return build_network(np.array([LineString(line) for line in lines]), **options)


def make_grid_network(line_count, jitter_m):
    positions = np.arange(line_count) * 100.0
    nodes = np.stack(np.meshgrid(positions, positions), axis=-1)
    nodes += np.random.default_rng(0).normal(0, jitter_m, nodes.shape)
    return make_network(*nodes, *nodes.transpose(1, 0, 2))


def compute_igraph_centrality(network):
    return peer.compute_centralities(gpd.GeoSeries(network.segments))[0]


def test_build_network_splits_at_crossings_and_merges_at_degree_two_nodes():
    network = make_network([(0, 0), (10, 0)], [(10, 0), (30, 0)], [(20, -5), (20, 7)])
    assert list(network.lengths) == [20, 10, 7, 5]
    assert len(network.nodes) == 5


def test_build_network_with_both_directions_of_street_gives_one_segment():
    network = make_network([(0, 0), (9, 0), (9, 4)], [(9, 4), (9, 0), (0, 0)])
    assert list(network.lengths) == [13]


@pytest.mark.parametrize("error_m", [-1e-4, 0, 1e-4])
def test_build_network_with_rounding_error_joins_side_street(error_m):
    network = make_network([(0, 0), (30, 0)], [(10, error_m), (10, 8)])
    assert list(network.lengths) == pytest.approx([20, 10, 8], abs=1e-3)


def test_build_network_with_nearly_coincident_endpoints_gives_one_junction():
    network = make_network([(-9, 0), (0, 0)], [(0.002, 0.001), (9, 0)], [(0.001, 0.003), (0, 9)])
    assert len(network.nodes) == 4


def test_build_network_without_crossings_join_does_not_join_bridge():
    road = [(0, 0), (10, 0), (30, 0)]
    bridge = [(20, -5), (20, 7)]
    side_street = [(10, 0), (10, 3)]
    network = make_network(road, bridge, side_street, crossings_join=False)
    assert list(network.lengths) == [20, 12, 10, 3]


def test_centrality_with_tied_paths_matches_igraph():
    network = make_grid_network(9, jitter_m=0)
    actual = np.transpose(compute_centrality(network))
    np.testing.assert_allclose(actual, compute_igraph_centrality(network))


def test_centrality_of_isolated_ring_is_zero():
    network = make_network(shapely.box(0, 0, 50, 50).exterior.coords)
    assert np.array(compute_centrality(network)).tolist() == [[0], [0], [0]]


def test_centrality_with_sampled_pivots_approximates_exact_values(monkeypatch):
    network = make_grid_network(45, jitter_m=20)
    monkeypatch.setattr(centrality, "EXACT_NODES", 500)
    monkeypatch.setattr(centrality, "PIVOT_COUNT", 400)
    actual = np.transpose(compute_centrality(network))
    relative_errors = np.abs(actual / compute_igraph_centrality(network) - 1)
    assert 0 < relative_errors["betweenness"].median() < 0.05
    assert 0 < relative_errors["closeness"].max() < 0.01
    assert relative_errors["closeness_local"].max() < 1e-9
