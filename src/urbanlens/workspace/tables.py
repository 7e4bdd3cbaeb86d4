"""Read and write the tables of sources, buildings, zones and estimates."""

from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from urbanlens.geo.crs import LONLAT
from urbanlens.workspace.prediction_index import Box
from urbanlens.workspace.predictions import open_predictions
from urbanlens.workspace.records import RegionSnapshot, Snapshot, Target
from urbanlens.workspace.store import Workspace

_ROW_GROUP_SIZE = 250_000


def read_source_table(workspace: Workspace, key: str, box: Box | None = None) -> pd.DataFrame:
    """Read the rows of a source that passed validation.

    Args:
        workspace: The open workspace.
        key: The key of the source.
        box: If given, only the rows that intersect these bounds, in the region's CRS, are read.

    Returns:
        The rows. Any geometry is in the region's CRS.
    """
    path = workspace.get_directory("sources", key) / "kept.parquet"
    if "geometry" in pq.read_schema(path).names:
        return gpd.read_parquet(path, bbox=box)
    return pd.read_parquet(path)


def write_subjects(table: pd.DataFrame, path: Path) -> None:
    """Write a table of buildings, zones or photo locations as Parquet.

    Args:
        table: The rows. Any geometry is converted to WKB in longitude and latitude, one row group
            at a time.
        path: The file to write.
    """
    attributes = table.drop(columns="geometry", errors="ignore")
    arrow_table = pa.Table.from_pandas(attributes, preserve_index=False)
    if "geometry" in table:
        chunks = [
            pa.array(table.geometry.iloc[start : start + _ROW_GROUP_SIZE].to_crs(LONLAT).to_wkb())
            for start in range(0, len(table), _ROW_GROUP_SIZE)
        ]
        arrow_table = arrow_table.append_column("geometry", pa.chunked_array(chunks, pa.binary()))
    pq.write_table(arrow_table, path, _ROW_GROUP_SIZE)


def iterate_subjects(
    workspace: Workspace, region: RegionSnapshot, unit: str
) -> Iterator[gpd.GeoDataFrame]:
    """Read a region's buildings or zones, one row group at a time.

    Args:
        workspace: The open workspace.
        region: The region, with the key of its stored tables.
        unit: `buildings` or `zones`.

    Yields:
        Rows with their labels, folds, `region`, `position` (the row index within the region) and
        geometry in longitude and latitude.
    """
    path = _get_subjects_path(workspace, region, unit)
    if path.exists():
        parquet_file = pq.ParquetFile(path)
        for group_index in range(parquet_file.num_row_groups):
            chunk = parquet_file.read_row_group(group_index).to_pandas()
            positions = chunk.index + group_index * _ROW_GROUP_SIZE
            chunk = chunk.assign(region=region.region, position=positions)
            yield chunk.set_geometry(gpd.GeoSeries.from_wkb(chunk["geometry"], crs=LONLAT))


def read_subjects(
    workspace: Workspace,
    snapshot: Snapshot,
    unit: str = "buildings",
    columns: list[str] | None = None,
) -> pd.DataFrame:
    """Read the buildings, zones or photo locations of all regions that have any.

    Args:
        workspace: The open workspace.
        snapshot: The regions, with the keys of their stored tables.
        unit: `buildings`, `zones` or `places`.
        columns: The columns to read. By default, all except the geometry.

    Returns:
        The concatenated rows, with `region` and `position` (the row index within the region).
    """
    chunks = []
    for region in snapshot.regions:
        path = _get_subjects_path(workspace, region, unit)
        if path.exists():
            parquet_file = pq.ParquetFile(path)
            chunk = parquet_file.read(columns or _list_attribute_columns(parquet_file)).to_pandas()
            chunks.append(chunk.assign(region=region.region, position=chunk.index))
    return pd.concat([chunk for chunk in chunks if len(chunk)] or chunks, ignore_index=True)


def _list_attribute_columns(parquet_file: pq.ParquetFile) -> list[str]:
    return [name for name in parquet_file.schema_arrow.names if name != "geometry"]


def _get_subjects_path(workspace: Workspace, region: RegionSnapshot, unit: str) -> Path:
    return workspace.get_directory("buildings", region.buildings) / f"{unit}.parquet"


def to_geodataframe(predictions: pa.Table) -> gpd.GeoDataFrame:
    """Decode the WKB geometry of stored predictions."""
    table = predictions.to_pandas()
    return gpd.GeoDataFrame(table, geometry=gpd.GeoSeries.from_wkb(table["geometry"], crs=LONLAT))


def read_estimates(workspace: Workspace, target: Target) -> pd.DataFrame:
    """Read a target's predictions without their geometry, indexed by region and id.

    Args:
        workspace: The open workspace.
        target: The release's entry for the target.
    """
    parquet_file = open_predictions(workspace, target)
    columns = _list_attribute_columns(parquet_file)
    return parquet_file.read(columns).to_pandas().set_index(["region", columns[0]])
