"""Predictions that a model makes now."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, File, Form, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool

from urbanlens.errors import InputError
from urbanlens.evaluation.verdict import SubsetVerdict
from urbanlens.serving import schemas
from urbanlens.serving.following import Loaded
from urbanlens.serving.jobs import FacadeContext, Job, estimate_cost
from urbanlens.serving.live import Row
from urbanlens.serving.routes import loaded_for
from urbanlens.serving.routes.unknown_fields import StrictQueryRoute, reject_unknown_form_fields

router = APIRouter(prefix="/v1/live", tags=["Live predictions"], route_class=StrictQueryRoute)

_FORM_CHECKS = [Depends(reject_unknown_form_fields)]
_POSE = "Of the facade's camera, if not in its EXIF. With it, the photo is cut to the building."


@router.post("/height", response_model=schemas.Heights)
async def live_height(request: Request, body: schemas.LiveIds) -> Response:
    """Known buildings, from Feast's online features."""
    loaded, state = loaded_for(request), request.app.state
    rows, known = _stored(loaded, "height", body.building_ids, body.region)
    if body.explain:
        await state.slow.run(lambda: state.live.of(loaded).heights.update(known, explain=True))
    else:
        await state.quick.together(loaded, known, lambda r: state.live.of(loaded).heights.update(r))
    return loaded.answer(results=rows)


@router.post("/energy", response_model=schemas.Energies)
async def live_energy(request: Request, body: schemas.LiveIds) -> Response:
    """Known buildings, from Feast's online features and embeddings."""
    loaded = loaded_for(request)
    rows, known = _stored(loaded, "energy", body.building_ids, body.region)
    for version in dict.fromkeys(row["model_version"] for row in known):
        served = [row for row in known if row["model_version"] == version]
        job = Job(model=version, rows=served, photos={}, explain=body.explain)
        await _update_energy(request, loaded, job)
    return loaded.answer(results=rows)


@router.post("/footprint", response_model=schemas.NewHeights)
async def footprint(request: Request, body: schemas.Footprint) -> Response:
    """The height of a building that is not in the data, among its real neighbours.

    It takes the place of any building that it mostly covers, or that mostly covers it.
    """
    loaded, state = loaded_for(request), request.app.state
    loaded.lookup("height")
    result = await state.slow.run(lambda: state.live.of(loaded).heights.new(body))
    return loaded.answer(results=[result])


@router.post("/energy/photos", response_model=schemas.PhotoEnergies, dependencies=_FORM_CHECKS)
async def energy_from_photos(
    request: Request,
    facade: Annotated[UploadFile | None, File(description="Of the building's front.")] = None,
    aerial: Annotated[UploadFile | None, File(description="Its roof, from above.")] = None,
    building_id: Annotated[str, Form(description="To use its other sources too.")] = "",
    region: Annotated[str, Form()] = "",
    lon: Annotated[float | None, Form(ge=-180, le=180, description=_POSE)] = None,
    lat: Annotated[float | None, Form(ge=-90, le=90, description=_POSE)] = None,
    heading: Annotated[float | None, Form(ge=-360, le=360, description=_POSE)] = None,
) -> Response:
    """One home, from photos, with the cross-validated score of the inputs that were used."""
    loaded = loaded_for(request)
    files = {"facade": facade, "aerial": aerial}
    photos = {name: [await file.read()] for name, file in files.items() if file and file.size}
    if not photos:
        raise InputError("facade: send a photo as facade, as aerial, or both.")
    results = loaded.lookup("energy").by_id([building_id] if building_id else [], region or None)
    row = orjson.loads(results[0]) if results else {}
    if building_id and not row["found"]:
        raise InputError(f"building_id: there is no building {building_id!r}.")
    target = loaded.release.targets["energy"]
    served = target.regions.get(row.get("region", region), target)
    subsets = loaded.get_subsets(served.evaluation)
    pose = {"lon": lon, "lat": lat, "heading": heading}
    facade_context = FacadeContext(
        footprint=row.pop("geometry", None),
        pose={name: value for name, value in pose.items() if value is not None},
    )
    row["model_version"] = served.model
    job = Job(
        model=served.model, rows=[row], photos=photos, facade=facade_context, subsets=list(subsets)
    )
    await _update_energy(request, loaded, job)
    if refusal := _add_subset_metrics(row, subsets):
        raise InputError(f"{next(iter(photos))}: {refusal} Send building_id, or another photo too.")
    return loaded.answer(results=[row])


@router.post("/wellbeing/photos", response_model=schemas.PhotoDeciles, dependencies=_FORM_CHECKS)
async def wellbeing_from_photos(
    request: Request, photos: Annotated[list[UploadFile], File(max_length=schemas.MAX_PHOTOS)]
) -> Response:
    """A neighbourhood's deciles from its street photos, with the score of so many views."""
    loaded, results = loaded_for(request), []
    loaded.lookup("wellbeing")
    pictures, targets = {"street": [await p.read() for p in photos]}, loaded.release.of("wellbeing")
    for version in dict.fromkeys(target.model for target in targets):
        subsets = {t.name: loaded.get_subsets(t.evaluation) for t in targets if t.model == version}
        scored = list({subset for verdicts in subsets.values() for subset in verdicts})
        job = Job(model=version, rows=[{}], photos=pictures, subsets=scored)
        for row in await _infer(request, job):
            if (verdicts := subsets.get(f"wellbeing.{row['outcome']}")) is not None:
                if refusal := _add_subset_metrics(row, verdicts):
                    row |= {"decile": None, "score": None}
                results.append(row | {"model_version": version, "refusal": refusal})
    if all(row["refusal"] for row in results):
        raise InputError(f"photos: {results[0]['refusal']} Send more photos.")
    return loaded.answer(results=results)


def _add_subset_metrics(row: Row, subsets: dict[str, SubsetVerdict]) -> str | None:
    """Add the score of the row's `inputs`. Returns the reason if they do not beat chance.

    A model that was stored with no subsets answers without a score.
    """
    verdict = subsets.get(row["inputs"])
    row["metrics"] = verdict.metrics if verdict else None
    if subsets and verdict is None:
        return "the model has not been tested on these inputs alone."
    if verdict and not verdict.passed:
        return f"the model is not validated for {row['inputs']} alone. {verdict.reasons[0]}"
    return None


def _stored(
    loaded: Loaded, name: str, ids: list[str], region: str | None
) -> tuple[list[Row], list[Row]]:
    """A row for each id, without its geometry; and those of them that were found."""
    results = loaded.lookup(name).by_id(ids, region, geometry=False)
    rows = [orjson.loads(result) for result in results]
    return rows, [row for row in rows if row["found"]]


async def _update_energy(request: Request, loaded: Loaded, job: Job) -> None:
    """Replace the estimates in the job's rows."""
    state, target, rows = request.app.state, loaded.release.targets["energy"], job["rows"]
    if "building_id" in rows[0]:
        job["tables"] = await state.quick.run(lambda: state.live.of(loaded).tables(target, rows))
    for row, outputs in zip(rows, await _infer(request, job), strict=True):
        row |= outputs


async def _infer(request: Request, job: Job) -> list[Row]:
    cost = await run_in_threadpool(estimate_cost, job)
    with request.app.state.networks.place(cost):
        rows: list[Row] = await request.app.state.infer(job)
    return rows
