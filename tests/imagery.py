"""Helpers for the tests of chips, photos and encoders."""

import hashlib

import numpy as np
from PIL import ExifTags, Image

from tests.regions import validate_region
from urbanlens.config import Backbone, Config
from urbanlens.features.imagery.chips import extract_chips
from urbanlens.features.imagery.encoders import Encoder
from urbanlens.features.imagery.mosaic import Mosaic
from urbanlens.features.imagery.views import Bearings, CropView, FullView, PanoramaView
from urbanlens.io.files import open_local_files

PERSPECTIVE_VIEWS = [FullView(), CropView(Bearings(-20, 5), 65)]
# The second view crosses the seam of the panorama.
PANORAMA_VIEWS = [PanoramaView(Bearings(-45, 45)), PanoramaView(Bearings(150, 220), 17)]

NOISE_IMAGES = list(np.random.default_rng(0).integers(0, 255, (3, 3, 64, 64), np.uint8))


def write_photo(path, size, seed=0, orientation=1, mode="RGB", **options):
    """Write a smooth random image, and return its digest."""
    patches = np.random.default_rng(seed).integers(0, 255, (6, 8, 3), np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(patches).resize(size).convert(mode).save(path, exif=exif, **options)
    return hashlib.sha256(path.read_bytes()).hexdigest()[:32]


def extract_chips_by_id(directory, role, source_settings, footprints=None):
    """Validate a region with one raster source, and return each building's chip by id."""
    sources = validate_region(directory, footprints, **{role: source_settings})
    assert sources[role].record.summary.failures == []
    source = Config.load(directory).regions["town"].get_sources()[role]
    buildings = sources["buildings"].kept
    with open_local_files(source.path) as files:
        mosaic = Mosaic(files, source, sources[role].kept)
        chips = extract_chips(mosaic, buildings.geometry.to_numpy())
        return {buildings["building_id"][index]: chip for index, chip in chips}


def create_random_encoder(name, image_size=64):
    """Create an encoder with seeded random weights."""
    return Encoder.from_pretrained(Backbone(name=name, pretrained=False, image_size=image_size))


def compute_cosine_similarities(first, second):
    """Return the cosine similarity of each pair of corresponding rows."""
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return (first * second).sum(axis=1) / norms
