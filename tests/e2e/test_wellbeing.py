"""The wellbeing model through the real pipeline."""

import json
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from tests.changes import edit_config, forget_releases
from tests.commands import read_status, run_command, serve_workspace
from tests.regions import write_config
from urbanlens import api

DEMO_BACKBONE = {"name": "resnet10t", "pretrained": False, "image_size": 64}


def build_outcome_settings(directory, column):
    return {"path": str(directory / "outcomes.csv"), "column": column, "better": "higher"}


def test_demo_recovers_its_planted_outcomes(demo):
    wellbeing = read_status(demo[0])["models"]["wellbeing"]
    assert wellbeing["gate"]["passed"]
    assert set(wellbeing["outcomes"]) == {"income", "health"}
    for outcome in wellbeing["outcomes"].values():
        assert outcome["metrics"]["r"] > 0.8
    table = api.predictions("wellbeing", demo[0])
    assert " ".join(table) == (
        "zone_id outcome decile score decile_observed n_locations out_of_range validation region "
        "month model_version geometry"
    )
    assert (table["decile"].isna() == (table["n_locations"] == 0)).all()


def test_demo_observed_deciles_increase_with_income_from_1_to_10(demo):
    table = api.predictions("wellbeing", demo[0]).query("outcome == 'income'")
    deciles = table.set_index("zone_id")["decile_observed"].dropna()
    incomes = pd.read_csv(demo[0] / "outcomes.csv", index_col=0)["median_income"]
    deciles_by_income = deciles[incomes[deciles.index].sort_values().index]
    assert list(deciles_by_income.unique()) == list(range(1, 11))
    assert deciles_by_income.is_monotonic_increasing


def test_random_outcome_is_refused_while_the_other_is_released_and_served(whole_town):
    forget_releases(whole_town)
    region = {"zones": "zones.gpkg", "photos": "photos.csv", "aerial": "aerial/*.tif"}
    outcomes = {
        "income": build_outcome_settings(whole_town, "median_income"),
        "<i>luck": build_outcome_settings(whole_town, "luck") | {"gate": {"max_mae": 9}},
    }
    settings = {"outcomes": outcomes, "backbone": DEMO_BACKBONE, "aerial": True, "max_epochs": 2}
    write_config(whole_town, {"wellbeing": settings}, zones_only=region)
    assert "REFUSED: <i>luck" in run_command("run", whole_town, status=3).stdout
    status = read_status(whole_town)
    income, luck = status["models"]["wellbeing"]["outcomes"].values()
    assert (income["gate"]["passed"], luck["version"]) == (True, None)
    assert "no better than a constant" in luck["gate"]["reasons"][0]
    assert "<i>" not in Path(status["last_run"]["report"]).read_text()

    run_command("export", "wellbeing", whole_town, "-o", whole_town / "out.gpkg")
    exported = pd.DataFrame(gpd.read_file(whole_town / "out.gpkg")).drop(columns="geometry")[::-9]
    with serve_workspace(whole_town) as client:
        response = client.post("/v1/wellbeing", json={"zone_ids": [*exported["zone_id"], "x"]})
    *results, unknown = response.json()["results"]
    assert unknown == {"zone_id": "x", "found": False}
    served = [{column: result[column] for column in exported} for result in results]
    assert served == json.loads(exported.to_json(orient="records"))


def test_start_from_another_workspace_tunes_its_model_for_a_new_region(demo, tmp_path):
    base_workspace = tmp_path / "other"
    shutil.copytree(demo[0] / "workspace", base_workspace, ignore=shutil.ignore_patterns("feast"))
    photos = pd.read_csv(demo[0] / "photos.csv")[1::3]
    photos.assign(file=[demo[0] / name for name in photos["file"]]).to_csv(tmp_path / "p.csv")
    region = {"zones": str(demo[0] / "zones.gpkg"), "photos": "p.csv"}
    outcomes = {"income": build_outcome_settings(demo[0], "median_income")}
    settings = {"outcomes": outcomes, "start_from": "other", "max_epochs": 1}
    write_config(tmp_path, {"wellbeing": settings}, new=region)
    assert "tuned) for income" in run_command("run", tmp_path).stdout
    table = api.experiment("wellbeing-transfer", tmp_path).table
    assert list(table["training"][[0, 1, 5]]) == ["untuned", "tuned on 1%", "from scratch"]
    assert table["mae"].max() < 2
    shutil.rmtree(base_workspace)
    assert api.predictions("wellbeing", tmp_path)["decile"].nunique() == 10


def test_cross_validation_scores_every_zone_that_has_photos(whole_town):
    edit_config(whole_town, "[models.wellbeing]", "[models.wellbeing]\nmax_epochs = 2")
    table = api.experiment("wellbeing-cv", whole_town).table.set_index("outcome")
    zones_with_photos = api.predictions("wellbeing", whole_town).query("n_locations > 0")
    assert table["zones"].to_dict() == zones_with_photos["outcome"].value_counts().to_dict()
    np.testing.assert_array_less(table["mae"], 0.6 * table["constant_mae"])
