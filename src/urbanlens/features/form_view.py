"""Compute morphology features for each group of cities, and merge the groups into one view."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from urbanlens import months
from urbanlens.context import StepContext
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.features.views import compute_view_keys, store_view
from urbanlens.workspace.records import FeaturesRecord, RegionSnapshot, Snapshot
from urbanlens.workspace.store import Workspace, compute_key

if TYPE_CHECKING:
    from urbanlens.arrays import FloatArray, IntArray
    from urbanlens.features.morphology.layout import Layout

_PART_FILES = "positions.npy", "features.npy", "layout.npy"  # in the order of `_Part`'s fields


class _Part(NamedTuple):
    """The rows of one or more cities. `building_indices` are among the region's buildings."""

    building_indices: IntArray
    features: FloatArray
    layout: Layout


def store_group_features(
    step: StepContext, region: RegionSnapshot, city_indices: list[int]
) -> None:
    """Compute and store the features of a group of cities, unless they are already stored.

    Args:
        step: The running step.
        region: The region that contains the cities.
        city_indices: One of the groups in the region's `BuildingsRecord`.
    """
    part_key = compute_key(get_form_view_key(step.workspace, region), city_indices)
    if step.workspace.is_intact("parts", part_key):
        return
    import numpy as np

    arrays_by_field = zip(*_compute_city_parts(step, region, city_indices), strict=True)
    with step.workspace.create_artifact("parts", part_key, region) as output_directory:
        for file_name, arrays in zip(_PART_FILES, arrays_by_field, strict=True):
            np.save(output_directory / file_name, np.concatenate(arrays))


def store_form_view(step: StepContext, region: RegionSnapshot, view_key: str) -> None:
    """Store the morphology view of a region, and delete the stored groups that it replaces.

    Groups that `store_group_features` has not stored are computed here.

    Args:
        step: The running step.
        region: The region to store.
        view_key: The key of the view, from `get_form_view_key`.
    """
    import numpy as np

    from urbanlens.features.morphology.layout import LAYOUT_DTYPE
    from urbanlens.workspace import tables

    workspace = step.workspace
    groups = workspace.read_buildings(region.buildings).groups
    part_keys = [compute_key(view_key, city_indices) for city_indices in groups]
    record = FeaturesRecord(
        stream="form",
        columns=list(FEATURE_NAMES),
        known_since=months.get_month_start(step.plan.month),
    )
    buildings = tables.read_subjects(workspace, Snapshot(regions=[region]), columns=["building_id"])
    building_ids = buildings["building_id"]
    layout = np.empty(len(building_ids), LAYOUT_DTYPE)

    def generate_batches() -> Iterator[tuple[Sequence[str], FloatArray]]:
        for part_key, city_indices in zip(part_keys, groups, strict=True):
            for part in _load_or_compute_parts(step, region, part_key, city_indices):
                layout[part.building_indices] = part.layout
                yield building_ids.iloc[part.building_indices].tolist(), part.features

    store_view(workspace, view_key, record, generate_batches(), layout)
    for part_key in part_keys:
        if workspace.is_intact("parts", part_key):
            workspace.delete_artifact("parts", part_key)


def get_form_view_key(workspace: Workspace, region: RegionSnapshot) -> str | None:
    """Compute the key of a region's morphology view.

    Args:
        workspace: Contains the region's records.
        region: The region.

    Returns:
        The key, or None if the region has no buildings.
    """
    return compute_view_keys(workspace, region, {"form": None}).get("form")


def _load_or_compute_parts(
    step: StepContext, region: RegionSnapshot, part_key: str, city_indices: list[int]
) -> Iterable[_Part]:
    import numpy as np

    if not step.workspace.is_intact("parts", part_key):
        return _compute_city_parts(step, region, city_indices)
    directory = step.workspace.get_directory("parts", part_key)
    return [_Part(*(np.load(directory / file_name) for file_name in _PART_FILES))]


def _compute_city_parts(
    step: StepContext, region: RegionSnapshot, city_indices: list[int]
) -> Iterator[_Part]:
    from urbanlens.features.morphology.extraction import measure_city
    from urbanlens.features.morphology.layout import compute_layout
    from urbanlens.features.morphology.visibility import split_street_edges
    from urbanlens.features.stored_cities import load_cities

    for done_count, city in enumerate(load_cities(step.workspace, region, city_indices), 1):
        features, survey = measure_city(
            city.footprints, city.streets, city.boundary, city.crossings_join
        )
        member_indices = city.is_member.nonzero()[0]
        street_edges = split_street_edges(city.streets)
        layout = compute_layout(
            survey, street_edges, features, city.building_indices, member_indices
        )
        step.report_progress(f"{done_count:,} of {len(city_indices):,} cities")
        yield _Part(city.building_indices[member_indices], features[member_indices], layout)
