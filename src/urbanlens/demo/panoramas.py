"""Street panoramas of a synthetic town, which show wall colour and the greenness of the ground."""

from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from PIL import Image

from urbanlens.arrays import FloatArray, ImageArray, IntArray
from urbanlens.geo.crs import compute_north_bearing
from urbanlens.sources.points import find_containing_polygons

_ComplexArray = NDArray[np.complexfloating[Any, Any]]

_CAMERA_SPACING_M = 45.0
_CAMERA_HEIGHT_M = 2.0
_VIEW_DISTANCE_M = 70.0
_HORIZON_DISTANCE_M = 1e5
_DEFAULT_BUILDING_HEIGHT_M = 8
_WALLS_PER_BUILDING = 4

_SKY_RGB = (172, 200, 228)
_ASPHALT_RGB = (112, 110, 112)
_GRASS_RGB = (58, 140, 52)
_PLASTER_RGB = (235, 228, 205)
_BRICK_RGB = (128, 62, 48)

# The equirectangular projection: degrees from the heading by column, and rise per metre by row.
_IMAGE_WIDTH = 512
_IMAGE_HEIGHT = 256
_COLUMN_AZIMUTHS = (np.arange(_IMAGE_WIDTH) + 0.5) * 360 / _IMAGE_WIDTH - 180
_ROW_ELEVATIONS = 90 - (np.arange(_IMAGE_HEIGHT) + 0.5) * 180 / _IMAGE_HEIGHT
_ROW_SLOPES = np.tan(np.radians(_ROW_ELEVATIONS))[:, None]


def write_panoramas(
    buildings: gpd.GeoDataFrame,
    walls: pd.Series,
    streets: gpd.GeoDataFrame,
    zones: gpd.GeoDataFrame,
    table_path: Path,
) -> None:
    """Write a JPEG panorama every 45 m along each street, and a CSV table that lists them.

    Args:
        buildings: Footprints with exactly four sides, and a `height` column in metres.
        walls: Standard normal trait of each building. Low values are brick and high values plaster.
        streets: The street lines.
        zones: The result of `generate_zones`. The ground is greener where `wealth` is higher.
        table_path: The CSV file. The images are written to the same path without its suffix.
    """
    rng = np.random.default_rng(0)
    points = [
        line.interpolate(np.arange(20, line.length, _CAMERA_SPACING_M)) for line in streets.geometry
    ]
    cameras = gpd.GeoSeries(np.concatenate(points), crs=streets.crs)
    camera_xy = shapely.get_coordinates(cameras)
    headings = rng.uniform(0, 360, len(cameras))

    zone_indices = find_containing_polygons(camera_xy, zones.geometry.to_numpy())
    wealth = np.r_[zones["wealth"], 0][zone_indices]  # It is 0 outside all zones.
    greenness = wealth + rng.normal(0, 0.4, len(cameras))
    ground_colours = _blend_colours(_ASPHALT_RGB, _GRASS_RGB, greenness)
    wall_colours = _blend_colours(_BRICK_RGB, _PLASTER_RGB, walls.to_numpy())
    heights = buildings["height"].fillna(_DEFAULT_BUILDING_HEIGHT_M).to_numpy()
    vertices = shapely.get_coordinates(buildings.geometry)
    rings = vertices.reshape(-1, _WALLS_PER_BUILDING + 1, 2) @ [1, 1j]

    image_directory = table_path.with_suffix("")
    image_directory.mkdir(exist_ok=True)
    file_names = [f"{image_directory.name}/{index:04}.jpg" for index in range(len(cameras))]
    for index, position in enumerate(camera_xy @ [1, 1j]):
        pixels = _render_panorama(
            position, headings[index], ground_colours[index], rings, heights, wall_colours
        )
        Image.fromarray(pixels).save(table_path.parent / file_names[index])
    _write_camera_table(table_path, file_names, cameras, headings)


def _write_camera_table(
    path: Path, file_names: list[str], cameras: gpd.GeoSeries, grid_headings: FloatArray
) -> None:
    """Write WGS 84 positions, and headings in degrees from true north."""
    positions = cameras.to_crs(4326)
    north_bearing = compute_north_bearing(cameras.crs, positions.x.mean(), positions.y.mean())
    columns = {
        "file": file_names,
        "lat": positions.y,
        "lon": positions.x,
        "heading": (grid_headings - north_bearing) % 360,
    }
    pd.DataFrame(columns).round(7).to_csv(path, index=False)


def _blend_colours(low: tuple[int, ...], high: tuple[int, ...], trait: FloatArray) -> FloatArray:
    """Interpolate between two RGB colours as `trait` goes from -2.5 to 2.5."""
    fraction = np.clip(0.5 + trait[:, None] / 5, 0, 1)
    return np.asarray((1 - fraction) * low + fraction * high)


def _render_panorama(
    position: complex,
    heading: float,
    ground_colour: FloatArray,
    rings: _ComplexArray,
    heights: FloatArray,
    wall_colours: FloatArray,
) -> ImageArray:
    """Render one RGB image with one ray per column. Points are complex numbers `x + yj`."""
    nearby_buildings = np.flatnonzero(np.abs(rings[:, 0] - position) < _VIEW_DISTANCE_M)
    distances, hit_rings = _cast_rays(
        rings[nearby_buildings] - position, heading + _COLUMN_AZIMUTHS
    )
    # A ray without a hit is assigned building 0, which is invisible at the horizon distance.
    hit_buildings = np.append(nearby_buildings, 0)[hit_rings]
    hit_heights = _CAMERA_HEIGHT_M + _ROW_SLOPES * distances
    palette = np.stack(np.broadcast_arrays(ground_colour, wall_colours[hit_buildings], _SKY_RGB))
    palette_rows = np.select([hit_heights < 0, hit_heights < heights[hit_buildings]], [0, 1], 2)
    return np.asarray(palette.astype(np.uint8)[palette_rows, np.arange(_IMAGE_WIDTH)])


def _cast_rays(rings: _ComplexArray, bearings: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the hit distance and ring index of each ray from the origin, at bearings in degrees.

    A ray without a hit has the distance `_HORIZON_DISTANCE_M` and the index `len(rings)`.
    """
    directions = 1j * np.exp(-1j * np.radians(bearings))[:, None]
    # Dividing by a direction rotates the walls so that the ray is the positive real axis.
    tails = rings[:, :-1].ravel() / directions
    heads = rings[:, 1:].ravel() / directions
    crosses_axis = tails.imag * heads.imag < 0
    fractions = tails.imag / np.where(crosses_axis, tails.imag - heads.imag, 1)
    distances = tails.real + fractions * (heads.real - tails.real)
    distances = np.where(crosses_axis & (distances > 0), distances, np.inf)
    distances = np.column_stack([distances, np.full(len(directions), _HORIZON_DISTANCE_M)])
    return distances.min(axis=1), distances.argmin(axis=1) // _WALLS_PER_BUILDING
