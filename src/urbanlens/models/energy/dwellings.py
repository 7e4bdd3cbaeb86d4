"""The route `/v1/uprn`: a dwelling's certificate, with every model's estimates for it."""

from collections import Counter
from datetime import date, timedelta
from typing import Annotated, Any, Literal

import numpy as np
import orjson
import shapely
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from urbanlens import months
from urbanlens.modeling.spec import BUILDINGS, get_model_spec, list_model_specs
from urbanlens.serving.model_schemas import PointResult
from urbanlens.serving.release_watcher import LoadedRelease
from urbanlens.serving.response_size import check_response_size
from urbanlens.serving.routes import get_loaded_release
from urbanlens.serving.routes.unknown_fields import StrictQueryRoute
from urbanlens.serving.schemas import ReleaseMetadata
from urbanlens.workspace.dwellings import find_dwellings

MAX_UPRNS = 1000
_CERTIFICATE_VALIDITY = timedelta(days=3652)  # ten years

router = APIRouter(prefix="/v1", tags=["Stored predictions"], route_class=StrictQueryRoute)


class UprnRequest(BaseModel):
    """The Unique Property Reference Numbers of the dwellings to look up."""

    model_config = ConfigDict(extra="forbid")

    uprns: list[Annotated[int, Field(ge=1, lt=10**12)]] = Field(
        max_length=MAX_UPRNS, examples=[[906700000001]]
    )


class Certificate(BaseModel):
    """The energy performance certificate of a dwelling."""

    band: str
    date: date
    expired: bool = Field(description="Whether the certificate is over ten years old.")


class Dwelling(PointResult):
    """A dwelling's certificate, and the predictions for its building and its zone."""

    uprn: int
    found: bool
    building_id: str | None = None
    region: str | None = None
    certificate: Certificate | None = None
    go_by: Literal["certificate", "estimate"] | None = Field(
        None, description="The more reliable source of the dwelling's efficiency."
    )


class DwellingResponse(ReleaseMetadata):
    """The response of `POST /v1/uprn`."""

    results: list[Dwelling]


@router.post("/uprn", response_model=DwellingResponse)
async def get_dwellings(request: Request, body: UprnRequest) -> Response:
    """Return each dwelling's certificate, its building's estimates, and which of them to use."""
    loaded = get_loaded_release(request)
    results = await request.app.state.bulk.run(lambda: describe_dwellings(loaded, body.uprns))
    return loaded.create_response(results=results)


def describe_dwellings(loaded: LoadedRelease, uprns: list[int]) -> list[dict[str, Any]]:
    """Look up dwellings in a release.

    Args:
        loaded: The release in service.
        uprns: Unique Property Reference Numbers, which may repeat.

    Returns:
        A `Dwelling` as a dict for each of `uprns`. If several regions have one, the first is used.

    Raises:
        InputError: If the response would exceed the size limit.
    """
    model_names = [name for name in ("energy", *loaded.release.models) if _is_building_model(name)]
    targets = [target for name in model_names for target in loaded.release.get_targets(name)]
    regions = targets[0].snapshot.regions if targets else []
    repeat_counts = Counter(uprns)
    byte_count = 0
    results: dict[int, dict[str, Any]] = {}
    for region in regions:
        directory = loaded.workspace.get_verified_directory("buildings", region.buildings)
        for uprn, record in find_dwellings(directory, uprns).items():
            building_key, band, lodged_on = record.item()
            result = _describe_dwelling(loaded, region.region, building_key, band, lodged_on)
            if result is not None:
                results.setdefault(uprn, result)
                byte_count += repeat_counts[uprn] * len(orjson.dumps(result))
                check_response_size("uprns", byte_count)
    return [{"uprn": uprn, "found": uprn in results} | results.get(uprn, {}) for uprn in uprns]


def _describe_dwelling(
    loaded: LoadedRelease, region: str, building_key: int, band: bytes, lodged_on: date | None
) -> dict[str, Any] | None:
    """Return None if no model has a prediction for the dwelling's building."""
    predictions = _find_building_predictions(loaded, region, building_key)
    if not predictions:
        return None
    certificate = None
    if lodged_on:
        age = months.get_reference_date(loaded.release.month) - lodged_on
        is_expired = age > _CERTIFICATE_VALIDITY
        certificate = {"band": band.decode(), "date": lodged_on, "expired": is_expired}
    has_estimate = bool(predictions.get("energy", {}).get("efficiency"))
    building = next(iter(predictions.values()))
    result: dict[str, Any] = {
        "building_id": building["building_id"],
        "region": region,
        "certificate": certificate,
        "go_by": _choose_efficiency_source(certificate, has_estimate),
    }
    point = shapely.geometry.shape(building["geometry"]).point_on_surface()
    for spec in list_model_specs():
        if spec.unit == BUILDINGS:
            result[spec.name] = predictions.get(spec.name)
        else:
            result[spec.name] = loaded.find_at_point(spec, point.x, point.y)
    return result


def _find_building_predictions(
    loaded: LoadedRelease, region: str, building_key: int
) -> dict[str, dict[str, Any]]:
    """Return the stored prediction of each model that has one for the building."""
    keys = np.array([building_key], np.uint64)
    predictions = {}
    for name in filter(_is_building_model, loaded.release.models):
        matches = loaded.get_lookup(name).find_by_key(keys, region)[0]
        for match in matches:
            predictions[name] = orjson.loads(match)
    return predictions


def _choose_efficiency_source(certificate: dict[str, Any] | None, has_estimate: bool) -> str | None:
    """Prefer a valid certificate, which is specific to the dwelling, to the building's estimate."""
    if certificate and not certificate["expired"]:
        return "certificate"
    if has_estimate:
        return "estimate"
    return "certificate" if certificate else None


def _is_building_model(name: str) -> bool:
    return get_model_spec(name).unit == BUILDINGS
