"""Aerial and thermal rasters of a synthetic town, which show roof colour and heat loss."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.features import rasterize

from urbanlens.arrays import FloatArray, IntArray

_AERIAL_RESOLUTION_M = 1.0
_THERMAL_RESOLUTION_M = 2.0
_TILE_NAMES = ("west.tif", "east.tif")
_AMBIENT_TEMPERATURES_K = (272.0, 284.0)  # A winter night in the west, a summer night in the east.

_GRASS_RGB = (96, 122, 84)
_SLATE_RGB = (50, 62, 96)
_CLAY_RGB = (205, 120, 85)


class _Tile(NamedTuple):
    name: str
    transform: Affine
    building_numbers: IntArray  # Building index + 1 in each pixel, or 0 for the ground.
    noise: FloatArray  # Standard normal, one value per pixel.


def write_aerial(buildings: gpd.GeoDataFrame, roof: pd.Series, output_directory: Path) -> None:
    """Write two RGB GeoTIFF tiles with a resolution of 1 m.

    Args:
        buildings: The footprints.
        roof: Standard normal trait of each building. Low values are clay and high values slate.
        output_directory: The directory for the tiles, which is created if necessary.
    """
    slate_fraction = np.clip(0.5 + roof.to_numpy()[:, None] / 5, 0, 1)
    roof_colours = slate_fraction * _SLATE_RGB + (1 - slate_fraction) * _CLAY_RGB
    palette = np.vstack([_GRASS_RGB, roof_colours]).astype(np.float32)
    for tile in _rasterise_tiles(buildings, _AERIAL_RESOLUTION_M):
        pixels = palette.T[:, tile.building_numbers] + 5 * tile.noise
        _write_geotiff(
            output_directory / tile.name,
            pixels.clip(0, 255).astype(np.uint8),
            tile.transform,
            buildings.crs,
            compress="jpeg",
            photometric="ycbcr",
        )


def write_thermal(
    buildings: gpd.GeoDataFrame, insulation: pd.Series, output_directory: Path
) -> None:
    """Write two 2 m GeoTIFF tiles in hundredths of a kelvin, at different ambient temperatures.

    Args:
        buildings: The footprints.
        insulation: Standard normal trait of each building. Higher values give colder roofs.
        output_directory: The directory for the tiles, which is created if necessary.
    """
    excess_k = np.r_[0, 3.5 - 1.2 * insulation]
    tiles = _rasterise_tiles(buildings, _THERMAL_RESOLUTION_M)
    for ambient_k, tile in zip(_AMBIENT_TEMPERATURES_K, tiles, strict=True):
        temperatures_k = ambient_k + excess_k[tile.building_numbers] + 0.2 * tile.noise
        _write_geotiff(
            output_directory / tile.name,
            (100 * temperatures_k).astype(np.uint16)[None],
            tile.transform,
            buildings.crs,
            scale=0.01,
            compress="deflate",
            nodata=0,
        )


def _rasterise_tiles(buildings: gpd.GeoDataFrame, resolution_m: float) -> Iterator[_Tile]:
    """Yield the western and the eastern half of the town, with a margin of at least 20 m."""
    left, bottom, right, top = (buildings.total_bounds // 10 + [-2, -2, 3, 3]) * 10
    height = int((top - bottom) / resolution_m)
    width = int((right - left) / resolution_m / 2)
    shapes = [(footprint, number) for number, footprint in enumerate(buildings.geometry, start=1)]
    for tile_index, name in enumerate(_TILE_NAMES):
        tile_left = left + tile_index * width * resolution_m
        transform = Affine(resolution_m, 0, tile_left, 0, -resolution_m, top)
        building_numbers = rasterize(shapes, (height, width), transform=transform, dtype="int32")
        noise = np.random.default_rng(tile_index).standard_normal((height, width), np.float32)
        yield _Tile(name, transform, building_numbers, noise)


def _write_geotiff(
    path: Path,
    pixels: NDArray[Any],
    transform: Affine,
    crs: object,
    scale: float = 1,
    **options: object,
) -> None:
    path.parent.mkdir(exist_ok=True)
    band_count, height, width = pixels.shape
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=width,
        height=height,
        count=band_count,
        crs=crs,
        transform=transform,
        dtype=pixels.dtype,
        tiled=True,
        **options,
    ) as raster:
        raster.write(pixels)
        raster.scales = [scale] * band_count
