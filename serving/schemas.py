"""The request and response schemas, with their limits. The OpenAPI page is built from them."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from urbanlens.limits import MAX_ID_LENGTH

MAX_IDS = 10_000
MAX_LIVE_IDS = 1000
MAX_EXPLAINED_IDS = 20
MAX_PHOTOS = 16
MAX_PIXELS = 80_000_000

_Identifier = Annotated[str, Field(max_length=MAX_ID_LENGTH)]


class RegionRequest(BaseModel):
    """A request that may be restricted to one region."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, extra="forbid")

    region: _Identifier | None = Field(None, description="Needed only where regions share an id.")


class BuildingIds(RegionRequest):
    """A request for the stored predictions of buildings."""

    building_ids: list[_Identifier] = Field(max_length=MAX_IDS)


class ZoneIds(RegionRequest):
    """A request for the stored predictions of zones."""

    zone_ids: list[_Identifier] = Field(max_length=MAX_IDS)


class LiveIds(RegionRequest):
    """A request for live predictions of known buildings."""

    building_ids: list[_Identifier] = Field(max_length=MAX_LIVE_IDS)
    explain: bool = Field(False, description=f"For up to {MAX_EXPLAINED_IDS} ids.")

    @field_validator("explain")
    @classmethod
    def _check_explained_count(cls, explain: bool, info: ValidationInfo) -> bool:
        if explain and len(info.data.get("building_ids", ())) > MAX_EXPLAINED_IDS:
            raise ValueError(f"at most {MAX_EXPLAINED_IDS} buildings are explained at a time.")
        return explain


class FeatureContribution(BaseModel):
    """One feature's contribution to a prediction."""

    feature: str
    effect: float = Field(description="On the model's raw scale: a logarithm or log-odds.")


class PredictionRow(BaseModel):
    """The fields that the predictions of all models have."""

    found: bool = Field(True, description="If false, only the id is given.")
    out_of_range: bool | None = Field(None, description="Whether it is unlike the training data.")
    validation: Literal["local", "transfer"] | None = Field(
        None, description="Whether its region was scored on its own labels, or only on others."
    )
    region: str | None = None
    month: str | None = None
    model_version: str | None = None
    geometry: dict[str, Any] | None = Field(None, description="As GeoJSON, in stored results.")


class SubsetScore(BaseModel):
    """The cross-validated scores of the inputs that a live prediction used."""

    inputs: str | None = Field(description="The scored subset of inputs that the result used.")
    metrics: dict[str, float] | None = Field(description="Its scores on unseen blocks.")


class ReleaseMetadata(BaseModel):
    """The release that produced a response, and the age of its data."""

    release: str
    model_versions: dict[str, str]
    data_as_of: dict[str, date] = Field(description="When each kind of source last changed.")
    stale_sources: list[str]


class FeaturePage(ReleaseMetadata):
    """One page of predictions, as a GeoJSON feature collection."""

    type: Literal["FeatureCollection"]
    features: list[dict[str, Any]]
    next: str | None = Field(description="The `cursor` of the next page.")


class ExampleRow(BaseModel):
    """The id of a building or zone, and a point inside it."""

    region: str
    id: str
    lon: float
    lat: float


class ModelOverview(BaseModel):
    """The extent of a model's predictions, and an example from each region."""

    bbox: list[float] | None
    examples: list[ExampleRow]


class ReleaseOverview(ReleaseMetadata):
    """The release in service, and an overview of each of its models."""

    month: str
    models: dict[str, ModelOverview]


class ErrorResponse(BaseModel):
    """The body of every error response."""

    error: str = Field(examples=["building_ids: Field required"])
