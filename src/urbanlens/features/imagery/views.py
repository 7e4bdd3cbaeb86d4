"""Define the views of street photos and panoramas, and render them on the CPU."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import map_coordinates

from urbanlens.arrays import FloatArray, ImageArray

# Limits of a perspective projection of a panorama. A wider one is mostly distortion.
_MIN_SIDE_PIXELS = 16
_MAX_SIDE_PIXELS = 256
_MAX_FIELD_OF_VIEW_DEGREES = 120.0


class Bearings(NamedTuple):
    """The edges of a view, in degrees clockwise from the centre of the photo."""

    left: float
    right: float


@dataclass(frozen=True)
class FullView:
    """An uncropped perspective photo."""

    @property
    def name(self) -> str:
        """The identifier of the view in cache keys."""
        return "full"


@dataclass(frozen=True)
class CropView:
    """The columns between `bearings` of a perspective photo that spans `field_of_view` degrees."""

    bearings: Bearings
    field_of_view: float

    @property
    def name(self) -> str:
        """The identifier of the view in cache keys."""
        return f"crop {_format_angles(*self.bearings, self.field_of_view)}"


@dataclass(frozen=True)
class PanoramaView:
    """A perspective projection of an equirectangular panorama, tilted `pitch` degrees upward."""

    bearings: Bearings
    pitch: float = 0

    @property
    def name(self) -> str:
        """The identifier of the view in cache keys."""
        return f"panorama {_format_angles(*self.bearings, self.pitch)}"


View = FullView | CropView | PanoramaView
"""A view's `name` is part of the key of its stored embeddings, so its format must not change."""

_PANORAMA_VIEWS = tuple(PanoramaView(Bearings(yaw - 45, yaw + 45)) for yaw in range(0, 360, 90))


class PhotoView(NamedTuple):
    """A view of the photo whose file has the content hash `digest`."""

    digest: str
    view: View


def concatenate_views(
    embeddings_by_subject: Sequence[Sequence[FloatArray]], slot_count: int
) -> FloatArray:
    """Concatenate the embeddings of each subject's views into a vector of a fixed length.

    Args:
        embeddings_by_subject: For each subject, 1 to `slot_count` embeddings of shape (width,).
        slot_count: The number of views in a vector.

    Returns:
        float32, shape (subject_count, slot_count × width), with NaN in the unused slots.
    """
    subject_count = len(embeddings_by_subject)
    width = len(embeddings_by_subject[0][0])
    vectors = np.full((subject_count, slot_count, width), np.nan, np.float32)
    for slots, embeddings in zip(vectors, embeddings_by_subject, strict=True):
        slots[: len(embeddings)] = embeddings
    return vectors.reshape(subject_count, -1)


def list_place_views(
    digests_by_place: Iterable[list[str]], photos: pd.DataFrame
) -> Iterator[tuple[int, PhotoView]]:
    """List the street views of places: one for each photo, or four for each panorama.

    Args:
        digests_by_place: The digests of the photos of each place.
        photos: The validated photos, with the columns `digest` and `panorama`.

    Yields:
        The index of a place, and one of its views.
    """
    is_panorama = dict(zip(photos["digest"], photos["panorama"], strict=True))
    for place_index, digests in enumerate(digests_by_place):
        for digest in digests:
            for view in _get_street_views(is_panorama[digest]):
                yield place_index, PhotoView(digest, view)


def render_place_views(photo: ImageArray, panorama: bool) -> list[ImageArray]:
    """Render the street views of one photo.

    Args:
        photo: The decoded photo, shape (3, height, width).
        panorama: Whether it is an equirectangular panorama.

    Returns:
        The photo itself, or four 90° views of a panorama.
    """
    return [render_view(photo, view) for view in _get_street_views(panorama)]


def render_view(photo: ImageArray, view: View) -> ImageArray:
    """Render one view of a photo.

    Args:
        photo: The decoded photo, shape (3, height, width).
        view: The crop or projection to apply.

    Returns:
        The image, which is not resized. A view of a panorama is square.
    """
    _, height, width = photo.shape
    if isinstance(view, PanoramaView):
        coordinates = compute_panorama_coordinates(height, width, view)
        return np.stack(
            [map_coordinates(channel, coordinates, order=1, mode="grid-wrap") for channel in photo]
        )
    if isinstance(view, CropView):
        return photo[:, :, compute_crop_columns(width, view)].copy()
    return photo


def compute_crop_columns(width: int, view: CropView) -> slice:
    """Compute the pixel columns of a crop, with a pinhole camera model.

    Args:
        width: The width of the photo in pixels.
        view: The crop. Its bearings are clipped to its field of view.

    Returns:
        A slice of at least one column.
    """
    half_angle = view.field_of_view / 2
    bearings = np.clip(view.bearings, -half_angle, half_angle)
    offsets = _compute_tangent(bearings) / _compute_tangent(half_angle)
    left, right = np.rint((1 + offsets) / 2 * width).astype(int).tolist()
    return slice(min(left, width - 1), max(right, left + 1))


@lru_cache(16)
def compute_panorama_coordinates(height: int, width: int, view: PanoramaView) -> FloatArray:
    """Compute where each pixel of a perspective view samples an equirectangular panorama.

    Args:
        height: The height of the panorama in pixels.
        width: The width of the panorama in pixels.
        view: The projection.

    Returns:
        Fractional rows and columns, shape (2, side, side). Columns may lie outside [0, `width`)
        and wrap around. The array is cached, and must not be modified.
    """
    bearings = view.bearings
    field_of_view = min(bearings.right - bearings.left, _MAX_FIELD_OF_VIEW_DEGREES)
    side = int(np.clip(width * field_of_view / 360, _MIN_SIDE_PIXELS, _MAX_SIDE_PIXELS))
    # The ray of a pixel is (x, y, 1), with x to the right and y upward. It is rotated about x.
    x = ((np.arange(side) + 0.5) * 2 / side - 1) * _compute_tangent(field_of_view / 2)
    y = -x[:, None]
    pitch = np.radians(view.pitch)
    rotated_y = np.sin(pitch) + y * np.cos(pitch)
    rotated_z = np.cos(pitch) - y * np.sin(pitch)
    azimuths = np.arctan2(x, rotated_z) + np.radians(bearings.left + bearings.right) / 2
    elevations = np.arctan2(rotated_y, np.hypot(x, rotated_z))
    columns = (azimuths / (2 * np.pi) + 0.5) * width - 0.5
    rows = (0.5 - elevations / np.pi) * height - 0.5
    return np.stack([rows.clip(0, height - 1), columns])


def _get_street_views(is_panorama: bool) -> tuple[View, ...]:
    return _PANORAMA_VIEWS if is_panorama else (FullView(),)


def _format_angles(*degrees: float) -> str:
    """Round to tenths of a degree, about a pixel, so that rounding errors do not rename a view."""
    return " ".join(str(round(10 * angle)) for angle in degrees)


def _compute_tangent(degrees: float | FloatArray) -> FloatArray:
    return np.asarray(np.tan(np.radians(degrees)))
