"""Load a region's buildings and known heights from the workspace."""

import numpy as np
import pandas as pd

from urbanlens.features.form_view import get_form_view_key
from urbanlens.features.views import LAYOUT_FILE
from urbanlens.models.height.labels import get_usable_height
from urbanlens.models.height.neighbours import Neighbours
from urbanlens.workspace import tables
from urbanlens.workspace.records import RegionSnapshot, Snapshot
from urbanlens.workspace.store import Workspace

_LABEL_COLUMNS = ["building_id", "height_m", "levels", "storey_height", "area", "block"]


def load_neighbours(
    workspace: Workspace, region: RegionSnapshot, trained_on: Snapshot
) -> Neighbours:
    """Load a region's buildings with the heights that were known when a model was trained.

    Later heights have not passed the gate. Omitting them keeps a corrupted source file from
    affecting the estimates.

    Args:
        workspace: The workspace that stores the region.
        region: The version of the region whose buildings are estimated.
        trained_on: The snapshot on which the model was trained.

    Returns:
        The current buildings. Those that had no label in `trained_on` have a NaN height.
    """
    view_directory = workspace.get_directory("features", str(get_form_view_key(workspace, region)))
    current_rows = _read_label_columns(workspace, [region])
    training_rows = current_rows
    if region not in trained_on.regions:
        versions = [
            version
            for version in trained_on.regions
            if version.region == region.region and workspace.read_buildings(version.buildings).count
        ]
        training_rows = _read_label_columns(workspace, versions) if versions else current_rows[:0]
        training_rows = training_rows.set_index("building_id").reindex(current_rows["building_id"])
    return Neighbours(
        layout=np.load(view_directory / LAYOUT_FILE),
        heights=get_usable_height(training_rows).to_numpy(float),
        blocks=current_rows["block"].to_numpy(),
    )


def _read_label_columns(workspace: Workspace, regions: list[RegionSnapshot]) -> pd.DataFrame:
    return tables.read_subjects(workspace, Snapshot(regions=regions), columns=_LABEL_COLUMNS)
