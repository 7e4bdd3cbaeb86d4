"""When a model is retrained, and when a release is stopped, on a town's real records."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

from tests.changes import edit_buildings, edit_config, plan_test_run
from urbanlens import api
from urbanlens.config import Config
from urbanlens.evaluation.drift import compute_ks_distances
from urbanlens.steps import decide, evaluate, features, ingest, release, train
from urbanlens.workspace import releases
from urbanlens.workspace.predictions import create_predictions
from urbanlens.workspace.records import Snapshot
from urbanlens.workspace.store import Workspace


def relabel(count, factor):
    def change(table):
        table.loc[table["height"].dropna().index[500 : 500 + 9 * count : 9], "height"] *= factor
        return table

    return change


@pytest.mark.parametrize(
    ("change", "month", "reason"),
    [
        (relabel(90, 1.01), 1, "keep: only"),
        (relabel(250, 1.01), 1, "train: 2"),
        (relabel(90, 1.6), 1, "train: its MAE on"),
        (relabel(1, 1.01), 13, "train: it was trained in"),
    ],
    ids=["a few", "many", "a few that it gets wrong", "too old"],
)
def test_decide_new_labels_or_age_gives_the_expected_reason(town, change, month, reason):
    edit_buildings(town, change)
    run = plan_test_run(town, month)
    region = ingest.ingest_region(*run, *Config.load(town).regions)
    features.compute_table_features(*run, region)
    assert decide.decide_retraining(*run, "height", Snapshot(regions=[region])) == (
        "train" in reason
    )
    assert api.status(town).last_run.training["height"].startswith(reason)


def test_decide_changed_setting_retrains(town):
    edit_config(town, "max_trees = 15", "max_trees = 9")
    snapshot = releases.load_current(Workspace(town / "workspace")).targets["height"].snapshot
    assert decide.decide_retraining(*plan_test_run(town), "height", snapshot)


def test_slightly_worse_setting_does_not_replace_the_model_on_the_same_data(town):
    edit_config(town, "max_trees = 15", "max_trees = 9\ngate.margin = 5")
    snapshot = releases.load_current(Workspace(town / "workspace")).targets["height"].snapshot
    arguments = *plan_test_run(town), "height", snapshot
    (reason,) = evaluate.evaluate_model(*arguments, train.train_model(*arguments))[
        "height"
    ].verdict.reasons
    assert "worse than the model in service" in reason
    assert "on the same data" in reason


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(height_m=t["height_m"] + 3 * (t.index % 3 == 0)), "33% of the height"),
        (lambda t: t.assign(building_id="x" + t["building_id"]), "100% of the ids"),
    ],
)
def test_release_with_large_change_of_estimates_is_stopped(town, change, message, monkeypatch):
    # No model made these predictions, so the smoke test would refuse them first.
    monkeypatch.setattr("urbanlens.serving.smoke.run_smoke_test", lambda *_: None)
    workspace = Workspace(town / "workspace")
    target = releases.load_current(workspace).targets["height"]
    with create_predictions(workspace, "moved", target.model, target.snapshot) as add:
        add(change(api.predictions("height", town).drop(columns="month")), 0)
    workspace.store_record("targets", "moved", target.model_copy(update={"predictions": "moved"}))
    with pytest.raises(api.InputError, match=message):
        release.create_release(*plan_test_run(town), ["moved"])
    accepted = api.accept(api.status(town).last_run.id, town, reason="real")
    assert releases.load_current(workspace).id == accepted
    assert releases.load_current(workspace).targets["height"].predictions == "moved"


def test_ks_distances_match_scipy_and_count_missing_values():
    generator = np.random.default_rng(0)
    before, after = (
        generator.normal(size=(300, 3)).round(1),
        generator.normal(0.4, size=(200, 3)).round(1),
    )
    np.testing.assert_allclose(
        compute_ks_distances(before, after), ks_2samp(before, after).statistic
    )
    assert list(compute_ks_distances(np.full((9, 2), 100.0), np.full((9, 2), [101.0, 110.0]))) == [
        0,
        1,
    ]
    assert (
        compute_ks_distances(before, np.where(np.arange(300)[:, None] < 150, before, np.nan)).min()
        >= 0.5
    )
