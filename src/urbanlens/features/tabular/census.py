"""Assign to each building the census shares of the output area that contains it."""

from urbanlens import months
from urbanlens.context import StepContext
from urbanlens.features.views import store_view
from urbanlens.sources.areas import find_area_codes
from urbanlens.sources.census import join_shares_by_area
from urbanlens.workspace import tables
from urbanlens.workspace.records import FeaturesRecord, RegionSnapshot, Snapshot


def store_census_view(step: StepContext, region: RegionSnapshot, view_key: str) -> None:
    """Store the census view of a region. A building outside every area with data has no row.

    Args:
        step: The running step.
        region: A region with the sources `census` and `census_tables`.
        view_key: The key of the view.
    """
    workspace = step.workspace
    source_keys = workspace.read_buildings(region.buildings).sources
    buildings = tables.read_source_table(workspace, source_keys["buildings"])
    areas = tables.read_source_table(workspace, source_keys["census"])
    counts = tables.read_source_table(workspace, source_keys["census_tables"])
    subjects = tables.read_subjects(workspace, Snapshot(regions=[region]), columns=["building_id"])
    buildings = buildings[buildings["building_id"].isin(subjects["building_id"])]
    area_shares = join_shares_by_area(counts)
    shares = area_shares.reindex(find_area_codes(areas, buildings))
    shares = shares.set_axis(buildings["building_id"]).dropna(how="all")
    record = FeaturesRecord(
        stream="census",
        columns=list(area_shares.columns),
        known_since=months.get_month_start(step.plan.month),
    )
    batch = shares.index.tolist(), shares.to_numpy("float32")
    store_view(workspace, view_key, record, [batch])
