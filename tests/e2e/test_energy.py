"""The energy model through the real pipeline."""

import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.changes import edit_config, forget_releases, list_artifacts
from tests.commands import read_status, run_command, serve_workspace
from tests.regions import write_config
from urbanlens import api
from urbanlens.demo import registers

TINY_BACKBONE = '"test_resnet", pretrained = false, image_size = 16'


def keep_only_energy_model(directory, settings):
    """Remove the other models from the demo's config, and append `settings` to the energy table."""
    config = directory / "urbanlens.toml"
    regions, *models = config.read_text().split("\n[models.")
    (energy,) = [table for table in models if table.startswith("energy")]
    config.write_text(f"{regions}\n[models.{energy}\n{settings}")


def test_demo_predicts_efficiency_for_residential_buildings_only(demo):
    predicted = api.predictions("energy", demo[0]).set_index("building_id")
    use = gpd.read_file(demo[0] / "buildings.gpkg").set_index("id")["use"][predicted.index]
    assert " ".join(predicted) == (
        "p_high efficiency band_recorded residential sources_used out_of_range efficiency_best "
        "efficiency_source validation region month model_version geometry"
    )
    is_residential = use.isin(["house", "apartments"])
    assert (
        list(predicted["p_high"].notna()) == list(predicted["residential"]) == list(is_residential)
    )
    assert predicted["sources_used"].mode()[0] == "facade,aerial,thermal,form,census"
    assert read_status(demo[0])["models"]["energy"]["metrics"]["macro_f1"] > 0.78


def test_demo_workspace_contains_no_address(demo):
    tables = list(demo[0].glob("workspace/[sbp]*/*/*.parquet"))
    assert tables
    texts = [pd.read_parquet(file).select_dtypes(exclude="number").to_csv() for file in tables]
    texts += [file.read_text() for file in demo[0].glob("workspace/sources/*/*.csv")]
    assert "Synthetic Street" in (demo[0] / "certificates.csv").read_text()
    assert not [text for text in texts if "synthetic street" in text.lower() or "ZZ1" in text]


def test_service_building_export_and_zone_export_agree(demo, tmp_path):
    run_command("export", "energy", demo[0], "-o", tmp_path / "homes.parquet")
    run_command("export", "energy-zones", demo[0], "-o", tmp_path / "zones.gpkg")
    homes = gpd.read_parquet(tmp_path / "homes.parquet")
    zones = gpd.read_file(tmp_path / "zones.gpkg")
    sample = homes.sample(300, random_state=0).drop(columns="geometry")
    with serve_workspace(demo[0]) as client:
        response = client.post("/v1/energy", json={"building_ids": list(sample["building_id"])})
    served = [{name: result[name] for name in sample} for result in response.json()["results"]]
    assert served == json.loads(sample.to_json(orient="records"))

    zone = zones.loc[zones["n_predicted"].idxmax()]
    inside = homes[homes.representative_point().within(zone.geometry)]
    recorded = inside["band_recorded"].dropna()
    predicted = inside["efficiency"][inside["band_recorded"].isna()].dropna()
    assert zone["share_high_recorded"] == pytest.approx(recorded.le("C").mean())
    assert zone["share_high_predicted"] == pytest.approx(predicted.eq("high").mean())
    ranks = pd.read_csv(demo[0] / "deprivation.csv", index_col=0).iloc[:, 0]
    assert list(zones["deprivation_rank"]) == list(ranks[zones["zone_id"]])


def test_ablation_ranks_fusion_above_each_source_above_a_constant(whole_town):
    status = read_status(whole_town)
    results = api.experiment("energy-ablation", whole_town)
    f1 = results.table.query("model != 'trees'").set_index("sources")["macro_f1"]
    single_source_f1 = f1[["facade", "aerial", "thermal", "form", "census"]]
    assert single_source_f1.min() > max(f1["none"], 0.58)
    assert f1["facade + aerial + thermal + form + census"] > single_source_f1.max() + 0.08
    assert "synthetic" in results.report.read_text()
    assert read_status(whole_town) == status


def test_run_with_shuffled_bands_reuses_embeddings_stops_and_is_refused_once_accepted(whole_town):
    keep_only_energy_model(whole_town, "max_epochs = 1")
    old_version = read_status(whole_town)["models"]["energy"]["version"]
    table = pd.read_csv(whole_town / "certificates.csv", dtype=str)
    bands = table["CURRENT_ENERGY_RATING"]
    table.loc[1:, bands.name] = np.random.default_rng(0).permutation(bands[1:])
    table.to_csv(whole_town / "certificates.csv", index=False)
    buildings = gpd.read_file(whole_town / "buildings.gpkg")
    shed_index = buildings.query("use == 'shed'").index[50]
    buildings.drop(shed_index).to_file(whole_town / "buildings.gpkg")
    assert ", 0 new" in run_command("run", whole_town, status=2).stdout
    api.accept(api.status(whole_town).last_run.id, whole_town, reason="a new register")
    energy = read_status(whole_town)["models"]["energy"]
    assert (energy["version"], energy["gate"]["passed"]) == (old_version, False)


def test_end_to_end_training_stores_the_tuned_backbone_as_a_new_encoder(whole_town):
    settings = 'training = "end-to-end"\nmax_epochs = 1\nsources = ["aerial"]\nshortcut = false'
    keep_only_energy_model(whole_town, settings)
    edit_config(whole_town, '"resnet10t", pretrained = false, image_size = 64', TINY_BACKBONE)
    edit_config(whole_town, "min_f1 = 0.60", "min_f1 = 0.5")
    forget_releases(whole_town)
    earlier_encoders = list_artifacts(whole_town, "encoders")
    assert "end to end" in run_command("run", whole_town).stdout
    version = read_status(whole_town)["models"]["energy"]["version"]
    model = json.loads((whole_town / "workspace/models" / version / "record.json").read_text())
    tuned = whole_town / "workspace/encoders" / model["streams"]["aerial"]
    (frozen,) = list_artifacts(whole_town, "encoders") - earlier_encoders - {tuned}
    tuned_weights = (tuned / "weights.safetensors").read_bytes()
    assert tuned_weights != (frozen / "weights.safetensors").read_bytes()
    assert list(whole_town.glob(f"workspace/embeddings/{tuned.name}-*"))
    assert not list(whole_town.glob("workspace/scratch/*"))


def test_run_on_generated_homes_in_real_glasgow_zones_recovers_the_planted_correlation(
    real_data, tmp_path
):
    directory = real_data / "scotland"
    random = np.random.default_rng(0)
    areas = gpd.read_file(directory / "glasgow_output_areas.topojson").set_crs(4326).to_crs(27700)
    tenure = pd.read_csv(directory / "census/QS403SC_tenure.csv", index_col=0).loc[areas["code"]]
    social_share = (tenure["Social rented"] / tenure.iloc[:, 0]).to_numpy()
    squares = areas.make_valid().representative_point().buffer(4, cap_style="square")
    buildings = gpd.GeoDataFrame({"toid": areas["code"], "use": "house"}, geometry=squares)
    buildings.to_file(tmp_path / "buildings.gpkg")
    efficiency = pd.Series(3 * (social_share - 0.35) + random.normal(0, 0.6, len(areas)))
    dwellings = registers.generate_dwellings(buildings, efficiency)
    (tmp_path / "epc").mkdir()
    registers.write_certificates(dwellings, tmp_path / "epc/2024.csv")
    registers.write_uprns(dwellings, tmp_path / "osopenuprn.csv")
    glasgow = {
        "buildings": {"path": "buildings.gpkg", "id": "toid"},
        "certificates": {"path": "epc/*.csv", "uprns": "osopenuprn.csv"},
        "census": {
            "areas": str(directory / "glasgow_output_areas.topojson"),
            "tables": [str(directory / "census/*.csv")],
        },
        "zones": {
            "path": str(directory / "glasgow_data_zones.shp.zip"),
            "deprivation": str(directory / "SIMD+2020v2+-+ranks.xlsx"),
        },
    }
    status = api.run(write_config(tmp_path, {"energy": {}}, glasgow=glasgow))
    assert status.models["energy"].metrics["macro_f1"] > 0.75
    zones = api.predictions("energy-zones", tmp_path)
    assert len(zones) == 746
    correlation = zones["share_high_predicted"].corr(zones["deprivation_rank"])
    assert correlation < -0.4
    assert f"<b>{correlation:+.2f}</b> predicted" in Path(status.last_run.report).read_text()


def test_gate_on_real_paris_labels_refuses_and_names_the_threshold(real_data, tmp_path):
    directory = real_data / "towns/paris"
    buildings = {"path": str(directory / "energy_labels.geojson"), "crs": "EPSG:2154"}
    buildings["energy_band"] = "Etiquette énergétique (DPE)"
    paris = {"buildings": buildings, "streets": str(directory / "streets.parquet")}
    write_config(tmp_path, {"energy": {"high_bands": "A-D"}}, paris=paris)
    assert "2,601 buildings with a band" in run_command("run", tmp_path, status=3).stdout
    energy = read_status(tmp_path)["models"]["energy"]
    assert 0.45 < energy["metrics"]["macro_f1"] < 0.6
    assert "misses the threshold of 0.600" in energy["gate"]["reasons"][0]
