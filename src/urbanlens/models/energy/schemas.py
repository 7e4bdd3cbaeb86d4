"""The response schemas of the energy model's routes."""

from typing import Any, Literal

from pydantic import Field

from urbanlens.serving.schemas import (
    FeatureContribution,
    PredictionRow,
    ReleaseMetadata,
    SubsetScore,
)

_RECORDED_PROBABILITIES = {"low": 0.0, "high": 1.0}


class EnergyPrediction(PredictionRow):
    """The energy efficiency class of a building, with its probability."""

    building_id: str | None = None
    p_high: float | None = Field(
        None, description="Null if the building is not residential.", examples=[0.72]
    )
    efficiency: Literal["high", "low"] | None = None
    band_recorded: str | None = Field(None, examples=["C"])
    residential: bool | None = None
    sources_used: str | None = Field(None, examples=["facade,form"])
    efficiency_best: Literal["high", "low"] | None = Field(
        None, description="The class of the recorded band, or else `efficiency`."
    )
    efficiency_source: Literal["recorded", "estimated"] | None = None
    explanation: list[FeatureContribution] | None = None


class EnergyPhotoPrediction(EnergyPrediction, SubsetScore):
    """A prediction from uploaded photos, with the score of the sources that were used."""


class EnergyResponse(ReleaseMetadata):
    """The response of `POST /v1/live/energy`."""

    results: list[EnergyPrediction]


class EnergyPhotoResponse(ReleaseMetadata):
    """The response of `POST /v1/live/energy/photos`."""

    results: list[EnergyPhotoPrediction]


def get_map_value(row: dict[str, Any]) -> Any:
    """Return 0 or 1 for a building with a recorded band, or else the estimated probability."""
    if row.get("efficiency_source") == "recorded":
        return _RECORDED_PROBABILITIES[row["efficiency_best"]]
    return row["p_high"]
