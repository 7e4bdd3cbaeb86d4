"""The limits on the complexity of geometries, the length of ids and the size of photos."""

import io

import numpy as np
import pytest
import shapely
from PIL import Image

from tests.polygons import make_comb, make_star, make_zigzag_ring
from tests.towns import generate_houses, georeference
from urbanlens.config import AreaSource, BuildingSource, Quality, Source
from urbanlens.errors import InputError
from urbanlens.sources.photos import inspect_photo
from urbanlens.sources.regions import read_geometry
from urbanlens.validation.quarantine import run_suite

SOURCE_TYPES = {"buildings": BuildingSource, "zones": AreaSource, "boundary": Source}


def validate_table(table, directory, role="buildings"):
    path = directory / "source.parquet"
    table.to_parquet(path)
    source = SOURCE_TYPES[role](path=str(path))
    return run_suite(
        role, source, read_geometry(role, source, [path], None), Quality(max_bad_share=1)
    )


def make_stack(count):
    x, y = np.random.default_rng(0).uniform(0, 0.5, (2, count))
    return shapely.box(x, y, x + 10, y + 8)


def test_building_suite_complex_footprints_are_quarantined(tmp_path):
    rejected = [make_star(47), make_star(1001), make_zigzag_ring(2, 150), make_comb(12, 1000, 5)]
    accepted = [make_star(45), shapely.Point(0, 0).buffer(50, 4999), make_comb(9, 1000, 5)]
    result = validate_table(georeference(rejected + accepted), tmp_path)
    assert result.quarantine[["row", "reason"]].to_numpy().tolist() == [
        [1, "over 1,000 self-intersections"],
        [2, "over 100 edges lie on top of each other"],
        [3, "over 100 edges lie on top of each other"],
        [4, "a perimeter of over 20 km"],
    ]
    assert (result.summary.kept, result.summary.repaired) == (3, 1)


@pytest.mark.parametrize("role", ["zones", "boundary"])
def test_area_suite_complex_polygons_are_quarantined(tmp_path, role):
    bars = shapely.box(np.arange(30), 0, np.arange(30) + 0.5, 30)
    lattice = shapely.MultiPolygon([*bars, *shapely.transform(bars, lambda xy: xy[:, ::-1])])
    table = georeference([lattice, make_star(9999), shapely.box(0, 0, 9, 9)], code=list("abc"))
    assert validate_table(table, tmp_path, role).summary.reasons == {
        "over 1,000 self-intersections": 1,
        "over 100 edges lie on top of each other": 1,
    }


def test_read_geometry_only_complex_rows_raises_with_reason(tmp_path):
    with pytest.raises(InputError, match="over 1,000 self-intersections"):
        validate_table(georeference([make_star(47)]), tmp_path)


@pytest.mark.parametrize(("count", "kept_count"), [(201, 202), (202, 1)])
def test_building_suite_stack_over_limit_is_quarantined(tmp_path, count, kept_count):
    stack = make_stack(count)
    result = validate_table(georeference([*stack, stack[0], shapely.box(50, 0, 60, 8)]), tmp_path)
    assert result.summary.kept == kept_count
    assert ("in a stack of over 200 overlapping polygons" in result.summary.reasons) == (
        kept_count == 1
    )


@pytest.mark.parametrize(("role", "column"), [("buildings", "id"), ("zones", "code")])
def test_run_suite_id_over_length_limit_is_quarantined(tmp_path, role, column):
    result = validate_table(
        generate_houses(3, **{column: ["é" * 1000, "x" * 1001, "y"]}), tmp_path, role
    )
    ((row, reason),) = result.quarantine[["row", "reason"]].to_numpy()
    assert (row, reason.endswith("of over 1,000 characters")) == (2, True)


def test_read_footprints_duplicate_with_long_id_keeps_other_row(tmp_path):
    table = georeference([shapely.box(0, 0, 9, 9)] * 2, id=["a" * 1001, "b"])
    assert list(validate_table(table, tmp_path).kept["building_id"]) == ["b"]


@pytest.mark.parametrize(("height", "is_usable"), [(65_535, True), (65_536, False)])
def test_inspect_photo_over_side_limit_returns_nothing(height, is_usable):
    stream = io.BytesIO()
    Image.new("1", (64, height)).save(stream, "PNG")
    assert bool(inspect_photo(stream.getvalue())) == is_usable
