"""Features that need only footprints: those of a building, its block and its surroundings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from urbanlens.arrays import FloatArray, GeometryArray, IntArray, compute_offsets
from urbanlens.features.morphology.blocks import Blocks, find_blocks
from urbanlens.features.morphology.discs import DiscAggregator, compute_mean_and_std
from urbanlens.features.morphology.hulls import Hulls, measure_hulls
from urbanlens.features.morphology.names import RADII
from urbanlens.features.morphology.outlines import Outlines, measure_outlines
from urbanlens.features.morphology.shapes import Polygons, Shapes, convert_points, convert_polygons
from urbanlens.features.morphology.shared_walls import SharedWalls, find_shared_walls

FeatureColumns = Iterator[tuple[str, FloatArray | IntArray | float]]
"""Pairs of a feature name and its values, of shape (building_count,) or scalar."""


@dataclass(frozen=True)
class BuildingGeometry:
    """Footprints, with the measurements that several feature groups share.

    Attributes:
        geometries: The footprints as shapely geometries, shape (building_count,).
        footprints: The same footprints as edges.
        centroids: Their centroids as points.
        outlines: Their outline measurements.
        hulls: Their convex hull measurements.
        walls: The contacts between them.
        blocks: The groups of touching footprints.
    """

    geometries: GeometryArray
    footprints: Polygons
    centroids: Shapes
    outlines: Outlines
    hulls: Hulls
    walls: SharedWalls
    blocks: Blocks


def measure_buildings(geometries: GeometryArray) -> BuildingGeometry:
    """Measure valid polygons or multipolygons whose coordinates are in metres."""
    footprints = convert_polygons(geometries)
    outlines = measure_outlines(footprints)
    walls = find_shared_walls(footprints)
    return BuildingGeometry(
        geometries=geometries,
        footprints=footprints,
        centroids=convert_points(outlines.centroid),
        outlines=outlines,
        hulls=measure_hulls(footprints),
        walls=walls,
        blocks=find_blocks(geometries, footprints, outlines, walls),
    )


def compute_building_features(buildings: BuildingGeometry) -> FeatureColumns:
    """Yield the features of each building's footprint."""
    outlines, hulls = buildings.outlines, buildings.hulls
    yield "area", outlines.area
    yield "perimeter", outlines.perimeter
    yield "phi", outlines.phi
    yield "longest_axis", hulls.longest_axis
    yield "elongation", hulls.elongation
    yield "convexity", outlines.area / hulls.area
    yield "orientation", hulls.orientation
    yield "corners", outlines.corner_count
    yield "touches", np.bincount(buildings.walls.pairs[:, 0], minlength=len(outlines.area))
    yield "shared_wall", buildings.walls.shared_length


def compute_block_features(buildings: BuildingGeometry) -> FeatureColumns:
    """Yield the features of the block that each building belongs to."""
    blocks = buildings.blocks
    labels = blocks.labels
    area_mean, area_std = _compute_member_area_statistics(buildings)
    yield "block_buildings", blocks.sizes[labels]
    yield "block_member_area_mean", area_mean[labels]
    yield "block_member_area_sd", area_std[labels]
    yield "block_area", blocks.area[labels]
    yield "block_perimeter", blocks.perimeter[labels]
    yield "block_longest_axis", blocks.hulls.longest_axis[labels]
    yield "block_elongation", blocks.hulls.elongation[labels]
    yield "block_convexity", np.minimum(blocks.area / blocks.hulls.area, 1)[labels]
    yield "block_orientation", blocks.hulls.orientation[labels]
    yield "block_corners", blocks.corner_count[labels]


def aggregate_nearby_buildings(buildings: BuildingGeometry) -> FeatureColumns:
    """Yield statistics of the other buildings within each of `RADII` of each centroid."""
    area = buildings.outlines.area
    quantities = {
        "area": area,
        "elongation": buildings.hulls.elongation,
        "convexity": area / buildings.hulls.area,
        "orientation": buildings.hulls.orientation,
    }
    aggregator = DiscAggregator(buildings.footprints, list(quantities.values()), clip=True)
    building_indices = np.arange(len(area))
    for radius in RADII:
        statistics = aggregator.aggregate(buildings.centroids, radius, building_indices)
        yield f"buildings_{radius}", statistics.shape_count
        yield f"built_area_{radius}", np.maximum(statistics.sum[0] - statistics.outside_area, 0)
        for name, mean, std in zip(quantities, statistics.mean, statistics.std, strict=True):
            yield f"{name}_mean_{radius}", mean
            yield f"{name}_sd_{radius}", std


def aggregate_nearby_blocks(buildings: BuildingGeometry) -> FeatureColumns:
    """Yield statistics of the blocks within each of `RADII` of each centroid.

    Only blocks of two or more buildings count. The block that a building belongs to counts only if
    another of its members intersects the disc.

    Args:
        buildings: The measured buildings.

    Yields:
        The name and the values of each feature.
    """
    blocks = buildings.blocks
    member_area_mean, _ = _compute_member_area_statistics(buildings)
    quantities = {
        "block_buildings": blocks.sizes.astype(float),
        "block_area": blocks.area,
        "block_orientation": blocks.hulls.orientation,
        "block_member_area": member_area_mean,
    }
    counted_blocks = np.flatnonzero(blocks.sizes > 1)
    shapes = blocks.shapes.merge_groups(counted_blocks, np.ones_like(counted_blocks))
    aggregator = DiscAggregator(shapes, [values[counted_blocks] for values in quantities.values()])
    is_attached = blocks.sizes[blocks.labels] > 1
    parent_shapes = np.where(is_attached, np.searchsorted(counted_blocks, blocks.labels), -1)
    member_distances = _compute_nearest_member_distances(buildings)
    for radius in RADII:
        excluded_shapes = np.where(member_distances > radius, parent_shapes, -1)
        statistics = aggregator.aggregate(buildings.centroids, radius, excluded_shapes)
        yield f"blocks_{radius}", statistics.shape_count
        for name, mean, std in zip(quantities, statistics.mean, statistics.std, strict=True):
            yield f"{name}_mean_{radius}", mean
            if name != "block_member_area":
                yield f"{name}_sd_{radius}", std


def _compute_member_area_statistics(buildings: BuildingGeometry) -> tuple[FloatArray, FloatArray]:
    """Compute the mean and the standard deviation of the footprint areas in each block."""
    labels = buildings.blocks.labels
    area = buildings.outlines.area
    return compute_mean_and_std(
        counts=buildings.blocks.sizes.astype(float),
        sums=np.bincount(labels, area).astype(float),
        square_sums=np.bincount(labels, area**2).astype(float),
    )


def _compute_nearest_member_distances(buildings: BuildingGeometry) -> FloatArray:
    """Compute the distance from each centroid to the nearest other member of its block.

    The result is 0 for a detached building. It is also 0, without an exact computation, if a vertex
    of a touching building is inside the smallest disc.
    """
    blocks = buildings.blocks
    footprints = buildings.footprints
    centroids = buildings.outlines.centroid
    sources, neighbours = buildings.walls.pairs.T
    neighbour_vertices = footprints.edges[footprints.offsets[neighbours], :2]
    vertex_distances = np.hypot(*(neighbour_vertices - centroids[sources]).T)
    has_close_member = np.bincount(sources, vertex_distances < min(RADII), len(centroids)) > 0
    unresolved = np.flatnonzero(~has_close_member & (blocks.sizes[blocks.labels] > 1))

    distances = np.zeros(len(centroids))
    if len(unresolved):
        block_sizes = blocks.sizes[blocks.labels[unresolved]]
        sources = np.repeat(unresolved, block_sizes)
        members = blocks.get_members(blocks.labels[unresolved])
        gaps = shapely.distance(shapely.points(centroids[sources]), buildings.geometries[members])
        gaps[sources == members] = np.inf
        distances[unresolved] = np.minimum.reduceat(gaps, compute_offsets(block_sizes)[:-1])
    return distances
