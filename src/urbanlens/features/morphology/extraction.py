"""Computation of all urban-form features of a city."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import shapely

from urbanlens.arrays import FloatArray, GeometryArray
from urbanlens.features.morphology.buildings import (
    BuildingGeometry,
    FeatureColumns,
    aggregate_nearby_blocks,
    aggregate_nearby_buildings,
    compute_block_features,
    compute_building_features,
    measure_buildings,
)
from urbanlens.features.morphology.city_totals import compute_city_features
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.features.morphology.streets import (
    StreetGeometry,
    compute_face_features,
    compute_street_features,
    measure_streets,
)


def compute_form_features(
    footprints: GeometryArray,
    streets: GeometryArray | None = None,
    boundary: shapely.Geometry | None = None,
    *,
    crossings_join: bool = True,
) -> FloatArray:
    """Compute the urban-form features of each footprint.

    All coordinates must be in metres, in the same projection.

    Args:
        footprints: Valid polygons or multipolygons, shape (building_count,).
        streets: Line geometries. If None, every feature that needs streets is NaN.
        boundary: The polygon for city-level features. If None, the convex hull of the footprints.
        crossings_join: Whether streets that cross without a shared vertex form a junction.

    Returns:
        A float32 array of shape (building_count, len(FEATURE_NAMES)), with NaN where a feature is
        undefined.
    """
    features, _ = measure_city(footprints, streets, boundary, crossings_join)
    return features


def measure_city(
    footprints: GeometryArray,
    streets: GeometryArray | StreetGeometry | None,
    boundary: shapely.Geometry | None,
    crossings_join: bool = True,
) -> tuple[FloatArray, BuildingGeometry]:
    """Compute the urban-form features, and keep the intermediate building measurements.

    Args:
        footprints: Valid polygons or multipolygons in metres, shape (building_count,).
        streets: Line geometries, the result of `measure_streets`, or None.
        boundary: The polygon for city-level features. If None, the convex hull of the footprints.
        crossings_join: Whether streets that cross without a shared vertex form a junction.

    Returns:
        The result of `compute_form_features`, and the measured buildings.
    """
    columns = np.full((len(FEATURE_NAMES), len(footprints)), np.nan, np.float32)

    def store_group(group: FeatureColumns) -> None:
        for name, values in group:
            columns[FEATURE_NAMES.index(name)] = values

    # Every group has single-threaded phases, so two groups run concurrently. The groups are
    # generators, which `store_group` evaluates on the pool.
    with ThreadPoolExecutor(2) as pool:
        street_future = pool.submit(_resolve_streets, streets, crossings_join)
        buildings = measure_buildings(footprints)
        futures = [
            pool.submit(store_group, aggregate_nearby_buildings(buildings)),
            pool.submit(store_group, aggregate_nearby_blocks(buildings)),
        ]
        street_geometry = street_future.result()
        groups = []
        if street_geometry is not None:
            groups.append(compute_street_features(buildings, street_geometry))
            groups.append(compute_face_features(buildings, street_geometry))
        groups.append(compute_building_features(buildings))
        groups.append(compute_block_features(buildings))
        groups.append(compute_city_features(buildings, street_geometry, boundary))
        futures += [pool.submit(store_group, group) for group in groups]
        for future in futures:
            future.result()
    return columns.T, buildings


def _resolve_streets(
    streets: GeometryArray | StreetGeometry | None, crossings_join: bool
) -> StreetGeometry | None:
    if streets is None or isinstance(streets, StreetGeometry):
        return streets
    return measure_streets(streets, crossings_join)
