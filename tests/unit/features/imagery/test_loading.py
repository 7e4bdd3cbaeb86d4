"""Compare the image loaders with Pillow and with the service. They use a GPU if there is one."""

import numpy as np
import pytest
import torch
from PIL import Image

from tests.imagery import PANORAMA_VIEWS, PERSPECTIVE_VIEWS, write_photo
from urbanlens.errors import InputError
from urbanlens.features.imagery import photos
from urbanlens.features.imagery.batches import ImageBatch, load_image_batches, rebatch
from urbanlens.features.imagery.resizing import resize_padded
from urbanlens.features.imagery.views import FullView, PhotoView

SIZE = 64
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def resize_with_pillow(image):
    resized = Image.fromarray(np.moveaxis(image, 0, 2)).resize((SIZE, SIZE), Image.BICUBIC)
    return np.moveaxis(np.asarray(resized), 2, 0).astype(int)


def assert_matches_service(batches, photo_views, paths):
    loaded = [pair for keys, pixels in batches for pair in zip(keys, pixels.cpu(), strict=True)]
    expected = dict(photos.render_photo_views(photo_views, paths))
    assert len(loaded) == len(dict(loaded)) == len(set(photo_views))
    for key, image in loaded:
        assert np.abs(image.numpy() - resize_with_pillow(expected[key])).mean() < 1.5, key


@pytest.fixture(scope="module")
def mixed_photos(tmp_path_factory):
    """Views of photos in several encodings and orientations, and their paths by digest."""
    directory = tmp_path_factory.mktemp("photos")
    files = {
        "a.jpg": ((1803, 1201), {}),
        "b.jpg": ((1803, 1201), {}),
        "progressive.jpg": ((1803, 1201), {"progressive": True}),
        "grey.jpg": ((1803, 1201), {"mode": "L"}),
        "small.png": ((90, 70), {}),
        "panorama.jpg": ((2048, 1024), {}),
    }
    files |= {
        f"orientation{orientation}.jpg": ((1803, 1201), {"orientation": orientation})
        for orientation in (2, 6, 7)
    }
    photo_views = []
    paths = {}
    for seed, (name, (size, options)) in enumerate(files.items()):
        digest = write_photo(directory / name, size, seed, **options)
        paths[digest] = directory / name
        views = PANORAMA_VIEWS if name == "panorama.jpg" else PERSPECTIVE_VIEWS[: 1 + seed // 2]
        photo_views += [PhotoView(digest, view) for view in views]
    return photo_views, paths


def test_load_photo_batches_repeated_views_match_the_service_once_each(mixed_photos):
    photo_views, paths = mixed_photos
    batches = photos.load_photo_batches(photo_views * 2, paths, SIZE, DEVICE)
    assert_matches_service(batches, photo_views, paths)


def test_load_on_device_mixed_photos_match_the_service(mixed_photos):
    photo_views, paths = mixed_photos
    batch = photos._load_on_device(photos._group_by_photo(photo_views, paths), SIZE, DEVICE)
    assert_matches_service([batch], photo_views, paths)


@pytest.mark.parametrize(
    ("is_replaced", "message"), [(True, "changed"), (False, "no longer be read")]
)
def test_load_photo_batches_replaced_or_missing_file_raises(tmp_path, is_replaced, message):
    path = tmp_path / "p.jpg"
    digest = write_photo(path, (90, 70))
    path.unlink()
    if is_replaced:
        write_photo(path, (90, 70), seed=1)
    with pytest.raises(InputError, match=f"p.jpg: .*{message}"):
        list(photos.load_photo_batches([PhotoView(digest, FullView())], {digest: path}, 8, DEVICE))


def generate_images():
    shapes = [(1, 1), (300, 700), (5, 40), (SIZE, SIZE), (129, 128), (33, 33)]
    return [np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8) for shape in shapes]


def test_resize_padded_mixed_shapes_match_pillow():
    images = generate_images()
    resized = resize_padded(images, SIZE, DEVICE).cpu().numpy()
    assert np.abs(resized - [resize_with_pillow(image) for image in images]).max() <= 2


def test_load_image_batches_several_jobs_keep_order():
    images = generate_images()
    (batch,) = rebatch(load_image_batches(enumerate(images * 50), SIZE, DEVICE), 1000)
    expected = [resize_with_pillow(image) for image in images] * 50
    assert batch.keys == list(range(300))
    assert np.abs(batch.pixels.cpu().numpy() - expected).max() <= 2


def test_rebatch_uneven_batches_gives_full_batches_then_remainder():
    batches = [ImageBatch(part.tolist(), part) for part in torch.arange(11).split([1, 8, 2])]
    regrouped = list(rebatch(batches, 4))
    assert [batch.keys for batch in regrouped] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10]]
    assert all(batch.pixels.tolist() == batch.keys for batch in regrouped)
