"""Match each building to the nearest photo that faces it with an unobstructed line of sight."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import shapely

from urbanlens.arrays import BoolArray, FloatArray, GeometryArray, IntArray, compute_offsets
from urbanlens.features.imagery.views import Bearings, CropView, PanoramaView, PhotoView, View
from urbanlens.sources.points import compute_interior_points

MAX_CAMERA_DISTANCE_M = 50.0
MARGIN_DEGREES = 10.0

_CHUNK_SIZE = 2000  # buildings per query; a dense survey has hundreds of photos near each
_WALL_CLEARANCE_M = 0.1  # A line of sight ends this far before the wall, which may be shared.


def choose_views(
    footprints: GeometryArray, building_indices: IntArray, photos: pd.DataFrame
) -> pd.DataFrame:
    """Choose the photo, and the part of it, that shows each building's facade.

    Args:
        footprints: All footprints that can obstruct a view, in metres.
        building_indices: The indices in `footprints` of the buildings to match.
        photos: `x` and `y` in the same CRS, `heading` and `field_of_view` in degrees, and
            `panorama`. Photos without a heading are ignored.

    Returns:
        A row for each building that is visible from within `MAX_CAMERA_DISTANCE_M`, indexed by its
        footprint index. `photo` is a row index of `photos`. `left` and `right` are the edges of the
        view in degrees clockwise from the heading, including `MARGIN_DEGREES`.
    """
    footprint_tree = shapely.STRtree(footprints)
    xy = photos[["x", "y"]].to_numpy()
    headings = photos["heading"].to_numpy()
    half_angles = np.where(photos["panorama"], 180, photos["field_of_view"] / 2)
    cameras = shapely.points(xy)
    oriented_indices = np.flatnonzero(photos["heading"].notna())
    camera_tree = shapely.STRtree(cameras[oriented_indices])

    selections: list[pd.DataFrame] = []
    for chunk in np.array_split(building_indices, len(building_indices) // _CHUNK_SIZE + 1):
        chunk_indices, tree_indices = camera_tree.query(
            footprints[chunk], "dwithin", MAX_CAMERA_DISTANCE_M
        )
        pair_buildings = chunk[chunk_indices]
        pair_photos = oriented_indices[tree_indices]
        targets = compute_interior_points(footprints[chunk])[chunk_indices]
        angles = _wrap_degrees(_compute_bearings(targets - xy[pair_photos]) - headings[pair_photos])
        distances = shapely.distance(footprints[pair_buildings], cameras[pair_photos])
        pairs = pd.DataFrame(
            {
                "building": pair_buildings,
                "photo": pair_photos,
                "angle": angles,
                "distance": distances,
            }
        )
        is_in_frame = np.abs(angles) <= half_angles[pair_photos]
        pairs = pairs[is_in_frame & (distances > _WALL_CLEARANCE_M)]
        selections += _select_nearest_visible(pairs, xy, targets, footprint_tree)

    matches = pd.concat(selections).set_index("building")
    photo_indices = matches["photo"].to_numpy()
    angles = matches["angle"].to_numpy()
    min_offsets, max_offsets = _compute_angular_extents(
        footprints[matches.index], xy[photo_indices], headings[photo_indices] + angles
    )
    return matches[["photo"]].assign(
        left=angles + min_offsets - MARGIN_DEGREES, right=angles + max_offsets + MARGIN_DEGREES
    )


def list_facade_views(
    matches: pd.DataFrame, photos: pd.DataFrame
) -> Iterator[tuple[int, PhotoView]]:
    """Convert matches to views that can be rendered.

    Args:
        matches: The result of `choose_views`.
        photos: The table that was passed to `choose_views`, with a `digest` column.

    Yields:
        The footprint index and the view of each match.
    """
    photo_rows = list(photos.itertuples())
    for footprint_index, photo_index, left, right in matches.itertuples():
        photo = photo_rows[photo_index]
        view: View
        if photo.panorama:
            # More of a facade is above the camera than below it.
            view = PanoramaView(Bearings(left, right), pitch=min(right - left, 80) / 4)
        else:
            view = CropView(Bearings(left, right), photo.field_of_view)
        yield footprint_index, PhotoView(photo.digest, view)


def _select_nearest_visible(
    pairs: pd.DataFrame, camera_xy: FloatArray, targets: FloatArray, footprint_tree: shapely.STRtree
) -> Iterator[pd.DataFrame]:
    """Yield each building's nearest unobstructed pair. The index of `pairs` selects `targets`.

    The nearest photo is usually unobstructed, so each round tests one pair per unmatched building.
    """
    pairs = pairs.sort_values(["distance", "photo"])
    while True:
        nearest = pairs.drop_duplicates("building")
        segments = np.stack([camera_xy[nearest["photo"]], targets[nearest.index]], axis=1)
        is_visible = _find_unobstructed(segments, nearest["building"].to_numpy(), footprint_tree)
        visible = nearest[is_visible]
        yield visible
        pairs = pairs.drop(nearest.index)
        pairs = pairs[~pairs["building"].isin(visible["building"])]
        if pairs.empty:
            return


def _find_unobstructed(
    segments: FloatArray, building_indices: IntArray, footprint_tree: shapely.STRtree
) -> BoolArray:
    """Flag the segments, from a camera to a building's interior, that reach its wall first."""
    starts, ends = segments[:, 0], segments[:, 1]
    rays = shapely.linestrings(segments)
    interior_sections = shapely.intersection(rays, footprint_tree.geometries[building_indices])
    wall_distances = shapely.distance(shapely.points(starts), interior_sections)
    fractions = (np.nan_to_num(wall_distances) - _WALL_CLEARANCE_M) / shapely.length(rays)
    shortened_ends = starts + fractions[:, None] * (ends - starts)
    sight_lines = shapely.linestrings(np.stack([starts, shortened_ends], axis=1))
    obstructed_indices, _ = footprint_tree.query(sight_lines, "intersects")
    return ~np.isin(np.arange(len(segments)), obstructed_indices)


def _compute_angular_extents(
    footprints: GeometryArray, camera_xy: FloatArray, centre_bearings: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the minimum and maximum angle of each footprint's vertices from its centre bearing."""
    vertices, indices = shapely.get_coordinates(footprints, return_index=True)
    bearings = _compute_bearings(vertices - camera_xy[indices])
    angles = _wrap_degrees(bearings - centre_bearings[indices])
    starts = compute_offsets(shapely.get_num_coordinates(footprints))[:-1]
    return np.minimum.reduceat(angles, starts), np.maximum.reduceat(angles, starts)


def _compute_bearings(vectors: FloatArray) -> FloatArray:
    return np.asarray(np.degrees(np.arctan2(vectors[:, 0], vectors[:, 1])))


def _wrap_degrees(degrees: FloatArray) -> FloatArray:
    """Wrap angles to [-180, 180)."""
    return (degrees + 180) % 360 - 180
