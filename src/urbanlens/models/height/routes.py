"""The live HTTP routes of the height model. Their docstrings appear on the OpenAPI page."""

from typing import Any

from fastapi import Request, Response

from urbanlens.models.height import schemas
from urbanlens.serving.routes import get_loaded_release
from urbanlens.serving.routes.live import create_live_router, find_stored_rows
from urbanlens.serving.schemas import LiveIds

router = create_live_router()


@router.post("/height", name="live_height", response_model=schemas.Heights)
async def predict_heights(request: Request, body: LiveIds) -> Response:
    """Estimate the heights of known buildings from Feast's online features."""
    loaded = get_loaded_release(request)
    state = request.app.state
    rows, matched_rows = find_stored_rows(loaded, "height", body.building_ids, body.region)

    def update_rows(batch: list[dict[str, Any]]) -> None:
        state.live.get(loaded).get_predictor("height").update_rows(batch, explain=body.explain)

    if body.explain:
        await state.slow.run(lambda: update_rows(matched_rows))
    else:
        await state.quick.run_batched(loaded, matched_rows, update_rows)
    return loaded.create_response(results=rows)


@router.post("/footprint", name="footprint", response_model=schemas.NewHeights)
async def predict_footprint(request: Request, body: schemas.Footprint) -> Response:
    """Estimate the height of a building that is not in the data, among its real neighbours.

    The footprint replaces any building that it mostly covers, or that mostly covers it.
    """
    loaded = get_loaded_release(request)
    state = request.app.state
    loaded.get_lookup("height")  # Raises before the job is queued if the release has no heights.
    result = await state.slow.run(
        lambda: state.live.get(loaded).get_predictor("height").predict_footprint(body)
    )
    return loaded.create_response(results=[result])
