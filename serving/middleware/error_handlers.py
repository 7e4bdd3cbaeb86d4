"""Convert exceptions to JSON error responses."""

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from urbanlens.errors import DamagedFileError, InputError, OverloadedError, UrbanlensError


def create_error_response(error: Exception) -> JSONResponse:
    """Create the response to a failed request.

    Args:
        error: An exception of one of the types in `ERROR_HANDLERS`.

    Returns:
        A response with the body `{"error": MESSAGE}`, and `Retry-After` if it is a 429 or a 503.
    """
    message = str(error)
    headers: dict[str, str] = {}
    match error:
        case RequestValidationError():
            status = 400
            message = _format_validation_error(error)
        case HTTPException():
            status = error.status_code
            message = error.detail
            headers.update(error.headers or {})
        case DamagedFileError():  # It subclasses InputError, but the client did not cause it.
            status = 503
        case InputError():
            status = 400
        case OverloadedError():
            status = 429
        case _:
            status = 503
    if status in (429, 503):
        headers["Retry-After"] = "1"
    # The message may quote a lone surrogate from the request, which UTF-8 cannot encode.
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status, headers)


def _format_validation_error(error: RequestValidationError) -> str:
    # A misspelt field is reported both as unknown and as missing. The former is more useful.
    unknown_fields = [entry for entry in error.errors() if entry["type"] == "extra_forbidden"]
    entry = (unknown_fields or error.errors())[0]
    message = "unknown field." if unknown_fields else entry["msg"].removeprefix("Value error, ")
    location = [] if entry["type"] == "json_invalid" else entry["loc"][1:]
    field = ".".join(map(str, location)) or "body"
    return f"{field}: {message}"


async def _handle_error(_: Request, error: Exception) -> JSONResponse:
    return create_error_response(error)


ERROR_HANDLERS = dict.fromkeys(
    [RequestValidationError, HTTPException, UrbanlensError], _handle_error
)
