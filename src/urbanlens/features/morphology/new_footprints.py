"""Features of a new footprint, as a pipeline run would compute them if it were in the data."""

from typing import NamedTuple

import numpy as np
import shapely

from urbanlens.arrays import BoolArray, FloatArray, GeometryArray, IntArray
from urbanlens.features.morphology.buildings import measure_buildings
from urbanlens.features.morphology.city_totals import compute_city_features
from urbanlens.features.morphology.extraction import measure_city
from urbanlens.features.morphology.layout import Layout, compute_layout
from urbanlens.features.morphology.names import FEATURE_NAMES, RADII
from urbanlens.features.morphology.streets import measure_streets
from urbanlens.features.morphology.visibility import split_street_edges

_STREET_MARGIN_M = 30  # Longer than the rays of a street profile.
_MIN_IDENTICAL_OVERLAP = 0.99  # Fraction of the larger footprint.
_MIN_REPLACED_OVERLAP = 0.5  # Fraction of the smaller footprint.


class NewFootprint(NamedTuple):
    """The measurements of a new footprint.

    Attributes:
        features: Its urban-form features, shape (1, len(FEATURE_NAMES)).
        layout: Its layout row, shape (1,).
        replaced: Rows, in the layout of the region, of the existing buildings that it replaces.
    """

    features: FloatArray
    layout: Layout
    replaced: IntArray


class CityContext:
    """A city that is measured once, as the context for new footprints.

    City-level features are not recomputed, because one building changes them negligibly.

    Args:
        footprints: The existing footprints in metres, shape (building_count,).
        region_indices: Row of each footprint in the layout of its region, or -1 for context.
        streets: Line geometries, or None.
        boundary: The city polygon, or None to use the convex hull of the footprints.
        crossings_join: Whether streets that cross without a shared vertex form a junction.
    """

    def __init__(
        self,
        footprints: GeometryArray,
        region_indices: IntArray,
        streets: GeometryArray | None,
        boundary: shapely.Geometry | None,
        crossings_join: bool,
    ) -> None:
        buildings = measure_buildings(footprints)
        self._footprint_tree = shapely.STRtree(footprints)
        self._region_indices = region_indices
        self._block_labels = buildings.blocks.labels
        self._streets = None if streets is None else measure_streets(streets, crossings_join)
        self._segment_tree = shapely.STRtree(
            [] if self._streets is None else self._streets.network.segments
        )
        self._street_edges = split_street_edges(streets)
        self._city_features = dict(compute_city_features(buildings, self._streets, boundary))

    def measure_footprint(self, footprint: shapely.Geometry) -> NewFootprint:
        """Measure a footprint as if it were added to the city, without modifying the city.

        Args:
            footprint: A valid polygon or multipolygon in the projection of the city.

        Returns:
            Its measurements, computed without the existing buildings that it replaces.
        """
        context_indices = self._select_context(footprint)
        context_footprints = self._footprint_tree.geometries[context_indices]
        is_replaced = _find_replaced_footprints(context_footprints, footprint)
        replaced = self._region_indices[context_indices[is_replaced]]
        retained = self._region_indices[context_indices[~is_replaced]]

        footprints = np.append(context_footprints[~is_replaced], footprint)
        features, buildings = measure_city(footprints, self._streets, None)
        for name, value in self._city_features.items():
            features[-1, FEATURE_NAMES.index(name)] = value

        region_indices = np.append(retained, replaced.max(initial=-1))
        new_index = np.array([len(features) - 1])
        layout = compute_layout(buildings, self._street_edges, features, region_indices, new_index)
        return NewFootprint(features[new_index], layout, replaced[replaced >= 0])

    def _select_context(self, footprint: shapely.Geometry) -> IntArray:
        """Return all members of the blocks in the largest disc, or along a street that is in it."""
        search_area = footprint.envelope.buffer(max(RADII) + 1)
        segment_indices = np.append(
            self._segment_tree.query(search_area), self._segment_tree.query_nearest(footprint)
        )
        segments = self._segment_tree.geometries[segment_indices]
        _, roadside_indices = self._footprint_tree.query(segments, "dwithin", _STREET_MARGIN_M)
        nearby_indices = np.append(self._footprint_tree.query(search_area), roadside_indices)
        return np.flatnonzero(np.isin(self._block_labels, self._block_labels[nearby_indices]))


def _find_replaced_footprints(existing: GeometryArray, footprint: shapely.Geometry) -> BoolArray:
    """Return a mask of the `existing` footprints that `footprint` replaces."""
    areas = shapely.area(existing)
    overlaps = shapely.area(shapely.intersection(existing, footprint))
    is_identical = overlaps > _MIN_IDENTICAL_OVERLAP * np.maximum(areas, footprint.area)
    if is_identical.any():
        # The footprint is already in the data, so other buildings that it overlaps are retained.
        return np.asarray(is_identical)
    return np.asarray(overlaps > _MIN_REPLACED_OVERLAP * np.minimum(areas, footprint.area))
