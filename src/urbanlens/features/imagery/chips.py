"""Extract a raster chip for each footprint: the north-up square around its bounding box.

Neighbouring footprints are grouped into cells that are read at once, in the block order of each
file.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from pyproj import CRS
from rasterio import Affine

from urbanlens.arrays import FloatArray, GeometryArray, ImageArray, IndexedImages, IntArray
from urbanlens.features.imagery.mosaic import Grid, Mosaic
from urbanlens.geo.crs import get_transformer
from urbanlens.parallel import prefetch

MARGIN_M = 2.0
"""The margin around a footprint, since roofs appear displaced from it. It is at least a pixel."""

_MAX_CHIP_PIXELS = 1024  # A wider chip is downsampled by a power of two.
_CELL_PIXELS = 2048
_MIN_VALID_FRACTION = 0.5
_ROUNDING_TOLERANCE_PIXELS = 1e-3


@dataclass(frozen=True)
class _Cell:
    """Footprints whose chips are cropped from one read.

    Boxes are left, top, right and bottom in pixels of `grid`, shape (footprint_count, 4).
    """

    grid: Grid
    tile_indices: list[int]
    footprint_indices: IntArray
    chip_boxes: IntArray
    footprint_boxes: IntArray


def extract_chips(mosaic: Mosaic, footprints: GeometryArray) -> IndexedImages:
    """Extract chips on worker threads.

    Args:
        mosaic: The raster source.
        footprints: Polygons in the CRS of `mosaic.tiles`.

    Returns:
        Pairs of a footprint's index and its chip, in any order. A footprint is omitted if under
        half of its bounding box has data.
    """
    cells = _group_into_cells(mosaic, footprints)
    return chain.from_iterable(prefetch(partial(_extract_cell_chips, mosaic), cells))


def _extract_cell_chips(mosaic: Mosaic, cell: _Cell) -> list[tuple[int, ImageArray]]:
    cell_box = _merge_boxes(cell.chip_boxes)
    image, is_valid = mosaic.read(cell.tile_indices, cell.grid, cell_box)
    is_fully_valid = is_valid.all()
    origin = np.tile(cell_box[:2], 2)
    chips = []
    for footprint_index, chip_box, footprint_box in zip(
        cell.footprint_indices.tolist(),
        (cell.chip_boxes - origin).tolist(),
        (cell.footprint_boxes - origin).tolist(),
        strict=True,
    ):
        if is_fully_valid or is_valid[_get_slices(footprint_box)].mean() >= _MIN_VALID_FRACTION:
            rows, columns = _get_slices(chip_box)
            chip = image[:, rows, columns].copy()
            if not _is_undeclared_nodata(chip):
                chips.append((footprint_index, chip))
    return chips


def _is_undeclared_nodata(chip: ImageArray) -> bool:
    """Detect the border of an orthophoto, which is often pure black or white with no nodata tag."""
    first_value = chip[0, 0, 0]
    return bool(first_value in (0, 255) and (chip == first_value).all())


def _group_into_cells(mosaic: Mosaic, footprints: GeometryArray) -> Iterator[_Cell]:
    """Assign each footprint to the finest tile that it intersects, and split each tile's group."""
    bounds = shapely.bounds(footprints)
    footprint_indices, tile_indices = mosaic.tree.query(shapely.box(*bounds.T), "intersects")
    primary_tiles = pd.Series(tile_indices).groupby(footprint_indices).min()
    for tile_index, members in primary_tiles.groupby(primary_tiles).groups.items():
        member_indices = members.to_numpy()
        yield from _split_tile_cells(mosaic, tile_index, member_indices, bounds[member_indices])


def _split_tile_cells(
    mosaic: Mosaic, tile_index: int, footprint_indices: IntArray, bounds: FloatArray
) -> Iterator[_Cell]:
    """Group the footprints of a tile by downsampling factor, cell row and cell column."""
    grid = mosaic.get_grid(tile_index)
    margin_m = max(MARGIN_M, mosaic.tiles.iloc[tile_index]["resolution_m"])
    centres = (bounds[:, :2] + bounds[:, 2:]) / 2
    half_sides = (bounds[:, 2:] - bounds[:, :2]).max(axis=1, keepdims=True) / 2 + margin_m
    chip_bounds = np.hstack([centres - half_sides, centres + half_sides])
    chip_boxes = _convert_to_pixels(chip_bounds, mosaic.tiles.crs, grid)
    footprint_boxes = _convert_to_pixels(bounds, mosaic.tiles.crs, grid)

    chip_sides = (chip_boxes[:, 2:] - chip_boxes[:, :2]).max(axis=1)
    factors = 2 ** np.ceil(np.log2(chip_sides / _MAX_CHIP_PIXELS)).clip(0)
    cell_columns, cell_rows = (chip_boxes[:, :2] // (factors * _CELL_PIXELS)[:, None]).clip(0).T
    groups = pd.Series(footprint_indices).groupby([factors, cell_rows, cell_columns]).indices
    for (factor, _, _), members in sorted(groups.items()):
        nearby_tiles = mosaic.tree.query(shapely.box(*_merge_boxes(chip_bounds[members])))
        yield _Cell(
            grid=Grid(grid.crs, grid.transform @ Affine.scale(factor)),
            tile_indices=[tile_index, *sorted(set(nearby_tiles.tolist()) - {tile_index})],
            footprint_indices=footprint_indices[members],
            chip_boxes=_round_outward(chip_boxes[members] / factor),
            footprint_boxes=_round_outward(footprint_boxes[members] / factor),
        )


def _merge_boxes(boxes: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _get_slices(box: list[int]) -> tuple[slice, slice]:
    left, top, right, bottom = box
    return slice(top, bottom), slice(left, right)


def _convert_to_pixels(bounds: FloatArray, crs: CRS, grid: Grid) -> FloatArray:
    """Return the boxes, in pixels of `grid`, that contain the four corners of `bounds`."""
    x = bounds[:, [0, 0, 2, 2]]
    y = bounds[:, [1, 3, 1, 3]]
    columns, rows = ~grid.transform @ get_transformer(crs, grid.crs).transform(x, y)
    return np.column_stack([columns.min(1), rows.min(1), columns.max(1), rows.max(1)])


def _round_outward(boxes: FloatArray) -> IntArray:
    """Round to boxes of at least one pixel, ignoring floating-point error."""
    start = np.floor(boxes[:, :2] + _ROUNDING_TOLERANCE_PIXELS)
    stop = np.ceil(boxes[:, 2:] - _ROUNDING_TOLERANCE_PIXELS)
    return np.hstack([start, np.maximum(stop, start + 1)]).astype(int)
