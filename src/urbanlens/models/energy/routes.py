"""The live routes of the energy model. Their docstrings are shown on the OpenAPI page."""

from typing import Annotated

import orjson
from fastapi import File, Form, Request, Response, UploadFile

from urbanlens.errors import InputError
from urbanlens.models.energy.schemas import EnergyPhotoResponse, EnergyResponse
from urbanlens.serving.jobs import FacadeContext, InferenceJob
from urbanlens.serving.live import Row
from urbanlens.serving.release_watcher import LoadedRelease
from urbanlens.serving.routes import get_loaded_release
from urbanlens.serving.routes.live import (
    FORM_CHECKS,
    add_subset_metrics,
    create_live_router,
    find_stored_rows,
    run_inference,
)
from urbanlens.serving.schemas import LiveIds

router = create_live_router()

_POSE_DESCRIPTION = (
    "The pose of the facade's camera, if it is not in the EXIF data. With a pose, the photo is "
    "cropped to the building."
)


@router.post("/energy", response_model=EnergyResponse)
async def predict_energy(request: Request, body: LiveIds) -> Response:
    """Predict the efficiency of known buildings from Feast's online features and embeddings."""
    loaded = get_loaded_release(request)
    rows, known_rows = find_stored_rows(loaded, "energy", body.building_ids, body.region)
    for version in dict.fromkeys(row["model_version"] for row in known_rows):
        version_rows = [row for row in known_rows if row["model_version"] == version]
        job = InferenceJob(model=version, rows=version_rows, photos={}, explain=body.explain)
        await _update_estimates(request, loaded, job)
    return loaded.create_response(results=rows)


@router.post("/energy/photos", response_model=EnergyPhotoResponse, dependencies=FORM_CHECKS)
async def predict_energy_from_photos(
    request: Request,
    facade: Annotated[UploadFile | None, File(description="A photo of the front.")] = None,
    aerial: Annotated[UploadFile | None, File(description="A photo of the roof.")] = None,
    building_id: Annotated[str, Form(description="Adds this building's stored sources.")] = "",
    region: Annotated[str, Form()] = "",
    lon: Annotated[float | None, Form(ge=-180, le=180, description=_POSE_DESCRIPTION)] = None,
    lat: Annotated[float | None, Form(ge=-90, le=90, description=_POSE_DESCRIPTION)] = None,
    heading: Annotated[float | None, Form(ge=-360, le=360, description=_POSE_DESCRIPTION)] = None,
) -> Response:
    """Predict the efficiency of one building from photos.

    The result includes the cross-validated score of the sources that were used. The request is
    refused if the model is not validated for these sources.
    """
    loaded = get_loaded_release(request)
    files = {"facade": facade, "aerial": aerial}
    photos = {name: [await file.read()] for name, file in files.items() if file and file.size}
    if not photos:
        raise InputError("facade: send a photo as facade, as aerial, or both.")
    row = _find_building(loaded, building_id, region)
    target = loaded.release.targets["energy"]
    served = target.regions.get(row.get("region", region), target)
    subsets = loaded.get_subsets(served.evaluation)
    pose = {"lon": lon, "lat": lat, "heading": heading}
    facade_context = FacadeContext(
        footprint=row.pop("geometry", None),
        pose={name: value for name, value in pose.items() if value is not None},
    )
    row["model_version"] = served.model
    job = InferenceJob(
        model=served.model, rows=[row], photos=photos, facade=facade_context, subsets=list(subsets)
    )
    await _update_estimates(request, loaded, job)
    if refusal := add_subset_metrics(row, subsets):
        field_name = next(iter(photos))
        raise InputError(f"{field_name}: {refusal} Send building_id, or another photo too.")
    return loaded.create_response(results=[row])


def _find_building(loaded: LoadedRelease, building_id: str, region: str) -> Row:
    """Return the stored prediction of a building, or an empty row if `building_id` is empty."""
    building_ids = [building_id] if building_id else []
    # The lookup also validates `region` and the release, so it runs without an id too.
    results = loaded.get_lookup("energy").find_by_id(building_ids, region or None)
    row: Row = orjson.loads(results[0]) if results else {}
    if building_id and not row["found"]:
        raise InputError(f"building_id: there is no building {building_id!r}.")
    return row


async def _update_estimates(request: Request, loaded: LoadedRelease, job: InferenceJob) -> None:
    """Run `job` with the online features of its buildings, and update its rows in place."""
    state = request.app.state
    target = loaded.release.targets["energy"]
    rows = job["rows"]
    if "building_id" in rows[0]:
        job["tables"] = await state.quick.run(
            lambda: state.live.get(loaded).read_online_tables(target, rows)
        )
    outputs = await run_inference(request, job)
    for row, output in zip(rows, outputs, strict=True):
        row.update(output)
