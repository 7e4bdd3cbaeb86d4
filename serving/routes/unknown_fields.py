"""Refuse query parameters and form fields that a route does not declare.

FastAPI ignores them, so a misspelt one would silently get the default. JSON bodies are checked by
their models.
"""

from collections.abc import Callable, Collection, Coroutine, Iterable
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from urbanlens.errors import InputError


class StrictQueryRoute(APIRoute):
    """Raises `InputError` for an undeclared query parameter. A dependency would slow lookups."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def check_and_handle(request: Request) -> Response:
            if request.scope["query_string"]:
                parameters = _get_operation(request).get("parameters", ())
                declared = [entry["name"] for entry in parameters if entry["in"] == "query"]
                _reject_unknown(request.query_params, declared, "query parameter")
            return await handle_request(request)

        return check_and_handle


async def reject_unknown_form_fields(request: Request) -> None:
    """A FastAPI dependency. Raises `InputError` if `request` has an undeclared form field."""
    schema = _get_operation(request)["requestBody"]["content"]["multipart/form-data"]["schema"]
    model = request.app.openapi()["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    _reject_unknown(await request.form(), model["properties"], "field")


def _get_operation(request: Request) -> dict[str, Any]:
    """Return the route's OpenAPI operation, which is empty for a route outside the schema."""
    operations = request.app.openapi()["paths"].get(request.scope["route"].path, {})
    return dict(operations.get(request.method.lower(), {}))


def _reject_unknown(names: Iterable[str], declared: Collection[str], kind: str) -> None:
    for name in names:
        if name not in declared:
            raise InputError(
                f"{name}: unknown {kind}. This route takes {', '.join(declared) or 'none'}."
            )
