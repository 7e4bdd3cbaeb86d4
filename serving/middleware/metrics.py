"""The `/metrics` route, and the middleware that records request latencies."""

import time

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from urbanlens.reports.metrics import render_metrics
from urbanlens.serving.settings import ServiceSettings

router = APIRouter(include_in_schema=False)

_REGISTRY = CollectorRegistry()
_REQUEST_SECONDS = Histogram(
    "urbanlens_request_seconds",
    "The time until the response starts.",
    ["route", "status"],
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
    registry=_REGISTRY,
)


@router.get("/metrics")
def get_metrics() -> Response:
    """Return the pipeline's and the service's metrics in Prometheus's text format."""
    text = render_metrics(ServiceSettings().open_workspace()) + generate_latest(_REGISTRY)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


class MetricsMiddleware:
    """ASGI middleware that records each request's latency by route template and status.

    BentoML's metrics are not used, because they create a series for every requested path.

    Args:
        app: The application to measure.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                elapsed_seconds = time.perf_counter() - start_time
                _REQUEST_SECONDS.labels(route, message["status"]).observe(elapsed_seconds)
            await send(message)

        await self._app(scope, receive, record_and_send)
