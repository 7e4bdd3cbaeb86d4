"""The height model on real towns, from source files to the service."""

import json

import geopandas as gpd

from benchmarks.towns import write_config
from tests.changes import edit_config
from tests.commands import read_status, run_command, serve_workspace
from tests.live import assert_footprint_features_match, assert_service_returns_heights
from urbanlens import api

# Each town's projection, and the number of distinct buildings inside its boundary.
TOWNS = {
    "montpellier": ("EPSG:2154", 63_410),
    "vichy": ("EPSG:3035", 10_977),
    "paris": ("EPSG:32631", 5_227),
    "lyon": ("EPSG:3946", 2_576),
    "tokyo": ("EPSG:6677", 107_704),
    "bielefeld": ("EPSG:25832", 6_379),
    "berlin": ("EPSG:25833", 50_466),
}


def test_montpellier_with_default_settings_serves_accurate_heights(real_data, tmp_path):
    source_directory = real_data / "towns/montpellier"
    options = [
        "--buildings",
        source_directory / "buildings.parquet",
        "--streets",
        source_directory / "streets.parquet",
    ]
    run_command("init", tmp_path, *options, "--boundary", source_directory / "boundary.geojson")
    run_command("run", cwd=tmp_path)
    metrics = read_status(tmp_path)["models"]["height"]["metrics"]
    assert metrics["gaps_mae"] < metrics["mae"] < 2.2
    assert 0.86 < metrics["interval_coverage"] < 0.95

    run_command("export", "height", "-o", "heights.gpkg", cwd=tmp_path)
    exported = gpd.read_file(tmp_path / "heights.gpkg")
    buildings = gpd.read_parquet(source_directory / "buildings.parquet")
    boundary = (
        gpd.read_file(source_directory / "boundary.geojson").to_crs(buildings.crs).geometry[0]
    )
    inside = buildings[buildings.centroid.within(boundary)]
    assert len(exported) == inside.normalize().to_wkb().nunique()
    assert exported["height_m"].gt(0).all()

    with serve_workspace(tmp_path) as client:
        assert_service_returns_heights(client, exported.sample(1000, random_state=0))
        assert_footprint_features_match(client, tmp_path, exported.sample(12, random_state=0))


def test_several_towns_in_one_config_each_keep_their_projection_and_threshold(real_data, tmp_path):
    write_config(tmp_path, TOWNS)
    edit_config(tmp_path, "[models.height]", "[models.height]\nmax_rows = 10000\nmax_trees = 30")
    edit_config(tmp_path, "[models.height]", "[models.height]\nparameters.eta = 0.2")
    run_command("run", tmp_path)
    regions = read_status(tmp_path)["models"]["height"]["regions"]
    assert (regions["vichy"]["threshold"], regions["lyon"]["threshold"]) == (2.5, 5.47)
    assert regions["lyon"]["metrics"]["mae"] > 1.5 * regions["tokyo"]["metrics"]["mae"]

    sources_by_region = json.loads(run_command("validate", tmp_path, "--json").stdout)["regions"]
    counts = api.predictions("height", tmp_path)["region"].value_counts()
    for name, (crs, count) in TOWNS.items():
        assert {source["crs"] for source in sources_by_region[name].values()} == {crs}
        assert counts[name] == count
