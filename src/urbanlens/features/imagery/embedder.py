"""Embed the images that are missing from an embedding cache, and add them to it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from urbanlens.arrays import FloatArray, ImageArray
from urbanlens.features.imagery.embedding_cache import (
    EmbeddingCache,
    compute_photo_key,
    compute_pixel_key,
)
from urbanlens.features.imagery.views import PhotoView
from urbanlens.parallel import split_chunks

if TYPE_CHECKING:
    from urbanlens.features.imagery.encoders import Encoder

_MAX_SHARD_ROWS = 8192
_MAX_SHARD_SECONDS = 60

ImageKeys = dict[str, list[bytes]]
"""The cache keys of each subject's images, in order, by the subject's id."""


@dataclass
class CachingEmbedder:
    """Computes embeddings on cache misses.

    Attributes:
        cache: The embeddings of the encoder.
        load_encoder: Loads the encoder on its device. It is called only after a cache miss.
        report_progress: Receives the completed and the total number of images.
        embedded_count: The number of images that the encoder has embedded so far.
    """

    cache: EmbeddingCache
    load_encoder: Callable[[], "Encoder"]
    report_progress: Callable[[int, int], None] = lambda done_count, total_count: None
    embedded_count: int = 0

    def embed_chips(self, chips: Iterable[tuple[str, ImageArray]], subject_count: int) -> ImageKeys:
        """Embed the chips that are not cached. Identical chips are embedded once.

        Args:
            chips: Pairs of a subject's id and its chip.
            subject_count: The total for progress reports.

        Returns:
            The cache key of each subject's chip.
        """
        image_keys: ImageKeys = {}

        def select_uncached() -> Iterator[tuple[bytes, ImageArray]]:
            queued_keys = set()
            for subject_id, chip in chips:
                key = compute_pixel_key(chip)
                image_keys[subject_id] = [key]
                self.report_progress(len(image_keys), subject_count)
                if key not in self.cache and key not in queued_keys:
                    queued_keys.add(key)
                    yield key, chip

        uncached = select_uncached()
        first_chip = next(uncached, None)
        if first_chip is not None:
            from urbanlens.features.imagery.batches import load_image_batches

            encoder = self.load_encoder()
            images = chain([first_chip], uncached)
            batches = load_image_batches(images, encoder.metadata.size, encoder.device)
            self._store_shards(encoder.embed_batches(batches))
        return image_keys

    def embed_photos(
        self,
        photo_views: Sequence[tuple[str, PhotoView]],
        open_photos: Callable[[], AbstractContextManager[Mapping[str, Path]]],
        version: int,
    ) -> ImageKeys:
        """Embed the views that are not cached. The file of a cached view is not read.

        Args:
            photo_views: Each view with the id of its subject.
            open_photos: Yields each photo's file by digest. It may download the entire source.
            version: The stream's version, which is part of the cache keys.

        Returns:
            The cache keys of each subject's views.
        """
        image_keys: ImageKeys = defaultdict(list)
        views_by_key: dict[bytes, PhotoView] = {}
        for subject_id, photo_view in photo_views:
            key = compute_photo_key(photo_view, version)
            image_keys[subject_id].append(key)
            views_by_key.setdefault(key, photo_view)
        uncached = {view: key for key, view in views_by_key.items() if key not in self.cache}
        if uncached:
            with open_photos() as paths:
                if len(uncached) == len(views_by_key) and self.cache.has_pixel_keyed_photos():
                    self._rekey_photos(uncached, paths)
                    uncached = {
                        view: key for view, key in uncached.items() if key not in self.cache
                    }
                if uncached:
                    self._store_shards(self._embed_photo_views(uncached, paths))
        return image_keys

    def _embed_photo_views(
        self, keys: dict[PhotoView, bytes], paths: Mapping[str, Path]
    ) -> Iterator[tuple[list[bytes], FloatArray]]:
        from urbanlens.features.imagery.photos import load_photo_batches

        encoder = self.load_encoder()
        batches = load_photo_batches(keys, paths, encoder.metadata.size, encoder.device)
        done_count = 0
        for photo_views, embeddings in encoder.embed_batches(batches):
            done_count += len(photo_views)
            self.report_progress(done_count, len(keys))
            yield [keys[photo_view] for photo_view in photo_views], embeddings

    def _rekey_photos(self, keys: dict[PhotoView, bytes], paths: Mapping[str, Path]) -> None:
        """Copy embeddings that are stored under their pixels' hash to their `keys`.

        This decodes each photo, so it is done only for a stream that has no file-keyed embedding.
        """
        from urbanlens.features.imagery.photos import render_photo_views

        pixel_keys = {}
        for done_count, (photo_view, image) in enumerate(render_photo_views(keys, paths), 1):
            self.report_progress(done_count, len(keys))
            pixel_key = compute_pixel_key(image)
            if pixel_key in self.cache:
                pixel_keys[keys[photo_view]] = pixel_key
        for shard in split_chunks(pixel_keys, _MAX_SHARD_ROWS):
            self.cache.add(shard, self.cache.get([pixel_keys[key] for key in shard]))

    def _store_shards(self, results: Iterator[tuple[list[bytes], FloatArray]]) -> None:
        """Add `results` to the cache, closing each shard at its row limit or its time limit."""
        while True:
            keys: list[bytes] = []
            parts = []
            deadline = time.monotonic() + _MAX_SHARD_SECONDS
            for batch_keys, embeddings in results:
                keys += batch_keys
                parts.append(embeddings)
                if len(keys) >= _MAX_SHARD_ROWS or time.monotonic() > deadline:
                    break
            if not keys:
                return
            self.cache.add(keys, np.concatenate(parts))
            self.embedded_count += len(keys)
