"""Read the images of buildings and places from the source files. The workspace stores none."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pandas as pd
import shapely

from urbanlens.arrays import GeometryArray, ImageArray, IntArray
from urbanlens.config import AerialSource, PhotoSource, Source, ThermalSource
from urbanlens.context import StepContext
from urbanlens.errors import InputError
from urbanlens.features.imagery import encoder_store
from urbanlens.features.imagery.views import PhotoView, list_place_views
from urbanlens.features.spec import FEATURE_SETS
from urbanlens.features.views import Streams
from urbanlens.io.files import get_display_name, hash_files, open_local_files
from urbanlens.modeling.inputs import Pixels
from urbanlens.workspace import tables
from urbanlens.workspace.records import RegionSnapshot, Snapshot

_OVERHEAD_CHIP_SIDE_M = 100.0  # of the aerial chip around a place


def read_imaged_subjects(step: StepContext, region: RegionSnapshot, stream: str) -> pd.DataFrame:
    """Read the subjects that an imagery stream describes.

    Args:
        step: The running step.
        region: The region to read.
        stream: The name of an imagery feature set.

    Returns:
        The places for a stream of places, or else the buildings that may be residential.
    """
    snapshot = Snapshot(regions=[region])
    if FEATURE_SETS[stream].entity == "place_id":
        return tables.read_subjects(step.workspace, snapshot, "places")
    buildings = tables.read_subjects(step.workspace, snapshot)
    return buildings[buildings["residential"].fillna(True)]


def list_photo_views(
    step: StepContext, region: RegionSnapshot, stream: str, subjects: pd.DataFrame
) -> list[tuple[str, PhotoView]]:
    """List the photo views of a stream, without reading any photo.

    Args:
        step: The running step.
        region: The region that contains the subjects.
        stream: The name of a feature set whose source is `photos`.
        subjects: Rows from `read_imaged_subjects`.

    Returns:
        Pairs of a subject's id and one of its views. A subject may have none or several.
    """
    source_key = _get_source_key(step, region, FEATURE_SETS[stream].source)
    if source_key is None or subjects.empty:
        return []
    photos = tables.read_source_table(step.workspace, source_key)
    geometries, ids, indices = _locate_subjects(step, region, stream, subjects)
    if FEATURE_SETS[stream].entity == "place_id":
        photo_views = list_place_views(subjects["digests"], photos)
    else:
        from urbanlens.features.imagery.facades import choose_views, list_facade_views

        photo_views = list_facade_views(choose_views(geometries, indices, photos), photos)
    return [(ids[index], photo_view) for index, photo_view in photo_views]


@contextmanager
def open_photos(step: StepContext, region: RegionSnapshot) -> Iterator[dict[str, Path]]:
    """Make the validated photos of a region available as local files.

    Args:
        step: The running step.
        region: A region with a `photos` source.

    Yields:
        The path of each photo, by digest.

    Raises:
        InputError: The source has fewer photos than when it was validated.
    """
    from urbanlens.sources.photos import list_photos

    source = _get_source(step, region, "photos")
    assert isinstance(source, PhotoSource)
    source_key = step.workspace.read_buildings(region.buildings).sources["photos"]
    photos = tables.read_source_table(step.workspace, source_key)
    with open_local_files(source.path) as files:
        paths = list_photos(files, source)["path"].to_numpy()
        # The loader verifies the digest of each file that it reads.
        if photos["photo"].max() >= len(paths):
            raise _create_changed_error(source)
        yield dict(zip(photos["digest"], paths[photos["photo"]], strict=True))


def read_chips(
    step: StepContext, region: RegionSnapshot, stream: str, subjects: pd.DataFrame
) -> Iterator[tuple[str, ImageArray]]:
    """Read the chips of a stream.

    Args:
        step: The running step.
        region: The region that contains the subjects.
        stream: The name of a feature set whose source is a raster.
        subjects: Rows from `read_imaged_subjects`.

    Yields:
        A subject's id and its chip, in any order. Subjects without raster data are omitted.

    Raises:
        InputError: The source's files have changed since they were validated.
    """
    from urbanlens.features.imagery.chips import extract_chips
    from urbanlens.features.imagery.mosaic import Mosaic

    source_key = _get_source_key(step, region, FEATURE_SETS[stream].source)
    if source_key is None or subjects.empty:
        return
    source = _get_source(step, region, FEATURE_SETS[stream].source)
    assert isinstance(source, AerialSource | ThermalSource)
    geometries, ids, indices = _locate_subjects(step, region, stream, subjects)
    with open_local_files(source.path) as files:
        # A tile is identified by its index in the listing, which a new file shifts. A directory
        # that contains the workspace has no stable fingerprint to compare.
        workspace_root = step.workspace.root.resolve()
        is_stable = not any(workspace_root.is_relative_to(file.resolve()) for file in files)
        if is_stable and hash_files(files) != step.workspace.read_source(source_key).fingerprint:
            raise _create_changed_error(source)
        mosaic = Mosaic(files, source, tables.read_source_table(step.workspace, source_key))
        for index, chip in extract_chips(mosaic, geometries[indices]):
            yield ids[indices[index]], chip


def _get_source_key(step: StepContext, region: RegionSnapshot, role: str) -> str | None:
    return step.workspace.read_buildings(region.buildings).sources.get(role)


def _get_source(step: StepContext, region: RegionSnapshot, role: str) -> Source:
    return step.plan.config.regions[region.region].get_sources()[role]


def _locate_subjects(
    step: StepContext, region: RegionSnapshot, stream: str, subjects: pd.DataFrame
) -> tuple[GeometryArray, list[str], IntArray]:
    """Return the geometries and ids of all places or buildings, and the indices of `subjects`."""
    if FEATURE_SETS[stream].entity == "place_id":
        points = shapely.points(subjects[["x", "y"]])
        geometries = shapely.buffer(points, _OVERHEAD_CHIP_SIDE_M / 2, cap_style="square")
        return geometries, list(subjects["place_id"]), np.arange(len(subjects))
    source_key = step.workspace.read_buildings(region.buildings).sources["buildings"]
    buildings = tables.read_source_table(step.workspace, source_key)
    indices = np.flatnonzero(buildings["building_id"].isin(subjects["building_id"]))
    return buildings.geometry.to_numpy(), list(buildings["building_id"]), indices


def _create_changed_error(source: Source) -> InputError:
    name = get_display_name(source.path)
    return InputError(f"{name}: its files have changed since they were validated. Run again.")


@contextmanager
def load_pixels(
    step: StepContext, snapshot: Snapshot, rows: pd.DataFrame, streams: Streams
) -> Iterator[dict[str, Pixels]]:
    """Load resized images into memory-mapped files, for fine-tuning encoders.

    The files are unlinked from the start, so a crash leaves nothing on disk.

    Args:
        step: The running step.
        snapshot: The regions that contain the rows.
        rows: Buildings, with the columns `region` and `building_id`.
        streams: The streams, with their encoder keys. Tabular streams are skipped.

    Yields:
        The encoder and the images of each imagery stream, in the order of `rows`.
    """
    scratch_directory = step.workspace.root / "scratch"
    with ExitStack() as stack:
        pixels = {}
        for stream, encoder_key in streams.items():
            if encoder_key:
                file = stack.enter_context(TemporaryFile(dir=scratch_directory))
                pixels[stream] = _write_pixels(step, snapshot, rows, stream, encoder_key, file)
        yield pixels


def _write_pixels(
    step: StepContext,
    snapshot: Snapshot,
    rows: pd.DataFrame,
    stream: str,
    encoder_key: str,
    output_file: IO[bytes],
) -> Pixels:
    encoder = encoder_store.load_encoder(step.workspace, encoder_key)
    size = encoder.metadata.size
    images = np.memmap(output_file, np.uint8, "w+", shape=(len(rows), 3, size, size))
    image_indices = np.full(len(rows), -1)
    for region in snapshot.regions:
        region_indices = np.flatnonzero(rows["region"] == region.region)
        subjects = rows.iloc[region_indices]
        row_indices = dict(zip(subjects["building_id"], region_indices, strict=True))
        for building_id, image in _load_resized_images(step, region, stream, subjects, size):
            row_index = row_indices[building_id]
            images[row_index] = image
            image_indices[row_index] = row_index
    return Pixels(encoder, images, image_indices)


def _load_resized_images(
    step: StepContext, region: RegionSnapshot, stream: str, subjects: pd.DataFrame, size: int
) -> Iterator[tuple[str, ImageArray]]:
    """Yield each subject's id with its image, resized to `size` on the CPU."""
    from urbanlens.features.imagery.batches import load_image_batches
    from urbanlens.features.imagery.photos import load_photo_batches
    from urbanlens.modeling.hardware import select_device

    cpu = select_device("cpu")
    if FEATURE_SETS[stream].source != "photos":
        chips = read_chips(step, region, stream, subjects)
        for ids, pixels in load_image_batches(chips, size, cpu):
            yield from zip(ids, pixels.numpy(), strict=True)
        return
    subject_ids = defaultdict(list)
    for subject_id, photo_view in list_photo_views(step, region, stream, subjects):
        subject_ids[photo_view].append(subject_id)
    if not subject_ids:
        return
    with open_photos(step, region) as paths:
        for photo_views, pixels in load_photo_batches(subject_ids, paths, size, cpu):
            for photo_view, image in zip(photo_views, pixels.numpy(), strict=True):
                for subject_id in subject_ids[photo_view]:
                    yield subject_id, image
