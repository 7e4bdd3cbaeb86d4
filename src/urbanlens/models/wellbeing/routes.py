"""The live routes of the wellbeing model. Their docstrings are shown on the OpenAPI page."""

from typing import Annotated

from fastapi import File, Request, Response, UploadFile

from urbanlens.errors import InputError
from urbanlens.models.wellbeing.schemas import WellbeingPhotoResponse
from urbanlens.serving.jobs import InferenceJob
from urbanlens.serving.live import Row
from urbanlens.serving.release_watcher import LoadedRelease
from urbanlens.serving.routes import get_loaded_release
from urbanlens.serving.routes.live import (
    FORM_CHECKS,
    add_subset_metrics,
    create_live_router,
    run_inference,
)
from urbanlens.serving.schemas import MAX_PHOTOS

router = create_live_router()


@router.post("/wellbeing/photos", response_model=WellbeingPhotoResponse, dependencies=FORM_CHECKS)
async def predict_wellbeing_from_photos(
    request: Request, photos: Annotated[list[UploadFile], File(max_length=MAX_PHOTOS)]
) -> Response:
    """Predict the deciles of a neighbourhood from its street photos.

    Each result includes the cross-validated score for that number of views. The request is refused
    if no outcome is validated for that number.
    """
    loaded = get_loaded_release(request)
    loaded.get_lookup("wellbeing")  # Raises if the release has no wellbeing model.
    contents = [await photo.read() for photo in photos]
    results = []
    for version in dict.fromkeys(
        target.model for target in loaded.release.get_targets("wellbeing")
    ):
        results += await _predict_outcomes(request, loaded, version, contents)
    if all(row["refusal"] for row in results):
        raise InputError(f"photos: {results[0]['refusal']} Send more photos.")
    return loaded.create_response(results=results)


async def _predict_outcomes(
    request: Request, loaded: LoadedRelease, version: str, contents: list[bytes]
) -> list[Row]:
    """Return a row for each outcome that the release serves with the model `version`."""
    verdicts_by_target = {
        target.name: loaded.get_subsets(target.evaluation)
        for target in loaded.release.get_targets("wellbeing")
        if target.model == version
    }
    subsets = {subset for verdicts in verdicts_by_target.values() for subset in verdicts}
    job = InferenceJob(model=version, rows=[{}], photos={"street": contents}, subsets=list(subsets))
    results = []
    for row in await run_inference(request, job):
        verdicts = verdicts_by_target.get(f"wellbeing.{row['outcome']}")
        if verdicts is None:
            continue
        refusal = add_subset_metrics(row, verdicts)
        if refusal:
            row.update(decile=None, score=None)
        results.append(row | {"model_version": version, "refusal": refusal})
    return results
