"""Visibility features: what the walls of a building face, and its depth behind them.

They distinguish a house on the street from a wing in its courtyard, which the 152 urban-form
features hardly do.
"""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from urbanlens.arrays import BoolArray, FloatArray, GeometryArray, IntArray, compute_offsets
from urbanlens.features.morphology.kernels import run_in_chunks
from urbanlens.features.morphology.pairs import select_top_pairs
from urbanlens.features.morphology.ray_casting import RayHits, cast_rays
from urbanlens.features.morphology.shapes import Shapes, convert_lines


def split_street_edges(streets: GeometryArray | None) -> Shapes:
    """Split streets into one shape per edge, so that ray casting is not slower near long streets.

    Args:
        streets: Line geometries in metres, or None.

    Returns:
        The edges, of which there are none if `streets` is None.
    """
    edges = convert_lines(shapely.get_parts([] if streets is None else streets)).edges
    return Shapes(edges, np.arange(len(edges) + 1), has_interior=False)


def add_visibility(
    rows: NDArray[Any],
    footprints: Shapes,
    street_edges: Shapes,
    footprint_indices: IntArray,
    region_indices: IntArray,
    attached_gap_m: float,
) -> None:
    """Fill the visibility fields and the `faced` fields of layout rows in place.

    Args:
        rows: One layout row per entry of `footprint_indices`, with `area` and `perimeter` set.
        footprints: All footprints, including those that are only context.
        street_edges: The result of `split_street_edges`.
        footprint_indices: The footprints to measure.
        region_indices: Row of each footprint in the layout of its region, or -1 for context.
        attached_gap_m: The largest gap at which a wall counts as attached to another building.
    """
    # Build the cached indices before the threads start, so that each is built once.
    _ = footprints.index, street_edges.index
    region_indices = np.append(region_indices, -1)  # A ray without a hit has the index -1.

    def measure_chunk(start: int, stop: int) -> None:
        chunk_rows = rows[start:stop]
        chunk_indices = footprint_indices[start:stop]
        rays = cast_rays(footprints, street_edges, chunk_indices)
        with np.errstate(invalid="ignore"):
            _fill_ray_fields(chunk_rows, rays, attached_gap_m, has_streets=len(street_edges) > 0)
        _fill_wall_fields(chunk_rows, footprints, chunk_indices)
        hits_itself = rays.hit_building == chunk_indices[rays.source]
        hit_neighbours = np.where(hits_itself, -1, region_indices[rays.hit_building])
        _fill_faced_fields(chunk_rows, rays, hit_neighbours)

    run_in_chunks(measure_chunk, len(footprint_indices))


def _fill_ray_fields(
    rows: NDArray[Any], rays: RayHits, attached_gap_m: float, has_streets: bool
) -> None:
    """Aggregate the rays of each building, weighted by wall length. Thresholds are in metres."""

    def compute_sum(values: FloatArray | BoolArray | float) -> FloatArray:
        return np.asarray(np.bincount(rays.source, rays.wall_length * values, len(rows)), float)

    def compute_mean(values: FloatArray | BoolArray, mask: BoolArray | float = 1.0) -> FloatArray:
        return compute_sum(values * mask) / compute_sum(mask)

    gap = rays.building_distance
    is_detached = gap > attached_gap_m
    faces_street = ~np.isnan(rays.street_distance)
    for min_gap_m in (2, 10, 45):
        rows[f"open_{min_gap_m}"] = compute_mean(gap > min_gap_m)
    rows["open_gap"] = compute_mean(gap, is_detached)
    rows["open_wall"] = compute_sum(gap > 5)
    rows["open_behind"] = compute_mean(gap, ~faces_street & is_detached)
    rows["open_space"] = compute_sum(np.minimum(gap, 25) / 2) / rows["area"]

    depth = rays.depth
    rows["depth"] = np.exp(compute_mean(np.log1p(depth)))
    rows["depth_mean"] = compute_mean(depth)
    rows["depth_shallow"] = compute_mean(depth < 5)
    rows["depth_of_flats"] = compute_mean((depth > 8) & (depth < 17))

    rows["front"] = compute_sum(faces_street) if has_streets else np.nan
    rows["front_close"] = compute_sum(rays.street_distance < 12) if has_streets else np.nan
    rows["front_setback"] = compute_mean(np.nan_to_num(rays.street_distance), faces_street)
    rows["front_gap"] = compute_mean(gap, faces_street)
    rows["front_depth"] = compute_mean(depth, faces_street)


def _fill_wall_fields(rows: NDArray[Any], footprints: Shapes, footprint_indices: IntArray) -> None:
    edges = footprints.edges[footprints.get_edge_indices(footprint_indices)]
    wall_counts = footprints.edge_counts[footprint_indices]
    starts = compute_offsets(wall_counts)[:-1]
    wall_vectors = (edges[:, 2:] - edges[:, :2]) @ [1, 1j]
    lengths = np.abs(wall_vectors)
    rows["walls"] = wall_counts
    rows["wall_longest"] = np.maximum.reduceat(lengths, starts)
    rows["wall_shortest"] = np.minimum.reduceat(lengths, starts)
    # The fourth power gives parallel and perpendicular walls the same complex argument.
    resultants = np.add.reduceat(wall_vectors**4 / lengths**3, starts)
    rows["wall_squareness"] = np.abs(resultants) / rows["perimeter"]


def _fill_faced_fields(rows: NDArray[Any], rays: RayHits, hit_neighbours: IntArray) -> None:
    """List the neighbours that each building faces, ranked by wall length / (mean gap + 3 m)."""
    has_hit = hit_neighbours >= 0
    key_stride = hit_neighbours.max(initial=0) + 1
    ray_keys = (rays.source * key_stride + hit_neighbours)[has_hit]
    pair_keys, ray_pairs = np.unique(ray_keys, return_inverse=True)
    sources, neighbours = np.divmod(pair_keys, key_stride)
    wall_lengths = np.bincount(ray_pairs, rays.wall_length[has_hit])
    weighted_gaps = rays.wall_length * rays.building_distance
    mean_gaps = np.bincount(ray_pairs, weighted_gaps[has_hit]) / wall_lengths

    scores = wall_lengths / (mean_gaps + 3)
    selected, ranks = select_top_pairs(sources, neighbours, scores, rows["faced"].shape[1])
    for name, values, padding in [
        ("faced", neighbours, -1),
        ("faced_wall", wall_lengths, 0),
        ("faced_gap", mean_gaps, 0),
    ]:
        rows[name] = padding
        rows[name][sources[selected], ranks] = values[selected]
