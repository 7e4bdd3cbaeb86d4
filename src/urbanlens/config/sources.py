"""A region, and the settings of each kind of source."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from urbanlens.config.tables import AnyCase, Days, Location, OneOrMore, SettingsTable


class Source(SettingsTable):
    """The settings that every source has. In the config file, a bare string sets `path`."""

    SHORTHAND_KEY = "path"
    SPEC: ClassVar[str] = ""
    """The `SourceSpec` of a model's label source, as `module:attribute`."""

    path: Location
    crs: str | None = None
    """The CRS, which overrides the one that the file declares."""
    layer: str | None = None
    """The layer of a vector file, or the sheet of a workbook."""
    max_age: Days | None = None
    """The time without a change after which the source is reported as stale."""

    @property
    def paths(self) -> list[str]:
        """All paths, globs and URLs of the source."""
        return [self.path]


class BuildingSource(Source):
    """Building footprints, with the names of their id and label columns."""

    id: str | Literal[False] | None = None
    """The id column, or false to hash the geometry. The default is `id`, if that is a key."""
    height: str | None = None
    levels: str | None = None
    height_unit: Annotated[Literal["m", "dm", "cm", "mm", "ft"] | None, AnyCase] = None
    height_to: Annotated[Literal["gutter", "ridge"] | None, AnyCase] = None
    storey_height: float | None = Field(None, ge=2, le=6)
    """In metres. By default it is estimated from the buildings with both a height and storeys."""
    energy_band: str | None = None
    use: str | None = None
    residential: Annotated[list[str] | None, OneOrMore] = None
    """The values of `use` that mean residential. By default, common terms are recognised."""

    @model_validator(mode="after")
    def _check_residential_has_use_column(self) -> Self:
        if self.residential and not self.use:
            raise ValueError('residential lists values of a column. Name it, as use = "COLUMN".')
        return self


class BoundarySource(Source):
    """The polygons of the cities whose buildings are predicted."""

    group_size: int = Field(150_000, ge=1)
    """The maximum number of buildings in one task. A single city is never split."""


class CertificateSource(Source):
    """Energy Performance Certificates, with the UPRN tables that locate them."""

    uprns: Source | None = None
    residential_uprns: Source | None = None


class AreaSource(Source):
    """Polygons that each have a code."""

    code: str | None = None
    """The column of codes. By default, common names such as `LSOA21CD` are tried."""


class DeprivationSource(Source):
    """A table of deprivation ranks or scores by zone code."""

    column: str | None = None
    """The column of ranks or scores. The default is the overall rank."""


class ZoneSource(AreaSource):
    """The zones of a region, with an optional deprivation index."""

    deprivation: DeprivationSource | None = None


class CensusTables(Source):
    """The census tables of a region, as one source. `more` has the paths after the first."""

    more: list[Location] = []

    @property
    def paths(self) -> list[str]:
        """The paths, globs and URLs of all tables."""
        return [self.path, *self.more]


class Census(SettingsTable):
    """The table `[regions.REGION.census]`: output areas, and tables of counts by area code."""

    areas: Location
    code: str | None = None
    crs: str | None = None
    layer: str | None = None
    tables: Annotated[list[Location], OneOrMore, Field(min_length=1)]
    max_age: Days | None = None

    def get_sources(self) -> dict[str, Source]:
        """Return the areas and the tables as two sources, by role."""
        return {
            "census": AreaSource(path=self.areas, code=self.code, crs=self.crs, layer=self.layer),
            "census_tables": CensusTables(
                path=self.tables[0], more=self.tables[1:], max_age=self.max_age
            ),
        }


class AerialSource(Source):
    """Aerial imagery, as one or more raster tiles."""

    bands: (
        Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=3, max_length=3)] | None
    ) = None
    """The red, green and blue bands, counted from 1."""
    nodata: float | None = None
    max_resolution: float = Field(10, gt=0)
    """The largest accepted pixel size, in metres."""


class ThermalSource(Source):
    """Thermal imagery, as one or more raster tiles."""

    band: int = Field(1, ge=1)
    nodata: float | None = None
    max_resolution: float = Field(100, gt=0)
    scale: float | None = Field(None, gt=0)
    offset: float | None = None
    """Degrees are `value × scale + offset`. Both default to what the file declares."""
    unit: Annotated[Literal["kelvin", "celsius", "fahrenheit", "relative"] | None, AnyCase] = None
    flights: Annotated[Literal["auto", "one", "each-file"], AnyCase] = "auto"


class PhotoSource(Source):
    """Street photos, or a table that lists them."""

    field_of_view: float = Field(65, ge=10, le=170)
    """The horizontal angle in degrees, for a perspective photo whose metadata has none."""


class LabelSource(Source):
    """A table with a model's label for each building, as one region reads it."""

    SPEC = "urbanlens.sources.labels:LABEL_SOURCE"

    id: str = "id"
    """The column of building ids."""
    column: str
    """The column of labels."""
    shared: bool = False
    """Whether there are other regions, so that it need not have rows for this one."""


class Region(SettingsTable):
    """The table `[regions.REGION]`, which names the sources of one region."""

    buildings: BuildingSource | None = None
    streets: Source | None = None
    boundary: BoundarySource | None = None
    zones: ZoneSource | None = None
    census: Census | None = None
    certificates: CertificateSource | None = None
    aerial: AerialSource | None = None
    thermal: ThermalSource | None = None
    photos: PhotoSource | None = None
    postcodes: Source | None = None
    synthetic: bool = False
    """Whether the data are generated. Reports then say so."""

    def get_sources(self) -> dict[str, Source]:
        """Return the configured sources by role, each after those that it is joined to."""
        certificates = self.certificates
        roles = {
            "buildings": self.buildings,
            "zones": self.zones,
            "streets": self.streets,
            "boundary": self.boundary,
            "deprivation": self.zones.deprivation if self.zones else None,
            **(self.census.get_sources() if self.census else {}),
            "uprns": certificates.uprns if certificates else None,
            "residential_uprns": certificates.residential_uprns if certificates else None,
            "certificates": certificates,
            "aerial": self.aerial,
            "thermal": self.thermal,
            "photos": self.photos,
            "postcodes": self.postcodes,
        }
        return {role: source for role, source in roles.items() if source}

    @model_validator(mode="after")
    def _check_required_sources(self) -> Self:
        needs_buildings = self.streets or self.census or self.certificates or self.thermal
        if not self.buildings and (needs_buildings or not self.zones):
            raise ValueError("buildings is missing. Only a model of zones can do without it.")
        if self.postcodes and not (self.zones and self.photos):
            raise ValueError("postcodes needs zones and photos.")
        return self

    @model_validator(mode="after")
    def _check_residential_uprns_have_locations(self) -> Self:
        certificates = self.certificates
        if certificates and certificates.residential_uprns and not certificates.uprns:
            raise ValueError("residential_uprns needs uprns, which says where each of them is.")
        return self
