"""A streaming reader for CityGML 1 to 3. Namespaces differ by version and are ignored."""

import re
from typing import IO
from xml.etree.ElementTree import Element, ParseError, iterparse

import geopandas as gpd
import numpy as np
import shapely

from urbanlens.arrays import FloatArray
from urbanlens.io.city_models import MAX_OBJECT_BYTES, Part, Surface, build_table, flatten_building

_METRES_PER_FOOT = 0.3048

# These elements are cleared as soon as they are parsed, which bounds the memory use.
_CLEARED_TAGS = {
    "cityObjectMember",
    "featureMember",
    "appearanceMember",
    "surfaceDataMember",
    "Building",
}
# The geometry under these elements is not part of the building's outer shell.
_SKIPPED_TAGS = re.compile("Installation|Room|address|[aA]ppearance|TerrainIntersection|opening")


class _LimitedReader:
    """A stream that limits the bytes read since the parser last cleared a city object."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.retained_bytes = 0

    def read(self, size: int = -1) -> bytes:
        chunk = self._stream.read(size)
        self.retained_bytes += len(chunk)
        if self.retained_bytes > MAX_OBJECT_BYTES:
            raise ValueError(f"one of its city objects is over {MAX_OBJECT_BYTES >> 20} MiB")
        return chunk


def read_citygml(stream: IO[bytes]) -> gpd.GeoDataFrame:
    """Read the buildings of a CityGML document, one at a time.

    Args:
        stream: The XML document.

    Returns:
        One row per building, with `id`, `height` in metres, `levels` and the footprint.

    Raises:
        ValueError: The XML is malformed, or a city object exceeds `MAX_OBJECT_BYTES`.
    """
    rows = []
    crs_identifier = None
    reader = _LimitedReader(stream)
    try:
        for _, element in iterparse(reader):
            crs_identifier = crs_identifier or element.get("srsName")
            tag = _get_local_name(element)
            if tag == "Building":
                rows.append(flatten_building(_get_gml_id(element), _parse_parts(element)))
            if tag in _CLEARED_TAGS:
                element.clear()
                reader.retained_bytes = 0
    except ParseError as error:
        raise ValueError(error) from error
    table = build_table(rows, crs_identifier)
    if table.crs and table.crs.is_geographic:  # GML writes latitude first.
        table.geometry = shapely.transform(table.geometry.to_numpy(), lambda xy: xy[:, ::-1])
    return table


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _get_gml_id(element: Element) -> str:
    return next((value for name, value in element.items() if name.endswith("}id")), "")


def _parse_parts(building: Element) -> list[Part]:
    """Return the `Part` of `building`, followed by those of its nested building parts."""
    parts = [Part()]
    _visit_children(building, parts, level_of_detail=0, is_ground=False)
    return parts


def _visit_children(
    element: Element, parts: list[Part], level_of_detail: int, is_ground: bool
) -> None:
    """Add the surfaces and attributes under `element` to `parts[0]`, and append nested parts."""
    part = parts[0]
    for child in element:
        tag = _get_local_name(child)
        if tag == "BuildingPart":
            parts.extend(_parse_parts(child))
        elif tag in ("measuredHeight", "Height"):
            value = child if tag == "measuredHeight" else child.find("{*}value")
            if value is not None and (value.text or "").strip():
                part.height = _parse_length_m(value)
        elif tag == "storeysAboveGround":
            part.levels = float((child.text or "").strip() or "nan")
        elif tag in ("Polygon", "PolygonPatch", "Triangle"):
            rings = [_parse_ring(ring) for ring in child.iterfind(".//{*}LinearRing")]
            if rings:
                part.surfaces.append(Surface(rings, level_of_detail, is_ground))
        elif not _SKIPPED_TAGS.search(tag):
            child_level = int(tag[3]) if re.match(r"lod\d", tag) else level_of_detail
            _visit_children(child, parts, child_level, is_ground or tag == "GroundSurface")


def _parse_length_m(element: Element) -> float:
    length = float(str(element.text))
    if re.search("(ft|foot|feet)$", element.get("uom", "")):
        return length * _METRES_PER_FOOT
    return length


def _parse_ring(ring: Element) -> FloatArray:
    """Return the coordinates of a ring, shape (vertex_count, 3). A 2D ring gets z = 0."""
    coordinates = np.array(" ".join(ring.itertext()).replace(",", " ").split(), float)
    if any(element.get("srsDimension") == "2" for element in ring.iter()):
        return np.pad(coordinates.reshape(-1, 2), [(0, 0), (0, 1)])
    return coordinates.reshape(-1, 3)
