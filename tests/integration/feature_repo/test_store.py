from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from urbanlens import api, months
from urbanlens.errors import UrbanlensError
from urbanlens.feature_repo.store import FeatureRepository
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.features.views import list_view_keys
from urbanlens.workspace import releases
from urbanlens.workspace.store import Workspace


@pytest.fixture(scope="module")
def expected(demo):
    """What the `features` command gives for some predicted buildings, in a shuffled order."""
    files = (demo[0] / name for name in ("buildings.gpkg", "streets.parquet", "boundary.geojson"))
    ids = api.predictions("height", demo[0])["building_id"].sample(300, random_state=0)
    return pd.DataFrame(api.features(*files)).set_index("building_id").loc[ids, list(FEATURE_NAMES)]


def open_form_view(directory):
    workspace = Workspace(directory / "workspace")
    release = releases.load_current(workspace)
    (key,) = list_view_keys(workspace, release.targets["height"].snapshot, {"form": None})
    return workspace, key, release.month


def test_repository_offline_and_online_features_match_in_request_order(demo, expected):
    workspace, key, month = open_form_view(demo[0])
    assert expected.isna().any(axis=None)
    store, ids = FeatureRepository(workspace), list(expected.index)
    offline = store.get_historical_features(key, ids, months.get_month_start(month))
    np.testing.assert_allclose(offline, expected, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(store.get_online_features(key, ids), offline)


def test_historical_features_before_their_month_raise_an_error(demo, expected):
    workspace, key, month = open_form_view(demo[0])
    with pytest.raises(UrbanlensError, match="no features"):
        FeatureRepository(workspace).get_historical_features(
            key, list(expected.index), months.get_month_start(month) - timedelta(1)
        )


def test_online_features_unknown_id_are_nan(demo):
    workspace, key, _ = open_form_view(demo[0])
    assert np.isnan(FeatureRepository(workspace).get_online_features(key, ["nowhere"])).all()
