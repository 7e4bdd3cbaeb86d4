"""The reader of street photos and panoramas, located by a table or by their EXIF metadata."""

import hashlib
import math
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from urbanlens.config import PhotoSource
from urbanlens.geo.crs import compute_north_bearing
from urbanlens.io.files import expand_directories, get_display_name
from urbanlens.io.headers import find_tables
from urbanlens.io.parsing import parse_angles
from urbanlens.limits import MAX_PHOTO_SIDE
from urbanlens.sources.points import COORDINATES, Extent
from urbanlens.sources.readings import Reading

MAX_PIXELS = 170_000_000

_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp"}
_COLUMN_SPELLINGS = {
    "name": ["file", "path", "filename", "image", "photo"],
    "lat": COORDINATES["lat"],
    "lon": COORDINATES["lon"],
    "heading": ["heading", "compass_angle", "bearing"],
    "field_of_view": ["field_of_view", "fov"],
    "panorama": ["panorama", "is_pano", "projection_type", "camera_type"],
}
_POSE_COLUMNS = ["lat", "lon", "heading", "field_of_view", "panorama"]
_PANORAMA_VALUES = {"spherical", "equirectangular", "true", "yes", "1"}
_TRANSPOSED_ORIENTATIONS = 5, 6, 7, 8
_FILM_DIAGONAL_MM = 43.27  # Of 35 mm film, to which EXIF focal lengths refer.


def list_photos(files: list[Path], source: PhotoSource) -> pd.DataFrame:
    """List a source's photos without opening them.

    Args:
        files: Images, directories of images, or tables of image paths relative to the table.
        source: The source's settings.

    Returns:
        `file`, `row` and `path` of each photo, with the text of `lat`, `lon`, `heading`,
        `field_of_view` and `panorama` where a table has them.
    """
    files = expand_directories(files, _IMAGE_SUFFIXES)
    images = [file for file in files if file.suffix.lower() in _IMAGE_SUFFIXES]
    table_files = [file for file in files if file.suffix.lower() not in _IMAGE_SUFFIXES]
    frames = [pd.DataFrame({"file": [file.name for file in images], "row": 1, "path": images})]
    for file in table_files:
        for table in find_tables([file], source.layer, _COLUMN_SPELLINGS, ["name"]):
            rows = table.read().reset_index()
            names = rows.pop("name").fillna("").str.replace("\\", "/")
            frames.append(rows.assign(file=file.name, path=[file.parent / name for name in names]))
    listing = pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
    return listing.reindex(columns=["file", "row", "path", *_POSE_COLUMNS])


def list_photo_source_files(files: list[Path], source: PhotoSource) -> list[Path]:
    """Return the existing tables and photos that `read_photos` reads from `files`, each once."""
    paths = [*files, *list_photos(files, source)["path"]]
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def read_photos(files: list[Path], source: PhotoSource, extent: Extent) -> Reading:
    """Decode each photo and determine its pose. A table's values override the EXIF metadata.

    Args:
        files: As for `list_photos`.
        source: The source's settings.
        extent: The region's extent.

    Returns:
        A reading with a row for each photo. `photo` is its index in `list_photos`. `heading` is
        the direction of the image's centre, in degrees clockwise from the projection's north.
    """
    name = get_display_name(source.path)
    listing = list_photos(files, source)
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor() as executor:
        records = list(executor.map(_inspect_file, listing["path"]))
    metadata = pd.DataFrame(records, listing.index, ["digest", "width", *_POSE_COLUMNS])

    def get_angles(column: str) -> pd.Series:
        return parse_angles(listing[column]).fillna(metadata[column].astype(float))

    lonlat = pd.DataFrame({"lon": get_angles("lon"), "lat": get_angles("lat")})
    xy = extent.parse_points(lonlat, None, name)
    headings = get_angles("heading")
    north_bearing = compute_north_bearing(extent.projection, *extent.centre)
    panorama_text = listing["panorama"].astype("string").str.lower()
    rows = listing[["file", "row"]].assign(
        photo=listing.index,
        digest=metadata["digest"],
        x=xy[:, 0],
        y=xy[:, 1],
        heading=(headings.where(headings.abs() <= 360) + north_bearing) % 360,
        field_of_view=get_angles("field_of_view").fillna(source.field_of_view).clip(10, 170),
        panorama=np.where(
            panorama_text.notna(),
            panorama_text.isin(_PANORAMA_VALUES),
            metadata["panorama"].eq(True),
        ),
        missing=[not path.is_file() for path in listing["path"]],
        unreadable=metadata["digest"].isna(),
        width=metadata["width"].astype(float),
        unplaced=np.isnan(xy[:, 0]),
        outside=np.isinf(xy[:, 0]),
    )
    valid = rows[~rows[["unreadable", "unplaced", "outside"]].any(axis=1)]
    is_duplicate = valid.sort_values(["x", "y", "heading"])["digest"].duplicated()
    rows["duplicate"] = is_duplicate.reindex(rows.index, fill_value=False)
    unique = valid.loc[is_duplicate.index[~is_duplicate]]
    return Reading(
        name=name,
        rows=rows,
        kept_columns=["digest", "photo", "x", "y", "heading", "field_of_view", "panorama"],
        projection=extent.projection,
        totals={"in_region": len(valid)},
        notes={
            "panoramas": int(unique["panorama"].sum()),
            "with no heading, and so of no facade": int(unique["heading"].isna().sum()),
        },
    )


def is_panorama(image: Image.Image) -> bool:
    """Return whether the image's XMP metadata says equirectangular, or its aspect ratio is 2:1."""
    is_declared = b"equirectangular" in bytes(image.info.get("xmp", b""))
    return is_declared or abs(image.width - 2 * image.height) <= 1


def inspect_photo(content: bytes) -> dict[str, Any]:
    """Decode an image file, and extract its metadata.

    Args:
        content: The file's bytes.

    Returns:
        `digest`, `width` (the shorter side, in pixels), `panorama`, and `lat`, `lon`, `heading`
        and `field_of_view` in degrees (NaN if unknown). It is empty if the image is too large or
        cannot be decoded completely.
    """
    try:
        with Image.open(BytesIO(content)) as image:
            width, height = image.size
            exif = image.getexif()
            if width * height > MAX_PIXELS or max(width, height) > MAX_PHOTO_SIDE:
                return {}
            panorama = is_panorama(image)
            image.draft("L", (1, 1))
            image.load()
            xmp = bytes(image.info.get("xmp", b""))
            gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
            camera = exif.get_ifd(ExifTags.IFD.Exif)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return {}
    if exif.get(ExifTags.Base.Orientation) in _TRANSPOSED_ORIENTATIONS:
        width, height = height, width
    pose_match = re.search(rb"PoseHeadingDegrees\W+?(-?\d+(?:\.\d+)?)", xmp)
    xmp_heading = pose_match[1] if pose_match else None
    focal_length_mm = _parse_float(camera.get(ExifTags.Base.FocalLengthIn35mmFilm)) or math.nan
    film_width_mm = _FILM_DIAGONAL_MM * width / math.hypot(width, height)
    tags = ExifTags.GPS
    return {
        "digest": hashlib.sha256(content).hexdigest()[:32],
        "width": min(width, height),
        "lat": _parse_gps_angle(gps.get(tags.GPSLatitude), gps.get(tags.GPSLatitudeRef)),
        "lon": _parse_gps_angle(gps.get(tags.GPSLongitude), gps.get(tags.GPSLongitudeRef)),
        "heading": _parse_float(gps.get(tags.GPSImgDirection, xmp_heading)),
        "field_of_view": math.degrees(2 * math.atan(film_width_mm / 2 / focal_length_mm)),
        "panorama": panorama,
    }


def _inspect_file(path: Path) -> dict[str, Any]:
    try:
        return inspect_photo(path.read_bytes())
    except (OSError, ValueError):
        return {}


def _parse_float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan


def _parse_gps_angle(components: Any, hemisphere: Any) -> float:
    """Convert EXIF degrees, minutes and seconds to signed decimal degrees."""
    if not isinstance(components, tuple):
        return math.nan
    degrees = sum(_parse_float(value) / 60.0**index for index, value in enumerate(components))
    return -degrees if str(hemisphere).upper().startswith(("S", "W")) else degrees
