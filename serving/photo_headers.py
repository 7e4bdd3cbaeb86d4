"""Check an uploaded photo against the limits from its header, without decoding it."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

from PIL import Image

from urbanlens.errors import InputError
from urbanlens.limits import MAX_PHOTO_SIDE
from urbanlens.serving.schemas import MAX_PIXELS

MAX_BUFFERED_PIXELS = 25_000_000
"""The limit for WebP, TIFF and CMYK, which need up to 16 bytes a pixel to decode, and not 6."""

_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF"]


@contextmanager
def open_photo(field: str, content: bytes) -> Iterator[Image.Image]:
    """Open an uploaded photo, and check its size from the header.

    Args:
        field: The form field, for error messages.
        content: The uploaded file.

    Yields:
        The image, whose pixels have not been decoded yet.

    Raises:
        InputError: If it exceeds a limit, or cannot be decoded within the context.
    """
    try:
        with Image.open(BytesIO(content), formats=_FORMATS) as image:
            is_buffered = image.format in ("WEBP", "TIFF") or image.mode == "CMYK"
            max_pixels = MAX_BUFFERED_PIXELS if is_buffered else MAX_PIXELS
            if image.width * image.height > max_pixels or max(image.size) > MAX_PHOTO_SIDE:
                raise InputError(
                    f"{field}: a photo has {image.width:,} x {image.height:,} pixels. The limit "
                    f"for {image.mode} {image.format} is {max_pixels:,}, and {MAX_PHOTO_SIDE:,} "
                    "on a side."
                )
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{field}: a photo has over {MAX_PIXELS:,} pixels.") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{field}: this is not a complete JPEG, PNG, WebP or TIFF.") from error


def count_pixels(field: str, content: bytes) -> int:
    """Count a photo's pixels without decoding it.

    Args:
        field: The form field, for error messages.
        content: The uploaded file.

    Returns:
        The width times the height.

    Raises:
        InputError: If the header is unreadable, or the photo exceeds a limit.
    """
    with open_photo(field, content) as image:
        return image.width * image.height
