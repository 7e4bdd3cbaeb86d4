"""A region of several municipalities, and the height paper's experiments on it."""

import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from tests.commands import run_command, serve_workspace
from tests.live import assert_footprint_features_match
from urbanlens import api
from urbanlens.demo.town import generate_town
from urbanlens.feature_repo.store import FeatureRepository
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.steps.experiment import run_experiment
from urbanlens.workspace import releases
from urbanlens.workspace.runs import list_runs
from urbanlens.workspace.store import Workspace

FAR_OFFSET_M = 9000
HEIGHT_TABLE = "[models.height]\nmax_trees = 15\nsearch = 1\ngate.max_mae = 3\n"


def translate_east(table):
    return table.set_geometry(table.translate(FAR_OFFSET_M))


@pytest.fixture(scope="module")
def county(build_once):
    """The directory and stdout of a run on the demo town cut in two, and an unlabelled far copy."""

    def build(directory):
        buildings, streets, _ = generate_town()
        far_buildings = buildings.assign(id="far-" + buildings["id"], height=np.nan)
        pd.concat([buildings, translate_east(far_buildings)]).to_parquet(directory / "b.parquet")
        pd.concat([streets, translate_east(streets)]).to_parquet(directory / "s.parquet")
        left, bottom, right, top = buildings.total_bounds
        boxes = {
            "West": shapely.box(left, bottom, left + 700, top),
            "=<b>East": shapely.box(left + 700, bottom, right, top),
            "Far": shapely.box(left + FAR_OFFSET_M, bottom, right + FAR_OFFSET_M, top),
        }
        cities = gpd.GeoDataFrame({"Name": list(boxes)}, geometry=list(boxes.values()), crs=27700)
        cities.to_parquet(directory / "c.parquet")
        (directory / "urbanlens.toml").write_text(
            '[regions.county]\nbuildings = { path = "b.parquet", height = "height" }\n'
            'streets = "s.parquet"\n'
            f'boundary = {{ path = "c.parquet", group_size = 4000 }}\n{HEIGHT_TABLE}'
        )
        return run_command("run", directory).stdout

    return build_once("county", build)


def test_run_with_two_city_groups_measures_them_separately_with_the_same_features(county):
    directory, stdout = county
    assert stdout.count("features county, group") == 2
    workspace = Workspace(directory / "workspace")
    expected = api.features(*(directory / f"{name}.parquet" for name in "bsc"))
    stored = FeatureRepository(workspace).get_online_features(
        *workspace.list_keys("features"), list(expected["building_id"])
    )
    np.testing.assert_allclose(stored, expected[list(FEATURE_NAMES)], rtol=1e-4)
    counts = expected["city_buildings"].value_counts()
    assert (len(counts), list(counts)) == (3, list(counts.index))
    assert not workspace.list_keys("parts")


def test_city_far_beyond_the_scored_distances_is_predicted_with_no_interval(county):
    heights = api.predictions("height", county[0]).set_index("building_id")
    near = heights[heights["height_measured_m"] > 0]
    far = heights.loc["far-" + near.index]
    y_true = near["height_measured_m"].to_numpy()
    constant_mae = np.abs(y_true - np.median(y_true)).mean()
    assert np.abs(far["height_m"] - y_true).mean() < 0.6 * constant_mae
    assert far["height_high_m"].isna().all()
    assert near["height_high_m"].notna().all()
    with serve_workspace(county[0]) as client:
        assert_footprint_features_match(client, county[0], heights.reset_index()[::1500])


def test_transfer_experiment_scores_each_town_at_three_levels_of_local_data(county, tmp_path):
    results = api.experiment("height-transfer", shutil.copytree(county[0], tmp_path / "county"))
    errors = results.table.pivot_table("mae", ["area", "model"], "local data")
    assert errors.shape == (4, 3)
    assert errors["main city"].mean() < errors["none"].mean()
    assert "<b>East" not in results.report.read_text()


def test_models_and_sensitivity_experiments_write_the_papers_tables(county, tmp_path):
    workspace = Workspace(shutil.copytree(county[0] / "workspace", tmp_path / "workspace"))
    (run,) = list_runs(workspace)
    snapshot = releases.load_current(workspace).targets["height"].snapshot

    def read_table(name, index):
        return pd.read_csv(run.directory / f"{name}.csv", index_col=index)

    run_experiment(str(workspace.root), run.id, "height-models", snapshot)
    errors = read_table("results", "model")["mae"]
    assert errors["random forest"] < 0.6 * errors["median"]
    assert errors["XGBoost, as in the paper"] < errors["XGBoost, on the footprint alone"]
    assert read_table("importance-by-scale", "scale").sum().to_numpy() == pytest.approx(1)
    assert len(read_table("by-town", "town")) == 2 * len(errors)
    assert read_table("moran-s-i-of-the-residuals", "region").gt(0).all(axis=None)

    run_experiment(str(workspace.root), run.id, "height-sensitivity", snapshot)
    tall_mae = read_table("by-height-band", ["height band", "training"]).loc["15–25 m", "mae"]
    assert tall_mae["balanced heights"] < tall_mae["all"] <= tall_mae["up to 20 m"]


@pytest.mark.parametrize(("name", "building_count"), [("monaco", 1214), ("Helsinki", 446)])
def test_run_on_one_osm_file_predicts_every_height(real_data, tmp_path, name, building_count):
    config = api.init(tmp_path, osm=real_data / f"formats/{name}.osm.pbf")
    (region,) = api.run(config).models["height"].regions.values()
    heights = api.predictions("height", config, candidate=not region.released)
    assert (len(heights), region.validation) == (building_count, "local")
    assert heights["height_best_m"].gt(0).all()
    assert set(heights["height_source"]) == {"measured", "floors", "estimated"}
