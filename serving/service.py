"""The two BentoML services. Inference has a separate process, so it cannot delay lookups."""

import asyncio
import gc
import math
import os
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

import bentoml
from starlette.middleware.cors import CORSMiddleware

from urbanlens.errors import UnavailableError, UrbanlensError
from urbanlens.serving.app import create_app
from urbanlens.serving.blocked_imports import block_import
from urbanlens.serving.jobs import TIMEOUT_SECONDS, InferenceJob
from urbanlens.serving.middleware.metrics import MetricsMiddleware
from urbanlens.serving.middleware.request_validation import RequestValidationMiddleware
from urbanlens.serving.release_watcher import ReleaseWatcher
from urbanlens.serving.settings import ServiceSettings
from urbanlens.serving.supervisor import exit_with_supervisor

_SERVICE_OPTIONS: dict[str, Any] = {
    "workers": 1,
    "traffic": {"timeout": TIMEOUT_SECONDS},
    "metrics": {"enabled": False},
    "logging": {"access": {"enabled": False}},
    "tracing": {"excluded_urls": "/"},
}
_WARM_UP_DELAY_SECONDS = 3
_PROBE_TIMEOUT_SECONDS = 3  # The pod's readiness probe times out after 5 s.

app = create_app()


@bentoml.service(name="urbanlens-networks", **_SERVICE_OPTIONS)
class InferenceService:
    """Runs the neural networks on batches of jobs, at a lower CPU priority than lookups."""

    def __init__(self) -> None:
        exit_with_supervisor()
        os.nice(5)
        self._batch_deadline = math.inf

    async def __is_ready__(self) -> bool:
        """Return False while a batch has been running for longer than any client waits."""
        return time.monotonic() < self._batch_deadline

    @cached_property
    def _worker(self) -> Any:
        from urbanlens.serving.inference import InferenceWorker

        return InferenceWorker(ServiceSettings().open_workspace())

    # With a low max_latency_ms, BentoML rejects most of a burst. The caller sheds load instead.
    @bentoml.api(batchable=True, max_batch_size=8, max_latency_ms=1000 * TIMEOUT_SECONDS)
    def run_jobs(self, jobs: list[Any]) -> list[Any]:
        """Return the result rows, or an `UrbanlensError`, for each `InferenceJob` in `jobs`."""
        self._batch_deadline = time.monotonic() + TIMEOUT_SECONDS
        try:
            return self._worker.run_jobs(jobs)
        finally:
            self._batch_deadline = math.inf


@bentoml.service(name="urbanlens", runner_probe={"enabled": False}, **_SERVICE_OPTIONS)
@bentoml.asgi_app(app)
class Urbanlens:
    """The public service, which hosts the FastAPI application."""

    inference = bentoml.depends(InferenceService)

    def __init__(self) -> None:
        exit_with_supervisor()
        block_import("torch")  # Feast imports it if it can, which takes 0.4 GB and seconds.
        settings = ServiceSettings()
        app.state.releases = ReleaseWatcher(settings.open_workspace(), settings.pinned_release_id)
        app.state.infer = self._run_job
        app.state.releases.is_ready()  # Loads and verifies the release before the first request.
        gc.freeze()  # Otherwise each collection traverses all loaded objects, and stalls requests.

    async def __is_ready__(self) -> bool:
        """Return whether `/readyz` succeeds. Every condition of readiness belongs here."""
        is_intact = await asyncio.to_thread(app.state.releases.is_ready)
        return is_intact and await self._is_inference_ready()

    @bentoml.on_startup
    async def schedule_warm_up(self) -> None:
        """Import Feast in the background, so that neither a probe nor a request waits for it."""
        self._warm_up_task = asyncio.create_task(self._warm_up())

    async def _warm_up(self) -> None:
        await asyncio.sleep(_WARM_UP_DELAY_SECONDS)
        with suppress(UrbanlensError):
            loaded = app.state.releases.require_release()
            await app.state.quick.run(lambda: app.state.live.get(loaded))

    async def _is_inference_ready(self) -> bool:
        """Replace BentoML's `runner_probe`, which returns 500 and not 503 if it cannot connect."""
        proxy: Any = self.inference
        try:
            return bool(await proxy.is_ready(_PROBE_TIMEOUT_SECONDS))
        except Exception:  # The client raises the exceptions of several libraries.
            return False

    async def _run_job(self, job: InferenceJob) -> Any:
        job["deadline"] = time.time() + TIMEOUT_SECONDS
        try:
            (result,) = await self.inference.to_async.run_jobs([job])
        except Exception as error:  # The client raises the exceptions of several libraries.
            raise UnavailableError("The inference service did not respond.") from error
        if isinstance(result, UrbanlensError):
            raise result
        return result


def _add_middleware(service: Any) -> None:
    service.add_asgi_middleware(MetricsMiddleware)
    if allowed_origins := ServiceSettings().allowed_origins:
        service.add_asgi_middleware(
            CORSMiddleware,
            allow_origins=allowed_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
        )
    service.add_asgi_middleware(RequestValidationMiddleware)


_add_middleware(Urbanlens)
