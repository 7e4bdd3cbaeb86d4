"""The limits on the size and complexity of archives, workbooks and city models."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest
import shapely

from tests.polygons import make_star
from tests.towns import generate_houses
from urbanlens.errors import InputError
from urbanlens.geo import complexity
from urbanlens.io import citygml, cityjson, sheets
from urbanlens.io.city_models import Part, Surface, flatten_building
from urbanlens.io.vectors import open_layer

PADDING_BYTES = 32 << 20


def write_zip(path, member, content):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(member, content)
    return path


def test_flatten_building_complex_surface_is_left_for_quarantine():
    ring = shapely.get_coordinates(shapely.force_3d(make_star(99)), include_z=True)
    *_, footprint = flatten_building("a", [Part([Surface([ring], 2, is_ground=True)])])
    assert complexity.find_excess_complexity(np.array([footprint]))[0] is not None


def test_flatten_building_many_windows_keeps_footprint():
    def make_wall_ring(left, bottom, right, top):
        xz = shapely.get_coordinates(shapely.box(left, bottom, right, top))
        return np.insert(xz, 1, 0, axis=1)

    windows = [make_wall_ring(1, 3 * floor + 1, 2, 3 * floor + 2) for floor in range(80)]
    wall = Surface([make_wall_ring(0, 0, 10, 240), *windows], 3, is_ground=False)
    roof = np.insert(shapely.get_coordinates(shapely.box(0, 0, 10, 8)), 2, 240, axis=1)
    *_, footprint = flatten_building("a", [Part([wall, Surface([roof], 3, is_ground=False)])])
    assert footprint.equals(shapely.box(0, 0, 10, 8))


@pytest.mark.parametrize("suffix", ["osm", "parquet"])
def test_open_layer_zip_member_is_not_read_into_memory(tmp_path, suffix):
    if suffix == "osm":
        content = b'<osm version="0.6">%b</osm>' % (b" " * PADDING_BYTES)
        row_count = 0
    else:
        table = generate_houses(1, padding=["x" * PADDING_BYTES])
        stream = io.BytesIO()
        table.to_parquet(stream, compression=None)
        content = stream.getvalue()
        row_count = 1
    path = write_zip(tmp_path / "town.zip", f"town.{suffix}", content)
    open_layer(path, "Polygon").load([])  # Import the reader before tracing starts.
    tracemalloc.start()
    try:
        assert len(open_layer(path, "Polygon").load([])) == row_count
        assert tracemalloc.get_traced_memory()[1] < PADDING_BYTES / 4
    finally:
        tracemalloc.stop()


def test_read_citygml_size_limit_applies_to_each_object(monkeypatch):
    monkeypatch.setattr(citygml, "MAX_OBJECT_BYTES", 1 << 20)
    member = b"<cityObjectMember><Building>%b</Building></cityObjectMember>"
    assert (
        len(citygml.read_citygml(io.BytesIO(b"<a>%b</a>" % (member % (b" " * 500_000) * 5)))) == 5
    )
    with pytest.raises(ValueError, match="city objects is over 1 MiB"):
        citygml.read_citygml(io.BytesIO(b"<a>%b</a>" % (member % (b" " * 2_000_000))))


def test_read_cityjson_long_line_raises_before_its_end(monkeypatch):
    monkeypatch.setattr(cityjson, "MAX_OBJECT_BYTES", 1 << 20)
    header = json.dumps({"CityObjects": {}, "vertices": []}).encode()
    stream = io.BytesIO(header + b"\n" + b" " * (4 << 20))
    with pytest.raises(ValueError, match="lines is over 1 MiB"):
        cityjson.read_cityjson(stream, sequence=True)
    assert stream.tell() < 2 << 20


@pytest.mark.parametrize("limit", ["MAX_WORKBOOK_BYTES", "MAX_UNPACKED_WORKBOOK_BYTES"])
def test_open_sheets_workbook_over_size_limit_raises(tmp_path, monkeypatch, limit):
    workbook = write_zip(tmp_path / "a.xlsx", "xl/sharedStrings.xml", b" " * 100_000)
    monkeypatch.setattr(sheets, limit, 100)
    with pytest.raises(InputError, match=r"a\.xlsx: the workbook is over"):
        sheets.open_sheets(write_zip(tmp_path / "a.zip", "a.xlsx", workbook.read_bytes()))
