from io import BytesIO

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from urbanlens.features.imagery import decoding
from urbanlens.features.imagery.decoding import decode_upright

GRADIENT = np.add.outer(np.arange(80), np.arange(120)).astype(np.uint8)


def encode_image(image, image_format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stream = BytesIO()
    image.save(stream, image_format, exif=exif)
    return stream


def test_decode_upright_tall_photo_is_reduced_by_its_height():
    assert decode_upright(Image.new("1", (140, 57_000)), panorama=False).shape == (3, 4072, 10)


@pytest.mark.parametrize(
    ("image", "orientation"),
    [
        (Image.fromarray(np.rot90(GRADIENT)), 6),
        (Image.fromarray(GRADIENT.astype(np.uint16) * 257), 1),
        (Image.fromarray(GRADIENT).convert("P"), 1),
    ],
    ids=["rotated", "16-bit", "palette"],
)
def test_decode_upright_any_encoding_returns_upright_rgb(image, orientation):
    stream = encode_image(image, "PNG", orientation)
    actual = decode_upright(Image.open(stream), panorama=False)
    np.testing.assert_array_equal(actual, [GRADIENT] * 3)


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize(("mode", "image_format"), [("RGB", "PNG"), ("L", "PNG"), ("L", "TIFF")])
def test_decode_upright_in_strips_equals_single_conversion(
    monkeypatch, mode, image_format, orientation
):
    monkeypatch.setattr(decoding, "_STRIP_PIXELS", 500)
    monkeypatch.setattr(decoding, "_MIN_PHOTO_WIDTH", 20)
    noise = np.random.default_rng(0).integers(256, size=(42, 66, 3), dtype=np.uint8)
    stream = encode_image(Image.fromarray(noise).convert(mode), image_format, orientation)
    upright = ImageOps.exif_transpose(Image.open(stream)).convert("RGB")
    expected = np.moveaxis(np.array(upright.reduce(upright.width // 20)), 2, 0)
    np.testing.assert_array_equal(decode_upright(Image.open(stream), panorama=False), expected)
