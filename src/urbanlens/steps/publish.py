"""Publish features to Feast."""

from urbanlens.context import record_step
from urbanlens.feature_repo.publishing import publish_views
from urbanlens.features.views import list_live_views
from urbanlens.workspace import releases
from urbanlens.workspace.records import PreparedRegion, Snapshot


def publish_features(
    workspace: str, run_id: str, regions: list[PreparedRegion], embedding_views: list[str]
) -> Snapshot:
    """Publish the run's views, and any view of the release in service that Feast has lost.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        regions: The regions, with the keys of their tabular views.
        embedding_views: The keys of the embedding views of all regions.

    Returns:
        The snapshot of all regions, sorted by name.
    """
    with record_step(workspace, run_id, "publish") as step:
        keys = {key for region in regions for key in region.views} | set(embedding_views)
        if served := releases.load_current(step.workspace):
            served_keys = set(list_live_views(step.workspace, served)) - keys
            keys |= {key for key in served_keys if step.workspace.is_intact("features", key)}
        published_count = publish_views(step.workspace, keys)
        step.finish(f"{published_count} of {len(keys)} Feast views registered and materialised")
        snapshots = [prepared.region for prepared in regions]
        return Snapshot(regions=sorted(snapshots, key=lambda snapshot: snapshot.region))
