"""Compute one region's tables of features, such as its urban form and its census shares."""

import pkgutil

from urbanlens.context import record_step
from urbanlens.features.imagery.encoder_store import get_configured_streams
from urbanlens.features.spec import FEATURE_SETS
from urbanlens.features.views import compute_view_keys
from urbanlens.lifecycle.retraining import list_served_streams
from urbanlens.workspace.records import PreparedRegion, RegionSnapshot


def compute_table_features(workspace: str, run_id: str, region: RegionSnapshot) -> PreparedRegion:
    """Store the missing tabular views that the configured and the served models read.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        region: The region, with the key of its stored tables.

    Returns:
        The region, the keys of its tabular views, and whether it has images to embed.
    """
    with record_step(workspace, run_id, "features", region.region) as step:
        stream_sets = []
        for name, settings in step.plan.config.models.get_configured().items():
            stream_sets.append(get_configured_streams(step.workspace, settings))
            stream_sets += list_served_streams(step, name)
        table_views = {}
        has_missing_images = False
        for streams in stream_sets:
            for stream, key in compute_view_keys(step.workspace, region, streams).items():
                if FEATURE_SETS[stream].is_imagery:
                    has_missing_images |= not step.workspace.is_intact("features", key)
                else:
                    table_views[stream] = key

        is_reused = True
        for stream, key in table_views.items():
            if not step.workspace.is_intact("features", key):
                build_view = pkgutil.resolve_name(str(FEATURE_SETS[stream].builder))
                build_view(step, region, key)
                is_reused = False
        feature_count = sum(step.workspace.read_view(key).width for key in table_views.values())
        building_count = step.workspace.read_buildings(region.buildings).count
        summary = f"{feature_count} features of {building_count:,} buildings"
        step.finish(f"{summary}, unchanged" if is_reused else summary, **table_views)
        views = list(table_views.values())
        return PreparedRegion(region=region, views=views, to_embed=has_missing_images)
