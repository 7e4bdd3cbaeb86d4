"""A generated orthophoto with footprints, for the benchmarks of chips."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from rasterio import Affine
from rasterio.windows import Window

from benchmarks.towns import get_data_directory
from urbanlens.config import AerialSource
from urbanlens.features.imagery.chips import MARGIN_M
from urbanlens.features.imagery.mosaic import Mosaic
from urbanlens.sources.points import Extent
from urbanlens.sources.rasters import read_rasters

LEFT, TOP = 400_000, 300_000
_BLOCK_SIZE = 256


def generate_footprints(count, spacing=20):
    """Turned rectangles on a grid, in no order."""
    generator, across = np.random.default_rng(0), int(np.ceil(count**0.5))
    row, column = np.divmod(generator.permutation(count), across)
    middles = LEFT + spacing * (column + 1) + 1j * (TOP - spacing * (row + 1))
    corners = generator.uniform(3, 7, (count, 1)) * np.array(
        [1 + 0.7j, -1 + 0.7j, -1 - 0.7j, 1 - 0.7j]
    )
    corners = middles[:, None] + corners * np.exp(1j * generator.uniform(0, 3, (count, 1)))
    shapes = shapely.polygons(np.stack([corners.real, corners.imag], axis=-1))
    return gpd.GeoDataFrame(
        {"building_id": np.arange(count).astype(str)}, geometry=shapes, crs=27700
    )


def write_orthophoto(directory):
    """The real Kampala orthophoto, repeated to 25 cm pixels, as a tiled GeoTIFF of JPEG blocks."""
    with rasterio.open(get_data_directory() / "imagery/aerial/kampala_2.tif") as real:
        pixels = np.tile(real.read(), (1, 12, 8))[:, :11_600, :11_600]
    grid = Affine(0.25, 0, LEFT, 0, -0.25, TOP)
    options = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr"}
    path = directory / "aerial.tif"
    with rasterio.open(
        path,
        "w",
        "GTiff",
        11_600,
        11_600,
        3,
        "EPSG:27700",
        grid,
        "uint8",
        **options,
    ) as raster:
        raster.write(pixels)
    return path


def open_mosaic(path, buildings):
    """Return the mosaic of the tiles at `path`, which must all be valid."""
    files, source = [Path(path)], AerialSource(path=str(path))
    extent = Extent(buildings.crs, tuple(buildings.total_bounds))
    tiles = read_rasters(files, source, extent, buildings).rows
    return Mosaic(files, source, gpd.GeoDataFrame(tiles, crs=buildings.crs))


def list_windows(path, buildings):
    """Return the peer's window for each chip, in the order of the raster's blocks."""
    bounds = buildings.bounds.to_numpy()
    centres = (bounds[:, :2] + bounds[:, 2:]) / 2
    half_sides = (bounds[:, 2:] - bounds[:, :2]).max(1) / 2 + MARGIN_M
    with rasterio.open(path) as raster:
        columns, rows = ~raster.transform @ (centres[:, 0] - half_sides, centres[:, 1] + half_sides)
        sides = np.ceil(2 * half_sides / raster.res[0])
    order = np.lexsort([columns // _BLOCK_SIZE, rows // _BLOCK_SIZE])
    boxes = np.column_stack([columns, rows, sides, sides]).astype(int)[order]
    return [Window(*box) for box in boxes.tolist()]
