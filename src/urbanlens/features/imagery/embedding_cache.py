"""A persistent cache of the embeddings of one encoder.

The key of a chip is the hash of its pixels. The key of a photo is the hash of its file's digest and
the view, which can be computed without reading the file.
"""

import hashlib
from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

from urbanlens.arrays import FloatArray, ImageArray
from urbanlens.workspace.checksums import find_damaged_file
from urbanlens.workspace.store import Workspace, compute_key

if TYPE_CHECKING:
    from urbanlens.features.imagery.views import PhotoView

_KEY_BYTES = 16
_KEYS_FILE = "digests.bin"
_EMBEDDINGS_FILE = "embeddings.npy"


class _ShardRecord(BaseModel):
    encoder: str
    rows: int
    photos_keyed_by_file: bool = False
    """False in a shard whose photos are keyed by their pixels, like chips."""


def compute_pixel_key(image: ImageArray) -> bytes:
    """Compute the cache key of `image` from its shape and its pixels."""
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.digest()[:_KEY_BYTES]


def compute_photo_key(photo_view: "PhotoView", version: int) -> bytes:
    """Compute the cache key of a view of a photo.

    Args:
        photo_view: The photo's digest and the view.
        version: The stream's version, which is incremented whenever the rendering changes.

    Returns:
        A 16-byte key.
    """
    description = f"{version} {photo_view.digest} {photo_view.view.name}"
    return hashlib.sha256(description.encode()).digest()[:_KEY_BYTES]


class EmbeddingCache:
    """An append-only mapping from image keys to embeddings.

    It is stored in shards, so an interrupted run loses only the shard in progress.

    Args:
        workspace: Contains the shards.
        encoder_key: The encoder whose embeddings are cached.
    """

    def __init__(self, workspace: Workspace, encoder_key: str) -> None:
        self._workspace = workspace
        self._encoder_key = encoder_key
        self._locations: dict[bytes, tuple[str, int]] = {}  # the shard's key and the row index
        self._is_shard_intact = cache(partial(workspace.is_intact, "embeddings"))
        for shard_key in workspace.list_keys("embeddings", f"{encoder_key}-"):
            directory = workspace.get_directory("embeddings", shard_key)
            if not find_damaged_file(directory, read_content=False):
                self._index_shard(shard_key)

    def __contains__(self, image_key: bytes) -> bool:
        """Return whether an intact shard has the key. A shard is verified on its first hit."""
        if image_key not in self._locations:
            return False
        shard_key, _ = self._locations[image_key]
        return self._is_shard_intact(shard_key)

    def has_pixel_keyed_photos(self) -> bool:
        """Return whether any shard may contain photos under `compute_pixel_key`."""
        for shard_key in {shard_key for shard_key, _ in self._locations.values()}:
            record = self._workspace.read_record("embeddings", shard_key, _ShardRecord)
            if not record.photos_keyed_by_file:
                return True
        return False

    def add(self, image_keys: Sequence[bytes], embeddings: FloatArray) -> None:
        """Store a new shard.

        Args:
            image_keys: The key of each image.
            embeddings: Their embeddings, shape (len(image_keys), width).
        """
        packed_keys = b"".join(image_keys)
        shard_key = f"{self._encoder_key}-{compute_key(packed_keys.hex())}"
        record = _ShardRecord(
            encoder=self._encoder_key, rows=len(image_keys), photos_keyed_by_file=True
        )
        with self._workspace.create_artifact("embeddings", shard_key, record) as output_directory:
            (output_directory / _KEYS_FILE).write_bytes(packed_keys)
            np.save(output_directory / _EMBEDDINGS_FILE, embeddings)
        self._is_shard_intact.cache_clear()
        self._index_shard(shard_key)

    def get(self, image_keys: Sequence[bytes]) -> FloatArray:
        """Read embeddings, opening each shard once.

        Args:
            image_keys: At least one key.

        Returns:
            The embeddings in the order of `image_keys`, shape (len(image_keys), width).

        Raises:
            KeyError: A key is not in the cache.
        """
        locations = [self._locations[image_key] for image_key in image_keys]
        shard_keys = np.array([shard_key for shard_key, _ in locations])
        row_indices = np.array([row_index for _, row_index in locations])
        parts = []
        for shard_key in np.unique(shard_keys):
            path = self._workspace.get_directory("embeddings", shard_key) / _EMBEDDINGS_FILE
            parts.append(np.load(path, mmap_mode="r")[row_indices[shard_keys == shard_key]])
        read_order = np.argsort(shard_keys, kind="stable")
        return np.asarray(np.concatenate(parts)[np.argsort(read_order)])

    def _index_shard(self, shard_key: str) -> None:
        directory = self._workspace.get_directory("embeddings", shard_key)
        packed_keys = (directory / _KEYS_FILE).read_bytes()
        for row_index, start in enumerate(range(0, len(packed_keys), _KEY_BYTES)):
            image_key = packed_keys[start : start + _KEY_BYTES]
            if image_key not in self:
                self._locations[image_key] = shard_key, row_index
