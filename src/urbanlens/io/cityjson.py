"""A reader for CityJSON 1 and 2, and for CityJSONSeq."""

import codecs
from collections.abc import Iterator
from typing import IO, Any

import geopandas as gpd
import numpy as np
import orjson

from urbanlens.arrays import FloatArray
from urbanlens.io.city_models import (
    MAX_OBJECT_BYTES,
    BuildingRow,
    Part,
    Surface,
    build_table,
    flatten_building,
)

MAX_DOCUMENT_BYTES = 1 << 30  # A document is parsed in memory.

# The number of list levels above a surface, in the `boundaries` of each geometry type.
_NESTING_DEPTHS = {
    "MultiSurface": 1,
    "CompositeSurface": 1,
    "Solid": 2,
    "MultiSolid": 3,
    "CompositeSolid": 3,
}


def read_cityjson(stream: IO[bytes], sequence: bool) -> gpd.GeoDataFrame:
    """Read the buildings of a CityJSON file.

    Args:
        stream: The UTF-8 content.
        sequence: Whether the file is CityJSONSeq, with one document per line.

    Returns:
        One row per building, with `id`, `height` in metres, `levels` and the footprint.

    Raises:
        ValueError: The content is not valid CityJSON, or a document exceeds its size limit.
    """
    rows: list[BuildingRow] = []
    header: dict[str, Any] = {}  # The first document has the transform and the CRS.
    try:
        for text in _read_documents(stream, sequence):
            document = orjson.loads(text.removeprefix(codecs.BOM_UTF8))
            header = header or document
            rows.extend(_parse_buildings(document, header.get("transform", {})))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not valid CityJSON ({error!r})") from error
    return build_table(rows, header.get("metadata", {}).get("referenceSystem"))


def _read_documents(stream: IO[bytes], sequence: bool) -> Iterator[bytes]:
    read_document = stream.readline if sequence else stream.read
    max_bytes = MAX_OBJECT_BYTES if sequence else MAX_DOCUMENT_BYTES
    while text := read_document(max_bytes + 1):
        if len(text) > max_bytes:
            if sequence:
                raise ValueError(f"one of its lines is over {max_bytes >> 20} MiB")
            raise ValueError(f"it is over {max_bytes >> 30} GiB, so convert it to CityJSONSeq")
        if not text.isspace():
            yield text


def _parse_buildings(document: dict[str, Any], transform: dict[str, Any]) -> Iterator[BuildingRow]:
    city_objects = document["CityObjects"]
    vertices = np.reshape(document["vertices"], (-1, 3)) * transform.get("scale", 1)
    vertices = vertices + transform.get("translate", 0)
    for object_id, city_object in city_objects.items():
        if city_object["type"] != "Building":
            continue
        parts = [_parse_part(city_object, vertices)]
        for child_id in city_object.get("children", ()):
            child = city_objects[child_id]
            if child["type"] == "BuildingPart":
                parts.append(_parse_part(child, vertices))
        yield flatten_building(object_id, parts)


def _parse_part(city_object: dict[str, Any], vertices: FloatArray) -> Part:
    surfaces: list[Surface] = []
    for geometry in city_object.get("geometry", ()):
        if geometry["type"] in _NESTING_DEPTHS:
            surfaces.extend(_parse_surfaces(geometry, vertices))
    # Other attributes, such as the 3D BAG's `h_dak_max`, are elevations and not heights.
    attributes = city_object.get("attributes") or {}
    return Part(
        surfaces,
        height=float(attributes.get("measuredHeight") or "nan"),
        levels=float(attributes.get("storeysAboveGround") or "nan"),
    )


def _parse_surfaces(geometry: dict[str, Any], vertices: FloatArray) -> Iterator[Surface]:
    semantics = geometry.get("semantics") or {}
    depth = _NESTING_DEPTHS[geometry["type"]]
    surfaces = _flatten_boundaries(geometry["boundaries"], semantics.get("values"), depth)
    for rings, semantic_index in surfaces:
        is_ground = (
            semantic_index is not None
            and semantics["surfaces"][semantic_index]["type"] == "GroundSurface"
        )
        yield Surface([vertices[ring] for ring in rings], float(geometry["lod"]), is_ground)


def _flatten_boundaries(
    boundaries: Any, semantic_indices: Any, depth: int
) -> Iterator[tuple[Any, Any]]:
    """Yield the rings and the semantic index of each surface in two equally nested lists."""
    if depth == 0:
        yield boundaries, semantic_indices
        return
    semantic_indices = semantic_indices or [None] * len(boundaries)
    for child, child_indices in zip(boundaries, semantic_indices, strict=True):
        yield from _flatten_boundaries(child, child_indices, depth - 1)
