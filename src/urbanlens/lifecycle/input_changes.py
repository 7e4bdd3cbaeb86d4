"""Compare a month's models, regions, sources, rows and labels with those of an earlier month."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from urbanlens.config import get_model_name
from urbanlens.context import StepContext
from urbanlens.errors import DamagedFileError
from urbanlens.evaluation.verdict import MIN_CHECKED_LABELS, MIN_ROWS
from urbanlens.modeling.protocols import AnyModel, create_model
from urbanlens.workspace.records import RegionSnapshot, Snapshot, SourceRecord
from urbanlens.workspace.runs import Change
from urbanlens.workspace.store import Artifact, Workspace

if TYPE_CHECKING:
    import pandas as pd

Inputs = dict[str, Snapshot]
"""The regions that each target is predicted for, by target name."""


def find_input_changes(
    step: StepContext, previous_inputs: Inputs, current_inputs: Inputs
) -> list[Change]:
    """Return the differences that exceed the limits under `[checks]`, without duplicates.

    Args:
        step: The context of the current step.
        previous_inputs: The inputs of the release in service, or of an accepted run.
        current_inputs: The inputs of this run.
    """
    changes: list[Change] = []
    for target, snapshot in previous_inputs.items():
        if target not in current_inputs:
            message = f"The config has no {target} model, which would leave service."
            changes.append(Change(message=message, target=target))
            continue
        for old_region in snapshot.regions:
            if old_region.region in current_inputs[target].names:
                new_region = current_inputs[target].get_region(old_region.region)
                changes += _compare_region(step, target, old_region, new_region)
            elif step.workspace.read_buildings(old_region.buildings).has_rows_for(target):
                message = f"The region {old_region.region} would no longer be served by {target}."
                changes.append(Change(message=message, region=old_region.region, target=target))
    return list({change.message: change for change in changes}.values())


def _compare_region(
    step: StepContext, target: str, old_region: RegionSnapshot, new_region: RegionSnapshot
) -> Iterator[Change]:
    if old_region == new_region:
        return
    for message in _compare_sources(step, old_region, new_region):
        yield Change(message=message, region=new_region.region)
    try:
        messages = list(_compare_rows(step, target, old_region, new_region))
    except DamagedFileError as error:
        messages = [f"The {target} rows of {new_region.region} cannot be compared. {error}"]
    for message in messages:
        yield Change(message=message, region=new_region.region, target=target)


def _compare_sources(
    step: StepContext, old_region: RegionSnapshot, new_region: RegionSnapshot
) -> Iterator[str]:
    """Describe the sources that lost too many rows.

    A removed source does not stop the run: it causes retraining, and the gate decides.
    """
    workspace = step.workspace
    max_lost = step.plan.config.checks.max_lost
    old_keys = workspace.read_buildings(old_region.buildings).sources
    for role, key in workspace.read_buildings(new_region.buildings).sources.items():
        if role in old_keys:
            source = workspace.read_source(key)
            old_count = _count_rows(workspace.read_source(old_keys[role]))
            new_count = _count_rows(source)
            if _compute_lost_share(old_count, new_count) >= max_lost:
                yield (
                    f"{source.summary.file}: the {role} of {new_region.region} fell from "
                    f"{old_count:,} to {new_count:,}."
                )


def _count_rows(source: SourceRecord) -> int:
    """Count a source's rows. Tiles count by the buildings that they cover, as tiling may change."""
    return source.summary.notes.get("buildings covered", source.summary.kept)


def _compute_lost_share(old_count: int, new_count: int) -> float:
    return (old_count - new_count) / old_count if old_count else 0


def _compare_rows(
    step: StepContext, target: str, old_region: RegionSnapshot, new_region: RegionSnapshot
) -> Iterator[str]:
    """Describe any excessive loss of ids, loss of labels, or change of labels."""
    workspace = step.workspace
    limits = step.plan.config.checks
    region = new_region.region
    if not workspace.read_buildings(old_region.buildings).has_rows_for(target):
        return
    workspace.verify([Artifact("buildings", old_region.buildings)])
    model = create_model(target, step.get_settings(get_model_name(target)))
    old_rows = _read_rows(workspace, model, old_region)
    new_rows = _read_rows(workspace, model, new_region)
    common_ids = old_rows.index.intersection(new_rows.index)
    lost_share = _compute_lost_share(len(old_rows), len(common_ids))
    if lost_share >= limits.max_lost:
        yield f"{lost_share:.0%} of the ids of the {model.unit} in {region} are gone."
        return

    old_count = model.get_labels(old_rows).count()
    new_count = model.get_labels(new_rows).count()
    has_lost_labels = _compute_lost_share(old_count, new_count) >= limits.max_lost
    if has_lost_labels and old_count >= MIN_CHECKED_LABELS:
        yield f"The {target} labels of {region} fell from {old_count:,} to {new_count:,}."

    # Both sets of labels are derived with today's other columns, such as the storey height.
    common_rows = new_rows.loc[common_ids]
    old_labels = model.get_labels(
        common_rows.assign(**old_rows.loc[common_ids, list(model.label_columns)])
    )
    new_labels = model.get_labels(common_rows)
    yield from _compare_label_values(step, model, old_labels, new_labels, target, region)


def _read_rows(workspace: Workspace, model: AnyModel, region: RegionSnapshot) -> pd.DataFrame:
    """Read a region's rows, indexed by id, with every label column of `model`."""
    from urbanlens.workspace import tables

    rows = tables.read_subjects(workspace, Snapshot(regions=[region]), model.unit)
    rows = rows.set_index(model.id_column)
    # A region has no column for an outcome that it has no source of.
    return rows.reindex(columns=rows.columns.union(model.label_columns))


def _compare_label_values(
    step: StepContext,
    model: AnyModel,
    old_labels: pd.Series,
    new_labels: pd.Series,
    target: str,
    region: str,
) -> Iterator[str]:
    """Describe any excessive change of the labels that exist in both aligned series."""
    from urbanlens.evaluation.label_changes import compare_labels

    limits = step.plan.config.checks
    has_both = old_labels.notna() & new_labels.notna()
    count = int(has_both.sum())
    if count < MIN_CHECKED_LABELS:
        return
    change = compare_labels(
        old_labels[has_both].astype(float),
        new_labels[has_both].astype(float),
        *model.label_tolerance,
    )
    is_shifted = abs(change.shift) > limits.max_label_shift
    is_reordered = change.agreement < limits.min_label_agreement
    is_relabelled = change.changed_share > limits.max_relabelled
    if is_relabelled or (count >= MIN_ROWS and (is_shifted or is_reordered)):
        yield (
            f"Of the {count:,} {target} labels that {region} had before, "
            f"{change.changed_share:.0%} have changed. They have shifted by {change.shift:+.2f} "
            f"standard deviations, and their rank correlation with the old ones is "
            f"{change.agreement:.2f}."
        )
