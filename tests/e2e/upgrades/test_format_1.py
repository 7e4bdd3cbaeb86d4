"""A workspace with all three models that commit 54ce174 wrote; see make_fixture.py."""

import json
import tarfile
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest

from tests.changes import edit_config, get_month_offset
from tests.commands import serve_workspace
from tests.live import assert_service_returns_heights
from urbanlens import api
from urbanlens.workspace import releases
from urbanlens.workspace.store import Workspace

PREDICTION_COLUMNS = {"height": "height_m", "energy": "p_high", "wellbeing": "score"}


@pytest.fixture
def stored_town(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def read_stored_export(directory, model):
    return gpd.read_parquet(directory / f"{model}-export.parquet")


def assert_exports_are_unchanged(directory):
    for model in PREDICTION_COLUMNS:
        expected = read_stored_export(directory, model)
        pd.testing.assert_frame_equal(api.predictions(model, directory), expected)


def test_stored_release_exports_the_same_rows_and_scores(stored_town):
    assert_exports_are_unchanged(stored_town)
    expected = json.loads((stored_town / "status.json").read_text())
    status = api.status(stored_town)
    for name, model in status.models.items():
        assert model.metrics == expected["models"][name]["metrics"]
    regions = status.models["height"].regions
    assert {name: region.validation for name, region in regions.items()} == {"town": "local"}
    assert expected["release"] in api.history(stored_town)
    assert 'urbanlens_region_score{metric="mae",region="town"' in api.metrics(stored_town)


def test_stored_workspace_repredicts_retrains_and_rolls_back(stored_town):
    old = api.status(stored_town)
    api.run(stored_town, month=get_month_offset(1), allow_future=True, retrain="never")
    for model, column in PREDICTION_COLUMNS.items():
        repredicted = api.predictions(model, stored_town)
        pd.testing.assert_series_equal(
            repredicted[column], read_stored_export(stored_town, model)[column], atol=2e-4
        )
        assert set(repredicted["validation"]) == {"local"}

    edit_config(stored_town, "max_trees = 30", "max_trees = 30\nparameters.eta = 0.15")
    new = api.run(stored_town, month=get_month_offset(2), allow_future=True)
    assert new.last_run.status == "succeeded"
    assert new.models["height"].version != old.models["height"].version
    # The stored models were scored again, on their stored test blocks only.
    workspace = Workspace(stored_town / "workspace")
    stored_targets = releases.load_release(workspace, old.release).targets
    for model, template in ("height", "{mae:.2f} m)"), ("energy", "{macro_f1:.3f})"):
        metrics = workspace.read_evaluation(stored_targets[model].evaluation).verdict.metrics
        assert f"against {template.format(**metrics)}" in new.models[model].gate.reasons[-1]

    api.prune(stored_town, keep=3)
    api.rollback(stored_town, to=old.release)
    assert_exports_are_unchanged(stored_town)
    with serve_workspace(stored_town) as client:
        assert_service_returns_heights(client, read_stored_export(stored_town, "height")[::9])
        photo = (stored_town / "photos/Z000.png").read_bytes()
        response = client.post("/v1/live/wellbeing/photos", files={"photos": photo})
    assert response.json()["results"][0]["metrics"] is None
