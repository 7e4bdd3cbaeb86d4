"""A model from a separate package, through the whole monthly cycle."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import geopandas as gpd
import numpy as np

from tests.commands import run_command, serve_workspace
from tests.forking import PYTHON

PLUGIN_SOURCE = Path(__file__).parents[1] / "plugins/roof_type"
ROOF_TABLE = """
[models.roof]
labels = { path = "roofs.csv", id = "building", column = "roof" }
"""


def install_plugin(directory):
    """Install the package with pip, and return the environment variables that expose it."""
    source = shutil.copytree(PLUGIN_SOURCE, directory / "source")
    options = "--quiet", "--no-deps", "--no-index", "--no-build-isolation"
    command = [PYTHON, "-m", "pip", "install", *options, "--target", directory / "site"]
    subprocess.run([*command, source], check=True)
    return {"PYTHONPATH": str(directory / "site")}


def test_plugin_model_is_trained_gated_released_exported_served_and_reported(small_town, tmp_path):
    variables = install_plugin(tmp_path)
    environment = os.environ | variables
    buildings = gpd.read_file(small_town / "buildings.gpkg").set_index("id").rename_axis("building")
    is_large = buildings.area > buildings.area.median()
    buildings["roof"] = np.where(is_large, "flat", "pitched")
    buildings["roof"].sample(frac=0.7, random_state=0).to_csv(small_town / "roofs.csv")
    with (small_town / "urbanlens.toml").open("a") as config:
        config.write(ROOF_TABLE)
    assert "unknown key 'roof'" in run_command("status", small_town, status=2).stderr

    assert "town: released, macro F1" in run_command("run", small_town, env=environment).stdout
    status = json.loads(run_command("status", small_town, "--json", env=environment).stdout)
    assert list(status["models"]) == ["height", "roof"]
    assert status["models"]["roof"]["regions"]["town"]["threshold"] == 0.7
    assert "<h2>roof</h2>" in Path(status["last_run"]["report"]).read_text()

    run_command("export", "roof", small_town, "-o", tmp_path / "roofs.parquet", env=environment)
    exported = gpd.read_parquet(tmp_path / "roofs.parquet").set_index("building_id")
    assert (exported["roof_type"] == buildings["roof"].loc[exported.index]).mean() > 0.97

    with serve_workspace(small_town, **variables) as client:
        response = client.post("/v1/roof", json={"building_ids": list(exported.index)})
        assert [row["p_flat"] for row in response.json()["results"]] == list(exported["p_flat"])
        point = exported.geometry.iloc[0].representative_point()
        at_point = client.get("/v1/point", params={"lon": point.x, "lat": point.y}).json()
        assert at_point["roof"]["building_id"] == at_point["height"]["building_id"]
        assert "/v1/roof" in client.get("/docs.json").json()["paths"]
        assert 'urbanlens_predictions{target="roof"}' in client.get("/metrics").text
