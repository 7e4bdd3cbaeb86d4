"""Spatial blocks and folds. They depend on location alone, so they are stable between months."""

import zlib
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from urbanlens.arrays import BoolArray, FloatArray, HashArray, IntArray, hash_uint64

FOLD_COUNT = 5
_MAX_BLOCK_SIZE_M = 500
_MIN_BLOCK_SIZE_M = 50
_TARGET_BLOCK_COUNT = 60
_MIN_SIZING_LABELS = 1000
_ZONE_BLOCK_SIZE_M = 4000
_ZONE_SPACINGS_PER_BLOCK = 6
_MIN_ZONE_BLOCKS = 20
_TILE_SIZE = 4  # Assigning folds within tiles of 4 × 4 blocks balances them in a small town.
_BLOCKS_PER_FOLD = 3  # In each tile of 16 blocks. The last fold has 4.
_VALIDATION_SHARE = 0.15


class BlockFolds(NamedTuple):
    """The block id and the fold index of each row, each of shape (row_count,)."""

    block: HashArray
    fold: IntArray


def choose_block_size(xy: FloatArray, is_labelled: BoolArray) -> int:
    """Choose the largest block size, up to 500 m, at which the labels occupy 60 blocks.

    With few labels, all points count instead: the size is permanent, and very small blocks give
    optimistic scores.

    Args:
        xy: Projected coordinates in metres, shape (row_count, 2).
        is_labelled: Whether each row has a label.

    Returns:
        The side length of a block in metres, which is at least 50.
    """
    if is_labelled.sum() >= _MIN_SIZING_LABELS:
        xy = xy[is_labelled]
    for size_m in range(_MAX_BLOCK_SIZE_M, _MIN_BLOCK_SIZE_M, -10):
        column, row = (xy // size_m).T
        if len(np.unique(hash_uint64(column, row))) >= _TARGET_BLOCK_COUNT:
            return size_m
    return _MIN_BLOCK_SIZE_M


def choose_zone_block_size(xy: FloatArray) -> int:
    """Choose a block size at which each block holds a group of zones.

    It is 4 km, or six times the median spacing of larger zones, and is reduced until the zones
    occupy 20 blocks.

    Args:
        xy: A point in each zone, in projected metres, shape (zone_count, 2).

    Returns:
        The side length of a block in metres.
    """
    if len(xy) < _MIN_ZONE_BLOCKS:
        return _ZONE_BLOCK_SIZE_M
    distances_m, _ = KDTree(xy).query(xy, 2)
    spacing_m = np.median(distances_m[:, 1])
    size = int(max(_ZONE_BLOCK_SIZE_M, _ZONE_SPACINGS_PER_BLOCK * spacing_m))
    while size > _MIN_BLOCK_SIZE_M and len(np.unique(xy // size, axis=0)) < _MIN_ZONE_BLOCKS:
        size = int(0.9 * size)
    return size


def assign_folds(region: str, xy: FloatArray, block_size: int) -> BlockFolds:
    """Assign each row to a grid block, and each block to a fold by the hash of its position.

    The blocks of a tile are ranked by their hashes, and consecutive ranks share a fold.

    Args:
        region: The region's name. It is hashed into the block ids, so that two regions share no
            block. The folds do not depend on it.
        xy: Projected coordinates in metres, shape (row_count, 2).
        block_size: The side length of a block in metres.

    Returns:
        The block id of each row, and its fold index in [0, FOLD_COUNT).
    """
    column, row = (xy // block_size).astype(np.int64).T
    block_ids = hash_uint64(column, row, np.array(zlib.crc32(region.encode())))
    _, first_indices, block_indices = np.unique(block_ids, return_index=True, return_inverse=True)
    tile_column, column_in_tile = np.divmod(column[first_indices, None], _TILE_SIZE)
    tile_row, row_in_tile = np.divmod(row[first_indices, None], _TILE_SIZE)
    tile_hashes = hash_uint64(tile_column, tile_row, np.arange(_TILE_SIZE**2))
    index_in_tile = column_in_tile * _TILE_SIZE + row_in_tile
    block_hashes = np.take_along_axis(tile_hashes, index_in_tile, axis=1)
    ranks = (tile_hashes < block_hashes).sum(axis=1)
    block_folds = np.minimum(ranks // _BLOCKS_PER_FOLD, FOLD_COUNT - 1)
    return BlockFolds(block_ids, block_folds[block_indices])


def select_validation_rows(rows: pd.DataFrame, seed: int = 0) -> BoolArray:
    """Select entire blocks with about 15% of each region's rows, as a validation set.

    The set serves early stopping and calibration. A block that would take a region past twice that
    share is truncated there.

    Args:
        rows: Rows with `region` and `block`.
        seed: Determines the order in which blocks are selected.

    Returns:
        A mask of shape (row_count,).
    """
    priority = hash_uint64(rows["block"].to_numpy(np.uint64), np.array(seed))
    ordered = pd.DataFrame({"region": rows["region"].to_numpy(), "priority": priority})
    ordered = ordered.sort_values("priority", kind="stable")
    regions = ordered.groupby("region")
    share = (regions.cumcount() + 1) / regions["priority"].transform("size")
    block_start = share.groupby(ordered["priority"]).transform("min")
    selected = (block_start <= _VALIDATION_SHARE) & (share <= 2 * _VALIDATION_SHARE)
    return np.asarray(selected.sort_index())


def assign_stripes(points: FloatArray, labelled_points: FloatArray, width_m: float) -> IntArray:
    """Assign points to alternate stripes, 0 and 1, across the long axis of the labelled area.

    A boundary passes through the median labelled point, so very wide stripes are its two halves.

    Args:
        points: Cartesian coordinates in metres, shape (row_count, dimension_count).
        labelled_points: The coordinates of the labelled rows, in the same system.
        width_m: The width of a stripe.

    Returns:
        The stripe of each point, shape (row_count,).
    """
    centre = labelled_points.mean(axis=0)
    centred = labelled_points - centre
    _, eigenvectors = np.linalg.eigh(centred.T @ centred)
    axis = eigenvectors[:, -1]
    offset_m = (points - centre) @ axis - np.median(centred @ axis)
    return np.asarray(offset_m // width_m % 2, np.int64)


def subsample_rows(rows: pd.DataFrame, max_rows: int) -> pd.DataFrame:
    """Draw a seeded sample from the regions in round-robin order.

    A region with few rows therefore keeps all of them.

    Args:
        rows: Rows with `region`.
        max_rows: The maximum size of the sample.

    Returns:
        The sampled rows, sorted by their index.
    """
    shuffled = rows.sample(frac=1, random_state=0)
    rank_in_region = shuffled.groupby("region").cumcount().to_numpy()
    return shuffled.iloc[rank_in_region.argsort(kind="stable")[:max_rows]].sort_index()
