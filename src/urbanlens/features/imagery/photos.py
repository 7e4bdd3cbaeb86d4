"""Load batches of views from photo files. Each file is read, verified and decoded once."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path

import torch
from PIL import Image

from urbanlens.arrays import ImageArray
from urbanlens.errors import InputError
from urbanlens.features.imagery.batches import ImageBatch, prefetch_batches
from urbanlens.features.imagery.decoding import (
    decode_upright,
    get_min_width,
    request_reduced_decoding,
)
from urbanlens.features.imagery.rendering import render_batch
from urbanlens.features.imagery.resizing import resize_images
from urbanlens.features.imagery.views import FullView, PanoramaView, PhotoView, View, render_view
from urbanlens.modeling.hardware import copy_to_device
from urbanlens.parallel import prefetch, split_chunks

_PHOTOS_PER_CPU_JOB = 4
_PHOTOS_PER_GPU_JOB = 8


@dataclass(frozen=True)
class _Request:
    """One photo, and all the views to render from it."""

    path: Path
    digest: str
    views: tuple[View, ...]

    @property
    def is_panorama(self) -> bool:
        return isinstance(self.views[0], PanoramaView)

    @property
    def min_width(self) -> int:
        return get_min_width(self.is_panorama)

    @property
    def keys(self) -> list[PhotoView]:
        return [PhotoView(self.digest, view) for view in self.views]


def load_photo_batches(
    photo_views: Iterable[PhotoView], paths: Mapping[str, Path], size: int, device: torch.device
) -> Iterator[ImageBatch[PhotoView]]:
    """Load and resize views of photos on worker threads.

    Args:
        photo_views: The views to load.
        paths: The file of each photo, by digest.
        size: Side length of the output, in pixels.
        device: The device that renders and holds the batches.

    Returns:
        Batches that contain each distinct view once, in any order.

    Raises:
        InputError: A file is missing, or its content does not match its digest.
    """
    requests = _group_by_photo(photo_views, paths)
    if device.type == "cuda":
        load_batch = partial(_load_on_device, size=size, device=device)
        return prefetch_batches(load_batch, split_chunks(requests, _PHOTOS_PER_GPU_JOB), device)
    load_batch = partial(_load_on_cpu, size=size)
    return prefetch_batches(load_batch, split_chunks(requests, _PHOTOS_PER_CPU_JOB), device)


def render_photo_views(
    photo_views: Iterable[PhotoView], paths: Mapping[str, Path]
) -> Iterator[tuple[PhotoView, ImageArray]]:
    """Render views as the service does, on the CPU and without resizing.

    Args:
        photo_views: The views to render.
        paths: The file of each photo, by digest.

    Yields:
        Each distinct view with its image.

    Raises:
        InputError: A file is missing, or its content does not match its digest.
    """
    for rendered in prefetch(_render_on_cpu, _group_by_photo(photo_views, paths)):
        yield from rendered


def _group_by_photo(photo_views: Iterable[PhotoView], paths: Mapping[str, Path]) -> list[_Request]:
    views_by_digest = defaultdict(list)
    for digest, view in dict.fromkeys(photo_views):
        views_by_digest[digest].append(view)
    return [
        _Request(paths[digest], digest, tuple(views)) for digest, views in views_by_digest.items()
    ]


def _render_on_cpu(request: _Request) -> list[tuple[PhotoView, ImageArray]]:
    photo = _decode_with_pillow(request, _read_verified(request), request.min_width)
    return [(key, render_view(photo, key.view)) for key in request.keys]


def _load_on_cpu(requests: list[_Request], size: int) -> ImageBatch[PhotoView]:
    rendered = dict(pair for request in requests for pair in _render_on_cpu(request))
    pixels = resize_images(list(rendered.values()), size, torch.device("cpu"))
    return ImageBatch(list(rendered), pixels)


def _load_on_device(
    requests: list[_Request], size: int, device: torch.device
) -> ImageBatch[PhotoView]:
    """Decode on the CPU, and render together the photos with the same shape and views."""
    photos = {}
    groups = defaultdict(list)
    for request in requests:
        min_width = _choose_gpu_min_width(request, size)
        photo = torch.from_numpy(_decode_with_pillow(request, _read_verified(request), min_width))
        photos[request] = copy_to_device(photo, device)
        groups[photo.shape, request.views].append(request)
    keys = []
    rendered = []
    for (_, views), members in groups.items():
        keys += [key for request in members for key in request.keys]
        stacked = torch.stack([photos[request] for request in members])
        rendered.append(render_batch(stacked, views, size))
    return ImageBatch(keys, torch.cat(rendered))


def _decode_with_pillow(request: _Request, content: bytes, min_width: int) -> ImageArray:
    image = Image.open(BytesIO(content))
    image.decodermaxblock = len(content)  # one call of the decoder, without the GIL
    request_reduced_decoding(image, min_width)
    return decode_upright(image, request.is_panorama)


def _choose_gpu_min_width(request: _Request, size: int) -> int:
    """Decode an uncropped photo at only twice `size`, since Pillow limits the GPU's throughput."""
    if request.views == (FullView(),):
        return min(2 * size, request.min_width)
    return request.min_width


def _read_verified(request: _Request) -> bytes:
    """Read a file and check its digest, since its embeddings are cached under that digest."""
    try:
        content = request.path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{request.path.name}: it can no longer be read: {error.strerror}. Run again."
        ) from error
    if not hashlib.sha256(content).hexdigest().startswith(request.digest):
        raise InputError(
            f"{request.path.name}: the photos have changed since they were validated. Run again."
        )
    return content
