import json
from contextlib import nullcontext

import numpy as np
import pytest

from tests.imagery import PANORAMA_VIEWS, PERSPECTIVE_VIEWS, create_random_encoder, write_photo
from urbanlens.features.imagery.embedder import CachingEmbedder
from urbanlens.features.imagery.embedding_cache import EmbeddingCache
from urbanlens.features.imagery.views import FullView, PhotoView
from urbanlens.workspace.store import Workspace


@pytest.fixture(scope="module")
def encoder():
    return create_random_encoder("test_resnet", image_size=32)


def fail_if_called(*_):
    raise AssertionError("The result should have come from the cache.")


def create_embedder(directory, load_encoder):
    return CachingEmbedder(EmbeddingCache(Workspace.create(directory), "e"), load_encoder)


def test_embed_photos_later_month_reads_only_new_files(tmp_path, encoder):
    files = [tmp_path / f"{seed}.jpg" for seed in range(3)]
    paths = {write_photo(path, (90, 70), seed): path for seed, path in enumerate(files)}
    photo_views = [(path.stem, PhotoView(digest, FullView())) for digest, path in paths.items()]
    first = create_embedder(tmp_path, lambda: encoder)
    first_keys = first.embed_photos(photo_views[:2], lambda: nullcontext(paths), 1)
    files[0].unlink()
    files[1].unlink()

    second = create_embedder(tmp_path, lambda: encoder)
    second_keys = second.embed_photos(photo_views, lambda: nullcontext(paths), 1)
    assert (first.embedded_count, second.embedded_count) == (2, 1)
    assert first_keys.items() < second_keys.items()
    assert (
        create_embedder(tmp_path, fail_if_called).embed_photos(photo_views, fail_if_called, 1)
        == second_keys
    )


def test_embed_photos_pixel_keyed_shard_is_reused_without_the_encoder(tmp_path):
    path = tmp_path / "p.png"
    digest = write_photo(path, (1600, 800), compress_level=1)
    # The keys under which a workspace with pixel-keyed photos holds these three views.
    views = [*PERSPECTIVE_VIEWS, PANORAMA_VIEWS[1]]
    pixel_keys = [
        "64d2b12d61900cc26f9a797e706edacf",
        "d00d9d62ffdc1b67726df21662cfa90d",
        "fe0f006e81940bce9f1ef08290521fce",
    ]
    shard = Workspace.create(tmp_path).get_directory("embeddings", "e-0")
    shard.mkdir(parents=True)
    (shard / "record.json").write_text(json.dumps({"encoder": "e", "rows": 3}))
    (shard / "digests.bin").write_bytes(bytes.fromhex("".join(pixel_keys)))
    np.save(shard / "embeddings.npy", np.eye(3, dtype=np.float32))

    for view, expected in zip(views, np.eye(3), strict=True):
        embedder = create_embedder(tmp_path, fail_if_called)
        photo_views = [("a", PhotoView(digest, view))]
        keys = embedder.embed_photos(photo_views, lambda: nullcontext({digest: path}), 1)
        np.testing.assert_array_equal(embedder.cache.get(keys["a"]), [expected])


def test_embed_chips_identical_or_cached_chips_are_embedded_once(tmp_path, encoder):
    images = np.random.default_rng(0).integers(0, 255, (2, 3, 20, 20), np.uint8)
    chips = [("a", images[0]), ("b", images[1]), ("c", images[0].copy())]
    embedder = create_embedder(tmp_path, lambda: encoder)
    keys = embedder.embed_chips(chips, 3)
    assert embedder.embedded_count == 2
    stored = embedder.cache.get([keys[subject_id][0] for subject_id in "abc"])
    np.testing.assert_array_equal(stored, encoder.embed(list(images))[[0, 1, 0]])
    assert create_embedder(tmp_path, fail_if_called).embed_chips(chips, 3) == keys
