"""Compute the keys of feature views, and write the views as Parquet files for Feast.

A view contains the vectors of one stream for the buildings or places of one region. Its key is a
hash of everything that determines those vectors.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from urbanlens.features.spec import FEATURE_SETS
from urbanlens.modeling.spec import get_model_spec
from urbanlens.workspace import format_1
from urbanlens.workspace.records import (
    FeaturesRecord,
    ModelRecord,
    RegionSnapshot,
    Release,
    Snapshot,
    Target,
)
from urbanlens.workspace.store import Workspace, compute_key

if TYPE_CHECKING:
    import pyarrow as pa

    from urbanlens.arrays import FloatArray
    from urbanlens.features.morphology.layout import Layout

VIEW_FILE = "values.parquet"
LAYOUT_FILE = "layout.npy"
VECTOR_FIELD = "vector"

_ROW_GROUP_SIZE = 8192
_MAX_VALUES_PER_EVENT_TIME = 30_000_000

Streams = Mapping[str, str | None]
"""The feature sets that a model reads, each with its encoder's key, or None if it is tabular."""


def compute_feature_version(streams: Iterable[str]) -> int:
    """Sum the versions of `streams`. Versions only increase, so any change alters the sum."""
    return sum(FEATURE_SETS[stream].version for stream in streams)


def is_current(model: ModelRecord) -> bool:
    """Return whether `model` was trained with the installed model and feature set versions."""
    model_version = get_model_spec(model.name).version
    feature_version = compute_feature_version(model.streams)
    return model.version == model_version and model.feature_version == feature_version


def compute_view_keys(
    workspace: Workspace,
    region: RegionSnapshot,
    streams: Streams,
    versions: Mapping[str, int] | None = None,
) -> dict[str, str]:
    """Compute the keys of a region's views.

    Args:
        workspace: Contains the region's records. The views need not exist yet.
        region: The region's inputs in one run.
        streams: The streams, with their encoder keys.
        versions: The version of each feature set. The default is the installed versions.

    Returns:
        The view key of each stream for which the region has rows.
    """
    record = workspace.read_buildings(region.buildings)
    sources = {role: workspace.read_source(key) for role, key in record.sources.items()}
    view_keys = {}
    for stream, encoder_key in streams.items():
        spec = FEATURE_SETS[stream]
        if spec.source not in sources:
            continue
        if key_inputs := spec.get_key_inputs(spec, record, sources):
            version = versions[stream] if versions else spec.version
            view_keys[stream] = compute_key(stream, version, encoder_key, key_inputs)
    return view_keys


def list_view_keys(workspace: Workspace, snapshot: Snapshot, streams: Streams) -> list[str]:
    """List the view keys of several regions.

    Args:
        workspace: Contains the regions' records.
        snapshot: The regions.
        streams: The streams, with their encoder keys.

    Returns:
        The keys from `compute_view_keys`, region by region.
    """
    view_keys: list[str] = []
    for region in snapshot.regions:
        view_keys += compute_view_keys(workspace, region, streams).values()
    return view_keys


def list_model_inputs(workspace: Workspace, region: RegionSnapshot, streams: Streams) -> set[str]:
    """List the inputs that a region can give to a model.

    Args:
        workspace: Contains the region's records.
        region: The region.
        streams: The model's streams.

    Returns:
        The streams for which the region has rows, plus `streets` if its `form` view uses them.
    """
    inputs = set(compute_view_keys(workspace, region, streams))
    if "form" in inputs and "streets" in workspace.read_buildings(region.buildings).sources:
        inputs.add("streets")
    return inputs


def get_training_views(workspace: Workspace, model: ModelRecord, region: str) -> dict[str, str]:
    """Look up the views on which a model was trained.

    Args:
        workspace: Used to recompute the keys for a format 1 record, which does not store them.
        model: The trained model.
        region: The name of a region.

    Returns:
        The view key of each stream, or an empty dict if the model was not trained on `region`.
    """
    if model.views is not None:
        return model.views.get(region, {})
    if region not in model.snapshot.names:
        return {}
    region_snapshot = model.snapshot.get_region(region)
    return compute_view_keys(workspace, region_snapshot, model.streams, format_1.VIEW_VERSIONS)


def get_served_views(workspace: Workspace, target: Target, region: str) -> dict[str, str]:
    """Look up the views from which released predictions were computed.

    Args:
        workspace: Used to recompute the keys for a format 1 record, which does not store them.
        target: One model's entry in a release.
        region: The name of one of the target's regions.

    Returns:
        The view key of each stream.
    """
    served_region = target.regions[region]
    if served_region.views is not None:
        return served_region.views
    region_snapshot = target.snapshot.get_region(region)
    streams = workspace.read_model(served_region.model).streams
    return compute_view_keys(workspace, region_snapshot, streams, format_1.VIEW_VERSIONS)


def list_live_views(workspace: Workspace, release: Release) -> list[str]:
    """List the views that the live routes read.

    Args:
        workspace: Contains the release's models.
        release: The release to serve.

    Returns:
        The distinct view keys, sorted.
    """
    view_keys: set[str] = set()
    for target in release.targets.values():
        for region in target.get_live_regions():
            view_keys.update(get_served_views(workspace, target, region).values())
    return sorted(view_keys)


def read_view_ids(workspace: Workspace, view_key: str) -> "pa.ChunkedArray":
    """Read the entity column of a view.

    Args:
        workspace: Contains the view.
        view_key: The key of the view.

    Returns:
        The building or place id of each row.

    Raises:
        DamagedFileError: The view fails its checksum.
    """
    import pyarrow.parquet as pq

    entity = workspace.read_view(view_key).entity
    path = workspace.get_verified_directory("features", view_key) / VIEW_FILE
    return pq.read_table(path, columns=[entity])[entity]


def list_event_times(record: FeaturesRecord) -> list[datetime]:
    """List the event timestamps over which the rows of a view are spread.

    Feast materialises one time window in memory, so a large view has several timestamps.

    Args:
        record: The view's record.

    Returns:
        Timestamps one second apart, descending from `record.known_since`.
    """
    window_count = record.rows * record.width // _MAX_VALUES_PER_EVENT_TIME + 1
    return [record.known_since - timedelta(seconds=offset) for offset in range(window_count)]


def store_view(
    workspace: Workspace,
    view_key: str,
    record: FeaturesRecord,
    batches: "Iterable[tuple[Sequence[str], FloatArray]]",
    layout: "Layout | None" = None,
) -> None:
    """Write a view, one batch at a time.

    Args:
        workspace: Receives the view.
        view_key: The key of the view.
        record: The view's record. Its `rows` and `width` are updated in place.
        batches: Pairs of ids and their float32 vectors, shape (len(ids), width).
        layout: The layout of a morphology view. It is saved last, so `batches` may fill it.
    """
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(
        {
            record.entity: pa.string(),
            "event_timestamp": pa.timestamp("us", "UTC"),
            VECTOR_FIELD: pa.list_(pa.float32()),
        }
    )
    with (
        workspace.create_artifact("features", view_key, record) as output_directory,
        pq.ParquetWriter(output_directory / VIEW_FILE, schema, use_dictionary=False) as writer,
    ):
        for ids, vectors in batches:
            record.width = vectors.shape[1]
            for start in range(0, len(vectors), _ROW_GROUP_SIZE):
                rows = slice(start, start + _ROW_GROUP_SIZE)
                row_count = len(vectors[rows])
                offsets = np.arange(row_count + 1) * record.width
                vector_column = pa.ListArray.from_arrays(offsets, vectors[rows].ravel())
                timestamps = pa.repeat(list_event_times(record)[-1], row_count)
                writer.write(pa.table([ids[rows], timestamps, vector_column], schema=schema))
                record.rows += row_count
        if layout is not None:
            np.save(output_directory / LAYOUT_FILE, layout)
