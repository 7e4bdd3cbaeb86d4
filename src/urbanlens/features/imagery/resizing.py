"""Antialiased bicubic resizing to an encoder's input size, on the CPU or batched on a GPU."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from urbanlens.arrays import ImageArray
from urbanlens.modeling.hardware import copy_to_device
from urbanlens.parallel import split_chunks

_MIN_PADDED_SIDE = 128
_MAX_PADDED_PIXELS = 2**23  # per call of `resize_padded`: 100 MB of float32


def resize_images(images: Sequence[ImageArray], size: int, device: torch.device) -> Tensor:
    """Resize images to one square batch. A GPU resizes them in buckets of similar size.

    Args:
        images: uint8 arrays of shape (3, height, width). The shapes may differ.
        size: Side length of the output, in pixels.
        device: The device that resizes and holds the result.

    Returns:
        uint8, shape (len(images), 3, size, size).
    """
    if device.type == "cpu":
        return torch.cat([_resize_on_cpu(image, size) for image in images])
    buckets = defaultdict(list)
    for index, image in enumerate(images):
        side = max(*image.shape[1:], _MIN_PADDED_SIDE)
        padded_side = 1 << (side - 1).bit_length()  # the next power of two
        buckets[padded_side].append(index)
    resized = torch.empty((len(images), 3, size, size), dtype=torch.uint8, device=device)
    for padded_side, bucket in buckets.items():
        for indices in split_chunks(bucket, max(_MAX_PADDED_PIXELS // padded_side**2, 1)):
            members = [images[index] for index in indices]
            device_indices = copy_to_device(torch.tensor(indices), device)
            resized[device_indices] = resize_padded(members, size, device)
    return resized


def resize_padded(images: Sequence[ImageArray], size: int, device: torch.device) -> Tensor:
    """Pad images to one shape, copy them to a device in one transfer, and resize them.

    Args:
        images: uint8 arrays of shape (3, height, width). The shapes may differ.
        size: Side length of the output, in pixels.
        device: The device that resizes and holds the result.

    Returns:
        uint8, shape (len(images), 3, size, size).
    """
    shapes = torch.tensor([image.shape[1:] for image in images])
    max_height, max_width = shapes.amax(0).tolist()
    padded = torch.empty(
        (len(images), 3, max_height, max_width), dtype=torch.uint8, pin_memory=device.type == "cuda"
    )
    for destination, image in zip(padded.numpy(), images, strict=True):
        destination[:, : image.shape[1], : image.shape[2]] = image
    pixels = copy_to_device(padded, device).float()
    heights, widths = copy_to_device(shapes, device).T
    return _resize_separably(pixels, heights, widths, size)


def resize_batch(pixels: Tensor, size: int) -> Tensor:
    """Resize a batch of images that have one shape.

    Args:
        pixels: float32 in [0, 255], shape (image_count, 3, height, width).
        size: Side length of the output, in pixels.

    Returns:
        uint8, shape (image_count, 3, size, size), on the device of `pixels`.
    """
    heights = torch.full([1], pixels.shape[2], device=pixels.device)
    widths = torch.full([1], pixels.shape[3], device=pixels.device)
    return _resize_separably(pixels, heights, widths, size)


def _resize_on_cpu(image: ImageArray, size: int) -> Tensor:
    pixels = torch.from_numpy(image)[None]
    return functional.interpolate(pixels, (size, size), mode="bicubic", antialias=True)


def _resize_separably(pixels: Tensor, heights: Tensor, widths: Tensor, size: int) -> Tensor:
    """Multiply each image by a weight matrix for each axis, which is zero over its padding.

    `heights` and `widths` have one value for each image, or one for all. `interpolate` would need
    a call for each shape, and its CUDA kernel limits the scale factor.
    """
    image_count, _, padded_height, padded_width = pixels.shape
    # The CPU's uint8 kernel also resizes the width first, and rounds after each axis.
    pixels = _quantize(pixels.flatten(1, 2) @ _compute_weights(widths, padded_width, size).mT)
    pixels = pixels.view(image_count, 3, padded_height, size)
    return _quantize(_compute_weights(heights, padded_height, size)[:, None] @ pixels).byte()


def _compute_weights(lengths: Tensor, padded_length: int, size: int) -> Tensor:
    """Return Keys' cubic kernel (a = -0.5) as matrices of shape (count, size, padded_length)."""
    lengths = lengths[:, None, None]
    scales = lengths / size
    input_centres = torch.arange(padded_length, device=lengths.device) + 0.5
    output_centres = (torch.arange(size, device=lengths.device)[:, None] + 0.5) * scales
    distance = ((input_centres - output_centres) / scales.clamp(min=1)).abs().clamp(max=2)
    inner = (1.5 * distance - 2.5) * distance**2 + 1
    outer = -0.5 * (distance - 1) * (distance - 2) ** 2
    weights = torch.where(distance < 1, inner, outer) * (input_centres < lengths)
    return weights / weights.sum(2, keepdim=True)


def _quantize(pixels: Tensor) -> Tensor:
    return pixels.round_().clamp_(0, 255)
