"""Authenticate requests, enforce size and concurrency limits, and add security headers."""

import hmac
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from urbanlens.serving.middleware.bodies import BodyBudget
from urbanlens.serving.middleware.error_handlers import create_error_response
from urbanlens.serving.settings import API_KEYS_VARIABLE, ServiceSettings

MAX_CONCURRENT_REQUESTS = 512
# Limits on the body of one request.
MAX_JSON_BYTES = 1 << 20
MAX_UPLOAD_BYTES = 32 << 20
# Limits on the bodies of all requests in progress.
MAX_TOTAL_JSON_BYTES = 32 << 20
MAX_TOTAL_UPLOAD_BYTES = 64 << 20

_SECURITY_HEADERS = [
    (b"content-security-policy", b"default-src 'self' 'unsafe-inline' data: blob:"),
    (b"x-content-type-options", b"nosniff"),
]
_PROBE_PATHS = {"/livez", "/healthz", "/readyz"}
# A browser cannot send an API key when it loads a page. These contain no data, and prompt for one.
_PUBLIC_PATH_PATTERN = re.compile(r"/|/docs\.json|/map|/(assets|static_content)/[\w.-]+")
_LOOPBACK_PATTERN = re.compile(r"(localhost|(::ffff:)?127(\.\d+){3}|::1|\[::1\])(:\d+)?")


class RequestValidationMiddleware:
    """ASGI middleware that rejects unauthorised, oversized and excess requests.

    Health probes bypass it.

    Args:
        app: The application that receives the accepted requests, with their bodies buffered.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._api_keys = [key.encode() for key in ServiceSettings().api_keys]
        self._active_request_count = 0
        self._json_budget = BodyBudget(MAX_TOTAL_JSON_BYTES)
        self._upload_budget = BodyBudget(MAX_TOTAL_UPLOAD_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PROBE_PATHS:
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        headers = Headers(scope=scope)
        budget = self._upload_budget if _is_upload(scope) else self._json_budget
        with budget.open_body(receive) as body:
            try:
                self._authenticate(scope, headers)
                _validate_content_headers(scope, headers)
                await body.read_all()
                # A request is counted once its body is complete, so stalled ones shed no others.
                self._check_concurrency(scope)
            except HTTPException as error:
                return await create_error_response(error)(scope, receive, send_with_headers)
            self._active_request_count += 1
            try:
                return await self._app(scope, body.replay, send_with_headers)
            finally:
                self._active_request_count -= 1

    def _authenticate(self, scope: Scope, headers: Headers) -> None:
        if not self._api_keys:
            _require_loopback(scope, headers)
            return
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        token = credentials.strip().encode("latin-1")
        # All keys are compared, so that the time taken does not reveal which one matched.
        matches = [hmac.compare_digest(token, key) for key in self._api_keys]
        is_authenticated = scheme.lower() == "bearer" and any(matches)
        if not is_authenticated and not _PUBLIC_PATH_PATTERN.fullmatch(scope["path"]):
            detail = "Send an API key as `Authorization: Bearer KEY`."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    def _check_concurrency(self, scope: Scope) -> None:
        if self._active_request_count >= MAX_CONCURRENT_REQUESTS and scope["path"] != "/metrics":
            raise HTTPException(429, "Too many requests are in progress. Try again in a moment.")


def _require_loopback(scope: Scope, headers: Headers) -> None:
    """Check the client's address, and also the Host header, which prevents DNS rebinding."""
    client_address = scope["client"][0]
    host = headers.get("host", "::1")
    if not (_LOOPBACK_PATTERN.fullmatch(client_address) and _LOOPBACK_PATTERN.fullmatch(host)):
        raise HTTPException(403, f"Without {API_KEYS_VARIABLE}, only localhost is served.")


def _validate_content_headers(scope: Scope, headers: Headers) -> None:
    is_upload = _is_upload(scope)
    media_type = "multipart/form-data" if is_upload else "application/json"
    max_bytes = MAX_UPLOAD_BYTES if is_upload else MAX_JSON_BYTES
    if not headers.get("content-type", media_type).lower().startswith(media_type):
        raise HTTPException(415, f"Send the body with `Content-Type: {media_type}`.")
    if "transfer-encoding" in headers:
        raise HTTPException(411, "Send the body with a Content-Length.")
    if int(headers.get("content-length", 0)) > max_bytes:
        raise HTTPException(413, f"The body is over {max_bytes >> 20} MiB. Send less at a time.")


def _is_upload(scope: Scope) -> bool:
    return bool(scope["path"].endswith("/photos"))
