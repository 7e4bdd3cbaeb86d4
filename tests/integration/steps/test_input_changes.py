"""The comparison of a month's inputs with those of the release in service."""

import numpy as np
import pandas as pd
import pytest

from tests.changes import (
    edit_buildings,
    edit_config,
    list_artifacts,
    plan_test_run,
    shuffle_heights,
)
from urbanlens import api
from urbanlens.config import Config
from urbanlens.evaluation.label_changes import compare_labels
from urbanlens.lifecycle import manual_actions
from urbanlens.steps import check, ingest
from urbanlens.workspace.records import Snapshot
from urbanlens.workspace.store import Workspace


def check_month(town, run_id="99990000-test"):
    run = plan_test_run(town, run_id=run_id)
    regions = [ingest.ingest_region(*run, name) for name in Config.load(town).regions]
    check.check_inputs(*run, Snapshot(regions=regions))


def scale_heights(factor):
    return lambda table: table.assign(height=table["height"] * factor)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (scale_heights(0.75), "100% have changed"),
        (scale_heights(0.91), r"0% have changed. They have shifted by -0\.[12]"),
        (shuffle_heights, r"rank correlation with the old ones is -?0\.0"),
        (lambda t: t.assign(height=t["height"].where(t.index % 7 == 0)), "labels of .* fell from"),
        (lambda t: t.assign(id="x" + t["id"]), "100% of the ids of the buildings"),
        (lambda t: t[::2], "the buildings of .* fell from"),
    ],
    ids=["scaled", "slightly scaled", "shuffled", "blanked", "renumbered", "truncated"],
)
def test_check_large_change_of_buildings_stops_the_run(small_town, change, message):
    edit_buildings(small_town, change)
    with pytest.raises(api.InputError, match=f"{message}.*urbanlens accept 99990000-test"):
        check_month(small_town)


def test_check_resurvey_with_small_differences_passes(small_town):
    def resurvey(table):
        heights = table["height"] + np.random.default_rng(0).normal(0, 0.2, len(table))
        return table.assign(height=heights.where(table.index % 10 > 0).fillna({0: 40.0}))

    edit_buildings(small_town, resurvey)
    check_month(small_town)
    (step,) = small_town.glob("workspace/runs/9999*/steps/check-*")
    assert "no large change" in step.read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[regions.town]", "[regions.renamed]", "region town would no longer be served"),
        ("[models.height]", "[models.energy]\nsources = ['form']\n#", "has no height model"),
    ],
)
def test_check_region_or_model_that_leaves_the_config_stops_the_run(small_town, old, new, message):
    config = (small_town / "urbanlens.toml").read_text()
    if "energy" in new:
        config = config.partition(old)[0].replace('height = "height"', 'energy_band = "band"') + old
        edit_buildings(small_town, lambda table: table.assign(band="C"))
    (small_town / "urbanlens.toml").write_text(config)
    edit_config(small_town, old, new)
    with pytest.raises(api.InputError, match=message):
        check_month(small_town)


def test_check_acceptance_covers_only_the_accepted_inputs(small_town):
    edit_buildings(small_town, scale_heights(0.75))
    with pytest.raises(api.InputError):
        check_month(small_town, "stopped")
    workspace, cluster = Workspace(small_town / "workspace"), Config.load(small_town).cluster
    manual_actions.accept_changes(workspace, cluster, "stopped", "gutter heights")
    edit_buildings(small_town, lambda table: table[1:])
    check_month(small_town, "accepted")
    edit_buildings(small_town, shuffle_heights)
    with pytest.raises(api.InputError, match="rank correlation"):
        check_month(small_town, "shuffled")


def test_check_acceptance_whose_inputs_are_pruned_lapses(small_town):
    earlier_tables = list_artifacts(small_town, "buildings")
    edit_buildings(small_town, scale_heights(0.75))
    with pytest.raises(api.InputError):
        check_month(small_town, "stopped")
    workspace, cluster = Workspace(small_town / "workspace"), Config.load(small_town).cluster
    manual_actions.accept_changes(workspace, cluster, "stopped", "gutter heights")
    (accepted_tables,) = list_artifacts(small_town, "buildings") - earlier_tables
    workspace.delete_artifact("buildings", accepted_tables.name)
    edit_buildings(small_town, shuffle_heights)
    with pytest.raises(api.InputError, match="urbanlens accept shuffled"):
        check_month(small_town, "shuffled")


def test_compare_labels_shuffled_rare_class_has_no_agreement():
    old = pd.Series([1.0] * 10 + [0.0] * 90)
    new = pd.Series([1.0] + [0.0] * 90 + [1.0] * 9)
    assert compare_labels(old, new, 0, 0) == pytest.approx((0.18, 0, 0))
