"""Stored predictions. No model runs for these."""

import math
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response
from fastapi.openapi.models import Example

from urbanlens.errors import InputError
from urbanlens.serving import schemas
from urbanlens.serving.dwellings import describe_dwellings
from urbanlens.serving.following import joined
from urbanlens.serving.response_size import read_page, read_results
from urbanlens.serving.routes import loaded_for
from urbanlens.serving.routes.unknown_fields import StrictQueryRoute
from urbanlens.workspace.answers import Box

router = APIRouter(prefix="/v1", tags=["Stored predictions"], route_class=StrictQueryRoute)

_WORLD = {"everything": Example(value="-180,-90,180,90")}


@router.post("/height", response_model=schemas.Heights)
async def height(request: Request, body: schemas.BuildingIds) -> Response:
    """Heights in metres, with a 90% interval, in the order asked."""
    return _by_id(request, "height", body.building_ids, body.region)


@router.post("/energy", response_model=schemas.Energies)
async def energy(request: Request, body: schemas.BuildingIds) -> Response:
    """Whether each home is efficient, with the probability, in the order asked."""
    return _by_id(request, "energy", body.building_ids, body.region)


@router.post("/wellbeing", response_model=schemas.Deciles)
async def wellbeing(request: Request, body: schemas.ZoneIds) -> Response:
    """A decile for each zone and outcome, in the order asked."""
    return _by_id(request, "wellbeing", body.zone_ids, body.region)


@router.post("/uprn", response_model=schemas.Dwellings)
async def uprn(request: Request, body: schemas.Uprns) -> Response:
    """Each dwelling's own certificate, its building's estimates, and which to go by."""
    loaded = loaded_for(request)
    results = await request.app.state.bulk.run(lambda: describe_dwellings(loaded, body.uprns))
    return loaded.answer(results=results)


@router.get("/point", response_model=schemas.AtPoint)
async def point(
    request: Request,
    lon: Annotated[float, Query(ge=-180, le=180)],
    lat: Annotated[float, Query(ge=-90, le=90)],
) -> Response:
    """The building and the zone at a point, by every model."""
    loaded = loaded_for(request)
    found = {name: lookup.at(lon, lat) for name, lookup in loaded.lookups.items()}
    return loaded.answer(
        height=next(map(orjson.Fragment, found.get("height", [])), None),
        energy=next(map(orjson.Fragment, found.get("energy", [])), None),
        wellbeing=joined(found.get("wellbeing", [])),
    )


@router.get("/{model}/features", response_model=schemas.Page)
async def features(
    request: Request,
    model: schemas.ModelName,
    bbox: Annotated[str, Query(description="west,south,east,north", openapi_examples=_WORLD)],
    limit: Annotated[int, Query(ge=1, le=schemas.MAX_IDS, description="Buildings or zones.")] = 100,
    cursor: Annotated[str, Query(pattern="^[0-9a-f]{1,16}$")] = "0",
) -> Response:
    """What meets a box, as GeoJSON, a page at a time."""
    loaded, box = loaded_for(request), _box(bbox)
    lookup = loaded.lookup(model)
    found, rest = await request.app.state.bulk.run(
        lambda: read_page(lookup, box, limit, int(cursor, 16))
    )
    more = None if rest is None else f"{rest:x}"
    return loaded.answer(
        "application/geo+json", type="FeatureCollection", features=joined(found), next=more
    )


@router.get("/release", response_model=schemas.Overview)
async def release(request: Request) -> Response:
    """What is in service: each model's extent, and ids and points to try."""
    loaded = loaded_for(request)
    return loaded.answer(month=loaded.release.month, models=loaded.outlines)


def _by_id(request: Request, name: str, ids: list[str], region: str | None) -> Response:
    loaded = loaded_for(request)
    return loaded.answer(results=joined(read_results(loaded.lookup(name), ids, region)))


def _box(text: str) -> Box:
    try:
        west, south, east, north = map(float, text.split(","))
    except ValueError:
        west = south = east = north = math.nan
    if not (-180 <= west <= east <= 180 and -90 <= south <= north <= 90):
        raise InputError(
            "bbox: give west,south,east,north in degrees, such as -4.3,55.8,-4.2,55.9."
        )
    return west, south, east, north
