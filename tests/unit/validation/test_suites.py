"""The expectation suites of buildings, streets and boundaries."""

import numpy as np
import pandas as pd
import pytest
import shapely

from tests.towns import generate_houses, generate_streets, georeference
from urbanlens import api
from urbanlens.config import BuildingSource, Quality
from urbanlens.sources.regions import read_geometry
from urbanlens.validation.quarantine import run_suite


@pytest.fixture
def validate_buildings(tmp_path):
    def validate(table, **options):
        path = tmp_path / "b.parquet"
        table.to_parquet(path)
        source = BuildingSource(path=str(path), **({"height": "height"} | options))
        return run_suite(
            "buildings", source, read_geometry("buildings", source, [path], None), Quality()
        )

    return validate


def test_building_suite_invalid_rows_are_quarantined_with_reasons(validate_buildings):
    invalid_geometries = [
        None,
        shapely.Point(5, 5),
        shapely.Polygon([(0, 0), (5, 0), (9, 0)]),
        shapely.box(4e5, 0, 4e5 + 9, 9),
        shapely.Point(0, -90).buffer(30, quad_segs=6000),
        shapely.box(0, 0, 10, 8),
        shapely.box(0, -20, 10, -12),
    ]
    table = pd.concat([generate_houses(100), georeference(invalid_geometries)], ignore_index=True)
    result = validate_buildings(table.assign(ref=[*range(106), 0]), id="ref")
    assert dict(zip(result.quarantine["row"], result.quarantine["reason"], strict=True)) == {
        101: "no geometry",
        102: "not a polygon",
        103: "no area",
        104: "over 300 km from the rest",
        105: "over 20,000 vertices",
        106: "duplicate geometry",
        107: "id of another building",
    }
    summary = result.summary
    assert (summary.rows, summary.kept, summary.quarantined, summary.failures) == (107, 100, 7, [])
    assert set(result.kept["building_id"]) == set(map(str, range(100)))


def test_building_suite_invalid_height_drops_only_label(validate_buildings):
    result = validate_buildings(generate_houses(height=["-9999", "0", "9999", "?", *["6.5"] * 26]))
    assert (result.summary.kept, result.summary.labelled, result.summary.failures) == (30, 26, [])
    assert list(result.quarantine["dropped"]) == ["label"] * 4
    assert result.kept["height_m"].dropna().eq(6.5).all()


def test_run_suite_over_bad_share_lists_all_rows_and_fails(validate_buildings):
    table = generate_houses(1000)
    table.loc[700:, "geometry"] = None
    result = validate_buildings(table)
    assert list(result.quarantine["row"]) == list(range(701, 1001))
    assert (
        "300 of its 1,000 rows (30%) would be quarantined (no geometry"
        in result.summary.failures[0]
    )


def test_run_suite_duplicates_do_not_count_as_bad(validate_buildings):
    summary = validate_buildings(pd.concat([generate_houses()] * 3)).summary
    assert (summary.kept, summary.quarantined, summary.failures) == (30, 60, [])


@pytest.mark.parametrize(
    ("heights", "message"),
    [
        ([650.0] * 30, "is 650, too much for heights in metres. They look like centimetres"),
        ([1200.0] * 30, "centimetres"),
        ([650.0] * 10 + [6.5] * 20, "33% of 'height' is over 250 m"),
        ([0.065] * 30, "too little for buildings"),
        ([np.nan] * 30, "the column 'height' is empty"),
        ([0.0] * 30, "has no number above zero"),
        (["brick"] * 29 + ["4"], "97% of 'height' is not a number"),
    ],
)
def test_building_suite_implausible_heights_fail(validate_buildings, heights, message):
    assert message in validate_buildings(generate_houses(height=heights)).summary.failures[0]


def test_building_suite_explicit_unit_converts_heights_and_allows_towers(validate_buildings):
    assert (
        validate_buildings(generate_houses(height=[650] * 30), height_unit="CM")
        .kept["height_m"]
        .eq(6.5)
        .all()
    )
    assert (
        validate_buildings(generate_houses(height=[120] * 30), height_unit="m").summary.failures
        == []
    )


def test_building_suite_heights_as_levels_fail(validate_buildings):
    summary = validate_buildings(
        generate_houses(height=[650] * 30), height=None, levels="height"
    ).summary
    assert "too much for a number of storeys" in summary.failures[0]


@pytest.mark.parametrize(
    ("role", "shift", "message"),
    [
        ("streets", 0, None),
        ("streets", 9000, "streets do not overlap the buildings"),
        ("boundary", 0, None),
        ("boundary", 9000, "nothing is inside this boundary"),
    ],
)
def test_validate_distant_streets_or_boundary_reports_error(tmp_path, role, shift, message):
    other = (
        generate_streets() if role == "streets" else georeference([shapely.box(-5, -5, 100, 100)])
    )
    other.translate(shift).to_crs(4326).to_file(tmp_path / "other.geojson")
    generate_houses().to_file(tmp_path / "b.gpkg")
    config = api.init(tmp_path, buildings=tmp_path / "b.gpkg", **{role: tmp_path / "other.geojson"})
    errors = api.validate(config).errors
    assert len(errors) == bool(message)
    assert all(message in error and "another town" in error for error in errors)
    assert not (tmp_path / "workspace").exists()


def test_street_suite_footpaths_are_excluded(tmp_path):
    ways = pd.concat([generate_streets(), generate_streets()[:1]]).assign(
        FCLASS=["Footway", "steps", None, "primary"]
    )
    ways.to_file(tmp_path / "ways.gpkg")
    generate_houses().to_file(tmp_path / "b.gpkg")
    files = {"buildings": tmp_path / "b.gpkg", "streets": tmp_path / "ways.gpkg"}
    (region,) = api.validate(api.init(tmp_path, **files)).regions.values()
    assert (region["streets"].reasons, region["streets"].failures) == ({"not drivable": 2}, [])
    assert list(api.features(**files)["street_distance"][::10]) == [10, 12, 10]
