"""The grouping of street photos into places, each weighted by the locations that it represents."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.sources.points import find_containing_polygons

VIEWS_PER_PLACE = 4

_MAX_POSTCODE_DISTANCE_M = 100.0


def group_photos_by_place(
    photos: pd.DataFrame, zones: pd.DataFrame, postcodes: pd.DataFrame | None
) -> pd.DataFrame:
    """Group photos into places. A place is a panorama, or up to four photos from one position.

    A postcode is assigned only to a place in the same zone. So no photo represents two zones, and
    none can be on both sides of a split.

    Args:
        photos: The kept rows of the photos.
        zones: The kept rows of the zones.
        postcodes: The kept rows of the postcodes, if the region has them.

    Returns:
        `place_id`, `x`, `y`, `digests` (of its photos), `zone_id` and `locations`, sorted by
        `place_id`. `locations` is the number of postcodes within 100 m for which the place is the
        nearest, or 1 if `postcodes` is None. Places with no zone or no location are left out.
    """
    position_keys = [
        photos["x"].round(),
        photos["y"].round(),
        photos["digest"].where(photos["panorama"], ""),
    ]
    group_at_position = photos.groupby(position_keys).cumcount() // VIEWS_PER_PLACE
    place_indices = photos.groupby([*position_keys, group_at_position]).ngroup()
    places = photos.groupby(place_indices).agg(
        place_id=("digest", "first"), x=("x", "first"), y=("y", "first"), digests=("digest", list)
    )
    polygons = zones.geometry.to_numpy()
    place_xy = places[["x", "y"]].to_numpy()
    zone_indices = find_containing_polygons(place_xy, polygons)
    location_counts = np.ones(len(places), int)
    if postcodes is not None:
        postcode_xy = postcodes[["x", "y"]].to_numpy()
        postcode_zone_indices = find_containing_polygons(postcode_xy, polygons)
        _, nearest_places = KDTree(_append_zone_axis(place_xy, zone_indices)).query(
            _append_zone_axis(postcode_xy, postcode_zone_indices),
            distance_upper_bound=_MAX_POSTCODE_DISTANCE_M,
        )
        # KDTree returns the index len(places) for a postcode with no place in range.
        location_counts = np.bincount(nearest_places, minlength=len(places) + 1)[:-1]
    places = places.assign(
        zone_id=zones["code"].to_numpy()[zone_indices], locations=location_counts
    )
    is_used = (zone_indices >= 0) & (location_counts > 0)
    return places[is_used].sort_values("place_id", ignore_index=True)


def _append_zone_axis(xy: FloatArray, zone_indices: IntArray) -> FloatArray:
    """Add a third coordinate that puts the points of different zones out of each other's range."""
    return np.column_stack([xy, 2 * _MAX_POSTCODE_DISTANCE_M * zone_indices])
