"""Store predictions as pre-rendered JSON with an id index and a spatial index, for the service.

Rows are sorted along a Hilbert curve within each table. Each page of consecutive rows has one
bounding box, so a spatial query tests the pages first and then only their rows. All files are
memory-mapped.
"""

import hashlib
import mmap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from urbanlens.arrays import (
    BoolArray,
    GeometryArray,
    HashArray,
    IntArray,
    compute_offsets,
    concatenate_ranges,
)

if TYPE_CHECKING:
    import geopandas as gpd

Box = tuple[float, float, float, float]
"""West, south, east and north."""

_JSON_FILE = "answers.json"
_ROWS_FILE = "answers.npy"
_KEYS_FILE = "keys.npy"
_PAGES_FILE = "patches.npy"
_ROWS_PER_PAGE = 128
# `cuts` holds three byte offsets: the start of the properties, of the geometry and of the next row.
_ROW_DTYPE = np.dtype([("key", "u8"), ("region", "u4"), ("cuts", "u8", 3), ("box", "f8", 4)])
_RENDER_QUERY = """
select to_json(properties), case
    when single then json_object('type', 'Polygon', 'coordinates', rings[1])
    else json_object('type', 'MultiPolygon', 'coordinates', rings) end
from batch
"""
_ROWS_PER_BATCH = 50_000


def hash_ids(ids: Iterable[str]) -> HashArray:
    """Hash each id to a uint64 key, so that no table of ids has to be held in memory."""
    digests = (
        hashlib.blake2b(row_id.encode(errors="replace"), digest_size=8).digest() for row_id in ids
    )
    return np.frombuffer(b"".join(digests), "<u8")


class RenderedRow(NamedTuple):
    """The JSON of a row's properties, and the GeoJSON of its geometry."""

    properties: bytes
    geometry: bytes


class _TableWriter(Protocol):
    def __call__(self, table: "gpd.GeoDataFrame", region_index: int) -> None: ...


@contextmanager
def create_prediction_index(directory: Path) -> Iterator[_TableWriter]:
    """Write a prediction index, which is complete when the context exits.

    Args:
        directory: The directory of the `predictions` artifact.

    Yields:
        A function that appends a table. It takes the table, whose first column is the id, and the
        index of the table's region in the snapshot.
    """
    batches = [np.empty(0, _ROW_DTYPE)]

    def write_table(table: "gpd.GeoDataFrame", region_index: int) -> None:
        if not len(table):
            return
        order = np.argsort(table.hilbert_distance().to_numpy())
        for start in range(0, len(table), _ROWS_PER_BATCH):
            batch = table.iloc[order[start : start + _ROWS_PER_BATCH]]
            batches.append(_write_batch(stream, batch, region_index))

    with (directory / _JSON_FILE).open("wb") as stream:
        stream.write(b" ")  # An empty file cannot be memory-mapped.
        yield write_table
    _write_index_arrays(directory, np.concatenate(batches))


def _write_batch(stream: BinaryIO, batch: "gpd.GeoDataFrame", region_index: int) -> NDArray[Any]:
    """Append the JSON of `batch` to `stream`, and return its index rows."""
    fragments = _render_rows(batch)
    offsets = stream.tell() + compute_offsets(np.fromiter(map(len, fragments), int))
    stream.writelines(fragments)
    rows = np.empty(len(batch), _ROW_DTYPE)
    rows["key"] = hash_ids(batch.iloc[:, 0])
    rows["region"] = region_index
    rows["cuts"] = np.column_stack([offsets[:-1:2], offsets[1::2], offsets[2::2]])
    rows["box"] = batch.bounds
    return rows


def _write_index_arrays(directory: Path, rows: NDArray[Any]) -> None:
    """Write the index rows, their sorted keys, and the bounding box of each page."""
    key_order = np.argsort(rows["key"], kind="stable")
    page_starts = np.arange(0, len(rows), _ROWS_PER_PAGE)
    south_west = np.minimum.reduceat(rows["box"], page_starts)[:, :2]
    north_east = np.maximum.reduceat(rows["box"], page_starts)[:, 2:]
    np.save(directory / _ROWS_FILE, rows)
    np.save(directory / _KEYS_FILE, np.array([rows["key"][key_order], key_order], np.uint64))
    np.save(directory / _PAGES_FILE, np.hstack([south_west, north_east]))


def _render_rows(table: "gpd.GeoDataFrame") -> list[bytes]:
    """Render each row's properties and then its geometry. GEOS would take ten times as long."""
    import duckdb

    geometries = table.geometry.to_numpy()
    _, points, nested_offsets = shapely.to_ragged_array(geometries)
    rings = pa.FixedSizeListArray.from_arrays(points.ravel(), 2)
    for offsets in (*nested_offsets, np.arange(len(geometries) + 1))[:3]:
        rings = pa.ListArray.from_arrays(offsets, rings)
    properties = pa.Table.from_pandas(table.drop(columns="geometry"), preserve_index=False)
    is_polygon = shapely.get_type_id(geometries) == shapely.GeometryType.POLYGON
    batch = pa.table(
        {"properties": properties.to_struct_array(), "single": is_polygon, "rings": rings}
    )
    with duckdb.connect() as connection:
        rendered = connection.register("batch", batch).sql(_RENDER_QUERY).fetchall()
    return [fragment.encode() for row in rendered for fragment in row]


class PredictionIndex:
    """A read-only index of one target's predictions. Rows are addressed by integer index.

    Args:
        directory: The directory of the `predictions` artifact.
    """

    def __init__(self, directory: Path) -> None:
        with (directory / _JSON_FILE).open("rb") as stream:
            self._json = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        rows = _map_array(directory / _ROWS_FILE)
        self._sorted_keys, key_order = _map_array(directory / _KEYS_FILE)
        self._key_order = key_order.view(np.int64)
        self._page_boxes = _map_array(directory / _PAGES_FILE)
        self._offsets = rows["cuts"]
        self._row_boxes = rows["box"]
        self.keys = rows["key"]
        """The hash of each row's id."""
        self.regions = rows["region"]
        """The index of each row's region in the snapshot."""

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def extent(self) -> list[float]:
        """The west, south, east and north bounds of all rows, in degrees."""
        south_west = self._page_boxes[:, :2].min(axis=0)
        north_east = self._page_boxes[:, 2:].max(axis=0)
        return [*south_west.tolist(), *north_east.tolist()]

    def find(self, keys: HashArray) -> tuple[IntArray, IntArray]:
        """Find the rows that have the given keys.

        Args:
            keys: Ids that were hashed with `hash_ids`, shape (key_count,).

        Returns:
            For each match, its index in `keys` and its row index. Both have shape (match_count,).
        """
        starts = self._sorted_keys.searchsorted(keys)
        counts = self._sorted_keys.searchsorted(keys, "right") - starts
        key_indices = np.arange(len(keys)).repeat(counts)
        return key_indices, self._key_order[concatenate_ranges(starts, counts)]

    def query_bounds(self, box: Box) -> IntArray:
        """Return the indices of the rows whose bounding box intersects `box`."""
        starts = _ROWS_PER_PAGE * np.flatnonzero(_intersects_box(self._page_boxes, box))
        counts = np.minimum(len(self) - starts, _ROWS_PER_PAGE)
        return self._filter_by_bounds(box, concatenate_ranges(starts, counts))

    def query_box(self, box: Box) -> IntArray:
        """Return the indices of the rows whose geometry intersects `box`, which may be a point."""
        return self._filter_by_geometry(box, self.query_bounds(box))

    def query_box_from_key(self, box: Box, key: int, count: int) -> IntArray:
        """Find one page of the rows whose geometry intersects a box, for pagination by key.

        For a large box, scanning the rows in key order is faster than querying the entire box.

        Args:
            box: West, south, east and north, in degrees.
            key: The smallest key to return.
            count: The number of distinct keys that are needed.

        Returns:
            Row indices. They include all matching rows of the first `count` keys, and may include
            rows with larger keys.
        """
        candidate_count = _ROWS_PER_PAGE * int(_intersects_box(self._page_boxes, box).sum())
        scan_size = 2 * count * len(self) // max(candidate_count, 1) + 1
        if scan_size > candidate_count:
            rows = self.query_box(box)
            return rows[self.keys[rows] >= key]
        matches = np.empty(0, np.int64)
        start = self._sorted_keys.searchsorted(np.uint64(key))
        while start < len(self) and len(np.unique(self.keys[matches])) < count:
            last_key = self._sorted_keys[: start + scan_size][-1]
            stop = self._sorted_keys.searchsorted(last_key, "right")
            candidates = self._filter_by_bounds(box, self._key_order[start:stop])
            matches = np.append(matches, self._filter_by_geometry(box, candidates))
            start = stop
            scan_size *= 2
        return matches

    def read(self, rows: IntArray | Sequence[int]) -> list[RenderedRow]:
        """Read the JSON of the rows with the given indices."""
        content = self._json
        return [
            RenderedRow(content[start:geometry_start], content[geometry_start:stop])
            for start, geometry_start, stop in self._offsets[rows].tolist()
        ]

    def read_geometries(self, rows: IntArray) -> GeometryArray:
        """Parse the geometries of the rows with the given indices."""
        return np.asarray(shapely.from_geojson([row.geometry for row in self.read(rows)]), object)

    def _filter_by_bounds(self, box: Box, rows: IntArray) -> IntArray:
        return rows[_intersects_box(self._row_boxes[rows], box)]

    def _filter_by_geometry(self, box: Box, rows: IntArray) -> IntArray:
        """Keep the rows that intersect `box`. A row whose bounds are inside it is not parsed."""
        bounds = self._row_boxes[rows]
        is_match = np.asarray(((bounds[:, :2] >= box[:2]) & (bounds[:, 2:] <= box[2:])).all(axis=1))
        window = shapely.envelope(shapely.multipoints([box[:2], box[2:]]))
        is_match[~is_match] = shapely.intersects(window, self.read_geometries(rows[~is_match]))
        return rows[is_match]


def _map_array(path: Path) -> NDArray[Any]:
    return np.asarray(np.load(path, mmap_mode="r"))


def _intersects_box(boxes: Any, box: Box) -> BoolArray:
    return np.asarray((boxes[:, :2] <= box[2:]).all(axis=1) & (boxes[:, 2:] >= box[:2]).all(axis=1))
