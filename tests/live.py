"""Assertions that the service's responses equal the results of a run."""

import numpy as np
import pandas as pd

from urbanlens.feature_repo.store import FeatureRepository
from urbanlens.features.views import list_view_keys
from urbanlens.workspace import releases
from urbanlens.workspace.store import Workspace


def read_online_form_features(directory, building_ids):
    """Return the form features of the release in service, shape (building_count, feature_count)."""
    workspace = Workspace(directory / "workspace")
    snapshot = releases.load_current(workspace).targets["height"].snapshot
    (view_key,) = list_view_keys(workspace, snapshot, {"form": None})
    return FeatureRepository(workspace).get_online_features(view_key, list(building_ids))


def assert_service_returns_heights(client, exported, region=None):
    """Assert that the stored route and the live route both return exactly the exported rows."""
    expected = pd.DataFrame(exported).drop(columns="geometry")
    body = {"building_ids": list(expected["building_id"]), "region": region}
    for route in "/v1/height", "/v1/live/height":
        results = client.post(route, json=body).json()["results"]
        actual = pd.DataFrame(results, expected.index)[expected.columns].astype(expected.dtypes)
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def assert_footprint_features_match(client, directory, exported):
    """Assert that each exported footprint, posted as a new one, gets its features and height."""
    stored_features = read_online_form_features(directory, exported["building_id"])
    for row, expected in zip(exported.itertuples(), stored_features, strict=True):
        body = {"geometry": row.geometry.__geo_interface__}
        (result,) = client.post("/v1/live/footprint", json=body).json()["results"]
        assert result["replaces"] == [row.building_id]
        actual = np.array(list(result["features"].values()), float)
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)
        assert abs(result["height_m"] - row.height_m) < 0.1
