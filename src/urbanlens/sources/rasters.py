"""The reader of aerial and thermal rasters, which indexes each tile's outline and value scale."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
import shapely
from numpy.typing import NDArray
from pyproj import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReaderBase
from rasterio.windows import Window

from urbanlens.arrays import BoolArray
from urbanlens.config import AerialSource, ThermalSource
from urbanlens.errors import InputError
from urbanlens.geo.crs import reproject, resolve_crs
from urbanlens.io.files import expand_directories, get_display_name
from urbanlens.sources.points import Extent
from urbanlens.sources.radiometry import TileSample, compute_tile_scales
from urbanlens.sources.readings import Reading

RasterSource = AerialSource | ThermalSource

_SUFFIXES = {".tif", ".tiff", ".vrt", ".jp2", ".jpg", ".jpeg", ".png", ".img", ".asc"}
_RGB = ColorInterp.red, ColorInterp.green, ColorInterp.blue
_SAMPLE_GRID_SIDE = 256
_MAX_SAMPLE_SIZE = 4096


class _UnreadableRasterError(InputError):
    """Raised when GDAL cannot open or decode a tile."""


@dataclass(frozen=True)
class _TileHeader:
    """A tile's CRS as WKT, its outline in that CRS (None if not georeferenced), and its size."""

    crs: str | None
    outline: shapely.Polygon | None
    pixel_count: int


def list_tile_files(files: list[Path]) -> list[Path]:
    """Return `files` with each directory replaced by the rasters in it."""
    return expand_directories(files, _SUFFIXES)


def read_rasters(
    files: list[Path],
    source: RasterSource,
    extent: Extent,
    buildings: pd.DataFrame | None = None,
    zones: pd.DataFrame | None = None,
) -> Reading:
    """Index the tiles of a raster source.

    Args:
        files: Rasters, or directories of them.
        source: The source's settings.
        extent: The region's extent. Only the tiles that intersect it are sampled.
        buildings: The kept rows of the buildings, whose coverage is counted.
        zones: The kept rows of the zones, which are counted if `buildings` is None.

    Returns:
        A reading with a row for each tile. `tile` is its index in `list_tile_files(files)`, and
        `geometry` its outline. `value × gain + bias` is a level from 0 to 255 for an aerial tile,
        and the kelvin above the flight's ambient temperature for a thermal one.

    Raises:
        InputError: If a tile lacks a band or has the wrong CRS.
    """
    files = list_tile_files(files)
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor() as executor:
        headers = list(executor.map(lambda file: _read_header(file, source), files))
        rows = pd.DataFrame({"file": [file.name for file in files], "tile": range(len(files))})
        rows = rows.assign(row=1, unreadable=[header is None for header in headers])
        rows = rows.join(_project_outlines(files, headers, source, extent.projection))
        rows["outside"] = ~shapely.intersects(rows["geometry"].to_numpy(), shapely.box(*extent.box))
        inside_tiles = rows.index[~rows["outside"]]
        results = executor.map(
            lambda tile: _sample_tile(files[tile], source, extent, rows["crs"][tile]), inside_tiles
        )
        samples = dict(zip(inside_tiles, results, strict=True))
    rows.loc[[tile for tile, sample in samples.items() if sample is None], "unreadable"] = True
    valid_samples = {
        tile: sample for tile, sample in samples.items() if sample and len(sample.values)
    }
    rows["blank"] = ~rows.index.isin(list(valid_samples))
    scales, flight_count = compute_tile_scales(valid_samples, source)
    rows = rows.join(scales)

    subjects = zones if buildings is None else buildings
    assert subjects is not None
    tree = shapely.STRtree(rows["geometry"][~rows["blank"]].to_numpy())
    covered_count = len(np.unique(tree.query(subjects.geometry.to_numpy(), "intersects")[0]))
    return Reading(
        name=get_display_name(source.path),
        rows=rows,
        kept_columns=["tile", "crs", "resolution_m", "gain", "bias", "least", "most", "geometry"],
        projection=extent.projection,
        totals={
            "in_region": covered_count,
            "resolution_m": rows["resolution_m"][~rows["blank"]].median(),
            "not_degrees": rows["not_degrees"].max(),
        },
        notes={"buildings covered": covered_count, "flights": flight_count},
    )


@contextmanager
def open_raster(file: Path) -> Iterator[DatasetReaderBase]:
    """Open a raster for reading.

    Raises:
        InputError: If GDAL fails while the raster is open. The message names `file`.
    """
    try:
        # By default GDAL lists the directory on every open, which is slow with thousands of tiles.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True), rasterio.open(file) as dataset:
            yield dataset
    except RasterioError as error:
        raise _UnreadableRasterError(
            f"{file.name}: it cannot be read as a raster: {error.__cause__ or error}. Check that "
            "the file is complete."
        ) from error


def select_bands(dataset: DatasetReaderBase, source: RasterSource) -> list[int]:
    """Select the bands to read from a tile.

    Args:
        dataset: The open tile.
        source: The source's settings, which may name the bands.

    Returns:
        One band, or the red, green and blue bands, counted from 1.

    Raises:
        InputError: If the tile lacks a band that `source` names.
    """
    bands = [source.band] if isinstance(source, ThermalSource) else source.bands
    if bands is None:
        colours = dataset.colorinterp
        bands = [colours.index(colour) + 1 for colour in _RGB if colour in colours]
        if len(bands) != 3:
            bands = [1, 2, 3] if dataset.count >= 3 else [1]
    if max(bands) > dataset.count:
        name = Path(dataset.name).name
        raise InputError(f"{name}: there is no band {max(bands)}. It has {dataset.count}.")
    return bands


def read_window(
    dataset: Any, bands: list[int], nodata: float | None, **read_options: Any
) -> tuple[NDArray[Any], BoolArray]:
    """Read pixels with their validity mask.

    Args:
        dataset: An open raster or `WarpedVRT`.
        bands: The bands to read, counted from 1.
        nodata: The nodata value, or None for the one that the file declares.
        **read_options: Arguments of `dataset.read`, such as `window` and `out_shape`.

    Returns:
        The values, shape (band_count, height, width), and the mask of the pixels that have data,
        shape (height, width).
    """
    values = dataset.read(bands, **read_options)
    is_valid = np.ones(values.shape[1:], bool)
    if MaskFlags.per_dataset in dataset.mask_flag_enums[bands[0] - 1]:
        read_options["out_shape"] = values.shape[1:]
        is_valid = dataset.read_masks(bands[0], **read_options) > 0
    if nodata is None:
        nodata = dataset.nodata
    if nodata is not None:
        is_valid &= (values != nodata).any(axis=0)
    if values.dtype.kind == "f":
        is_valid &= (np.abs(values) < 1e30).all(axis=0)
    return values, is_valid


def _read_header(file: Path, source: RasterSource) -> _TileHeader | None:
    """Read a tile's header and check its bands. Return None if the tile is unreadable."""
    try:
        with open_raster(file) as dataset:
            select_bands(dataset, source)
            height, width = dataset.shape
            outline = None
            if not dataset.transform.is_identity:
                corners = [(0, 0), (width, 0), (width, height), (0, height)]
                outline = shapely.Polygon([dataset.transform @ corner for corner in corners])
            crs = dataset.crs.to_wkt() if dataset.crs else None
            return _TileHeader(crs, outline, width * height)
    except _UnreadableRasterError:
        return None


def _project_outlines(
    files: list[Path], headers: list[_TileHeader | None], source: RasterSource, projection: CRS
) -> pd.DataFrame:
    """Return each tile's `crs`, `unplaced`, and projected `geometry` and `resolution_m`."""
    table = pd.DataFrame(None, range(len(headers)), ["crs", "geometry", "resolution_m"], object)
    table["geometry"] = None
    georeferenced = {
        tile: header for tile, header in enumerate(headers) if header and header.outline
    }
    for declared_crs in {header.crs for header in georeferenced.values()}:
        tiles = [tile for tile, header in georeferenced.items() if header.crs == declared_crs]
        outlines = np.array([georeferenced[tile].outline for tile in tiles])
        crs, _ = resolve_crs(
            files[tiles[0]].name,
            source.crs,
            CRS(declared_crs) if declared_crs else None,
            shapely.get_coordinates(outlines),
        )
        outlines = shapely.segmentize(outlines, shapely.length(outlines) / 32)
        outlines = reproject(outlines, crs, projection)
        pixel_counts = [georeferenced[tile].pixel_count for tile in tiles]
        table.loc[tiles, "crs"] = crs.to_wkt()
        table.loc[tiles, "geometry"] = outlines
        table.loc[tiles, "resolution_m"] = np.sqrt(shapely.area(outlines) / pixel_counts)
    return table.astype({"resolution_m": float}).assign(unplaced=table["crs"].isna())


def _sample_tile(file: Path, source: RasterSource, extent: Extent, crs: str) -> TileSample | None:
    """Sample a regular grid over the part of a tile in `extent`. Return None if it is damaged."""
    try:
        with open_raster(file) as dataset:
            bands = select_bands(dataset, source)
            # A truncated file fails only when its last pixel is read.
            dataset.read(bands, window=Window(dataset.width - 1, dataset.height - 1, 1, 1))
            window = _compute_window(dataset, extent.transform_box(CRS(crs)))
            grid_sides = [_SAMPLE_GRID_SIDE]
            if dataset.dtypes[0] == "uint8" and isinstance(source, AerialSource):
                grid_sides.insert(0, 4)  # These are not rescaled, so one valid pixel is enough.
            for side in grid_sides:
                shape = len(bands), min(side, int(window.height)), min(side, int(window.width))
                values, is_valid = read_window(
                    dataset, bands, source.nodata, window=window, out_shape=shape
                )
                if is_valid.any():
                    break
            values = np.sort(values[:, is_valid], axis=None)
            stride = len(values) // _MAX_SAMPLE_SIZE + 1
            band_index = bands[0] - 1
            return TileSample(
                values[::stride], dataset.scales[band_index], dataset.offsets[band_index]
            )
    except _UnreadableRasterError:
        return None


def _compute_window(dataset: DatasetReaderBase, box: tuple[float, float, float, float]) -> Window:
    """Return the window of `dataset` that covers `box`, which is in the dataset's CRS."""
    corners = shapely.get_coordinates(shapely.box(*box))
    pixel_corners = np.array(~dataset.transform @ tuple(corners.T))
    start = np.floor(pixel_corners.min(axis=1))
    stop = np.ceil(pixel_corners.max(axis=1))
    return Window(0, 0, dataset.width, dataset.height).intersection(Window(*start, *(stop - start)))
