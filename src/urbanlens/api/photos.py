"""Download a region's street photos from Mapillary, and list them in its table of photos."""

import glob
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import shapely

from urbanlens.api.outputs import replace_output, validate_output
from urbanlens.config import DEFAULT_CONFIG_NAME, Config, Region, suggest_name
from urbanlens.errors import InputError
from urbanlens.geo.crs import LONLAT, reproject
from urbanlens.io.files import open_local_files
from urbanlens.io.spreadsheets import write_csv
from urbanlens.sources.mapillary import BOX_DEGREES, Box, Mapillary, Photo
from urbanlens.sources.regions import read_geometry
from urbanlens.workspace.files import replace_atomically

_COLUMNS = ["file", "lat", "lon", "heading", "panorama", "taken", "creator", "licence", "source"]
_METRES_PER_DEGREE = 111_320
_MAX_BOXES = 50_000
_DOWNLOAD_THREADS = 8

_Cell = tuple[float, float]
"""The column and the row of a cell in the sampling grid."""


def fetch_photos(
    config: str | Path = DEFAULT_CONFIG_NAME,
    *,
    region: str | None = None,
    spacing: float = 50,
    progress: Callable[[str], None] = lambda message: None,
) -> pd.DataFrame:
    """Download one Mapillary photo for each cell of a grid, and add it to the region's table.

    In each cell, panoramas are preferred, and then newer photos. An interrupted call resumes where
    it stopped. The environment variable `MAPILLARY_TOKEN` must be set.

    Args:
        config: The config file, or its directory.
        region: The region's name. It is required if the config has several regions.
        spacing: The side of a cell, in metres.
        progress: Called with a status message after each searched box.

    Returns:
        The complete table of photos, including those of earlier calls.

    Raises:
        InputError: If the region is unknown or too large, or its `photos` is not a local CSV file
            that is new or that this function wrote.
        UrbanlensError: If Mapillary's API fails.
    """
    region_settings = _select_region(Config.load(config), region)
    table_path = _get_table_path(region_settings)
    rows = _read_existing_rows(table_path)
    photo_directory = table_path.with_suffix("")
    checkpoint_path = table_path.with_name(f".{table_path.name}.searched")
    searched_boxes: set[str] = set()
    if rows and checkpoint_path.exists():
        searched_boxes = set(checkpoint_path.read_text().splitlines())
    filled_cells = {
        _compute_cell([float(row["lon"]), float(row["lat"])], spacing) for row in rows.values()
    }

    with httpx.Client(timeout=60) as client, ThreadPoolExecutor(_DOWNLOAD_THREADS) as pool:
        mapillary = Mapillary(client)
        download = partial(_download_photo, mapillary, photo_directory)
        boxes = _list_search_boxes(region_settings)
        try:
            for box_number, box in enumerate(boxes, start=1):
                box_key = f"{box} {spacing}"
                if box_key in searched_boxes:
                    continue
                # The preferred photo of a cell sorts last, and so overwrites the others.
                ranked = sorted(mapillary.search(box), key=_rank_photo)
                photos_by_cell = {_compute_cell(photo.lonlat, spacing): photo for photo in ranked}
                new_photos = [
                    photo for cell, photo in photos_by_cell.items() if cell not in filled_cells
                ]
                for photo, is_saved in zip(new_photos, pool.map(download, new_photos), strict=True):
                    if is_saved:
                        rows[f"{photo_directory.name}/{photo.id}.jpg"] = _create_row(photo)
                filled_cells.update(photos_by_cell)
                searched_boxes.add(box_key)
                progress(f"{box_number:,} of {len(boxes):,} boxes, {len(rows):,} photos")
        finally:
            table = _write_table(rows, table_path)
            # After a complete search the checkpoint is cleared, so the next call finds new photos.
            is_complete = len(searched_boxes) >= len(boxes)
            checkpoint_path.write_text("" if is_complete else "\n".join(searched_boxes))
    return table


def _select_region(config: Config, name: str | None) -> Region:
    names = list(config.regions)
    name = name or (names[0] if len(names) == 1 else "")
    if name not in names:
        raise InputError(f"Name a region with --region. {suggest_name(name, names)}")
    return config.regions[name]


def _get_table_path(region: Region) -> Path:
    """Return the path of the region's table of photos, after checking that it is writable."""
    if region.photos is None or not region.photos.path.lower().endswith(".csv"):
        raise InputError('Name the table to fill in the region, as photos = "photos.csv".')
    path = Path(region.photos.path)
    if "://" in region.photos.path or (glob.has_magic(path.name) and not path.exists()):
        raise InputError(
            "fetch-photos writes one local table, but photos is a URL or a glob. Set photos = "
            '"photos.csv".'
        )
    validate_output(path, [".csv"])
    return path


def _read_existing_rows(path: Path) -> dict[str, dict[str, str]]:
    """Read the rows that earlier calls wrote, keyed by their `file`."""
    if not path.exists():
        return {}
    with path.open("rb") as stream:
        if stream.readline().strip() != ",".join(_COLUMNS).encode():
            raise InputError(
                f"{path}: this table was not written by fetch-photos, and would be overwritten. "
                'Set photos to a new file; afterwards a glob such as "photos*.csv" reads both.'
            )
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    return dict(zip(table["file"], table.to_dict("records"), strict=True))


def _write_table(rows: dict[str, dict[str, str]], path: Path) -> pd.DataFrame:
    table = pd.DataFrame([row | {"file": file} for file, row in rows.items()], columns=_COLUMNS)
    with replace_output(path) as temporary_path:
        write_csv(table, temporary_path)
    return table


def _rank_photo(photo: Photo) -> tuple[bool, float]:
    return photo.is_pano, photo.captured_at.timestamp()


def _download_photo(mapillary: Mapillary, directory: Path, photo: Photo) -> bool:
    """Download a photo unless its file exists, and return whether the file exists afterwards."""
    path = directory / f"{photo.id}.jpg"
    if not path.exists() and (content := mapillary.download(photo)):
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return path.exists()


def _create_row(photo: Photo) -> dict[str, str]:
    lon, lat = photo.lonlat
    return {
        "lat": f"{lat:.7f}",
        "lon": f"{lon:.7f}",
        "heading": "" if photo.heading is None else f"{photo.heading:.1f}",
        "panorama": str(photo.is_pano).lower(),
        "taken": f"{photo.captured_at:%Y-%m-%d}",
        "creator": str(photo.creator.get("username", "")),
        "licence": "CC BY-SA 4.0",
        "source": f"https://www.mapillary.com/app/?pKey={photo.id}",
    }


def _compute_cell(lonlat: list[float], spacing: float) -> _Cell:
    # Coordinates are rounded as in the table, so that a stored photo stays in its cell.
    lon, lat = lonlat
    cell_degrees = spacing / _METRES_PER_DEGREE
    row = round(lat, 7) // cell_degrees
    column = round(lon, 7) * np.cos(np.radians(row * cell_degrees)) // cell_degrees
    return column, row


def _list_search_boxes(region: Region) -> list[Box]:
    """List the boxes of a fixed grid that intersect the boundary, or else buildings or zones."""
    sources = region.get_sources()
    role = "boundary" if "boundary" in sources else next(iter(sources))
    with open_local_files(sources[role].path) as files:
        reading = read_geometry(role, sources[role], files, None)
    shapes = reproject(reading.geometries[reading.is_distinct], reading.projection, LONLAT)
    west, south, east, north = shapely.total_bounds(shapes) // BOX_DEGREES
    x, y = np.mgrid[west : east + 1, south : north + 1].reshape(2, -1)
    bounds = (BOX_DEGREES * np.column_stack([x, y, x + 1, y + 1])).round(7)
    box_indices = np.unique(shapely.STRtree(shapes).query(shapely.box(*bounds.T), "intersects")[0])
    if len(box_indices) > _MAX_BOXES:
        raise InputError(f"The region needs over {_MAX_BOXES:,} searches. Give it a boundary.")
    return [tuple(box) for box in bounds[box_indices].tolist()]
