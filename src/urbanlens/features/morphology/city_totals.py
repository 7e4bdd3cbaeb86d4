"""City-level features, which are equal for all buildings of a city."""

import numpy as np
import shapely

from urbanlens.arrays import FloatArray
from urbanlens.features.morphology.buildings import BuildingGeometry, FeatureColumns
from urbanlens.features.morphology.outlines import measure_outlines
from urbanlens.features.morphology.shapes import convert_polygons
from urbanlens.features.morphology.streets import StreetGeometry

# Inclusive ranges of the number of buildings in a block, by the suffix of the feature name.
_BLOCK_SIZE_RANGES = {"2_5": (2, 5), "6_10": (6, 10), "11_20": (11, 20), "over_20": (21, np.inf)}


def compute_city_features(
    buildings: BuildingGeometry, streets: StreetGeometry | None, boundary: shapely.Geometry | None
) -> FeatureColumns:
    """Compute the "city" feature group from the objects inside a boundary.

    A building or a face is inside if its centroid is, a block if any of its members is, and a
    street segment if its midpoint is.

    Args:
        buildings: The measured buildings.
        streets: The measured streets, or None to omit the features that need them.
        boundary: The city polygon in metres, or None to use the convex hull of the buildings.

    Yields:
        The name and the scalar value of each feature.
    """
    if boundary is None:
        boundary = shapely.convex_hull(shapely.linestrings(buildings.footprints.edges[:, :2]))
    shapely.prepare(boundary)

    outlines = measure_outlines(convert_polygons(np.array([boundary])))
    yield "city_area", outlines.area[0]
    yield "city_phi", outlines.phi[0]
    yield from _summarise_buildings(buildings, boundary)
    if streets is not None:
        yield from _summarise_streets(streets, boundary)


def _summarise_buildings(buildings: BuildingGeometry, boundary: shapely.Geometry) -> FeatureColumns:
    is_inside = shapely.intersects_xy(boundary, buildings.outlines.centroid)
    yield "city_buildings", is_inside.sum()
    yield from _summarise_values("city_footprint", buildings.outlines.area[is_inside])

    blocks = buildings.blocks
    sizes = blocks.sizes[np.bincount(blocks.labels, is_inside) > 0]
    yield "city_detached", (sizes == 1).sum()
    for suffix, (min_size, max_size) in _BLOCK_SIZE_RANGES.items():
        yield f"city_blocks_{suffix}", ((sizes >= min_size) & (sizes <= max_size)).sum()


def _summarise_streets(streets: StreetGeometry, boundary: shapely.Geometry) -> FeatureColumns:
    network = streets.network
    yield "city_junctions", shapely.intersects_xy(boundary, network.nodes).sum()

    midpoints = shapely.line_interpolate_point(network.segments, 0.5, normalized=True)
    lengths = network.lengths[shapely.intersects_xy(boundary, shapely.get_coordinates(midpoints))]
    yield "city_street_length_sum", lengths.sum()
    yield "city_street_length_mean", _compute_mean(lengths)

    faces = streets.face_outlines
    face_areas = faces.area[shapely.intersects_xy(boundary, faces.centroid)]
    yield "city_faces", len(face_areas)
    yield from _summarise_values("city_face_area", face_areas)


def _summarise_values(prefix: str, values: FloatArray) -> FeatureColumns:
    yield f"{prefix}_mean", _compute_mean(values)
    yield f"{prefix}_sd", values.std(ddof=1) if len(values) > 1 else np.nan


def _compute_mean(values: FloatArray) -> float:
    """Return the mean, or NaN without a warning if `values` is empty."""
    return float(values.mean()) if len(values) else np.nan
