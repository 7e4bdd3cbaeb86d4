import json
import subprocess
import sys

import geopandas as gpd
import pandas as pd
import pytest
import shapely

from tests.commands import read_status, run_command
from tests.towns import generate_houses, generate_streets
from urbanlens import api
from urbanlens.config import Config
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.io.spreadsheets import write_csv


def test_cli_help_imports_no_heavy_library():
    script = "import sys, urbanlens.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "pydantic", "kfp"} & set(loaded)


def test_init_usual_height_column_is_detected_and_paths_are_relative(tmp_path):
    (tmp_path / "Le Puy").mkdir()
    generate_houses().rename(columns={"height": "HAUTEUR"}).to_file(
        tmp_path / 'Le Puy/"b".gpkg', layer="b"
    )
    run_command("init", "project", "--buildings", 'Le Puy/"b".gpkg', cwd=tmp_path)
    assert Config.load(tmp_path / "project").regions["le_puy"].buildings.height == "HAUTEUR"
    assert read_status(tmp_path / "project")["release"] is None
    checked = json.loads(run_command("validate", "--json", cwd=tmp_path / "project").stdout)
    buildings = checked["regions"]["le_puy"]["buildings"]
    assert (buildings["rows"], buildings["kept"], buildings["quarantined"]) == (30, 30, 0)


@pytest.mark.parametrize("name", ["urbanlens.toml", "buildings.gpkg"])
def test_demo_existing_files_are_unchanged(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert "overwrite" in run_command("demo", tmp_path, status=2).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_init_existing_config_is_unchanged(town):
    assert (
        "already"
        in run_command("init", town, "--buildings", town / "buildings.gpkg", status=2).stderr
    )


def test_run_without_labels_names_the_setting(tmp_path):
    generate_houses().drop(columns="height").to_file(tmp_path / "b.gpkg")
    config = api.init(tmp_path, buildings=tmp_path / "b.gpkg")
    assert "nothing to learn from" in run_command("run", config, status=2).stderr


def test_features_any_input_returns_each_row_in_order(tmp_path):
    table = generate_houses(12)
    table.geometry = table.buffer(table.index.to_numpy() / 10, join_style="mitre")
    table = pd.concat([table, table[3:4]], ignore_index=True)
    table.loc[5, "geometry"] = None
    table.to_file(tmp_path / "b.gpkg")
    generate_streets().to_crs(4326).to_file(tmp_path / "s.geojson")
    completed = run_command(
        "features", "b.gpkg", "--streets", "s.geojson", "-o", "f.parquet", cwd=tmp_path
    )
    assert "13 rows; 1 have no usable footprint" in completed.stdout
    features = gpd.read_parquet(tmp_path / "f.parquet")
    assert list(features) == ["building_id", *FEATURE_NAMES, "geometry"]
    assert list(features["area"]) == pytest.approx(list(table.area), nan_ok=True)
    assert features["street_distance"][0] == pytest.approx(10, abs=0.01)
    assert (features["touches"][3], features["buildings_500"][3]) == (0, 10)


def test_cli_output_that_is_an_input_is_refused(town):
    before = (town / "buildings.gpkg").read_bytes(), (town / "streets.parquet").read_bytes()
    run_command("export", "height", "-o", "buildings.gpkg", cwd=town, status=2)
    arguments = "buildings.gpkg", "--streets", "*.parquet", "-o", "streets.parquet"
    run_command("features", *arguments, cwd=town, status=2)
    assert (
        (town / "buildings.gpkg").read_bytes(),
        (town / "streets.parquet").read_bytes(),
    ) == before


@pytest.mark.parametrize("suffix", ["parquet", "gpkg", "geojson", "CSV"])
def test_export_each_format_contains_the_same_table(demo, tmp_path, suffix):
    path = tmp_path / f"heights.{suffix}"
    api.export("height", demo[0], output=path)
    if suffix == "CSV":
        exported = pd.read_csv(path).assign(geometry=lambda t: shapely.from_wkt(t["geometry"]))
    else:
        exported = gpd.read_parquet(path) if suffix == "parquet" else gpd.read_file(path)
    expected = api.predictions("height", demo[0])
    assert " ".join(exported) == (
        "building_id height_m height_low_m height_high_m floors height_measured_m out_of_range "
        "label_distance_m floors_measured height_best_m height_source validation region month "
        "model_version geometry"
    )
    plain = (pd.DataFrame(table).drop(columns="geometry") for table in (exported, expected))
    pd.testing.assert_frame_equal(*plain, check_dtype=False)
    assert shapely.equals_exact(
        exported["geometry"].to_numpy(), expected.geometry.to_numpy(), 1e-8
    ).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["hieght", "-o", "x.csv"], "Did you mean 'height'"), (["height", "-o", "x.xlsx"], ".gpkg")],
)
def test_export_invalid_arguments_name_the_cause(town, arguments, message):
    assert message in run_command("export", *arguments, cwd=town, status=2).stderr


def test_write_csv_formula_in_cell_is_escaped(tmp_path):
    write_csv(
        pd.DataFrame({"id": ["=1+1", "@x", "-2+3", "-42", "a=b"], "n": -1}), tmp_path / "t.csv"
    )
    lines = (tmp_path / "t.csv").read_text().split()
    assert lines == ["id,n", "'=1+1,-1", "'@x,-1", "'-2+3,-1", "-42,-1", "a=b,-1"]
