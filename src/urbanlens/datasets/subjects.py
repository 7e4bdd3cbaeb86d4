"""Build and store the buildings and zones that a region's models predict, with labels and folds."""

import pkgutil

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from urbanlens.arrays import BoolArray, FloatArray
from urbanlens.context import StepContext
from urbanlens.datasets.ingestion import ValidatedSource, read_frame
from urbanlens.evaluation.splits import assign_folds, choose_block_size, choose_zone_block_size
from urbanlens.evaluation.verdict import MIN_ROWS
from urbanlens.features.morphology.cities import group_cities
from urbanlens.geo.crs import LONLAT, get_transformer
from urbanlens.modeling.spec import BUILDINGS, ZONES, Unit, get_model_spec, list_model_specs
from urbanlens.sources.homes import build_dwelling_table, describe_homes
from urbanlens.sources.places import group_photos_by_place
from urbanlens.sources.points import compute_interior_points
from urbanlens.sources.regions import RegionGeometry
from urbanlens.workspace.dwellings import write_dwellings
from urbanlens.workspace.records import BuildingsRecord, RegionFrame, ZoneGrid
from urbanlens.workspace.store import compute_key
from urbanlens.workspace.tables import write_subjects

_DWELLING_ROLES = {"certificates", "uprns", "residential_uprns", "zones", "deprivation"}
_DEFAULT_STOREY_HEIGHT_M = 3.0
_MIN_STOREY_PAIRS = 5
_STOREY_HEIGHT_RANGE_M = 2.0, 6.0
_OVERLAP_RADIUS_BLOCKS = 0.2


def store_subjects(
    step: StepContext,
    region: str,
    key: str,
    sources: dict[str, ValidatedSource],
    region_geometry: RegionGeometry,
) -> None:
    """Store a region's `buildings` artifact: its buildings, zones, photo locations and dwellings.

    Args:
        step: The context of the current step.
        region: The name of the region.
        key: The key of the artifact.
        sources: The validated sources by role. The first is the buildings, or else the zones.
        region_geometry: The geometries of the first source, and the region's boundary.
    """
    primary_source = next(iter(sources.values()))
    city_indices = region_geometry.assign_cities()
    subjects = primary_source.kept.assign(city=city_indices)[city_indices >= 0]
    if "buildings" in sources:
        dwelling_sources = {role: sources[role].kept for role in sources.keys() & _DWELLING_ROLES}
        subjects = describe_homes(subjects, primary_source.kept, dwelling_sources, step.plan.month)
    coordinates = shapely.get_coordinates(shapely.centroid(subjects.geometry.to_numpy()))
    label_columns = [column for spec in list_model_specs() for column in spec.footprint_labels]
    building_targets = _list_label_targets(step, region, BUILDINGS)
    for target in building_targets:
        subjects[target] = _join_labels(target, subjects["building_id"], sources[target])
    present_label_columns = subjects.columns.intersection(label_columns + building_targets)
    has_label = subjects[present_label_columns].notna().any(axis=1)
    record = BuildingsRecord(
        frame=_get_or_create_frame(step, region, primary_source.record.crs, coordinates, has_label),
        sources={role: source.key for role, source in sources.items()},
    )
    if boundary := step.plan.config.regions[region].boundary:
        cities = sources["boundary"].kept
        order = np.argsort(cities.hilbert_distance().to_numpy())
        record.cities = list(cities["name"])
        counts = np.bincount(subjects["city"], minlength=len(cities))
        record.groups = group_cities(order, counts, boundary.group_size)
    tables = {}
    if "buildings" in sources:
        buildings = subjects.drop(columns="shape_hash")
        tables["buildings"] = _build_building_table(step, record, buildings, coordinates)
    if _list_label_targets(step, region, ZONES):
        tables["zones"], tables["places"] = _build_zone_tables(
            step, record, sources, region_geometry
        )
    with step.workspace.create_artifact("buildings", key, record) as directory:
        if "certificates" in sources:
            dwellings = build_dwelling_table(primary_source.kept, dwelling_sources, step.plan.month)
            write_dwellings(directory, dwellings)
        for name, table in tables.items():
            write_subjects(table, directory / f"{name}.parquet")


def _get_or_create_frame(
    step: StepContext, region: str, crs: str, coordinates: FloatArray, has_label: BoolArray
) -> RegionFrame:
    """Return the region's CRS and block size, which are stored at its first run."""
    if not read_frame(step.workspace, region):
        frame = RegionFrame(
            region=region, crs=crs, block_size=choose_block_size(coordinates, has_label)
        )
        step.workspace.store_record("frames", compute_key(region), frame)
    return step.workspace.read_record("frames", compute_key(region), RegionFrame)


def _build_building_table(
    step: StepContext, record: BuildingsRecord, table: gpd.GeoDataFrame, coordinates: FloatArray
) -> gpd.GeoDataFrame:
    """Add folds and label parameters to `table`, and set the counts and hashes of `record`."""
    frame = record.frame
    source = step.plan.config.regions[frame.region].buildings
    assert source is not None
    _add_folds(table, frame, coordinates, frame.block_size)
    storey_height = source.storey_height or estimate_storey_height(table)
    parameters = {"storey_height": storey_height, "height_to": source.height_to}
    for spec in list_model_specs():
        if spec.footprint_labels:
            values = [parameters[name] for name in spec.label_parameters] or None
            labels = table[["building_id", *spec.footprint_labels]]
            _record_label_hash(record, spec.name, labels, values)
    for target in _list_label_targets(step, frame.region, BUILDINGS):
        _record_label_hash(record, target, table[["building_id", target]])
    record.count = len(table)
    record.with_band = int(table["band"].count())
    record.homes = compute_key(list(table["building_id"][~table["residential"].fillna(True)]))
    return table.assign(area=table.area, **parameters)


def _list_label_targets(step: StepContext, region: str, unit: Unit) -> list[str]:
    """Return the targets of `unit` that have a separate label source in the region."""
    config = step.plan.config
    region_roles = config.regions[region].get_sources()
    targets = [role for role in config.get_sources(region) if role not in region_roles]
    return [target for target in targets if get_model_spec(target).unit == unit]


def _join_labels(target: str, ids: pd.Series, source: ValidatedSource) -> pd.Series:
    values = ids.map(source.kept.set_index("code")["value"])
    transform = get_model_spec(target).label_transform
    return pkgutil.resolve_name(transform)(values.astype(float)) if transform else values


def _record_label_hash(
    record: BuildingsRecord, target: str, labels: pd.DataFrame, *parameters: object
) -> None:
    """Hash the rows of `labels`, whose first column is the id, that have any label."""
    labelled_rows = labels.dropna(subset=labels.columns[1:], how="all")
    if len(labelled_rows):
        record.known[target] = compute_key(labelled_rows.to_json(orient="values"), *parameters)


def estimate_storey_height(buildings: pd.DataFrame) -> float:
    """Return the median of `height_m` over `levels`, to 0.1 m; 3 m if under five have both."""
    ratios = (buildings["height_m"] / buildings["levels"]).dropna()
    if len(ratios) < _MIN_STOREY_PAIRS:
        return _DEFAULT_STOREY_HEIGHT_M
    return float(np.clip(ratios.median(), *_STOREY_HEIGHT_RANGE_M).round(1))


def _add_folds(
    table: pd.DataFrame, frame: RegionFrame, coordinates: FloatArray, block_size: int
) -> None:
    """Add the columns that cross-validation needs, from each row's projected coordinates."""
    table["block"], table["fold"] = assign_folds(frame.region, coordinates, block_size)
    table["longitude"], table["latitude"] = get_transformer(CRS(frame.crs), LONLAT).transform(
        *coordinates.T
    )
    table["overlap_radius_m"] = _OVERLAP_RADIUS_BLOCKS * block_size


def _build_zone_tables(
    step: StepContext,
    record: BuildingsRecord,
    sources: dict[str, ValidatedSource],
    region_geometry: RegionGeometry,
) -> tuple[gpd.GeoDataFrame, pd.DataFrame]:
    """Return the zones and the photo locations, and set the counts and hashes of `record`.

    Each outcome's deciles are in a column that has the name of its target.
    """
    zones = sources["zones"].kept
    zone_geometry = region_geometry._replace(footprints=zones.geometry.to_numpy())
    zones = zones[zone_geometry.find_footprints_in_boundary()]
    places = pd.DataFrame(columns=["place_id", "zone_id", "locations"], dtype=int)
    if "photos" in sources and len(zones):
        postcodes = sources["postcodes"].kept if "postcodes" in sources else None
        places = group_photos_by_place(sources["photos"].kept, zones, postcodes)
    table = zones[["code", "geometry"]].rename(columns={"code": "zone_id"})
    ids = table["zone_id"]
    frame = record.frame
    table["n_locations"] = ids.map(places.groupby("zone_id")["locations"].sum()).fillna(0)
    coordinates = compute_interior_points(zones.geometry.to_numpy())
    grid_key = compute_key(frame.region, "zones")
    photographed_coordinates = coordinates[table["n_locations"] > 0]
    grid = ZoneGrid(block_size=choose_zone_block_size(photographed_coordinates))
    # A grid for fewer zones could not be scored, so it is not stored.
    if len(photographed_coordinates) >= MIN_ROWS:
        step.workspace.store_record("frames", grid_key, grid)
        grid = step.workspace.read_record("frames", grid_key, ZoneGrid)
    _add_folds(table, frame, coordinates, grid.block_size)
    for target in _list_label_targets(step, frame.region, ZONES):
        table[target] = _join_labels(target, ids, sources[target])
        _record_label_hash(record, target, table.loc[table["n_locations"] > 0, ["zone_id", target]])
    record.places = compute_key(places.drop(columns="locations").to_json(orient="values"))
    record.locations = int(places["locations"].sum())
    return table.astype({"n_locations": int}), places
