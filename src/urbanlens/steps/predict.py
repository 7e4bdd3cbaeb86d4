"""Predict each region, with a challenger that passed there or with its model in service."""

from __future__ import annotations

from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING

from urbanlens.config import get_model_name
from urbanlens.context import StepContext, record_step
from urbanlens.features.views import compute_view_keys
from urbanlens.lifecycle.dependencies import list_region_dependencies
from urbanlens.lifecycle.retraining import can_predict, get_label_hashes
from urbanlens.modeling.protocols import create_model
from urbanlens.workspace.records import (
    EvaluationRecord,
    PredictionsRecord,
    RegionSnapshot,
    ServedRegion,
    Snapshot,
    Target,
)
from urbanlens.workspace.store import compute_key

if TYPE_CHECKING:
    from collections.abc import Iterator

    import geopandas as gpd

VERSION = 3


def predict_targets(
    workspace: str,
    run_id: str,
    name: str,
    snapshot: Snapshot,
    evaluations: dict[str, EvaluationRecord],
) -> str:
    """Select the model of each region, and store the predictions of each target.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The model name, such as `height`.
        snapshot: The regions, with the keys of their stored tables.
        evaluations: The challenger's evaluation of each target; empty if there is none to release.

    Returns:
        The comma-separated keys of the stored targets. A target without any model is omitted.
    """
    with record_step(workspace, run_id, "predict", name) as step:
        _rebuild_served_predictions(step, name)
        snapshot = step.select_regions(name, snapshot)
        targets = []
        for target_name in step.get_settings(name).gates:
            target = _plan_target(step, target_name, snapshot, evaluations.get(target_name))
            served = target.regions if target else {}
            if unserved := [region for region in snapshot.names if region not in served]:
                step.record.unserved[target_name] = unserved
            if target:
                targets.append(target)
        missing_targets = [
            target
            for target in targets
            if not step.workspace.is_intact("predictions", target.predictions)
        ]
        if missing_targets:
            _store_predictions(step, missing_targets, snapshot)
        for target in targets:
            record = step.workspace.read_record(
                "predictions", target.predictions, PredictionsRecord
            )
            target.rows = record.rows
            step.workspace.store_record("targets", compute_key(target), target)
        summary = _format_summary(targets)
        step.finish(f"{summary}, unchanged" if targets and not missing_targets else summary)
        return ",".join(map(compute_key, targets))


def _plan_target(
    step: StepContext, name: str, snapshot: Snapshot, evaluation: EvaluationRecord | None
) -> Target | None:
    """Choose each region's model. A region that no model has passed in is left out."""
    previous = step.get_served_target(name)
    # There is no `evaluation` either if the challenger was refused in every region.
    has_challenger = bool(step.run.get_outputs("evaluate", name))
    regions: dict[str, ServedRegion] = {}
    snapshots = []
    for region in snapshot.regions:
        served = previous.regions.get(region.region) if previous else None
        if evaluation and evaluation.verdict.regions[region.region].passed:
            served = ServedRegion(model=evaluation.model, evaluation=evaluation.key)
        elif served and can_predict(step, served.model):
            was_refused = has_challenger or served.labels_refused
            labels_refused = was_refused and _have_labels_changed(step, name, served.model, region)
            served = served.model_copy(
                update={"stale_since": None, "labels_refused": labels_refused}
            )
        elif served and previous and step.parent and _has_intact_predictions(step, previous):
            since = step.parent.get_month(served)
            served = served.model_copy(update={"stale_since": since})
            region = previous.snapshot.get_region(region.region)
        else:
            continue
        if not served.stale_since:
            streams = step.workspace.read_model(served.model).streams
            served.views = compute_view_keys(step.workspace, region, streams)
        regions[region.region] = served
        snapshots.append(region)
    if not regions:
        return None

    by_evaluation = {served.evaluation: served for served in regions.values()}
    newest_first = [evaluation and evaluation.key, previous and previous.evaluation, *by_evaluation]
    newest = next(by_evaluation[key] for key in newest_first if key in by_evaluation)
    target = Target(
        name=name,
        model=newest.model,
        evaluation=newest.evaluation,
        predictions="",
        snapshot=Snapshot(regions=snapshots),
        regions=regions,
        rows=0,
    )
    is_all_stale = all(served.stale_since for served in regions.values())
    if previous and is_all_stale and previous.snapshot == target.snapshot:
        target.predictions = previous.predictions
    else:
        target.predictions = _compute_predictions_key(step, target)
    return target


def _compute_predictions_key(step: StepContext, target: Target) -> str:
    region_inputs = {}
    for region, verdict in step.workspace.get_region_verdicts(target).items():
        served = target.regions[region]
        is_stale = bool(served.stale_since)
        region_inputs[region] = (served.model, verdict.validation, is_stale, served.labels_refused)
    return compute_key(VERSION, target.name, region_inputs, target.snapshot)


def _has_intact_predictions(step: StepContext, target: Target) -> bool:
    return step.workspace.is_intact("predictions", target.predictions)


def _rebuild_served_predictions(step: StepContext, name: str) -> None:
    """Recompute the damaged predictions of the release in service from that release's inputs."""
    if step.parent is None:
        return
    workspace = step.workspace
    damaged_keys = {key for kind, key in step.plan.damaged if kind == "predictions"}
    for target in step.parent.get_targets(name):
        if target.predictions not in damaged_keys or _has_intact_predictions(step, target):
            continue
        inputs = (
            artifact
            for region in target.regions
            for artifact in list_region_dependencies(workspace, target, region)
        )
        if (
            target.name in step.get_settings(name).gates
            and not target.stale_since
            and all(can_predict(step, version) for version in target.group_by_model())
            and all(workspace.is_intact(*artifact) for artifact in inputs)
        ):
            _store_predictions(step, [target], target.snapshot)


def _have_labels_changed(
    step: StepContext, name: str, version: str, region: RegionSnapshot
) -> bool:
    training_snapshot = step.workspace.read_model(version).snapshot.select([region.region])
    training_hashes = get_label_hashes(step.workspace, name, training_snapshot)
    if not training_hashes:
        return False
    return training_hashes != get_label_hashes(step.workspace, name, Snapshot(regions=[region]))


def _format_summary(targets: list[Target]) -> str:
    regions = [served for target in targets for served in target.regions.values()]
    parts = []
    if stale := next((served for served in regions if served.stale_since), None):
        parts.append(
            f"STALE: model {stale.model} cannot read the new features; kept from "
            f"{stale.stale_since}"
        )
    if versions := sorted({served.model for served in regions if not served.stale_since}):
        row_count = sum(target.rows for target in targets)
        parts.append(f"{row_count:,} rows, with model {' and '.join(versions)}")
    return "; ".join(parts) or "nothing: no model is in service"


def _store_predictions(step: StepContext, targets: list[Target], snapshot: Snapshot) -> None:
    """Write the targets' predictions. Each model predicts a region once, for all its targets."""
    from urbanlens.datasets.predictor import Predictor, conform_columns
    from urbanlens.workspace.predictions import create_predictions

    workspace = step.workspace
    models = {
        target.name: create_model(target.name, step.get_settings(get_model_name(target.name)))
        for target in targets
    }
    verdicts = {target.name: workspace.get_region_verdicts(target) for target in targets}
    templates: dict[str, gpd.GeoDataFrame] = {}

    @cache
    def load_predictor(version: str) -> Predictor:
        return Predictor(workspace, models[targets[0].name].settings, version, step.plan.month)

    def write_part(target: Target, region: str, table: gpd.GeoDataFrame) -> None:
        table = table.assign(validation=verdicts[target.name][region].validation)
        table = conform_columns(table, templates.setdefault(target.name, table[:0]))
        writers[target.name](table, target.snapshot.names.index(region))

    with ExitStack() as stack:
        writers = {
            target.name: stack.enter_context(
                create_predictions(workspace, target.predictions, target.model, target.snapshot)
            )
            for target in targets
        }
        for region in snapshot.regions:
            targets_by_version: dict[tuple[str, bool], list[Target]] = {}
            for target in targets:
                served = target.regions.get(region.region)
                if served and not served.stale_since:
                    targets_by_version.setdefault((served.model, served.labels_refused), []).append(
                        target
                    )
            for (version, labels_refused), version_targets in targets_by_version.items():
                for table in load_predictor(version).predict_region(region, labels_refused):
                    for target in version_targets:
                        rows = models[target.name].select_target_rows(table)
                        write_part(target, region.region, rows)
                    step.report_progress(f"{region.region}: {len(table):,} rows")
        for target in targets:
            for region_name, table in _read_stale_regions(step, target):
                write_part(target, region_name, table)


def _read_stale_regions(
    step: StepContext, target: Target
) -> Iterator[tuple[str, gpd.GeoDataFrame]]:
    """Yield the parent release's predictions for each stale region of `target`."""
    from urbanlens.workspace.predictions import open_predictions
    from urbanlens.workspace.tables import to_geodataframe

    stale = [region for region, served in target.regions.items() if served.stale_since]
    previous = step.get_served_target(target.name)
    if stale and previous:
        table = to_geodataframe(open_predictions(step.workspace, previous).read())
        yield from table[table["region"].isin(stale)].groupby("region")
