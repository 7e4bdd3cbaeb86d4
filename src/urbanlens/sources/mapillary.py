"""A client of Mapillary's API, version 4, which searches for photos and downloads them."""

import logging
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import httpx
from pydantic import BaseModel, Field, ValidationError
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from urbanlens.errors import InputError, UrbanlensError
from urbanlens.redaction import redact_log_record, redact_secrets

TOKEN_VARIABLE = "MAPILLARY_TOKEN"
URL_VARIABLE = "URBANLENS_MAPILLARY_URL"
BOX_DEGREES = 0.009
"""The side of a search box. The API requires under 0.01°."""

Box = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""

_MAX_RESULTS = 2000
_MIN_BOX_DEGREES = 1e-4
_MAX_PHOTO_BYTES = 50 << 20
_INVALID_TOKEN_CODE = 190
_RATE_LIMIT_CODE = 4
_FIELDS = (
    "id,geometry,computed_geometry,compass_angle,computed_compass_angle,captured_at,is_pano,"
    "creator,thumb_1024_url,thumb_2048_url"
)


class _Point(BaseModel):
    coordinates: list[float]


class Photo(BaseModel):
    """An image entity of the API. The `computed_` fields are Mapillary's corrected values."""

    id: str = Field(pattern=r"^\d{1,30}$", coerce_numbers_to_str=True)
    geometry: _Point
    computed_geometry: _Point | None = None
    compass_angle: float | None = None
    computed_compass_angle: float | None = None
    captured_at: datetime = datetime.fromtimestamp(0, UTC)
    is_pano: bool = False
    creator: dict[str, Any] = {}
    thumb_1024_url: str | None = None
    thumb_2048_url: str | None = None

    @property
    def lonlat(self) -> list[float]:
        """The longitude and latitude in degrees, corrected if available."""
        return (self.computed_geometry or self.geometry).coordinates[:2]

    @property
    def heading(self) -> float | None:
        """The compass angle in degrees, corrected if available."""
        computed = self.computed_compass_angle
        return self.compass_angle if computed is None else computed

    @property
    def url(self) -> str | None:
        """The signed URL of the image, which is 2048 pixels wide for a panorama and else 1024."""
        if self.is_pano and self.thumb_2048_url:
            return self.thumb_2048_url
        return self.thumb_1024_url


class _TransientError(UrbanlensError):
    """Raised for a failure that may not recur, so that the request is retried."""


# The waits add up to two minutes, which outlasts the per-minute rate limit.
_retry_transient_errors = retry(
    retry=retry_if_exception_type(_TransientError),
    wait=wait_exponential(0.5),
    stop=stop_after_attempt(9),
    reraise=True,
)


class Mapillary:
    """A client of the API, which retries transient errors.

    Args:
        client: The HTTP client for all requests.

    Raises:
        InputError: If the environment variable `MAPILLARY_TOKEN` is not set.
    """

    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self._url = os.getenv(URL_VARIABLE, "https://graph.mapillary.com")
        token = os.getenv(TOKEN_VARIABLE, "").strip()
        if not token:
            raise InputError(f"Set {TOKEN_VARIABLE} to a client token from Mapillary's dashboard.")
        # httpx logs the URL of each request, and those of photos are signed.
        logging.getLogger("httpx").addFilter(redact_log_record)
        self._headers = {"Authorization": f"OAuth {token}"}

    def search(self, box: Box) -> Iterator[Photo]:
        """Yield the photos in a box.

        The API has no pagination, so a box that reaches the result limit is split into quadrants.

        Args:
            box: A box whose sides are at most `BOX_DEGREES`.

        Raises:
            InputError: If the token is invalid.
            UrbanlensError: If the API returns another error, after any retries.
        """
        bbox = ",".join(f"{degrees:.7f}" for degrees in box)
        records = self._request_json("images", bbox=bbox, limit=_MAX_RESULTS)["data"]
        west, south, east, north = box
        if len(records) < _MAX_RESULTS or east - west < _MIN_BOX_DEGREES:
            yield from filter(None, map(_parse_photo, records))
            return
        x = (west + east) / 2
        y = (south + north) / 2
        for left, right in (west, x), (x, east):
            for bottom, top in (south, y), (y, north):
                yield from self.search((left, bottom, right, top))

    def download(self, photo: Photo) -> bytes | None:
        """Download a photo, requesting a new URL if its signature has expired.

        Returns:
            The image file, or None if it has been deleted or is over 50 MiB.
        """
        if content := self._download_url(photo.url):
            return content
        refreshed = _parse_photo(self._request_json(photo.id, allow_missing=True))
        return self._download_url(refreshed.url) if refreshed else None

    @_retry_transient_errors
    def _request_json(
        self, path: str, allow_missing: bool = False, **query: str | int
    ) -> dict[str, Any]:
        try:
            response = self._client.get(
                f"{self._url}/{path}", params={"fields": _FIELDS, **query}, headers=self._headers
            )
            body = dict(response.json())
        except (httpx.TransportError, ValueError) as error:
            # The error of an invalid header contains the token, so it is not chained.
            raise _TransientError(f"Mapillary did not answer ({type(error).__name__}).") from None
        api_error = body.get("error", {})
        # An invalid token is reported as HTTP 500, which must not be retried.
        if api_error.get("code") == _INVALID_TOKEN_CODE:
            raise InputError(f"Mapillary refused the token in {TOKEN_VARIABLE}. Check it.")
        message = redact_secrets(
            f"Mapillary answered HTTP {response.status_code}: {api_error.get('message')}"
        )
        if (
            api_error.get("code") == _RATE_LIMIT_CODE
            or response.status_code == 429
            or response.is_server_error
        ):
            raise _TransientError(message)
        if response.is_error and not allow_missing:
            raise UrbanlensError(message)
        return body

    @_retry_transient_errors
    def _download_url(self, url: str | None) -> bytes | None:
        """Download without the token, because the photos are on other hosts."""
        if not url:
            return None
        try:
            with self._client.stream("GET", url, follow_redirects=True) as response:
                if response.status_code == 429 or response.is_server_error:
                    raise _TransientError(f"A photo's host answered HTTP {response.status_code}.")
                content = bytearray()
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > _MAX_PHOTO_BYTES:
                        return None
                return bytes(content) if response.is_success else None
        except httpx.TransportError as error:
            raise _TransientError(
                f"A photo's host did not answer ({type(error).__name__})."
            ) from error


def _parse_photo(record: dict[str, Any]) -> Photo | None:
    try:
        return Photo.model_validate(record)
    except ValidationError:
        return None
