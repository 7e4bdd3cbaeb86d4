"""Store the feature views of imagery streams. Only uncached images are embedded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from urbanlens import months
from urbanlens.config import Device
from urbanlens.context import StepContext
from urbanlens.features.imagery import encoder_store
from urbanlens.features.spec import FEATURE_SETS
from urbanlens.features.views import Streams, compute_view_keys, store_view
from urbanlens.workspace.records import FeaturesRecord, RegionSnapshot

if TYPE_CHECKING:
    from urbanlens.arrays import FloatArray
    from urbanlens.features.imagery.embedder import CachingEmbedder, ImageKeys
    from urbanlens.features.imagery.encoders import Encoder

_SUBJECTS_PER_BATCH = 8192


def embed_streams(
    step: StepContext, region: RegionSnapshot, streams: Streams, device: Device
) -> tuple[dict[str, str], int]:
    """Store the imagery views of a region that are not stored yet.

    Args:
        step: The running step.
        region: The region to embed.
        streams: The streams, with their encoder keys. Tabular streams are skipped.
        device: The setting that selects the encoders' device.

    Returns:
        The stream of each imagery view by view key, and the number of images that were embedded.
    """
    streams_by_view_key = {}
    embedded_count = 0
    for stream, view_key in compute_view_keys(step.workspace, region, streams).items():
        encoder_key = streams[stream]
        if not encoder_key:
            continue
        streams_by_view_key[view_key] = stream
        if not step.workspace.is_intact("features", view_key):
            embedder = _create_embedder(step, stream, encoder_key, device)
            image_keys = _embed_images(step, region, stream, embedder)
            _store_embeddings(step, stream, encoder_key, view_key, embedder, image_keys)
            embedded_count += embedder.embedded_count
    return streams_by_view_key, embedded_count


def _create_embedder(
    step: StepContext, stream: str, encoder_key: str, device: Device
) -> CachingEmbedder:
    from urbanlens.features.imagery.embedder import CachingEmbedder
    from urbanlens.features.imagery.embedding_cache import EmbeddingCache

    def load_encoder() -> Encoder:
        from urbanlens.modeling.hardware import select_device

        return encoder_store.load_encoder(step.workspace, encoder_key).to(select_device(device))

    def report_progress(done_count: int, total_count: int) -> None:
        step.report_progress(f"{stream}: {done_count:,} of {total_count:,}")

    cache = EmbeddingCache(step.workspace, encoder_key)
    return CachingEmbedder(cache, load_encoder, report_progress)


def _embed_images(
    step: StepContext, region: RegionSnapshot, stream: str, embedder: CachingEmbedder
) -> ImageKeys:
    from urbanlens.features.imagery.subjects import (
        list_photo_views,
        open_photos,
        read_chips,
        read_imaged_subjects,
    )

    spec = FEATURE_SETS[stream]
    subjects = read_imaged_subjects(step, region, stream)
    if spec.source == "photos":
        photo_views = list_photo_views(step, region, stream, subjects)
        return embedder.embed_photos(photo_views, lambda: open_photos(step, region), spec.version)
    return embedder.embed_chips(read_chips(step, region, stream, subjects), len(subjects))


def _store_embeddings(
    step: StepContext,
    stream: str,
    encoder_key: str,
    view_key: str,
    embedder: CachingEmbedder,
    image_keys: ImageKeys,
) -> None:
    """Store a view in which a subject's vector is the concatenation of its images' embeddings."""
    from urbanlens.features.imagery.views import concatenate_views
    from urbanlens.parallel import split_chunks
    from urbanlens.sources.places import VIEWS_PER_PLACE

    slot_count = VIEWS_PER_PLACE if stream == "street" else 1

    def read_vectors(subject_ids: list[str]) -> FloatArray:
        keys_by_subject = [image_keys[subject_id] for subject_id in subject_ids]
        embeddings = iter(embedder.cache.get([key for keys in keys_by_subject for key in keys]))
        embeddings_by_subject = [[next(embeddings) for _ in keys] for keys in keys_by_subject]
        return concatenate_views(embeddings_by_subject, slot_count)

    record = FeaturesRecord(
        stream=stream,
        entity=FEATURE_SETS[stream].entity,
        encoder=encoder_key,
        known_since=months.get_month_start(step.plan.month),
    )
    id_batches = split_chunks(sorted(image_keys), _SUBJECTS_PER_BATCH)
    store_view(step.workspace, view_key, record, ((ids, read_vectors(ids)) for ids in id_batches))
