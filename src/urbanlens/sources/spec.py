"""The declaration of each kind of source.

A run with unchanged sources imports neither pandas nor Great Expectations. So a spec refers to its
functions as `module:attribute`, and the module that defines a spec imports nothing heavy.
"""

import pkgutil
from dataclasses import dataclass
from pathlib import Path

from urbanlens import config
from urbanlens.io.files import hash_files


@dataclass(frozen=True, kw_only=True)
class SourceSpec:
    """How one kind of source is hashed, read and validated.

    Attributes:
        settings: The class of the `source` argument of the functions below.
        reader: A function `(files, source, extent, **joined) -> Reading`. It receives the kept
            rows of each role in `joins` that the region has, as a keyword argument of that name.
        standalone_reader: A function `(files, source, projection) -> GeometryReading`, which needs
            no other source. It is used if there is no `reader`, and for a region's first source.
        expectations: A function `(source, quality) -> list[Check]`.
        joins: The roles that the source is joined to. If one of them changes, the source is read
            again; if one fails validation, the source is skipped.
        covers_zones: Whether `extent` also covers the zones, which may reach beyond the buildings.
        file_lister: A function `(files, source) -> list[Path]` that returns the files to hash, for
            a source whose files refer to further files.
    """

    settings: type[config.Source]
    reader: str | None = None
    standalone_reader: str | None = None
    expectations: str
    joins: tuple[str, ...] = ()
    covers_zones: bool = False
    file_lister: str | None = None

    @property
    def is_standalone(self) -> bool:
        """Whether the source is always read without the region's extent and other sources."""
        return self.reader is None

    def hash_content(self, files: list[Path], source: config.Source) -> str:
        """Hash every file that the reader will read.

        Args:
            files: The local files of `source.paths`.
            source: The source's settings.

        Returns:
            A hexadecimal digest of the files' names and content.
        """
        if self.file_lister:
            files = pkgutil.resolve_name(self.file_lister)(files, source)
        return hash_files(files)


_AREAS = SourceSpec(
    settings=config.AreaSource,
    reader="urbanlens.sources.areas:read_joined_areas",
    standalone_reader="urbanlens.sources.areas:read_areas",
    expectations="urbanlens.validation.geometry:build_area_suite",
    joins=("buildings",),
)

REGION_SOURCE_SPECS = {
    "buildings": SourceSpec(
        settings=config.BuildingSource,
        standalone_reader="urbanlens.sources.footprints:read_footprints",
        expectations="urbanlens.validation.geometry:build_building_suite",
    ),
    "zones": _AREAS,
    "streets": SourceSpec(
        settings=config.Source,
        standalone_reader="urbanlens.sources.streets:read_streets",
        expectations="urbanlens.validation.geometry:build_street_suite",
    ),
    "boundary": SourceSpec(
        settings=config.Source,
        standalone_reader="urbanlens.sources.boundary:read_boundary",
        expectations="urbanlens.validation.geometry:build_boundary_suite",
    ),
    "deprivation": SourceSpec(
        settings=config.DeprivationSource,
        reader="urbanlens.sources.deprivation:read_deprivation",
        expectations="urbanlens.validation.suites:build_deprivation_suite",
        joins=("zones",),
    ),
    "census": _AREAS,
    "census_tables": SourceSpec(
        settings=config.CensusTables,
        reader="urbanlens.sources.census:read_census",
        expectations="urbanlens.validation.suites:build_census_suite",
        joins=("census",),
    ),
    "uprns": SourceSpec(
        settings=config.Source,
        reader="urbanlens.sources.uprns:read_uprns",
        expectations="urbanlens.validation.suites:build_uprn_suite",
    ),
    "residential_uprns": SourceSpec(
        settings=config.Source,
        reader="urbanlens.sources.uprns:read_residential_uprns",
        expectations="urbanlens.validation.suites:build_residential_uprn_suite",
        joins=("uprns",),
    ),
    "certificates": SourceSpec(
        settings=config.CertificateSource,
        reader="urbanlens.sources.certificates:read_certificates",
        expectations="urbanlens.validation.suites:build_certificate_suite",
        joins=("buildings", "uprns"),
    ),
    "aerial": SourceSpec(
        settings=config.AerialSource,
        reader="urbanlens.sources.rasters:read_rasters",
        expectations="urbanlens.validation.suites:build_raster_suite",
        joins=("buildings", "zones"),
        covers_zones=True,
    ),
    "thermal": SourceSpec(
        settings=config.ThermalSource,
        reader="urbanlens.sources.rasters:read_rasters",
        expectations="urbanlens.validation.suites:build_raster_suite",
        joins=("buildings",),
    ),
    "photos": SourceSpec(
        settings=config.PhotoSource,
        reader="urbanlens.sources.photos:read_photos",
        expectations="urbanlens.validation.suites:build_photo_suite",
        covers_zones=True,
        file_lister="urbanlens.sources.photos:list_photo_source_files",
    ),
    "postcodes": SourceSpec(
        settings=config.Source,
        reader="urbanlens.sources.postcodes:read_postcodes",
        expectations="urbanlens.validation.suites:build_postcode_suite",
        covers_zones=True,
    ),
}
"""The spec of each role that `Region.get_sources` can return."""


def get_source_spec(role: str, source: config.Source) -> SourceSpec:
    """Return the spec that `source.SPEC` refers to, or else the spec of `role`.

    Args:
        role: The source's role in its region. For a model's label source, the target's name.
        source: The source's settings.

    Raises:
        TypeError: If `source` is not an instance of the spec's settings class.
    """
    spec: SourceSpec = (
        pkgutil.resolve_name(source.SPEC) if source.SPEC else REGION_SOURCE_SPECS[role]
    )
    if not isinstance(source, spec.settings):
        raise TypeError(
            f"The source {role!r} must be a {spec.settings.__name__}, not a "
            f"{type(source).__name__}."
        )
    return spec
