"""Read and validate a region's sources, reusing the results that the workspace already holds."""

from __future__ import annotations

import hashlib
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from urbanlens.config import Config, Source
from urbanlens.io.files import get_display_name, open_local_files
from urbanlens.sources.spec import get_source_spec
from urbanlens.workspace.records import RegionFrame, SourceRecord
from urbanlens.workspace.store import Workspace, compute_key

if TYPE_CHECKING:
    import pandas as pd

    from urbanlens.sources.readings import Reading
    from urbanlens.sources.regions import RegionGeometry
    from urbanlens.validation.quarantine import ValidationResult

VERSION = 6

_Bounds = tuple[float, float, float, float]
_EXTENT_STEP_M = 1000
_UNHASHED_SETTINGS = {"path", "more", "max_age"}


@dataclass
class ValidatedSource:
    """One source after validation.

    Attributes:
        workspace: The workspace that holds, or will hold, the source's artifact.
        key: The key of that artifact.
        record: The artifact's metadata, with the summary of validation.
        unstored_result: The result of validation, or None if it was loaded from the workspace.
        modified_at: The modification time of the newest file, in seconds since the epoch.
    """

    workspace: Workspace
    key: str
    record: SourceRecord
    unstored_result: ValidationResult | None = None
    modified_at: float = 0

    @classmethod
    def load(cls, workspace: Workspace, key: str) -> ValidatedSource:
        """Load the record of the source that `workspace` holds under `key`."""
        return cls(workspace, key, workspace.read_source(key))

    @cached_property
    def kept(self) -> pd.DataFrame:
        """The rows that passed validation."""
        from urbanlens.workspace import tables

        return (
            self.unstored_result.kept
            if self.unstored_result
            else tables.read_source_table(self.workspace, self.key)
        )

    def store(self) -> None:
        """Write the kept and the quarantined rows, unless they were loaded from the workspace."""
        if not self.unstored_result:
            return
        from urbanlens.io.spreadsheets import write_csv

        kept = self.unstored_result.kept
        options = {"write_covering_bbox": True} if "geometry" in kept else {}
        with self.workspace.create_artifact("sources", self.key, self.record) as directory:
            kept.to_parquet(directory / "kept.parquet", row_group_size=50_000, **options)
            write_csv(self.unstored_result.quarantine, directory / "quarantine.csv")


def read_frame(workspace: Workspace, region: str) -> RegionFrame | None:
    """Return the projection and block size of `region`, or None before its first ingestion."""
    key = compute_key(region)
    if not workspace.is_intact("frames", key):
        return None
    return workspace.read_record("frames", key, RegionFrame)


def validate_sources(
    workspace: Workspace, config: Config, region: str
) -> Iterator[tuple[str, ValidatedSource]]:
    """Validate each source of a region, without writing anything.

    Args:
        workspace: The workspace in which to look for earlier results.
        config: The project's configuration.
        region: The region's name.

    Yields:
        Each role with its source, starting with the buildings, or else the zones. A source that
        depends on one which failed validation is skipped.

    Raises:
        InputError: If a file cannot be read. Failed expectations are not raised; they are in
            `record.summary.failures`.
    """
    frame = read_frame(workspace, region)
    crs = frame.crs if frame else None
    sources = config.get_sources(region)
    first_role = next(iter(sources))
    validated: dict[str, ValidatedSource] = {}
    failed_roles: set[str] = set()
    for role, source in sources.items():
        spec = get_source_spec(role, source)
        if not spec.is_standalone and failed_roles & {first_role, *spec.joins}:
            failed_roles.add(role)
            continue
        with open_local_files(*source.paths) as files:
            result = _validate_source(workspace, config, role, source, files, crs, validated)
            result.modified_at = max(file.stat().st_mtime for file in files)
        validated[role] = result
        crs = result.record.crs
        if result.record.summary.failures:
            failed_roles.add(role)
        yield role, result


def build_region_geometry(sources: dict[str, ValidatedSource]) -> RegionGeometry:
    """Collect the footprints (or else the zones), streets and cities of `sources`, by role."""
    from urbanlens.sources.regions import RegionGeometry

    roles = sources.keys() & {next(iter(sources)), "streets", "boundary"}
    return RegionGeometry.from_roles(
        {role: sources[role].kept.geometry.to_numpy() for role in roles}
    )


def check_sources_colocated(sources: dict[str, ValidatedSource]) -> RegionGeometry:
    """Check that the streets and the boundary overlap the buildings.

    Args:
        sources: A region's sources by role, in the order of `validate_sources`.

    Returns:
        The region's geometry.

    Raises:
        InputError: If the streets or the boundary lie elsewhere.
    """
    from urbanlens.sources.regions import check_colocation

    geometry = build_region_geometry(sources)
    names = {role: source.record.summary.file for role, source in sources.items()}
    first_source = next(iter(sources.values()))
    check_colocation(names, first_source.kept.crs, geometry)
    return geometry


def _validate_source(
    workspace: Workspace,
    config: Config,
    role: str,
    source: Source,
    files: list[Path],
    crs: str | None,
    validated: dict[str, ValidatedSource],
) -> ValidatedSource:
    """Load a source's result from the workspace, or else read and validate its files.

    `crs` is None only for the first source of a new region, which then determines the projection.
    """
    spec = get_source_spec(role, source)
    content_hash = spec.hash_content(files, source)
    settings = {
        name: value
        for name, value in source
        if name not in _UNHASHED_SETTINGS and not isinstance(value, Source)
    }
    joined = {name: validated[name] for name in spec.joins if name in validated}
    bounds = None
    if validated and not spec.is_standalone:
        bounds = _get_region_bounds(validated, spec.covers_zones)
    dependencies = bounds, {name: other.record.shapes for name, other in joined.items()}

    def compute_source_key(crs: str) -> str:
        name = get_display_name(source.path)
        return compute_key(
            VERSION, role, name, content_hash, settings, config.quality, crs, dependencies
        )

    if crs and workspace.is_intact("sources", compute_source_key(crs)):
        return ValidatedSource.load(workspace, compute_source_key(crs))

    reading = _read_source(role, source, files, crs, bounds, joined)
    if crs is None:
        assert reading.projection is not None
        crs = reading.projection.to_wkt()

    from urbanlens.validation.quarantine import run_suite

    result = run_suite(role, source, reading, config.quality)
    kept = result.kept
    key = compute_source_key(crs)
    record = SourceRecord(
        summary=result.summary,
        crs=crs,
        fingerprint=content_hash,
        shapes=_hash_shapes(kept) if spec.is_standalone else key,
        extent=_compute_bounds(kept) if role in ("buildings", "zones") and len(kept) else None,
        months=_list_months(kept["lodged"]) if "lodged" in kept else [],
    )
    return ValidatedSource(workspace, key, record, result)


def _read_source(
    role: str,
    source: Source,
    files: list[Path],
    crs: str | None,
    bounds: _Bounds | None,
    joined: dict[str, ValidatedSource],
) -> Reading:
    """Call the spec's reader, or its standalone reader if `bounds` is None."""
    from pyproj import CRS

    from urbanlens.sources.points import Extent
    from urbanlens.sources.regions import read_geometry

    if bounds is None:
        return read_geometry(role, source, files, CRS(crs) if crs else None)
    reader = get_source_spec(role, source).reader
    assert reader is not None
    tables = {name: other.kept for name, other in joined.items()}
    extent = Extent(CRS(crs), bounds)
    reading: Reading = pkgutil.resolve_name(reader)(files, source, extent, **tables)
    return reading


def _get_region_bounds(validated: dict[str, ValidatedSource], include_zones: bool) -> _Bounds:
    """Return the bounds of the region's first source, joined with those of the zones if asked."""
    sources = [next(iter(validated.values()))]
    if include_zones and "zones" in validated:
        sources.append(validated["zones"])
    boxes = [source.record.extent for source in sources if source.record.extent]
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    return min(lefts), min(bottoms), max(rights), max(tops)


def _compute_bounds(kept: pd.DataFrame) -> _Bounds:
    """Return padded bounds on a coarse grid, so that a new building seldom changes them."""
    grid_bounds = kept.total_bounds // _EXTENT_STEP_M + [-1, -1, 2, 2]
    left, bottom, right, top = grid_bounds * _EXTENT_STEP_M
    return left, bottom, right, top


def _list_months(dates: pd.Series) -> list[str]:
    import numpy as np

    return [str(month) for month in np.unique(dates.to_numpy().astype("datetime64[M]"))]


def _hash_shapes(kept: pd.DataFrame) -> str:
    """Hash geometries and ids alone, so that a change of labels invalidates no joined source."""
    import shapely

    digest = hashlib.sha256(kept["shape_hash"].to_numpy().tobytes())
    digest.update(shapely.get_coordinates(kept.geometry.to_numpy()).tobytes())
    return compute_key(digest.hexdigest(), list(kept.get("building_id", ())))
