"""The error of sampled centralities against exact ones, over all segments of a town.

python -m benchmarks.centrality [TOWN ...]
"""

import sys
from unittest.mock import patch

import geopandas as gpd
import numpy as np

from benchmarks.towns import get_source_paths
from urbanlens.features.morphology import centrality
from urbanlens.features.morphology.street_network import build_network


def main():
    print("| Town | Nodes | Measure | Median | 90th percentile | 99th percentile |")
    print("|---" * 6 + "|")
    for town in sys.argv[1:] or ["montpellier", "tokyo"]:
        network = build_network(
            gpd.read_parquet(get_source_paths(town)["streets"]).geometry.to_numpy()
        )
        sampled = centrality.compute_centrality(network)
        with patch.object(centrality, "EXACT_NODES", len(network.nodes)):
            exact = centrality.compute_centrality(network)
        for measure in "betweenness", "closeness":
            ours, y_true = getattr(sampled, measure), getattr(exact, measure)
            errors = np.abs(ours[y_true > 0] / y_true[y_true > 0] - 1)
            cells = " | ".join(f"{error:.1%}" for error in np.quantile(errors, [0.5, 0.9, 0.99]))
            print(f"| {town} | {len(network.nodes):,} | {measure} | {cells} |")


if __name__ == "__main__":
    main()
