"""Features of the nearest street, the surrounding streets, and the faces that streets enclose."""

from dataclasses import dataclass

import numpy as np

from urbanlens.arrays import GeometryArray
from urbanlens.features.morphology.buildings import BuildingGeometry, FeatureColumns
from urbanlens.features.morphology.centrality import Centrality, compute_centrality
from urbanlens.features.morphology.discs import DiscAggregator
from urbanlens.features.morphology.hulls import measure_hulls
from urbanlens.features.morphology.names import RADII
from urbanlens.features.morphology.outlines import Outlines, measure_outlines
from urbanlens.features.morphology.queries import find_containing_polygon, find_nearest
from urbanlens.features.morphology.shapes import (
    Polygons,
    convert_lines,
    convert_points,
    convert_polygons,
)
from urbanlens.features.morphology.street_network import StreetNetwork, build_network
from urbanlens.features.morphology.street_profiles import measure_street_profiles


@dataclass(frozen=True)
class StreetGeometry:
    """A street network, with the measurements that do not depend on buildings.

    Attributes:
        network: The nodes, segments and faces.
        centrality: The centrality of each segment.
        faces: The faces as edges.
        face_outlines: The outline measurements of each face.
    """

    network: StreetNetwork
    centrality: Centrality
    faces: Polygons
    face_outlines: Outlines


def measure_streets(lines: GeometryArray, crossings_join: bool) -> StreetGeometry:
    """Build and measure a street network.

    Args:
        lines: Line geometries in metres.
        crossings_join: Whether lines that cross without a shared vertex form a junction.

    Returns:
        The network with its measurements.
    """
    network = build_network(lines, crossings_join=crossings_join)
    faces = convert_polygons(network.faces)
    return StreetGeometry(network, compute_centrality(network), faces, measure_outlines(faces))


def compute_street_features(buildings: BuildingGeometry, streets: StreetGeometry) -> FeatureColumns:
    """Compute the "nearest street" and "streets around" feature groups.

    Args:
        buildings: The measured buildings.
        streets: The measured streets.

    Yields:
        The name and the values of each feature.
    """
    network, centrality = streets.network, streets.centrality
    segments = convert_lines(network.segments)
    nodes = convert_points(network.nodes)
    profiles = measure_street_profiles(segments, buildings.footprints)

    nearest_segments, street_distances = find_nearest(buildings.footprints, segments)
    _, junction_distances = find_nearest(buildings.footprints, nodes)
    yield "junction_distance", junction_distances
    yield "street_distance", street_distances
    yield "street_length", network.lengths[nearest_segments]
    for name, values in (profiles._asdict() | centrality._asdict()).items():
        yield f"street_{name}", values[nearest_segments]

    centralities = [centrality.betweenness, centrality.closeness_local]
    junctions = DiscAggregator(nodes)
    contained_segments = DiscAggregator(segments, [network.lengths], within=True)
    intersecting_segments = DiscAggregator(
        segments, [*centralities, network.lengths, profiles.width], max_quantities=centralities
    )
    for radius in RADII:
        yield f"junctions_{radius}", junctions.aggregate(buildings.centroids, radius).shape_count

        statistics = contained_segments.aggregate(buildings.centroids, radius)
        yield f"street_inside_length_sum_{radius}", statistics.sum[0]
        yield f"street_inside_length_mean_{radius}", statistics.mean[0]
        yield f"street_inside_length_sd_{radius}", statistics.std[0]

        statistics = intersecting_segments.aggregate(buildings.centroids, radius)
        for row, name in enumerate(["betweenness", "closeness_local"]):
            yield f"street_{name}_max_{radius}", statistics.max[row]
            yield f"street_{name}_mean_{radius}", statistics.mean[row]
        yield f"street_length_sum_{radius}", statistics.sum[2]
        yield f"street_width_mean_{radius}", statistics.mean[3]
        yield f"street_width_sd_{radius}", statistics.std[3]


def compute_face_features(buildings: BuildingGeometry, streets: StreetGeometry) -> FeatureColumns:
    """Compute the "street blocks" feature group, from the polygons that the streets enclose.

    Args:
        buildings: The measured buildings.
        streets: The measured streets.

    Yields:
        The name and the values of each feature.
    """
    outlines = streets.face_outlines
    face_indices = find_containing_polygon(buildings.outlines.centroid, streets.faces)
    # A building outside all faces has the index -1, which selects the appended NaN.
    yield "face_area", np.append(outlines.area, np.nan)[face_indices]
    yield "face_phi", np.append(outlines.phi, np.nan)[face_indices]

    orientation = measure_hulls(streets.faces).orientation
    aggregator = DiscAggregator(streets.faces, [outlines.area, outlines.phi, orientation])
    for radius in RADII:
        statistics = aggregator.aggregate(buildings.centroids, radius)
        yield f"faces_{radius}", statistics.shape_count
        for row, name in enumerate(["area", "phi"]):
            yield f"face_{name}_mean_{radius}", statistics.mean[row]
            yield f"face_{name}_sd_{radius}", statistics.std[row]
        yield f"face_orientation_sd_{radius}", statistics.std[2]
