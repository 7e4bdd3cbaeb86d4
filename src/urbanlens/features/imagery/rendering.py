"""Render views of a batch of photos with torch. `views.render_view` is the CPU reference."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from urbanlens.features.imagery.resizing import resize_batch
from urbanlens.features.imagery.views import (
    CropView,
    PanoramaView,
    View,
    compute_crop_columns,
    compute_panorama_coordinates,
)
from urbanlens.modeling.hardware import copy_to_device

_MAX_CHUNK_PIXELS = 2**23  # converted at a time: 100 MB of float32


def render_batch(photos: Tensor, views: Sequence[View], size: int) -> Tensor:
    """Render the same `views` of each photo, and resize them.

    Args:
        photos: uint8, shape (photo_count, 3, height, width).
        views: The views of each photo.
        size: Side length of the output, in pixels.

    Returns:
        uint8, shape (photo_count × view_count, 3, size, size), with a photo's views consecutive.
    """
    rendered = []
    for chunk in torch.split(photos, max(_MAX_CHUNK_PIXELS // photos[0, 0].numel(), 1)):
        pixels = chunk.float()
        resized = [resize_batch(_render_view(pixels, view), size) for view in views]
        rendered.append(torch.stack(resized, 1).flatten(0, 1))
    return torch.cat(rendered)


def _render_view(photos: Tensor, view: View) -> Tensor:
    if isinstance(view, PanoramaView):
        return _project_panoramas(photos, view)
    if isinstance(view, CropView):
        return photos[..., compute_crop_columns(photos.shape[3], view)]
    return photos


def _project_panoramas(panoramas: Tensor, view: PanoramaView) -> Tensor:
    photo_count, _, height, width = panoramas.shape
    coordinates = compute_panorama_coordinates(height, width, view).astype(np.float32)
    rows, columns = copy_to_device(torch.from_numpy(coordinates), panoramas.device)
    # grid_sample cannot wrap around, so the first column is repeated after the last.
    wrapped = torch.cat([panoramas, panoramas[..., :1]], 3)
    grid = torch.stack([columns % width / width, rows / (height - 1)], 2) * 2 - 1
    return functional.grid_sample(
        wrapped, grid.expand(photo_count, -1, -1, -1), padding_mode="border", align_corners=True
    )
