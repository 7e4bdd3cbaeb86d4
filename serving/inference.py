"""Run batches of jobs in the inference process, with one call to each image encoder."""

import math
import pkgutil
import time
from collections import defaultdict
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import orjson
import pandas as pd

from urbanlens.arrays import FloatArray
from urbanlens.errors import InputError, OverloadedError, UrbanlensError
from urbanlens.features.imagery import views
from urbanlens.features.imagery.encoders import Encoder
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.spec import get_model_spec
from urbanlens.serving.jobs import InferenceJob, get_form_field
from urbanlens.serving.live import load_usable_model_record
from urbanlens.serving.uploads import LocationViews
from urbanlens.sources.places import VIEWS_PER_PLACE
from urbanlens.workspace.store import Workspace


class JobHandler(Protocol):
    """Runs one model version. Its constructor takes that version's directory and `ModelRecord`."""

    def prepare_photos(self, job: InferenceJob, stream: str, size: int) -> LocationViews:
        """Decode the job's photos of one stream.

        Args:
            job: The job with the uploaded photos.
            stream: A key of `job["photos"]`.
            size: The side of the encoder's input, in pixels.

        Returns:
            The views, each of shape (3, size, size), grouped by location.
        """

    def predict(self, job: InferenceJob, inputs: ModelInputs) -> pd.DataFrame:
        """Compute the job's result rows.

        Args:
            job: The job to run.
            inputs: The job's tables, and the embeddings of its photos.

        Returns:
            The result rows. Their values must be serialisable as JSON.
        """


class _EmbeddingRequest(NamedTuple):
    """The views of one stream of one job."""

    job_index: int
    stream: str
    encoder_key: str
    location_views: LocationViews


class InferenceWorker:
    """Runs jobs, and caches the most recently used models and encoders.

    Args:
        workspace: The workspace that stores the models and encoders.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._get_record = lru_cache(maxsize=8)(partial(load_usable_model_record, workspace))
        self._get_encoder = lru_cache(maxsize=4)(self._load_encoder)
        self._get_handler = lru_cache(maxsize=6)(self._load_handler)

    def run_jobs(self, jobs: list[InferenceJob]) -> list[list[dict[str, Any]] | UrbanlensError]:
        """Run a batch of jobs.

        Args:
            jobs: The jobs, which may be for different models.

        Returns:
            The result rows of each job. A job with an invalid photo or an expired deadline has an
            error instead, and does not fail the batch.
        """
        errors: dict[int, UrbanlensError] = {}
        requests: list[_EmbeddingRequest] = []
        for job_index, job in enumerate(jobs):
            try:
                if time.time() > job.get("deadline", math.inf):
                    raise OverloadedError("The request timed out in the inference queue.")
                requests += self._prepare_photos(job_index, job)
            except UrbanlensError as error:
                errors[job_index] = error
        embeddings = self._compute_embeddings(requests)
        return [
            errors[index] if index in errors else self._predict(job, embeddings[index])
            for index, job in enumerate(jobs)
        ]

    def _load_encoder(self, key: str) -> Encoder:
        return Encoder.load(self._workspace.get_verified_directory("encoders", key))

    def _load_handler(self, version: str) -> JobHandler:
        record = self._get_record(version)
        handler_class = pkgutil.resolve_name(str(get_model_spec(record.name).job_handler))
        directory = self._workspace.get_verified_directory("models", version)
        handler: JobHandler = handler_class(directory, record)
        return handler

    def _prepare_photos(self, job_index: int, job: InferenceJob) -> list[_EmbeddingRequest]:
        encoder_keys = self._get_record(job["model"]).streams
        requests = []
        for stream in job["photos"]:
            encoder_key = encoder_keys.get(stream)
            if not encoder_key:
                field = get_form_field(stream)
                raise InputError(f"{field}: the model in service reads no {stream} images.")
            size = self._get_encoder(encoder_key).metadata.size
            location_views = self._get_handler(job["model"]).prepare_photos(job, stream, size)
            requests.append(_EmbeddingRequest(job_index, stream, encoder_key, location_views))
        return requests

    def _compute_embeddings(
        self, requests: list[_EmbeddingRequest]
    ) -> defaultdict[int, dict[str, FloatArray]]:
        """Return the embeddings by job index and stream, with one row for each location."""
        requests_by_encoder = defaultdict(list)
        for request in requests:
            requests_by_encoder[request.encoder_key].append(request)

        embeddings: defaultdict[int, dict[str, FloatArray]] = defaultdict(dict)
        for encoder_key, encoder_requests in requests_by_encoder.items():
            images = [
                view
                for request in encoder_requests
                for location in request.location_views
                for view in location
            ]
            vectors = iter(self._get_encoder(encoder_key).embed(images))
            for job_index, stream, _, location_views in encoder_requests:
                rows = [[next(vectors) for _ in location] for location in location_views]
                slot_count = VIEWS_PER_PLACE if stream == "street" else 1
                embeddings[job_index][stream] = views.concatenate_views(rows, slot_count)
        return embeddings

    def _predict(
        self, job: InferenceJob, embeddings: dict[str, FloatArray]
    ) -> list[dict[str, Any]]:
        tables = {stream: table.copy() for stream, table in job.get("tables", {}).items()}
        tables |= {stream: pd.DataFrame(values) for stream, values in embeddings.items()}
        outputs = self._get_handler(job["model"]).predict(job, ModelInputs(tables))
        return list(orjson.loads(outputs.to_json(orient="records")))
