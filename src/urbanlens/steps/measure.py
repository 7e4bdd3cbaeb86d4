"""Measure the urban form of one group of a region's cities. Groups run as parallel tasks."""

from urbanlens.context import record_step
from urbanlens.features.form_view import get_form_view_key, store_group_features
from urbanlens.workspace.records import RegionSnapshot
from urbanlens.workspace.store import Workspace

_NO_GROUP = "none"


def list_groups_to_measure(workspace: str, region: RegionSnapshot) -> list[str]:
    """Return the names of the city groups that each need a task.

    A KFP loop needs at least one item, so the result is `["none"]` if there are no such groups. The
    `features` step then does any measuring.

    Args:
        workspace: The path of the workspace.
        region: The region, with the key of its stored tables.
    """
    store = Workspace(workspace)
    group_count = len(store.read_buildings(region.buildings).groups)
    view = get_form_view_key(store, region)
    if group_count < 2 or view is None or store.is_intact("features", view):
        return [_NO_GROUP]
    return [f"group {index + 1}" for index in range(group_count)]


def measure_group(workspace: str, run_id: str, region: RegionSnapshot, group: str) -> None:
    """Compute and store the urban form features of one group of cities.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        region: The region, with the key of its stored tables.
        group: A name that `list_groups_to_measure` returned.
    """
    if group == _NO_GROUP:
        return
    with record_step(workspace, run_id, "features", f"{region.region}, {group}") as step:
        index = int(group.removeprefix("group ")) - 1
        cities = step.workspace.read_buildings(region.buildings).groups[index]
        store_group_features(step, region, cities)
        step.finish(f"{len(cities):,} {'city' if len(cities) == 1 else 'cities'}")
