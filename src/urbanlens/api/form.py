"""Compute urban-form features directly from files, without a workspace."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from urbanlens.api.outputs import replace_output, validate_output
from urbanlens.arrays import FloatArray
from urbanlens.config import BuildingSource, Source
from urbanlens.features.morphology.cities import select_city_contexts
from urbanlens.features.morphology.extraction import compute_form_features
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.io.files import open_local_files
from urbanlens.sources.geometry import GeometryReading
from urbanlens.sources.regions import RegionGeometry, check_colocation, read_geometry


def features(
    buildings: str | Path | BuildingSource,
    streets: str | Path | Source | None = None,
    boundary: str | Path | Source | None = None,
) -> gpd.GeoDataFrame:
    """Compute the 152 urban-form features of each building.

    Duplicates of a footprint count once as a neighbour, and all get its features.

    Args:
        buildings: The footprints, as a path, glob or URL, or as a source with options.
        streets: The centre lines of the drivable streets.
        boundary: The outlines of one or more cities. Each city is measured separately.

    Returns:
        A row for each building, in the file's order, with `building_id`, the features and the
        geometry. The features of a row without a usable footprint are NaN. The geometry is
        repaired, and is in the projection in which it was measured.

    Raises:
        InputError: If a file cannot be read, or the files do not cover the same area.
    """
    readings = _read_sources({"buildings": buildings, "streets": streets, "boundary": boundary})
    footprints = readings["buildings"]
    region = RegionGeometry.from_roles(
        {role: reading.geometries[reading.is_distinct] for role, reading in readings.items()}
    )
    source_names = {role: reading.name for role, reading in readings.items()}
    check_colocation(source_names, footprints.projection, region)
    from_osm = "streets" in readings and readings["streets"].from_osm
    columns = _compute_feature_columns(region, crossings_join=not from_osm)
    if not footprints.is_distinct.all():
        hashes = footprints.rows["shape_hash"]
        distinct_indices = pd.Index(hashes[footprints.is_distinct]).get_indexer(hashes)
        columns = columns.take(distinct_indices, axis=1)
        columns[:, distinct_indices < 0] = np.nan
    table = pd.DataFrame(columns.T, columns=FEATURE_NAMES, copy=False)
    table.insert(0, "building_id", footprints.rows["building_id"])
    return gpd.GeoDataFrame(
        table, geometry=footprints.geometries, crs=footprints.projection, copy=False
    )


def write_features(
    buildings: str | Path | BuildingSource,
    streets: str | Path | Source | None = None,
    boundary: str | Path | Source | None = None,
    *,
    output: str | Path,
) -> gpd.GeoDataFrame:
    """Compute the urban-form features of each building, and write them as GeoParquet.

    Args:
        buildings: The footprints, as a path, glob or URL, or as a source with options.
        streets: The centre lines of the drivable streets.
        boundary: The outlines of one or more cities. Each city is measured separately.
        output: The .parquet file to create or replace.

    Returns:
        The table that was written, which `features` describes.

    Raises:
        InputError: If an input is invalid, or `output` is an input or cannot be written.
    """
    sources = [source for source in (buildings, streets, boundary) if source]
    input_paths = [source.path if isinstance(source, Source) else str(source) for source in sources]
    validate_output(Path(output), [".parquet"], input_paths)
    with replace_output(Path(output)) as temporary_path:
        table = features(buildings, streets, boundary)
        table.to_parquet(temporary_path, use_dictionary=False, write_statistics=False)
    return table


def _read_sources(sources: dict[str, str | Path | Source | None]) -> dict[str, GeometryReading]:
    """Read each source in the projection of the buildings, which must be the first entry."""
    readings: dict[str, GeometryReading] = {}
    for role, source in sources.items():
        if source is None:
            continue
        if not isinstance(source, Source):
            source_class = BuildingSource if role == "buildings" else Source
            source = source_class(path=str(source))
        projection = readings["buildings"].projection if readings else None
        with open_local_files(source.path) as files:
            readings[role] = read_geometry(role, source, files, projection)
    return readings


def _compute_feature_columns(region: RegionGeometry, crossings_join: bool) -> FloatArray:
    """Compute the features city by city, shape (feature_count, building_count)."""
    footprints, streets, cities = region
    if len(cities) < 2:
        return compute_form_features(footprints, streets, *cities, crossings_join=crossings_join).T
    columns = np.empty((len(FEATURE_NAMES), len(footprints)), np.float32)
    building_cities = region.assign_cities()
    # The buildings outside all cities have the index -1, which selects their convex hull.
    outside_hull = shapely.geometrycollections(footprints[building_cities < 0]).convex_hull
    cities = np.append(cities, outside_hull)
    city_indices = np.unique(building_cities)
    contexts = select_city_contexts(footprints, streets, cities[city_indices], False)
    for city_index, (building_indices, *context) in zip(city_indices, contexts, strict=True):
        values = compute_form_features(
            footprints[building_indices], *context, crossings_join=crossings_join
        )
        is_in_city = building_cities[building_indices] == city_index
        columns[:, building_indices[is_in_city]] = values[is_in_city].T
    return columns
