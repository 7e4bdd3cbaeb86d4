"""A workspace whose releases predate the current version of the form features."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

from tests.changes import get_month_offset, list_artifacts, plan_test_run
from urbanlens import api
from urbanlens.features.spec import FEATURE_SETS
from urbanlens.steps import decide, predict
from urbanlens.workspace import releases
from urbanlens.workspace.records import Target
from urbanlens.workspace.store import Workspace


@pytest.fixture
def upgraded_town(two_releases, monkeypatch):
    """Two releases, read by a process in which the version of the form features is higher."""
    form = FEATURE_SETS["form"]
    monkeypatch.setitem(FEATURE_SETS, "form", replace(form, version=form.version + 1))
    return two_releases


def test_model_of_older_features_is_retrained_and_its_predictions_are_kept(upgraded_town):
    workspace = Workspace(upgraded_town / "workspace")
    run = plan_test_run(upgraded_town, 2)
    old = releases.load_current(workspace).targets["height"]
    assert decide.decide_retraining(*run, "height", old.snapshot)
    target_key = predict.predict_targets(*run, "height", old.snapshot, {})
    new = workspace.read_record("targets", target_key, Target)
    assert (new.predictions, new.stale_since) == (old.predictions, get_month_offset(1))


def test_rollback_to_release_of_older_features_serves_it(upgraded_town, released_small_town):
    first_release = api.status(released_small_town).release
    assert api.status(upgraded_town).release != first_release
    api.rollback(upgraded_town, to=first_release)
    assert api.status(upgraded_town).release == first_release
    expected = api.predictions("height", released_small_town)
    pd.testing.assert_frame_equal(api.predictions("height", upgraded_town), expected)


def test_prune_keeps_the_older_features_of_retained_releases(upgraded_town):
    for run in list_artifacts(upgraded_town, "runs"):
        shutil.rmtree(run)
    features = list_artifacts(upgraded_town, "features")
    assert len(features) == 2
    api.prune(upgraded_town)
    assert list_artifacts(upgraded_town, "features") == features
