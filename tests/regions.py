"""Helpers that write a region's files, and validate them as a run does."""

import geopandas as gpd
import numpy as np
import rasterio
import shapely
import tomli_w
from rasterio import Affine

from urbanlens.config import Config
from urbanlens.datasets.ingestion import validate_sources
from urbanlens.workspace.store import Workspace

# A point in Glasgow, on the British National Grid.
LEFT = 259_000
BOTTOM = 665_000


def generate_terrace(count=10, **columns):
    """Generate the houses `h0`, `h1`, ..., 10 m square, at intervals of 20 m from west to east."""
    x = LEFT + 20.0 * np.arange(count)
    columns = {"id": [f"h{index}" for index in range(count)]} | columns
    return gpd.GeoDataFrame(
        columns, geometry=shapely.box(x, BOTTOM, x + 10, BOTTOM + 10), crs=27700
    )


def write_config(directory, models=None, **regions):
    """Write `urbanlens.toml` with the given tables, and return `directory`."""
    config = {"regions": regions, "models": models or {}}
    (directory / "urbanlens.toml").write_text(tomli_w.dumps(config))
    return directory


def validate_region(directory, footprints=None, models=None, **region):
    """Validate a region's sources, and return them by role.

    Unless `region` names the buildings, they are `footprints`, or else a terrace of ten houses.
    """
    if "buildings" not in region:
        footprints = generate_terrace() if footprints is None else footprints
        footprints.to_parquet(directory / "b.parquet")
        region["buildings"] = "b.parquet"
    config = Config.load(write_config(directory, models, town=region))
    return dict(validate_sources(Workspace(config.workspace), config, "town"))


def write_raster(path, pixels, left, top, size=1.0, crs="EPSG:27700", **options):
    """Write a GeoTIFF with square pixels of side `size`, from an array of two or three axes."""
    pixels = pixels.reshape(-1, *pixels.shape[-2:])
    band_count, height, width = pixels.shape
    transform = Affine(size, 0, left, 0, -size, top)
    with rasterio.open(
        path, "w", "GTiff", width, height, band_count, crs, transform, pixels.dtype, **options
    ) as raster:
        raster.write(pixels)
