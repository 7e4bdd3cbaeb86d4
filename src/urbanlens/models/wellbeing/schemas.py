"""The response schemas of the wellbeing model's routes."""

from pydantic import Field

from urbanlens.serving.schemas import PredictionRow, ReleaseMetadata, SubsetScore


class WellbeingPrediction(PredictionRow):
    """The decile of one outcome in one zone."""

    zone_id: str | None = None
    outcome: str | None = Field(None, examples=["income"])
    decile: int | None = Field(None, description="1 is the worst off.", examples=[4])
    score: float | None = None
    decile_observed: int | None = None
    n_locations: int | None = None


class WellbeingPhotoPrediction(WellbeingPrediction, SubsetScore):
    """A prediction from uploaded photos, with the score for that number of views."""

    refusal: str | None = Field(description="Why this outcome has no decile from these inputs.")


class WellbeingPhotoResponse(ReleaseMetadata):
    """The response of `POST /v1/live/wellbeing/photos`."""

    results: list[WellbeingPhotoPrediction]
