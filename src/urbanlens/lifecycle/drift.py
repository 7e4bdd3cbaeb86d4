"""Measure the drift of inputs from the training data, and of estimates from the last release."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import BaseModel

from urbanlens.context import StepContext
from urbanlens.features.morphology.names import FEATURE_GROUPS
from urbanlens.features.views import VECTOR_FIELD, VIEW_FILE, compute_view_keys, get_training_views
from urbanlens.modeling.spec import get_model_spec
from urbanlens.workspace.records import Drift, ModelRecord, RegionSnapshot, Target
from urbanlens.workspace.store import Workspace, compute_key

if TYPE_CHECKING:
    import pandas as pd

VERSION = 2
_SAMPLE_ROW_COUNT = 4000
_EMBEDDING_QUANTILE = 0.9


class _Distance(BaseModel):
    """A distance in [0, 1], and the named feature that has it, if any."""

    distance: float = 0
    column: str | None = None


def measure_drift(step: StepContext, target: Target) -> list[Drift]:
    """Measure the drift of a staged target.

    Args:
        step: The context of the current step.
        target: The release's entry for the target.

    Returns:
        A record for each region and input stream, and for each region's estimates if the parent
        release has comparable ones.
    """
    max_drift = step.plan.config.checks.max_drift
    measurements = [
        *_measure_target_inputs(step.workspace, target),
        *_measure_target_estimates(step, target),
    ]
    return [
        Drift(
            target=target.name,
            region=region,
            of=subject,
            distance=result.distance,
            column=result.column,
            drifted=result.distance > max_drift,
        )
        for region, subject, result in measurements
    ]


def read_monitored_estimates(step: StepContext, target: Target) -> pd.Series:
    """Read the estimates that are compared between releases, indexed by region and id.

    Args:
        step: The context of the current step.
        target: The release's entry for the target.
    """
    from urbanlens.workspace import tables

    column = get_model_spec(target.name).output_column
    return tables.read_estimates(step.workspace, target)[column].astype(float)


def measure_input_drift(
    workspace: Workspace, model: ModelRecord, region: RegionSnapshot
) -> dict[str, _Distance]:
    """Return the distance of each input stream from the model's training data in a region.

    Args:
        workspace: The open workspace.
        model: The record of the model.
        region: The region, with the key of its stored tables.
    """
    training_views = get_training_views(workspace, model, region.region)
    current_views = compute_view_keys(workspace, region, model.streams)
    # A training view that is damaged cannot be computed again if its source has changed since.
    return {
        stream: _compare_views(workspace, key, current_views.get(stream))
        for stream, key in sorted(training_views.items())
        if key == current_views.get(stream) or workspace.is_intact("features", key)
    }


def _measure_target_inputs(
    workspace: Workspace, target: Target
) -> Iterator[tuple[str, str, _Distance]]:
    for region in target.snapshot.regions:
        served = target.regions[region.region]
        if not served.stale_since:
            drift = measure_input_drift(workspace, workspace.read_model(served.model), region)
            yield from ((region.region, stream, distance) for stream, distance in drift.items())


def _measure_target_estimates(
    step: StepContext, target: Target
) -> Iterator[tuple[str, str, _Distance]]:
    previous = step.get_served_target(target.name)
    if previous is None:
        return
    if previous.predictions == target.predictions:
        for region in target.snapshot.names:
            yield region, "predictions", _Distance()
        return
    if not step.workspace.is_intact("predictions", previous.predictions):
        return
    from urbanlens.evaluation.drift import compute_ks_distances

    old_estimates = dict(list(read_monitored_estimates(step, previous).groupby("region")))
    new_estimates = dict(list(read_monitored_estimates(step, target).groupby("region")))
    for region in sorted(old_estimates.keys() & new_estimates.keys()):
        (distance,) = compute_ks_distances(
            old_estimates[region].to_numpy()[:, None], new_estimates[region].to_numpy()[:, None]
        )
        yield region, "predictions", _Distance(distance=distance)


def _compare_views(workspace: Workspace, old_key: str, new_key: str | None) -> _Distance:
    """Return the distance between two views, which is cached in the workspace."""
    if new_key is None:
        return _Distance(distance=1)
    if old_key == new_key:
        return _Distance(distance=0)
    key = compute_key(VERSION, old_key, new_key)
    if not workspace.is_intact("distances", key):
        old_sample = _sample_view(workspace, old_key)
        new_sample = _sample_view(workspace, new_key)
        workspace.store_record("distances", key, _compare_samples(old_sample, new_sample))
    return workspace.read_record("distances", key, _Distance)


def _compare_samples(old_sample: pd.DataFrame, new_sample: pd.DataFrame) -> _Distance:
    """Return the maximum distance of named columns, or the 90th percentile for an embedding."""
    import numpy as np

    from urbanlens.evaluation.drift import compute_feature_distances

    if not len(old_sample) or not len(new_sample):
        return _Distance(distance=0 if len(old_sample) == len(new_sample) else 1)
    distances = compute_feature_distances(
        old_sample.to_numpy(), new_sample.reindex(columns=old_sample.columns).to_numpy()
    )
    column = old_sample.columns[distances.argmax()]
    if isinstance(column, str):
        return _Distance(distance=distances.max(), column=column)
    return _Distance(distance=np.quantile(distances, _EMBEDDING_QUANTILE))


def _sample_view(workspace: Workspace, key: str) -> pd.DataFrame:
    import numpy as np
    import pandas as pd
    import pyarrow.parquet as pq

    record = workspace.read_view(key)
    generator = np.random.default_rng(0)
    view_file = pq.ParquetFile(workspace.get_directory("features", key) / VIEW_FILE)
    parts = [np.empty((0, record.width), np.float32)]
    for batch in view_file.iter_batches(2048, columns=[VECTOR_FIELD]):
        values = batch[VECTOR_FIELD].flatten().to_numpy().reshape(len(batch), -1)
        parts.append(values[generator.random(len(batch)) < _SAMPLE_ROW_COUNT / record.rows])
    # Rounding in the last digit must not move a column that has one value nearly everywhere.
    sample = pd.DataFrame(np.concatenate(parts).round(4), columns=record.columns or None)
    # A city's totals are one observation repeated on all its rows, and summarise the other columns.
    return sample.drop(columns=list(FEATURE_GROUPS["city"]), errors="ignore")
