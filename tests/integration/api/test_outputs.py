"""Outputs keep what they did not write."""

import csv
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
from click.testing import CliRunner

from tests.regions import BOTTOM, LEFT, generate_terrace, write_config
from urbanlens import api
from urbanlens.cli import urbanlens
from urbanlens.io.spreadsheets import write_csv
from urbanlens.workspace.store import Workspace

VALUE_COLUMNS = {"height": "height_m", "energy": "p_high"}


def create_predictions(model, month):
    columns = {VALUE_COLUMNS[model]: 1.0, "region": "a", "month": month, "model_version": "v"}
    return generate_terrace(3).assign(**columns).to_crs(4326)


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Return a function that exports three rows of a model for a month."""
    write_config(tmp_path, town={"buildings": "b.gpkg", "certificates": "certificates"})
    monkeypatch.setattr(
        "urbanlens.api.exports.predictions",
        lambda model, config, month, candidate: create_predictions(model, month),
    )
    return lambda path, model="height", month="2027-02": api.export(
        model, tmp_path, output=path, month=month
    )


@pytest.fixture
def package(tmp_path):
    return tmp_path / "out.gpkg"


def list_layers(path):
    return list(pyogrio.list_layers(path)[:, 0])


def query(path, statement):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


def write_raster_table(path):
    pixels = np.arange(64, dtype=np.uint8).reshape(1, 8, 8)
    grid = rasterio.Affine(1, 0, LEFT, 0, -1, BOTTOM)
    with rasterio.open(
        path, "w", "GPKG", 8, 8, 1, "EPSG:27700", grid, "uint8", RASTER_TABLE="dem"
    ) as raster:
        raster.write(pixels)
    return pixels[0]


def test_export_existing_geopackage_keeps_layers_tables_rasters_and_styles(export, package):
    pixels = write_raster_table(package)
    export(package, month="2027-01")
    generate_terrace().to_file(package, layer="parcels")
    styles = pd.DataFrame({"f_table_name": ["height"], "styleQML": ["<qgis/>"]})
    pyogrio.write_dataframe(styles, package, layer="layer_styles")
    export(package, "energy")
    export(package)

    assert list_layers(package) == ["height", "parcels", "energy", "layer_styles"]
    assert list(gpd.read_file(package, layer="height")["month"]) == 3 * ["2027-02"]
    assert len(gpd.read_file(package, layer="height", bbox=(-5, 55, -4, 56))) == 3
    assert gpd.read_file(package, layer="parcels").equals(generate_terrace())
    assert pyogrio.read_dataframe(package, layer="layer_styles").equals(styles)
    with rasterio.open(package) as raster:
        np.testing.assert_array_equal(raster.read(1), pixels)
    assert query(package, "PRAGMA integrity_check") == [("ok",)]
    assert query(package, "PRAGMA foreign_key_check") == []


def test_export_predictions_layer_of_same_model_is_removed(export, package):
    create_predictions("height", "2027-01").to_file(package, layer="predictions")
    export(package, "energy")
    assert list_layers(package) == ["predictions", "energy"]
    export(package)
    assert sorted(list_layers(package)) == ["energy", "height"]
    assert query(package, "SELECT name FROM sqlite_master WHERE name LIKE '%predictions%'") == []


def test_export_users_predictions_layer_is_kept(export, package):
    generate_terrace(height_m=5.0).to_file(package, layer="predictions")
    export(package)
    assert gpd.read_file(package, layer="predictions").equals(generate_terrace(height_m=5.0))


def write_sqlite_database(path):
    query(path, "CREATE TABLE notes (text)")


def write_edited_export(path):
    create_predictions("height", "2027-01").assign(note="x").to_file(path, layer="predictions")


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (lambda path: path.write_text("notes" * 100), "not a GeoPackage"),
        (write_sqlite_database, "not a GeoPackage"),
        (lambda path: generate_terrace().to_file(path, layer="Height"), "not written by urbanlens"),
        (write_edited_export, r"added columns \(note\)"),
    ],
)
def test_export_foreign_content_is_refused_and_unchanged(export, package, write_file, message):
    write_file(package)
    content = package.read_bytes()
    with pytest.raises(api.InputError, match=message):
        export(package)
    assert package.read_bytes() == content


def test_export_failing_write_leaves_geopackage_unchanged(export, package, monkeypatch):
    export(package)
    content, files = package.read_bytes(), set(package.parent.iterdir())

    def fail_to_write(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(gpd.GeoDataFrame, "to_file", fail_to_write)
    with pytest.raises(api.InputError, match="No space left"):
        export(package)
    assert (package.read_bytes(), set(package.parent.iterdir())) == (content, files)


def test_export_geopackage_open_in_editor_is_refused_until_closed(export, package, monkeypatch):
    monkeypatch.setattr("urbanlens.io.geopackage.LOCK_TIMEOUT_SECONDS", 0)
    generate_terrace().to_file(package, layer="parcels")
    with closing(sqlite3.connect(package, isolation_level=None)) as editor:
        editor.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (note TEXT)")
        editor.execute("INSERT INTO notes VALUES ('a')")
        with pytest.raises(api.InputError, match="locked"):
            export(package)
    export(package)
    assert query(package, "SELECT * FROM notes") == [("a",)]
    assert list_layers(package)[:2] == ["parcels", "height"]


def test_export_concurrent_models_keeps_both_layers(export, package):
    generate_terrace().to_file(package, layer="parcels")
    with ThreadPoolExecutor() as pool:
        list(pool.map(export, 2 * [package], VALUE_COLUMNS))
    assert sorted(list_layers(package)) == ["energy", "height", "parcels"]


@pytest.mark.parametrize("suffix", [".csv", ".gpkg"])
def test_export_symbolic_link_updates_target_and_keeps_permissions(export, tmp_path, suffix):
    target, link = tmp_path / f"target{suffix}", tmp_path / f"link{suffix}"
    link.symlink_to(target)
    export(link, month="2027-01")
    target.chmod(0o600)
    export(link)
    assert link.is_symlink()
    assert set(gpd.read_file(target)["month"]) == {"2027-02"}
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("workspace/predictions/key/predictions.parquet", "stored data of the workspace"),
        ("certificates/2027/part.csv", "one of the inputs"),
    ],
)
def test_export_stored_file_or_file_in_source_directory_is_refused(export, tmp_path, name, message):
    Workspace.create(tmp_path / "workspace")
    path = tmp_path / name
    path.parent.mkdir(parents=True)
    path.write_text("original")
    with pytest.raises(api.InputError, match=message):
        export(path)
    assert path.read_text() == "original"
    assert export(tmp_path / "workspace/heights.csv") == 3


def test_export_named_pipe_is_refused(export, tmp_path):
    os.mkfifo(tmp_path / "out.csv")
    with pytest.raises(api.InputError, match="not a regular file"):
        export(tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("command", "name"), [("compile", "pipeline.yaml"), ("history", "history.html")]
)
def test_cli_default_output_replaces_only_its_own_file(tmp_path, monkeypatch, command, name):
    monkeypatch.chdir(write_config(tmp_path, {"height": {}}, town={"buildings": "b.gpkg"}))
    Workspace.create("workspace")
    Path(name).write_text("original")
    refusal = CliRunner().invoke(urbanlens, [command]).exception
    assert "not written by urbanlens" in str(refusal)
    assert Path(name).read_text() == "original"
    for arguments in [command, "-o", name], [command]:
        assert CliRunner().invoke(urbanlens, arguments).exception is None


def test_demo_directory_with_workspace_is_refused(tmp_path):
    Workspace.create(tmp_path / "workspace")
    with pytest.raises(api.InputError, match="workspace: the demo would overwrite"):
        api.demo(tmp_path)


def test_init_dangling_symbolic_link_is_refused(tmp_path):
    generate_terrace().to_parquet(tmp_path / "b.parquet")
    (tmp_path / "urbanlens.toml").symlink_to(tmp_path / "elsewhere.toml")
    with pytest.raises(api.InputError, match="a config here already"):
        api.init(tmp_path, buildings=tmp_path / "b.parquet")


@pytest.mark.parametrize("separator", ["\r", "\n", "\r\n", ";", "\t", "\v", "\x85", "\u2028"])
def test_write_csv_separator_in_text_is_one_quoted_cell(tmp_path, separator):
    text, path = f"x{separator}=1+1", tmp_path / "out.csv"
    write_csv(pd.DataFrame({"id": [text, None], "height": [5.5, 6.0]}), path)
    assert path.read_bytes().decode() == f'id,height\n"{text}",5.5\n,6.0\n'
    with path.open(newline="", encoding="utf-8") as stream:
        assert list(csv.reader(stream))[1:] == [[text, "5.5"], ["", "6.0"]]


def test_write_csv_formula_in_header_is_escaped(tmp_path):
    write_csv(pd.DataFrame({"=1+1": [1], "a\rb": [2]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b'\'=1+1,"a\rb"\n1,2\n'
