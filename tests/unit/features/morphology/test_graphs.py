"""Labels of connected components."""

import numpy as np

from urbanlens.features.morphology.graphs import label_components


def test_label_components_with_unsorted_edges_numbers_components_by_lowest_node():
    edges = np.array([[5, 3], [4, 0], [3, 1], [3, 1]])
    assert label_components(6, edges).tolist() == [0, 1, 2, 1, 0, 1]


def test_label_components_without_edges_gives_one_component_per_node():
    assert label_components(3, np.empty((0, 2), np.int64)).tolist() == [0, 1, 2]
