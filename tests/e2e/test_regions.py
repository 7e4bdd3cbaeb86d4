"""A verdict for each region, through the real pipeline and service."""

import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.changes import (
    edit_config,
    get_month_offset,
    make_model_outdated,
    plan_test_run,
    shuffle_heights,
)
from tests.commands import read_status, run_command, serve_workspace
from tests.live import assert_service_returns_heights
from tests.regions import write_config
from urbanlens import api
from urbanlens.config import Config
from urbanlens.demo.town import generate_town
from urbanlens.steps import decide, predict
from urbanlens.workspace import releases
from urbanlens.workspace.predictions import read_predictions
from urbanlens.workspace.records import Target
from urbanlens.workspace.runs import RunRecord
from urbanlens.workspace.store import Workspace

SETTINGS = {"max_trees": 20, "parameters": {"eta": 0.2}}
UNSAFE_NAME = "<b>Ailleurs/é"


def write_town(directory, index, transform=lambda buildings: buildings):
    """Write one of several towns 20 km apart, whose buildings share their ids."""
    buildings, _, _ = generate_town(blocks_across=7, seed=index)
    buildings = buildings.set_geometry(buildings.translate(20_000 * index))
    transform(buildings).to_parquet(directory / f"{index}.parquet")
    return {"buildings": {"path": f"{index}.parquet", "height": "height"}}


def perturb_heights(buildings):
    """Alternately divide and multiply the heights by 1.25."""
    return buildings.assign(height=buildings["height"] * np.resize([0.8, 1.25], len(buildings)))


@pytest.fixture(scope="module")
def first_month(build_once):
    """The directory and stdout of a run on a valid town, a shuffled one and one with no heights."""

    def build(directory):
        regions = {
            "good": write_town(directory, 0),
            "bad": write_town(directory, 1, shuffle_heights),
            UNSAFE_NAME: write_town(directory, 2),
        }
        del regions[UNSAFE_NAME]["buildings"]["height"]
        gate = {"regions": {"bad": {"max_mae": 50}}}
        write_config(directory, {"height": SETTINGS | {"gate": gate}}, **regions)
        return run_command("run", directory, status=3).stdout

    return build_once("regions", build)


def test_run_with_failing_regions_releases_only_those_that_pass(first_month):
    directory, stdout = first_month
    status = read_status(directory)
    regions = status["models"]["height"]["regions"]
    verdicts = {
        name: (region["passed"], region["released"], region["validation"])
        for name, region in regions.items()
    }
    assert verdicts == {
        "good": (True, True, "local"),
        "bad": (False, False, "local"),
        UNSAFE_NAME: (False, False, "transfer"),
    }
    assert (regions["good"]["threshold"], regions["bad"]["threshold"]) == (2.5, 50)
    metrics = regions["good"]["metrics"]
    assert metrics["mae_low"] < metrics["mae"] < metrics["mae_high"]
    assert status["models"]["height"]["metrics"] == metrics
    assert set(api.predictions("height", directory)["region"]) == {"good"}
    assert "export height --candidate" in stdout
    assert f'gate.regions."{UNSAFE_NAME}".max_mae = ' in stdout
    exposition = api.metrics(directory)
    assert 'region_released{region="bad",target="height",validation="local"} 0' in exposition
    report = Path(status["last_run"]["report"]).read_text()
    assert "&lt;b&gt;Ailleurs" in report
    assert "<b>Ailleurs" not in report


def test_candidate_export_has_every_region_and_is_marked_as_not_released(first_month, tmp_path):
    directory = first_month[0]
    run_command("export", "height", "--candidate", directory, "-o", tmp_path / "candidate.gpkg")
    candidate = gpd.read_file(tmp_path / "candidate.gpkg")
    assert not candidate["released"].any()
    released = api.predictions("height", directory)
    regions = dict(list(candidate.groupby("region")))
    assert list(regions["good"]["height_m"]) == list(released["height_m"])
    assert regions[UNSAFE_NAME]["height_low_m"].isna().all()
    assert set(regions[UNSAFE_NAME]["validation"]) == {"transfer"}
    with pytest.raises(api.InputError, match="no height model 0123"):
        api.predictions("height", directory, candidate="0123456789abcdef")


def test_failing_region_keeps_its_model_while_the_others_are_retrained(first_month, tmp_path):
    directory = shutil.copytree(first_month[0], tmp_path / "town")
    old_version = api.status(directory).models["height"].version
    write_town(directory, 1)
    write_town(directory, 0, perturb_heights)
    edit_config(directory, "[models.height.gate.regions.bad]", "[models.height.gate.regions.good]")
    edit_config(directory, "max_mae = 50", "max_mae = 0.1")
    with pytest.raises(api.InputError, match="urbanlens accept"):
        api.run(directory, month=get_month_offset(1), allow_future=True)
    api.accept(api.status(directory).last_run.id, directory, reason="a new survey")
    status = api.status(directory)
    height = status.models["height"]
    assert status.last_run.status == "succeeded"
    assert {name: (region.passed, region.version) for name, region in height.regions.items()} == {
        "good": (False, old_version),
        "bad": (True, height.version),
        UNSAFE_NAME: (True, height.version),
    }
    assert height.version != old_version

    for run in (directory / "workspace/runs").iterdir():
        shutil.rmtree(run)
    api.prune(directory, keep=1)
    exported = api.predictions("height", directory)
    summary = exported.groupby("region")[["model_version", "validation", "month"]].first()
    assert list(summary.loc["good"]) == [old_version, "local", get_month_offset(1)]
    assert list(summary.loc[UNSAFE_NAME]) == [height.version, "transfer", get_month_offset(1)]
    earlier = api.predictions("height", first_month[0]).drop(columns="month")
    kept = exported[exported["region"] == "good"].drop(columns="month").reset_index(drop=True)
    pd.testing.assert_frame_equal(kept, earlier)
    with serve_workspace(directory) as client:
        for region, rows in exported[::20].groupby("region"):
            assert_service_returns_heights(client, rows, region)
        ambiguous = client.post("/v1/height", json={"building_ids": ["synthetic-00100"]})
    assert (ambiguous.status_code, ambiguous.json()["error"][:7]) == (400, "region:")

    # If one region's model can no longer predict, only that region's rows are carried forward.
    workspace = Workspace(directory / "workspace")
    make_model_outdated(workspace.get_directory("models", old_version))
    release = releases.load_current(workspace)
    key = predict.predict_targets(
        *plan_test_run(directory, 2), "height", release.targets["height"].snapshot, {}
    )
    targets = {"height": workspace.read_record("targets", key, Target)}
    release = release.model_copy(update={"month": get_month_offset(2), "targets": targets})
    carried = read_predictions(workspace, release, "height").to_pandas()
    months = carried.groupby("region")["month"].first()
    assert (months["good"], months["bad"]) == (get_month_offset(1), get_month_offset(2))
    assert sorted(carried["height_m"]) == sorted(exported["height_m"])


def test_model_restricted_to_its_released_region_is_retrained_without_the_others(
    first_month, tmp_path
):
    directory = shutil.copytree(first_month[0], tmp_path / "town")
    workspace = Workspace(directory / "workspace")
    snapshot = workspace.read_model(api.status(directory).models["height"].version).snapshot
    edit_config(directory, "[models.height]", '[models.height]\nregions = "good"')
    run = plan_test_run(directory)
    assert decide.decide_retraining(*run, "height", snapshot)
    predict.predict_targets(*run, "height", snapshot, {})
    assert [step.unserved for step in RunRecord(workspace, run[1]).list_steps("predict")] == [{}]
    edit_config(directory, 'regions = "good"', 'regions = "god"')
    with pytest.raises(api.InputError, match=r"no region 'god'\. Did you mean 'good'"):
        Config.load(directory)


def test_wellbeing_on_real_photos_learns_an_outcome_derived_from_them(real_data, tmp_path):
    """The outcome is the photos' mean brightness, and a fifth of the tracts have no value."""
    source = real_data / "imagery/new_york"
    photos = pd.read_csv(source / "photos.csv")
    tracts = gpd.read_file(source / "tracts.geojson")
    photos["value"] = [np.mean(Image.open(source / name)) for name in photos["file"]]
    points = gpd.points_from_xy(photos["lon"], photos["lat"], crs=4326)
    located_photos = gpd.GeoDataFrame(photos, geometry=points).sjoin(tracts)
    values = located_photos.groupby("tract")["value"].mean()
    values.sample(frac=0.8, random_state=0).to_csv(tmp_path / "outcome.csv")
    region = {
        "zones": {"path": str(source / "tracts.geojson"), "code": "tract"},
        "photos": str(source / "photos.csv"),
    }
    settings = {
        "backbone": {"name": "test_resnet", "pretrained": False, "image_size": 32},
        "outcomes": {"light": {"path": "outcome.csv", "column": "value", "better": "higher"}},
        "max_epochs": 2,
    }
    status = api.run(write_config(tmp_path, {"wellbeing": settings}, new_york=region))
    new_york = status.models["wellbeing"].regions["new_york"]
    assert (new_york.released, new_york.metrics["rows"]) == (True, 262)
    assert new_york.metrics["r"] > 0.8
