"""Detection and repair of lost or altered rows in the online store."""

import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
import redis

from tests import daemons, damage
from tests.commands import serve_workspace
from tests.live import assert_service_returns_heights
from urbanlens import api
from urbanlens.errors import UnavailableError, UrbanlensError
from urbanlens.feature_repo.publishing import publish_views
from urbanlens.feature_repo.store import FeatureRepository
from urbanlens.features.views import read_view_ids
from urbanlens.serving.live_check import check_live_predictions
from urbanlens.serving.release_watcher import LoadedRelease
from urbanlens.workspace import releases
from urbanlens.workspace.predictions import read_predictions
from urbanlens.workspace.store import Workspace


def publish_form(town):
    workspace = Workspace(town / "workspace")
    (key,) = workspace.list_keys("features")
    publish_views(workspace, [key])
    return workspace, key, read_view_ids(workspace, key).to_pylist()


def execute_sql(workspace, key, statement):
    with closing(sqlite3.connect(workspace.root / "feast/online.db")) as database, database:
        database.execute(statement.format(table=f"urbanlens_form_{key}"))


@pytest.mark.parametrize("name", ["online.db", "registry.db"])
@pytest.mark.parametrize("apply_damage", [damage.truncate, damage.flip_bits, damage.delete])
def test_publish_views_after_damage_restores_the_rows(small_town, name, apply_damage):
    workspace, key, ids = publish_form(small_town)
    expected = FeatureRepository(workspace).get_online_features(key, ids)
    assert publish_views(workspace, [key]) == 0
    apply_damage(workspace.root / "feast" / name)
    publish_views(workspace, [key])
    np.testing.assert_array_equal(
        FeatureRepository(workspace).get_online_features(key, ids), expected
    )


def test_online_row_that_is_lost_is_an_error_in_any_stream(whole_town):
    workspace = Workspace(whole_town / "workspace")
    (key,) = (
        key
        for key in workspace.list_keys("features")
        if workspace.read_view(key).stream == "census"
    )
    publish_views(workspace, [key])
    execute_sql(workspace, key, f"DELETE FROM urbanlens_census_{key} WHERE rowid = 7")
    with pytest.raises(UnavailableError, match="lost rows"):
        FeatureRepository(workspace).get_online_features(
            key, read_view_ids(workspace, key).to_pylist()
        )


def test_live_check_repairs_wrong_rows_and_refuses_wrong_predictions(small_town):
    workspace, key, _ = publish_form(small_town)
    loaded = LoadedRelease(workspace, releases.get_current_id(workspace))
    rows = read_predictions(workspace, loaded.release, "height").to_pylist()[::20]
    execute_sql(workspace, key, "UPDATE {table} SET value = (SELECT max(value) FROM {table})")
    check_live_predictions(loaded, {"height": rows})
    rows[3]["height_m"] += 0.1
    with pytest.raises(UrbanlensError, match=f"live/height gives .* '{rows[3]['building_id']}'"):
        check_live_predictions(loaded, {"height": rows})


def test_redis_that_loses_keys_is_refilled(small_town, tmp_path, monkeypatch):
    with daemons.start_redis(tmp_path) as (_, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        workspace, key, ids = publish_form(small_town)
        expected = FeatureRepository(workspace).get_online_features(key, ids)
        host, port = variables["URBANLENS_REDIS"].split(":")
        with redis.Redis(host, int(port), password=variables["URBANLENS_REDIS_PASSWORD"]) as client:
            client.delete(next(client.scan_iter("*building_id*")))
            assert [publish_views(workspace, [key]) for _ in range(2)] == [1, 0]
            client.flushall()
        FeatureRepository(workspace).refill_online_store([key])
        np.testing.assert_array_equal(
            FeatureRepository(workspace).get_online_features(key, ids), expected
        )


def test_service_repairs_the_online_store_without_a_run(small_town):
    workspace, key, ids = publish_form(small_town)
    execute_sql(workspace, key, "DELETE FROM {table}")
    with serve_workspace(small_town) as client:
        statuses, deadline = [], time.monotonic() + 120
        while 200 not in statuses and time.monotonic() < deadline:
            statuses.append(client.post("/v1/live/height", json={"building_ids": ids}).status_code)
            time.sleep(0.5)
        assert (statuses[0], set(statuses)) == (503, {503, 200})
        assert_service_returns_heights(client, api.predictions("height", small_town)[::5])
