"""Read a set of raster tiles as one RGB image, on the pixel grid of any of the tiles."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.enums import ColorInterp, Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from urbanlens.arrays import BoolArray, ImageArray, IntArray
from urbanlens.config import ThermalSource
from urbanlens.sources.rasters import (
    RasterSource,
    list_tile_files,
    open_raster,
    read_window,
    select_bands,
)

# Each channel of a thermal image encodes kelvin above ambient over a different range, so that 256
# levels resolve both a small heat loss and a hot roof by day.
THERMAL_RANGES_K = 4.0, 12.0, 36.0
GREY = 128  # The level of the ambient temperature, and of a pixel with no data.

_ALIGNMENT_TOLERANCE_PIXELS = 1e-4


@dataclass(frozen=True)
class Grid:
    """A pixel grid.

    Attributes:
        crs: The CRS of the grid.
        transform: Maps a column and a row to coordinates in `crs`.
    """

    crs: str
    transform: Affine


class Mosaic:
    """The tiles of a raster source. Where they overlap, the finest resolution takes precedence.

    Args:
        files: The local files of the source.
        source: The settings of the source.
        tiles: The source's validated table, with one row per tile.

    Attributes:
        tiles: The rows of the table, from the finest to the coarsest. Tile indices refer to these.
        tree: A spatial index of the extents of `tiles`.
    """

    def __init__(self, files: list[Path], source: RasterSource, tiles: pd.DataFrame) -> None:
        self._source = source
        self._files = list_tile_files(files)
        log_resolutions = np.log2(tiles["resolution_m"]).round(1).to_numpy()
        self.tiles = tiles.iloc[np.argsort(log_resolutions, kind="stable")]
        self._tile_rows = list(self.tiles.itertuples())
        self.tree = shapely.STRtree(self.tiles.geometry.to_numpy())

    def get_grid(self, tile_index: int) -> Grid:
        """Return a tile's grid if it is north-up, or else a north-up grid of equal resolution."""
        tile = self._tile_rows[tile_index]
        with open_raster(self._files[tile.tile]) as dataset:
            transform = dataset.transform
        is_north_up = transform.is_rectilinear and transform.a > 0 > transform.e
        if not is_north_up:
            pixel_size = abs(transform.determinant) ** 0.5
            transform = Affine(pixel_size, 0, transform.c, 0, -pixel_size, transform.f)
        return Grid(tile.crs, transform)

    def read(
        self, tile_indices: list[int], grid: Grid, box: IntArray
    ) -> tuple[ImageArray, BoolArray]:
        """Read a rectangle of pixels, each from the first tile that has data for it.

        Args:
            tile_indices: The tiles to read, in order of precedence.
            grid: The grid of the output.
            box: Left, top, right and bottom, in pixels of `grid`.

        Returns:
            The image, shape (3, height, width), which is `GREY` where there is no data, and the
            mask of the pixels with data, shape (height, width).
        """
        left, top, right, bottom = box.tolist()
        image = np.full((3, bottom - top, right - left), GREY, np.uint8)
        is_filled = np.zeros(image.shape[1:], bool)
        image_grid = Grid(grid.crs, grid.transform @ Affine.translation(left, top))
        for tile_index in tile_indices:
            self._fill_from_tile(self._tile_rows[tile_index], image_grid, image, is_filled)
            if is_filled.all():
                break
        return image, is_filled

    def _fill_from_tile(
        self, tile: Any, grid: Grid, image: ImageArray, is_filled: BoolArray
    ) -> None:
        """Copy the tile's valid pixels to the unfilled pixels of `image`, and update the mask."""
        nodata = self._source.nodata
        with open_raster(self._files[tile.tile]) as dataset:
            bands = select_bands(dataset, self._source)
            offset = _find_pixel_offset(dataset, tile.crs, grid)
            if offset is not None:
                # The overlap of the tile and the image, as (column, row) in the image.
                start = np.maximum(-offset, 0)
                stop = np.minimum(np.subtract(dataset.shape[::-1], offset), is_filled.shape[::-1])
                if (start >= stop).any():
                    return
                window = Window(*(start + offset), *(stop - start))
                values, is_valid = read_window(dataset, bands, nodata, window=window)
                overlap = np.s_[..., start[1] : stop[1], start[0] : stop[0]]
            else:
                with _open_warped(dataset, tile.crs, grid, is_filled.shape) as warped:
                    values, is_valid = read_window(warped, bands, nodata)
                    alpha_band = warped.colorinterp.index(ColorInterp.alpha) + 1
                    is_valid &= warped.read(alpha_band) > 0
                overlap = np.s_[..., :, :]
            min_value, max_value = tile.least, tile.most
            if np.isfinite(min_value):
                is_valid &= (min_value <= values[0]) & (values[0] <= max_value)
            pixels = self._convert_to_uint8(tile, dataset, bands[0], values)
        is_valid &= ~is_filled[overlap]
        # An unmasked copy is faster.
        np.copyto(image[overlap], pixels, where=True if is_valid.all() else is_valid)
        is_filled[overlap] |= is_valid

    def _convert_to_uint8(
        self, tile: Any, dataset: Any, first_band: int, values: NDArray[Any]
    ) -> ImageArray:
        """Apply the palette, or else the tile's gain and bias and any thermal encoding."""
        if dataset.colorinterp[first_band - 1] is ColorInterp.palette:
            palette = np.array(list(dataset.colormap(first_band).values()), np.uint8)
            return np.asarray(palette.T[:3].take(values[0], axis=1, mode="clip"))
        is_thermal = isinstance(self._source, ThermalSource)
        if values.dtype == np.uint8 and not is_thermal:
            return values
        scaled = np.nan_to_num(values.clip(-1e30, 1e30).astype(np.float32)) * np.float32(tile.gain)
        scaled += np.float32(tile.bias)
        if is_thermal:
            levels_per_kelvin = GREY / np.array(THERMAL_RANGES_K, np.float32)[:, None, None]
            scaled = GREY + scaled * levels_per_kelvin
        return np.asarray(np.rint(scaled).clip(0, 255), np.uint8)


def _find_pixel_offset(dataset: Any, dataset_crs: str, grid: Grid) -> IntArray | None:
    """Return the dataset's (column, row) of the grid's origin, or None if pixels do not align."""
    grid_to_dataset = ~dataset.transform @ grid.transform
    offset: IntArray = np.rint([grid_to_dataset.c, grid_to_dataset.f]).astype(int)
    translation = Affine.translation(*offset)
    is_aligned = grid_to_dataset.almost_equals(translation, _ALIGNMENT_TOLERANCE_PIXELS)
    return offset if dataset_crs == grid.crs and is_aligned else None


def _open_warped(dataset: Any, dataset_crs: str, grid: Grid, shape: tuple[int, ...]) -> WarpedVRT:
    """Resample by nearest neighbour, which creates no new values and blends no nodata codes."""
    return WarpedVRT(
        dataset,
        src_crs=dataset_crs,
        crs=grid.crs,
        transform=grid.transform,
        height=shape[0],
        width=shape[1],
        resampling=Resampling.nearest,
        add_alpha=ColorInterp.alpha not in dataset.colorinterp,
    )
