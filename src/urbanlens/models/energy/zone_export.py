"""The export `energy-zones`: a release's energy predictions, aggregated by zone."""

import geopandas as gpd
import pandas as pd

from urbanlens.errors import InputError
from urbanlens.geo.crs import LONLAT
from urbanlens.models.energy.zones import aggregate_by_zone
from urbanlens.workspace import tables
from urbanlens.workspace.predictions import read_predictions
from urbanlens.workspace.records import Release
from urbanlens.workspace.store import Artifact, Workspace


def export_energy_zones(workspace: Workspace, release: Release) -> gpd.GeoDataFrame:
    """Return the table of `read_energy_zones`, which must exist.

    Args:
        workspace: The workspace of the release.
        release: A release that has the energy model.

    Raises:
        InputError: If no region has zones.
    """
    zones = read_energy_zones(workspace, release)
    if zones is None:
        raise InputError("No region of the release has zones. Set zones, and run again.")
    return zones


def read_energy_zones(workspace: Workspace, release: Release) -> gpd.GeoDataFrame | None:
    """Aggregate the released energy predictions by zone.

    Args:
        workspace: The workspace of the release.
        release: A release that has the energy model.

    Returns:
        One row for each zone that contains a building, with the columns of `aggregate_by_zone`,
        the deprivation, the provenance and the geometry in EPSG:4326. None if no region has zones.
    """
    target = release.targets["energy"]
    predictions = read_predictions(workspace, release, "energy")
    predictions = predictions.drop_columns("geometry").to_pandas()
    workspace.verify(Artifact("buildings", region.buildings) for region in target.snapshot.regions)
    buildings = tables.read_subjects(workspace, target.snapshot)
    region_tables = []
    for region in target.snapshot.regions:
        sources = workspace.read_buildings(region.buildings).sources
        if "zones" not in sources or "buildings" not in sources:
            continue
        high_bands = workspace.read_model(target.regions[region.region].model).question
        zones = _summarise_region(
            _select_region(buildings, region.region),
            _select_region(predictions, region.region),
            high_bands,
        )
        geometries = _read_zone_geometries(workspace, sources["zones"])
        region_tables.append(zones.join(geometries).reset_index())
    if not region_tables:
        return None
    return gpd.GeoDataFrame(pd.concat(region_tables, ignore_index=True), crs=LONLAT)


def _select_region(table: pd.DataFrame, region: str) -> pd.DataFrame:
    return table[table["region"] == region].set_index("building_id")


def _summarise_region(
    buildings: pd.DataFrame, predictions: pd.DataFrame, high_bands: str
) -> pd.DataFrame:
    zones = aggregate_by_zone(buildings["zone_id"], predictions, high_bands)
    deprivation = buildings.groupby("zone_id")[["deprivation_rank", "deprivation_decile"]].first()
    provenance = predictions[["region", "month", "model_version"]].iloc[0]
    return zones.join(deprivation).assign(**provenance)


def _read_zone_geometries(workspace: Workspace, source_key: str) -> gpd.GeoSeries:
    workspace.verify([Artifact("sources", source_key)])
    zones = tables.read_source_table(workspace, source_key)
    return zones.set_index("code").to_crs(LONLAT).geometry
