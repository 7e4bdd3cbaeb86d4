"""The routes as one app, with what they share."""

from importlib.metadata import version

from fastapi import FastAPI

from urbanlens.serving import metering
from urbanlens.serving.faults import HANDLERS
from urbanlens.serving.jobs import QUEUE_CAPACITY
from urbanlens.serving.lanes import Lane
from urbanlens.serving.live import Latest
from urbanlens.serving.routes import live, pages, stored
from urbanlens.serving.schemas import Refusal
from urbanlens.serving.tiles import Tiles

_REFUSALS = {"4XX": "The error names the field, or the limit.", "503": "It cannot answer now."}

app = FastAPI(
    title="urbanlens",
    version=version("urbanlens"),
    description="Heights, energy efficiency and wellbeing. Open a route, and press **Execute**. "
    "`GET /v1/release` gives ids and points to try. There is also [a map](map).",
    openapi_url=None,
    strict_content_type=False,
    exception_handlers=HANDLERS,  # type: ignore[arg-type]
    responses={code: {"model": Refusal, "description": why} for code, why in _REFUSALS.items()},
)
for router in stored.router, live.router, pages.tile_router, pages.router, metering.router:
    app.include_router(router)

app.state.quick, app.state.bulk = Lane(128), Lane(64)
app.state.slow, app.state.networks = Lane(16), Lane(QUEUE_CAPACITY)
app.state.live, app.state.tiles, app.state.maps = Latest(), Tiles(), Lane(64)
