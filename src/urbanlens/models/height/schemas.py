"""The request and response schemas of the height routes, as shown on the OpenAPI page."""

from typing import Annotated, Any, Literal

import shapely
from pydantic import BaseModel, Field, field_validator

from urbanlens.serving.schemas import (
    FeatureContribution,
    PredictionRow,
    RegionRequest,
    ReleaseMetadata,
)

_MAX_VERTICES = 2000

_Longitude = Annotated[float, Field(ge=-180, le=180)]
_Latitude = Annotated[float, Field(ge=-90, le=90)]
_Position = tuple[_Longitude, _Latitude] | tuple[_Longitude, _Latitude, float]
# Without `fail_fast`, a body of 1 MiB could produce a million validation errors.
_Ring = Annotated[list[_Position], Field(min_length=4, fail_fast=True)]
_Rings = Annotated[list[_Ring], Field(min_length=1, fail_fast=True)]


class Polygon(BaseModel):
    """A GeoJSON polygon, in longitude and latitude."""

    type: Literal["Polygon"]
    coordinates: _Rings


class MultiPolygon(BaseModel):
    """A GeoJSON multipolygon, in longitude and latitude."""

    type: Literal["MultiPolygon"]
    coordinates: list[_Rings] = Field(min_length=1, fail_fast=True)


class Footprint(RegionRequest):
    """The footprint of a building whose height is to be estimated."""

    geometry: Polygon | MultiPolygon = Field(discriminator="type", description="As GeoJSON.")
    explain: bool = False

    @field_validator("geometry")
    @classmethod
    def _check_vertex_count(cls, geometry: Polygon | MultiPolygon) -> Polygon | MultiPolygon:
        vertex_count = sum(len(ring) for rings in _list_polygons(geometry) for ring in rings)
        if vertex_count > _MAX_VERTICES:
            raise ValueError(f"it has over {_MAX_VERTICES:,} vertices.")
        return geometry

    @property
    def shape(self) -> shapely.Geometry:
        """The geometry as a two-dimensional Shapely object."""
        polygons = [_create_polygon(rings) for rings in _list_polygons(self.geometry)]
        return polygons[0] if isinstance(self.geometry, Polygon) else shapely.MultiPolygon(polygons)


def _list_polygons(geometry: Polygon | MultiPolygon) -> list[_Rings]:
    return [geometry.coordinates] if isinstance(geometry, Polygon) else geometry.coordinates


def _create_polygon(rings: _Rings) -> shapely.Polygon:
    shell, *holes = [[position[:2] for position in ring] for ring in rings]
    return shapely.Polygon(shell, holes)


class Height(PredictionRow):
    """A height in metres, with a 90% interval."""

    building_id: str | None = None
    height_m: float | None = Field(None, examples=[9.4])
    height_low_m: float | None = Field(
        None,
        description="The lower bound of the 90% interval, or null if none is calibrated.",
        examples=[6.8],
    )
    height_high_m: float | None = Field(None, examples=[13.1])
    floors: int | None = Field(None, examples=[3])
    height_measured_m: float | None = None
    floors_measured: float | None = None
    height_best_m: float | None = Field(None, description="The known height, or else `height_m`.")
    height_source: Literal["measured", "floors", "estimated"] | None = None
    label_distance_m: float | None = Field(
        None, description="The distance to the nearest known height."
    )
    explanation: list[FeatureContribution] | None = None


class NewHeight(Height):
    """The estimate for a new footprint, with its urban-form features."""

    replaces: list[str] = Field(description="The ids of the buildings that the footprint replaces.")
    features: dict[str, float | None]


class Heights(ReleaseMetadata):
    """The heights of the requested buildings."""

    results: list[Height]


class NewHeights(ReleaseMetadata):
    """The height of the requested footprint."""

    results: list[NewHeight]


def get_map_value(row: dict[str, Any]) -> Any:
    """Return a building's known height if its row has one, or else the estimate."""
    return row.get("height_best_m", row["height_m"])
