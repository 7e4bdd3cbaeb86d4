"""The OpenAPI page and the map. They load nothing from another host."""

import copy
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi import Path as InPath
from starlette.responses import FileResponse

from urbanlens.serving.following import Loaded
from urbanlens.serving.launch import api_keys
from urbanlens.serving.routes import loaded_for
from urbanlens.serving.routes.unknown_fields import StrictQueryRoute
from urbanlens.serving.schemas import ModelName

router = APIRouter(include_in_schema=False)
tile_router = APIRouter(include_in_schema=False, route_class=StrictQueryRoute)

_PAGES = Path(__file__).parents[1] / "pages"
_Index = Annotated[int, InPath(ge=0, lt=1 << 20)]


@router.get("/")
def docs() -> Response:
    return FileResponse(_PAGES / "docs.html")


@router.get("/map")
def map_page() -> Response:
    return FileResponse(_PAGES / "map.html")


@router.get("/assets/{name}")
def asset(name: Literal["map.js", "maplibre-gl.js", "maplibre-gl.css"]) -> Response:
    library = find_spec("maplibre")
    assert library is not None
    folder = _PAGES if name == "map.js" else Path(str(library.origin)).parent / "srcjs"
    return FileResponse(folder / name)


@tile_router.get("/v1/tiles/{model}/{z}/{x}/{y}")
async def tile(
    request: Request, model: ModelName, z: Annotated[int, InPath(ge=0, le=20)], x: _Index, y: _Index
) -> Response:
    folders, state = loaded_for(request).lookup(model).folders, request.app.state
    content = await state.maps.run(lambda: state.tiles.get(model, folders, z, x, y))
    if not content:
        return Response(status_code=204)
    return Response(content, 200, {"Content-Encoding": "gzip"}, "application/x-protobuf")


@router.get("/docs.json")
async def openapi(request: Request) -> dict[str, Any]:
    """It is public. So its examples are real only where the data are open too."""
    spec: dict[str, Any] = copy.deepcopy(request.app.openapi())
    if api_keys():
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"key": []}]
    _add_examples(spec, None if api_keys() else request.app.state.releases.latest())
    return spec


def _add_examples(spec: dict[str, Any], loaded: Loaded | None) -> None:
    found = {
        n: e for n, own in (loaded.outlines if loaded else {}).items() for e in own["examples"]
    }
    unknown: dict[str, Any] = {"id": "an id from /v1/release", "lon": -4.25, "lat": 55.86}
    building = found.get("height") or found.get("energy") or unknown
    zone, lon, lat = found.get("wellbeing", unknown), building["lon"], building["lat"]
    corners = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]
    ring = [[round(lon + x * 2e-4, 6), round(lat + y * 1e-4, 6)] for x, y in corners]
    ids = {"building_ids": [building["id"]], "region": building.get("region")}
    for name, example in {
        "BuildingIds": ids,
        "LiveIds": ids | {"explain": True},
        "ZoneIds": {"zone_ids": [zone["id"]], "region": zone.get("region")},
        "Footprint": {"geometry": {"type": "Polygon", "coordinates": [ring]}},
    }.items():
        spec["components"]["schemas"][name]["examples"] = [example]
    for parameter in spec["paths"]["/v1/point"]["get"]["parameters"]:
        parameter["example"] = building[parameter["name"]]
