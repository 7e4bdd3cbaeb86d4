"""The components that turn source files into features in Feast."""

from kfp.dsl import Dataset, Input, Output, OutputPath

from urbanlens.components.definition import component


@component
def plan(
    workspace: str,
    run_id: str,
    config: str,
    month: str,
    retrain: str,
    regions: OutputPath(list),  # type: ignore[valid-type]
    scheduled: str = "",
    allow_future: bool = False,
) -> bool:
    """Record the run's config, month and parent release.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        config: The config as JSON, with absolute paths.
        month: The month as YYYY-MM, or empty for the month of `scheduled`.
        retrain: The retraining policy: `auto`, `always` or `never`.
        regions: Receives the names of the regions to process.
        scheduled: The time at which KFP scheduled the run, if it did.
        allow_future: Whether a month after the current one is accepted.

    Returns:
        Whether there is a region to process. The local runner can branch only on a return value.
    """
    import json
    from pathlib import Path

    from urbanlens.months import get_scheduled_month
    from urbanlens.steps.plan import plan_run

    month = month or get_scheduled_month(scheduled)
    region_names = plan_run(workspace, run_id, config, month, retrain, allow_future)
    Path(regions).write_text(json.dumps(region_names))
    return bool(region_names)


@component
def ingest(workspace: str, run_id: str, region: str, buildings: Output[Dataset]) -> list:  # type: ignore[type-arg]
    """Read, validate and store the sources of one region.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        region: The name of the region.
        buildings: Receives the `RegionSnapshot`.

    Returns:
        The groups of cities whose form features are not stored yet.
    """
    from urbanlens.components.artifacts import write_artifact
    from urbanlens.steps.ingest import ingest_region
    from urbanlens.steps.measure import list_groups_to_measure

    snapshot = ingest_region(workspace, run_id, region)
    write_artifact(buildings, snapshot, region=region)
    return list_groups_to_measure(workspace, snapshot)


@component
def measure_group(workspace: str, run_id: str, buildings: Input[Dataset], group: str) -> str:
    """Compute the form features of one group of cities.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        buildings: The `RegionSnapshot` of the ingested region.
        group: One of the groups that `ingest` returned.

    Returns:
        The group, so that a later task can depend on this one.
    """
    from urbanlens.components.artifacts import read_artifact
    from urbanlens.steps.measure import measure_group
    from urbanlens.workspace.records import RegionSnapshot

    measure_group(workspace, run_id, read_artifact(buildings, RegionSnapshot), group)
    return group


@component
def table_features(
    workspace: str,
    run_id: str,
    buildings: Input[Dataset],
    measured: list,  # type: ignore[type-arg]
    features: Output[Dataset],
) -> bool:
    """Store the tabular feature views of one region.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        buildings: The `RegionSnapshot` of the ingested region.
        measured: Unused. It makes this task wait for every `measure_group` task.
        features: Receives the `PreparedRegion`.

    Returns:
        Whether the region has images to embed.
    """
    from urbanlens.components.artifacts import read_artifact, write_artifact
    from urbanlens.steps.features import compute_table_features
    from urbanlens.workspace.records import RegionSnapshot

    region = read_artifact(buildings, RegionSnapshot)
    prepared = compute_table_features(workspace, run_id, region)
    write_artifact(features, prepared, region=region.region)
    return prepared.to_embed


@component
def embed(workspace: str, run_id: str, tables: Input[Dataset], embeddings: Output[Dataset]) -> str:
    """Compute the image embeddings of one region, or reuse the stored ones.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        tables: The `PreparedRegion`.
        embeddings: Receives the keys of the embedding views.

    Returns:
        The same keys, separated by commas.
    """
    from urbanlens.components.artifacts import read_artifact, write_artifact
    from urbanlens.steps.embed import embed_region
    from urbanlens.workspace.records import PreparedRegion

    region = read_artifact(tables, PreparedRegion).region
    view_keys = embed_region(workspace, run_id, region)
    write_artifact(embeddings, view_keys, region=region.region)
    return ",".join(view_keys)


@component
def publish(
    workspace: str,
    run_id: str,
    regions: Input[list[Dataset]],
    embedded: list,  # type: ignore[type-arg]
    snapshot: Output[Dataset],
) -> None:
    """Publish all feature views to Feast, and check the inputs against the release in service.

    The check comes second, so that a run that it stops still repairs the online store.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        regions: The `PreparedRegion` of each region.
        embedded: The value that `embed` returned for each region.
        snapshot: Receives the `Snapshot`.
    """
    from urbanlens.components.artifacts import read_artifact, write_artifact
    from urbanlens.steps.check import check_inputs
    from urbanlens.steps.publish import publish_features
    from urbanlens.workspace.records import PreparedRegion

    prepared = [read_artifact(region, PreparedRegion) for region in regions]
    view_keys = [key for keys in embedded for key in keys.split(",") if key]
    published = publish_features(workspace, run_id, prepared, view_keys)
    check_inputs(workspace, run_id, published)
    write_artifact(snapshot, published)
