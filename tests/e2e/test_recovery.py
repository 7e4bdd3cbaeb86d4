"""Invalid source files, rollbacks and damaged files, through the real pipeline."""

import shutil

import pandas as pd
import pytest

from tests import damage
from tests.changes import edit_buildings, edit_config, get_month_offset, list_artifacts
from tests.commands import run_command, serve_workspace
from tests.live import assert_service_returns_heights
from tests.servers import record_webhook_calls
from urbanlens import api


def test_scaled_heights_stop_before_training_and_stay_out_after_a_rollback(small_town, monkeypatch):
    town = small_town
    first = api.status(town)
    heights = api.predictions("height", town)
    edit_buildings(town, lambda table: table.assign(height=table["height"] * 0.75))
    with record_webhook_calls(monkeypatch) as calls:
        assert "100% have changed" in run_command("run", town, status=2).stderr
    stopped = api.status(town).last_run
    assert [call["status"] for call in calls] == [stopped.status] == ["stopped"]
    assert len(list_artifacts(town, "models")) == 1
    pd.testing.assert_frame_equal(api.predictions("height", town), heights)

    accepted = api.accept(stopped.id, town, reason="gutter heights")
    scaled = api.status(town)
    assert accepted == scaled.release == api.accept(stopped.id, town, reason="twice")
    assert scaled.models["height"].version != first.models["height"].version

    # The same files would give the same model, even with no check of the labels.
    api.rollback(town)
    api.resume(town)
    checks = "max_relabelled = 1\nmax_label_shift = 1"
    edit_config(town, "[models.height]", f"[checks]\n{checks}\n[models.height]")
    height = api.run(town).models["height"]
    assert height.version == first.models["height"].version
    assert f"rolled back. `urbanlens rollback --to {accepted}`" in height.gate.reasons[0]
    pd.testing.assert_frame_equal(api.predictions("height", town), heights)
    api.prune(town)
    api.rollback(town, to=accepted)
    assert api.status(town).models["height"].version == scaled.models["height"].version


def test_run_without_streets_retrains_or_stops(small_town):
    edit_config(small_town, 'streets = "streets.parquet"', "")
    with pytest.raises(api.InputError, match="would predict town without its streets"):
        api.run(small_town, retrain="never")
    training = api.run(small_town).last_run.training["height"]
    assert training == "train: a source or a census column has come or gone"


def test_run_with_future_month_is_refused_and_not_recorded(small_town):
    runs = list_artifacts(small_town, "runs")
    result = run_command("run", small_town, "--month", get_month_offset(12), status=2)
    assert "--allow-future" in result.stderr
    assert list_artifacts(small_town, "runs") == runs


def test_run_rebuilds_every_damaged_artifact_and_deletes_drafts(small_town):
    workspace = small_town / "workspace"
    before = api.status(small_town)
    heights = api.predictions("height", small_town)
    patterns = [
        "sources/*/kept.parquet",
        "buildings/*/buildings.parquet",
        "features/*/layout.npy",
        "models/*/trees.ubj",
        "evaluations/*/test.parquet",
        "predictions/*/answers.json",
        "frames/*/record.json",
        "releases/*/record.json",
        "feast/online.db",
        "current.json",
    ]
    for pattern in patterns:
        paths = list(workspace.glob(pattern))
        assert paths, pattern
        for path in paths:
            damage.truncate(path)
    drafts = [workspace / "feast" / f".{'0' * 32}", workspace / "scratch" / ("0" * 32)]
    for draft in drafts:
        draft.mkdir()
    stdout = run_command("run", small_town).stdout
    assert f"models/{before.models['height'].version}" in stdout
    after = api.status(small_town)
    assert (after.release, after.damaged, after.skipped) == (before.release, [], [])
    assert not any(draft.exists() for draft in drafts)
    with serve_workspace(small_town) as client:
        assert_service_returns_heights(client, heights[::5])


def test_run_during_hold_publishes_the_views_of_the_held_release(two_releases):
    api.rollback(two_releases)
    shutil.rmtree(two_releases / "workspace/feast")
    status = api.run(two_releases, month=get_month_offset(1), allow_future=True)
    assert status.last_run.status == "held"
    with serve_workspace(two_releases) as client:
        assert_service_returns_heights(client, api.predictions("height", two_releases)[::5])
