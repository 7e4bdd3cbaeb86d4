import numpy as np
import pytest

from tests.imagery import NOISE_IMAGES
from urbanlens.features.imagery.embedding_cache import (
    EmbeddingCache,
    compute_photo_key,
    compute_pixel_key,
)
from urbanlens.features.imagery.views import Bearings, CropView, PhotoView
from urbanlens.workspace.store import Workspace


@pytest.fixture
def workspace(tmp_path):
    """A workspace in which encoder `a` has one-hot embeddings of `NOISE_IMAGES`, in two shards."""
    workspace = Workspace.create(tmp_path)
    image_keys = [compute_pixel_key(image) for image in NOISE_IMAGES]
    for rows in slice(2), slice(2, 3):
        EmbeddingCache(workspace, "a").add(image_keys[rows], np.eye(3, dtype=np.float32)[rows])
    return workspace


def test_get_keys_across_shards_returns_rows_in_request_order(workspace):
    image_keys = [compute_pixel_key(image.copy()) for image in NOISE_IMAGES[::-1]]
    np.testing.assert_array_equal(EmbeddingCache(workspace, "a").get(image_keys), np.eye(3)[::-1])


def test_contains_key_of_other_encoder_is_false(workspace):
    image_key = compute_pixel_key(NOISE_IMAGES[0])
    assert image_key in EmbeddingCache(workspace, "a")
    assert image_key not in EmbeddingCache(workspace, "b")


def compute_crop_key(digest="a", left=-20.0, version=1):
    return compute_photo_key(PhotoView(digest, CropView(Bearings(left, 5), 65)), version)


@pytest.mark.parametrize("change", [{"digest": "b"}, {"left": -19.8}, {"version": 2}], ids=str)
def test_compute_photo_key_other_file_view_or_version_changes_key(change):
    assert compute_crop_key(**change) != compute_crop_key()


def test_compute_photo_key_rounding_error_keeps_key():
    assert compute_crop_key(left=-20.0001) == compute_crop_key()


def test_compute_photo_key_known_view_matches_stored_caches():
    assert compute_crop_key().hex() == "db20bc713c23c7020341e88bf00639f2"
