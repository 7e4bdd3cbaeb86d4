"""Generation of a synthetic town in which building height depends on urban form.

The centre has courtyard blocks, surrounded by terraces and then by detached houses, with a few
estates of slab blocks. The town is in the North Sea, so that it cannot be mistaken for a real one.
"""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import shapely

from urbanlens.arrays import FloatArray

_CRS = "EPSG:27700"
_CENTRE_XY = (450_000, 730_000)
_STREET_SPACING_M = 100.0
_SETBACK_M = 9
_UNLABELLED_FRACTION = 0.2
_RETAIL_FRACTION = 0.03

_Bounds = tuple[float, float, float, float]  # left, bottom, right, top
_Building = tuple[float, float, float, float, float]  # left, bottom, right, top, height


class SyntheticTown(NamedTuple):
    """A generated town in EPSG:27700.

    Attributes:
        buildings: Four-sided footprints with the columns `id`, `height` (metres, NaN for about 20%
            of the rows) and `use`.
        streets: The street lines.
        boundary: One polygon.
    """

    buildings: gpd.GeoDataFrame
    streets: gpd.GeoDataFrame
    boundary: gpd.GeoDataFrame


def generate_town(blocks_across: int = 16, seed: int = 0) -> SyntheticTown:
    """Generate a town on a warped square grid of streets, which are about 100 m apart.

    Args:
        blocks_across: Number of street blocks along each side of the grid.
        seed: Seed of the random number generator.

    Returns:
        The town, which is identical for identical arguments.
    """
    rng = np.random.default_rng(seed)
    spacings = _STREET_SPACING_M * rng.uniform(0.85, 1.15, (2, blocks_across + 1))
    positions = np.cumsum(spacings, axis=1)
    street_xs, street_ys = positions - positions.mean(axis=1, keepdims=True)
    radius = blocks_across * _STREET_SPACING_M / 2

    boxes: list[_Building] = []
    for (left, right), (bottom, top) in product(pairwise(street_xs), pairwise(street_ys)):
        relative_distance = np.hypot(left + right, bottom + top) / 2 / radius + rng.normal(0, 0.08)
        bounds = (left + _SETBACK_M, bottom + _SETBACK_M, right - _SETBACK_M, top - _SETBACK_M)
        boxes.extend(_generate_block(rng, bounds, relative_distance))

    streets = [shapely.linestrings([(x, y) for y in street_ys]) for x in street_xs]
    streets += [shapely.linestrings([(x, y) for x in street_xs]) for y in street_ys]
    boundary = shapely.Point(0, 0).buffer(1.15 * radius, quad_segs=6)
    return SyntheticTown(
        _build_building_table(rng, boxes), _georeference(streets), _georeference([boundary])
    )


def _build_building_table(rng: np.random.Generator, boxes: list[_Building]) -> gpd.GeoDataFrame:
    """Add noise to the heights, remove some of them, and assign ids and uses."""
    building_count = len(boxes)
    *bounds, heights = np.array(boxes).T
    heights = (heights * rng.lognormal(0, 0.12, building_count)).round(1)
    heights[rng.random(building_count) < _UNLABELLED_FRACTION] = np.nan
    ids = [f"synthetic-{index:05}" for index in range(building_count)]
    buildings = _georeference(shapely.box(*bounds), id=ids, height=heights)
    is_retail = rng.random(building_count) < _RETAIL_FRACTION
    buildings["use"] = np.select(
        [buildings.area < 25, is_retail, buildings.area > 180],
        ["shed", "retail", "apartments"],
        default="house",
    )
    return buildings


def _georeference(geometries: object, **columns: object) -> gpd.GeoDataFrame:
    warped = shapely.transform(geometries, _warp_coordinates)
    return gpd.GeoDataFrame(columns, geometry=warped, crs=_CRS)


def _warp_coordinates(xy: FloatArray) -> FloatArray:
    """Displace grid coordinates sinusoidally by up to 45 m, and translate them to `_CENTRE_XY`."""
    return np.asarray(xy + 45 * np.sin(xy[:, ::-1] / [310, 370] + [0.4, 1.1]) + _CENTRE_XY)


def _generate_block(
    rng: np.random.Generator, bounds: _Bounds, relative_distance: float
) -> Iterator[_Building]:
    """Yield the buildings of a street block at `relative_distance` town radii from the centre."""
    type_draw = rng.random()
    if type_draw < 0.04:  # A park has no buildings.
        return
    if type_draw < 0.12 and relative_distance > 0.35:
        yield from _generate_estate(rng, bounds)
    elif relative_distance < 0.35:
        yield from _generate_courtyard_block(rng, bounds, height=21 - 18 * relative_distance)
    elif relative_distance < 0.7:
        yield from _generate_houses(rng, bounds, width=7, gap=0, height=13 - 6 * relative_distance)
    else:
        yield from _generate_houses(rng, bounds, width=10, gap=7, height=6)


def _generate_estate(rng: np.random.Generator, bounds: _Bounds) -> Iterator[_Building]:
    left, bottom, right, top = bounds
    for y in (bottom + 8, top - 24):
        yield from _generate_row(rng, left, right, y, depth=14, width=32, gap=8, height=24)


def _generate_courtyard_block(
    rng: np.random.Generator, bounds: _Bounds, height: float
) -> Iterator[_Building]:
    left, bottom, right, top = bounds
    yield from _generate_row(rng, left, right, bottom, depth=15, width=17, gap=0, height=height)
    yield from _generate_row(rng, left, right, top, depth=-15, width=17, gap=0, height=height)
    yield left, bottom + 15, left + 13, top - 15, height - 3
    yield right - 13, bottom + 15, right, top - 15, height - 3


def _generate_houses(
    rng: np.random.Generator, bounds: _Bounds, width: float, gap: float, height: float
) -> Iterator[_Building]:
    """Yield two rows of houses, and garden sheds between them."""
    left, bottom, right, top = bounds
    for y, depth in [(bottom + 3, 10), (top - 3, -10)]:
        yield from _generate_row(rng, left, right, y, depth, width, gap, height)
    for x in np.arange(left + 4, right - 6, 14):
        if rng.random() < 0.35:
            y = (bottom + top) / 2 + rng.uniform(-12, 8)
            shed_width = rng.uniform(2.5, 5)
            yield x, y, x + shed_width, y + 0.8 * shed_width, 2.6


def _generate_row(
    rng: np.random.Generator,
    left: float,
    right: float,
    y: float,
    depth: float,
    width: float,
    gap: float,
    height: float,
) -> Iterator[_Building]:
    """Yield buildings with their fronts at `y`. A negative `depth` extends them southwards."""
    building_count = round((right - left) / (width + gap))
    weights = rng.uniform(0.8, 1.2, building_count)
    plot_edges = left + (right - left) * np.cumsum([0, *weights]) / weights.sum()
    for plot_left, plot_right in pairwise(plot_edges):
        depth_factor = rng.uniform(0.75, 1.2) if gap > 0 else 1
        back_y = y + depth * depth_factor
        yield plot_left + gap / 2, min(y, back_y), plot_right - gap / 2, max(y, back_y), height
