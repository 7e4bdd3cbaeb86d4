"""Decode photos to upright RGB arrays of a bounded size."""

import math

import numpy as np
from PIL import ExifTags, Image, ImageOps

from urbanlens.arrays import ImageArray

_MIN_PANORAMA_WIDTH = 2048  # pixels
_MIN_PHOTO_WIDTH = 768
_MAX_HEIGHT = 4096
_STRIP_PIXELS = 1 << 22  # converted to RGB at a time
_TRANSPOSED_EXIF_ORIENTATIONS = 5, 6, 7, 8


def get_min_width(is_panorama: bool) -> int:
    """Return the width in pixels below which a photo is not reduced while it is decoded."""
    return _MIN_PANORAMA_WIDTH if is_panorama else _MIN_PHOTO_WIDTH


def request_reduced_decoding(image: Image.Image, min_width: int) -> None:
    """Configure a JPEG to be decoded at 1/2, 1/4 or 1/8 scale. Only the first call has an effect.

    Args:
        image: An opened image that has not been loaded. Other formats are unaffected.
        min_width: The minimum decoded width in pixels. The minimum height is half of it.
    """
    image.draft("RGB", (min_width, min_width // 2))


def decode_upright(image: Image.Image, panorama: bool) -> ImageArray:
    """Decode a photo to RGB at a reduced size, and apply its EXIF orientation.

    Args:
        image: An opened image of any bit depth and colour mode.
        panorama: Whether it is a panorama, which is decoded at a higher resolution.

    Returns:
        uint8, shape (3, height, width), channels-last in memory. The height is at most 4,096
        pixels, and the width is under twice `get_min_width(panorama)`.
    """
    min_width = get_min_width(panorama)
    request_reduced_decoding(image, min_width)
    image.load()  # This applies the orientation of a TIFF.
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    width, height = image.size
    if orientation in _TRANSPOSED_EXIF_ORIENTATIONS:
        width, height = height, width
    reduced = _reduce_to_rgb(image, max(width // min_width, math.ceil(height / _MAX_HEIGHT)))
    reduced.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(reduced, in_place=True)
    return np.moveaxis(np.array(reduced), 2, 0)


def _reduce_to_rgb(image: Image.Image, factor: int) -> Image.Image:
    """Convert a strip of rows at a time, so that no second image of the full size is allocated."""
    if image.mode == "RGB":
        return image.reduce(factor)
    reduced = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    strip_height = factor * math.ceil(_STRIP_PIXELS / image.width / factor)
    for top in range(0, image.height, strip_height):
        strip = image.crop((0, top, image.width, min(top + strip_height, image.height)))
        if strip.mode.startswith("I"):  # Pillow would clip 16-bit values instead of scaling them.
            strip = Image.fromarray((np.asarray(strip) >> 8).astype(np.uint8))
        reduced.paste(strip.convert("RGB").reduce(factor), (0, top // factor))
    return reduced
