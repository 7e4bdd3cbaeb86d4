"""Embed one region's images. Embeddings are cached, so only new images reach the encoder."""

from urbanlens.context import record_step
from urbanlens.features.imagery import encoder_store
from urbanlens.features.imagery.view import embed_streams
from urbanlens.features.views import compute_view_keys
from urbanlens.lifecycle.retraining import list_served_streams
from urbanlens.workspace.records import RegionSnapshot


def embed_region(workspace: str, run_id: str, region: RegionSnapshot) -> list[str]:
    """Embed a region's images with each model's configured encoders and those in service.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        region: The region, with the key of its stored tables.

    Returns:
        The keys of the embedding views.
    """
    with record_step(workspace, run_id, "embed", region.region) as step:
        new_image_count = 0
        views: dict[str, str] = {}
        for name, settings in step.plan.config.models.get_configured().items():
            configured_streams = encoder_store.get_configured_streams(step.workspace, settings)
            available_views = compute_view_keys(step.workspace, region, configured_streams)
            if not settings.base:
                for stream in available_views.keys() & settings.backbones:
                    encoder_store.fetch_encoder(step.workspace, settings.backbones[stream])
            for streams in configured_streams, *list_served_streams(step, name):
                stream_views, image_count = embed_streams(step, region, streams, settings.device)
                views |= stream_views
                new_image_count += image_count
        records = [step.workspace.read_view(key) for key in views]
        counts = dict.fromkeys(f"{record.rows:,} {record.stream}" for record in records)
        summary = f"{', '.join(counts)} pictures, {new_image_count:,} new"
        encoders = [record.encoder for record in records if record.encoder]
        outputs = {key: key for key in [*views, *encoders]}
        step.finish(summary if views else "no imagery", **outputs)
        return list(views)
