"""The stores that a cluster uses in place of files: Redis, and buckets."""

import os

import numpy as np
import pytest
import s3fs

from tests import daemons
from tests.commands import serve_workspace
from tests.live import assert_service_returns_heights
from tests.regions import generate_terrace, validate_region
from urbanlens import api
from urbanlens.feature_repo.store import FeatureRepository
from urbanlens.workspace.store import Workspace


def test_redis_online_store_serves_the_stored_heights(town, tmp_path, monkeypatch):
    workspace, heights = Workspace(town / "workspace"), api.predictions("height", town)
    (view,), ids = workspace.list_keys("features"), list(heights["building_id"][:50])
    from_sqlite = FeatureRepository(workspace).get_online_features(view, ids)
    with daemons.start_redis(tmp_path) as (redis, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        (town / "workspace/feast/online.db").unlink()
        api.run(town)
        assert not (town / "workspace/feast/online.db").exists()
        np.testing.assert_array_equal(
            FeatureRepository(workspace).get_online_features(view, ids), from_sqlite
        )
        with serve_workspace(town) as client:
            assert_service_returns_heights(client, heights[:50])
            redis.kill()
            for route, status in ("/v1/live/height", 503), ("/v1/height", 200):
                assert client.post(route, json={"building_ids": ids}).status_code == status


def test_source_glob_in_a_bucket_is_read_with_its_sidecars(tmp_path, monkeypatch):
    (files := tmp_path / "files").mkdir()
    generate_terrace()[:4].to_file(files / "west.shp")
    generate_terrace()[4:].to_file(files / "east.shp")
    with daemons.start_s3(tmp_path) as variables:
        monkeypatch.setattr(os, "environ", os.environ | variables)
        bucket = s3fs.S3FileSystem()
        bucket.mkdir("city")
        bucket.put(str(files), "city/2027", recursive=True)
        kept = validate_region(tmp_path, buildings="s3://city/2027/*.shp")["buildings"].kept
        with pytest.raises(api.InputError, match=r"none\.shp: it could not be fetched"):
            validate_region(tmp_path, buildings="s3://city/2027/none.shp")
    assert sorted(kept["building_id"]) == list(generate_terrace()["id"])
    assert kept.crs.to_epsg() == 27700
