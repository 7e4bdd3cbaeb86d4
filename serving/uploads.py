"""Decode uploaded photos, and extract the same views from them as in training."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import shapely
import torch

from urbanlens.arrays import ImageArray
from urbanlens.config import PhotoSource
from urbanlens.errors import InputError
from urbanlens.features.imagery import views
from urbanlens.features.imagery.decoding import decode_upright
from urbanlens.features.imagery.facades import (
    MAX_CAMERA_DISTANCE_M,
    choose_views,
    list_facade_views,
)
from urbanlens.features.imagery.resizing import resize_images
from urbanlens.serving.jobs import FacadeContext
from urbanlens.serving.photo_headers import open_photo
from urbanlens.sources.photos import inspect_photo, is_panorama

LocationViews = list[list[ImageArray]]
"""The views at each location. A photo of a building is one location with one view."""

_MIN_PIXEL_DEVIATION = 2  # In grey levels. Sensor noise alone is about this large.
_METRES_PER_DEGREE = 111_195
_DEFAULT_FIELD_OF_VIEW = PhotoSource.model_fields["field_of_view"].default


def prepare_street_photos(
    contents: Iterable[bytes], views_per_location: int, size: int
) -> LocationViews:
    """Group street photos into locations. To bound memory, they are decoded one at a time.

    Args:
        contents: The uploaded files.
        views_per_location: The number of plain photos that form one location.
        size: The side of each view, in pixels.

    Returns:
        A location for each group of plain photos, followed by one for each panorama.

    Raises:
        InputError: If a photo is undecodable, too large or blank.
    """
    plain_views: list[ImageArray] = []
    panoramas: LocationViews = []
    for content in contents:
        photo_views = _resize_views(
            views.render_place_views(*_decode_photo("photos", content)), size
        )
        if len(photo_views) == 1:
            plain_views += photo_views
        else:
            panoramas.append(photo_views)
    starts = range(0, len(plain_views), views_per_location)
    return [plain_views[start : start + views_per_location] for start in starts] + panoramas


def prepare_aerial_photo(content: bytes, size: int) -> LocationViews:
    """Crop an aerial photo to its central square, since training never stretches a chip.

    Args:
        content: The uploaded file.
        size: The side of the view, in pixels.

    Returns:
        One location with one view.

    Raises:
        InputError: If the photo is undecodable, too large or blank.
    """
    photo, _ = _decode_photo("aerial", content, allow_panorama=False)
    _, height, width = photo.shape
    side = min(height, width)
    top = (height - side) // 2
    left = (width - side) // 2
    square = photo[:, top : top + side, left : left + side].copy()
    return [_resize_views([square], size)]


def prepare_facade_photo(content: bytes, context: FacadeContext, size: int) -> LocationViews:
    """Crop a facade photo to its building. If the camera's pose is unknown, it is not cropped.

    Args:
        content: The uploaded file.
        context: The building's footprint and the camera's pose.
        size: The side of the view, in pixels.

    Returns:
        One location with one view.

    Raises:
        InputError: If the photo is undecodable, too large or blank, or is a panorama in which the
            building cannot be located.
    """
    photo, panorama = _decode_photo("facade", content)
    if view := _find_facade_view(content, panorama, context):
        return [_resize_views([views.render_view(photo, view)], size)]
    if panorama:
        raise InputError(
            "facade: a panorama needs building_id, and the camera's lon, lat and heading, as "
            f"fields or in its EXIF, within {MAX_CAMERA_DISTANCE_M:g} m of it. Or send a plain "
            "photo."
        )
    return [_resize_views([photo], size)]


def _resize_views(images: list[ImageArray], size: int) -> list[ImageArray]:
    return list(resize_images(images, size, torch.device("cpu")).numpy())


def _find_facade_view(content: bytes, panorama: bool, context: FacadeContext) -> views.View | None:
    """Return the part of the photo that shows the building, or None if it cannot be determined."""
    if context["footprint"] is None:
        return None
    camera = pd.Series(inspect_photo(content) | context["pose"])
    pose = camera.reindex(["lon", "lat", "heading", "field_of_view"]).astype(float)
    lon, lat, heading, field_of_view = pose.fillna({"field_of_view": _DEFAULT_FIELD_OF_VIEW})
    if not np.isfinite([lon, lat, heading]).all():
        return None
    # Project the footprint to metres, with the camera at the origin.
    scale = _METRES_PER_DEGREE * np.array([np.cos(np.radians(lat)), 1])
    footprint = shapely.geometry.shape(context["footprint"])
    footprint = shapely.transform(footprint, lambda points: (points - [lon, lat]) * scale)
    columns = {"heading": heading, "field_of_view": field_of_view, "panorama": panorama}
    photos = pd.DataFrame({"digest": "", "x": 0.0, "y": 0.0, **columns}, index=[0])
    selection = choose_views(np.array([footprint]), np.array([0]), photos)
    return next((photo_view.view for _, photo_view in list_facade_views(selection, photos)), None)


def _decode_photo(
    field: str, content: bytes, allow_panorama: bool = True
) -> tuple[ImageArray, bool]:
    """Return the pixels, shape (3, height, width), and whether the photo is a panorama."""
    with open_photo(field, content) as image:
        panorama = allow_panorama and is_panorama(image)
        photo = decode_upright(image, panorama)
    if photo[:, ::3, ::3].std(axis=(1, 2)).max() < _MIN_PIXEL_DEVIATION:
        raise InputError(f"{field}: a photo is blank: all its pixels have nearly one colour.")
    return photo, panorama
