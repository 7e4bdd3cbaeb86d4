"""Limit the size of responses. A limit on ids is not enough, since results have geometry."""

from collections.abc import Sequence

from urbanlens.errors import InputError
from urbanlens.serving.lookup import PredictionLookup
from urbanlens.workspace.prediction_index import Box

MAX_RESPONSE_BYTES = 128 << 20

# The number of ids read between two checks. A zone's geometry is large, and repeated per outcome.
_BUILDING_CHUNK_SIZE = 1000
_ZONE_CHUNK_SIZE = 50


def check_response_size(field: str, byte_count: int) -> None:
    """Check the size of a response that is being assembled.

    Args:
        field: The request field to name in the error.
        byte_count: The size so far.

    Raises:
        InputError: If `byte_count` exceeds `MAX_RESPONSE_BYTES`.
    """
    if byte_count > MAX_RESPONSE_BYTES:
        raise InputError(
            f"{field}: the response would be over {MAX_RESPONSE_BYTES >> 20} MiB. Ask for fewer."
        )


def read_results(lookup: PredictionLookup, ids: Sequence[str], region: str | None) -> list[bytes]:
    """Look up ids in chunks, and stop as soon as the results are too large.

    Args:
        lookup: The model's stored predictions.
        ids: The ids of buildings or zones.
        region: The region to search, or None for all regions.

    Returns:
        The same JSON objects as `PredictionLookup.find_by_id`.

    Raises:
        InputError: If the results exceed `MAX_RESPONSE_BYTES`, or the region is unknown or
            ambiguous.
    """
    results = []
    byte_count = 0
    chunk_size = _get_chunk_size(lookup)
    # An empty request is looked up too, so that its region is validated.
    for start in range(0, max(len(ids), 1), chunk_size):
        chunk = lookup.find_by_id(ids[start : start + chunk_size], region)
        byte_count += sum(map(len, chunk))
        check_response_size(f"{lookup.id_column}s", byte_count)
        results += chunk
    return results


def read_page(
    lookup: PredictionLookup, box: Box, limit: int, start: int
) -> tuple[list[bytes], int | None]:
    """Read a page in chunks, and end it early once it reaches `MAX_RESPONSE_BYTES`.

    Args:
        lookup: The model's stored predictions.
        box: West, south, east and north, in degrees.
        limit: The maximum number of ids.
        start: The lowest key to include.

    Returns:
        The GeoJSON features, and the first key of the next page, or None on the last page.
    """
    features: list[bytes] = []
    byte_count = 0
    chunk_size = _get_chunk_size(lookup)
    cursor: int | None = start
    while cursor is not None and limit > 0 and byte_count < MAX_RESPONSE_BYTES:
        chunk, cursor = lookup.read_page(box, min(limit, chunk_size), cursor)
        byte_count += sum(map(len, chunk))
        features += chunk
        limit -= chunk_size
    return features, cursor


def _get_chunk_size(lookup: PredictionLookup) -> int:
    return _ZONE_CHUNK_SIZE if lookup.id_column == "zone_id" else _BUILDING_CHUNK_SIZE
