"""Cross-validation and the gate with real fits, on synthetic rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.shuffled import evaluate_shuffled_labels
from tests.tabular import (
    cross_validate,
    generate_buildings,
    generate_homes,
    join_regions,
    replace_heights,
)
from tests.zones import create_settings, generate_city
from urbanlens.models.energy.model import EnergyModel
from urbanlens.models.energy.settings import EnergySettings
from urbanlens.models.height.model import HeightModel
from urbanlens.models.height.settings import HeightSettings
from urbanlens.models.wellbeing.model import WellbeingModel

FAST_PARAMETERS = {"eta": 0.3, "max_depth": 4, "colsample_bytree": 0.3}
HEIGHT_MODEL = HeightModel(HeightSettings(device="cpu", max_trees=25, parameters=FAST_PARAMETERS))


def compute_coverage(outputs, y_true):
    return y_true.between(outputs["height_low_m"], outputs["height_high_m"]).mean()


@pytest.fixture(scope="module")
def three_regions():
    """Cross-validate a plain and a noisy region, each half labelled, and an unlabelled one."""
    rows, inputs = join_regions(
        generate_buildings(2400, region="plain"),
        generate_buildings(2400, seed=1, region="noisy", east_m=20_000),
        generate_buildings(200, seed=2, region="unlabelled", east_m=40_000),
    )
    noise = np.random.default_rng(0).lognormal(0, 0.45, len(rows))
    y_true = rows["height_m"] * np.where(rows["region"] == "noisy", noise, 1)
    is_hidden = (rows.index % 2 == 0) | (rows["region"] == "unlabelled")
    rows, inputs = replace_heights(rows, inputs, y_true.mask(is_hidden))
    fitted, verdict, scored = cross_validate(HEIGHT_MODEL, rows, inputs, threshold=3.6)
    outputs = fitted.predict(rows, inputs).assign(truth=y_true, region=rows["region"])[is_hidden]
    return fitted, verdict, scored, outputs


def test_cross_validation_small_regions_scores_each_label_once_and_fits_all(three_regions):
    fitted, verdict, scored, _ = three_regions
    blocks = scored[scored["scenario"] == "blocks"]
    assert not blocks.duplicated(["region", "building_id"]).any()
    assert len(blocks) == verdict.metrics["rows"] == fitted.metadata.training_rows > 2390


def test_gate_good_and_noisy_region_passes_only_the_good_one(three_regions):
    _, verdict, _, _ = three_regions
    assert verdict.regions["plain"].passed
    assert not verdict.regions["noisy"].passed


def test_gate_half_labelled_regions_reports_error_of_hidden_labels(three_regions):
    _, verdict, _, outputs = three_regions
    errors = (outputs["height_m"] - outputs["truth"]).abs().groupby(outputs["region"]).mean()
    for region in ["plain", "noisy"]:
        assert verdict.regions[region].metrics["mae"] == pytest.approx(errors[region], rel=0.15)


def test_intervals_labelled_regions_cover_90_percent(three_regions):
    _, verdict, _, outputs = three_regions
    regions = dict(list(outputs.groupby("region")))
    for name in ["plain", "noisy"]:
        assert 0.86 < compute_coverage(regions[name], regions[name]["truth"]) < 0.94
        assert 0.86 < verdict.regions[name].metrics["interval_coverage"] < 0.94


def test_intervals_unlabelled_region_are_null(three_regions):
    _, verdict, _, outputs = three_regions
    assert outputs.loc[outputs["region"] == "unlabelled", "height_low_m"].isna().all()
    assert verdict.regions["unlabelled"].validation == "transfer"
    assert "interval_coverage" not in verdict.regions["unlabelled"].metrics


def test_gate_labels_in_one_third_reports_error_of_unlabelled_area():
    rows, inputs = generate_buildings(3600)
    x_m, y_m = inputs.neighbours["town"].layout["xy"].T
    y_true = rows["height_m"] * np.exp(0.6 * np.sin(y_m / 500) * np.cos(x_m / 900))
    is_hidden = x_m > 1700
    rows, inputs = replace_heights(rows, inputs, y_true.mask(is_hidden))
    fitted, verdict, _ = cross_validate(HEIGHT_MODEL, rows, inputs, threshold=9)
    outputs = fitted.predict(rows, inputs)[is_hidden]
    true_mae = (outputs["height_m"] - y_true[is_hidden]).abs().mean()
    assert verdict.metrics["blocks_mae"] < 0.8 * true_mae < verdict.metrics["mae"]
    assert outputs["height_low_m"].notna().all()


def test_gate_overlapping_regions_with_random_labels_refuses_all():
    rows, inputs = generate_homes(600, sources=["form"], region="a")
    rows["band"] = np.random.default_rng(0).permutation(rows["band"])
    copies = [
        (rows.assign(region=region, fold=(rows["fold"] + offset) % 5), inputs)
        for offset, region in enumerate("abc")
    ]
    model = EnergyModel(EnergySettings(estimator="trees"))
    _, verdict, _ = cross_validate(model, *join_regions(*copies), threshold=0)
    assert verdict.metrics["auc"] < 0.56
    assert not any(region.passed for region in verdict.regions.values())


def test_cross_validation_base_fitted_on_rows_scores_as_without_base(tmp_path):
    rows, inputs = generate_city(150)
    noise = np.random.default_rng(0).normal(size=(len(inputs.places), 4 * 64)).astype("float32")
    inputs = replace(inputs, tables={"street": pd.DataFrame(noise)})
    model = WellbeingModel(create_settings(max_epochs=2), "plain")
    base, from_scratch, _ = cross_validate(model, rows, inputs, 9)
    base.save(tmp_path)
    inputs = replace(inputs, base=tmp_path)
    tuned, verdict, _ = cross_validate(model, rows, inputs, 9, seen_by_base=True)
    assert "tuned" in tuned.describe()
    assert not verdict.passed
    assert verdict.metrics == from_scratch.metrics


@pytest.mark.parametrize("model_name", ["height", "energy", "wellbeing"])
def test_gate_shuffled_region_beside_good_region_is_refused(model_name):
    passed = evaluate_shuffled_labels(model_name, seed=0, beside_good_region=True)
    assert passed == {"good": True, "shuffled": False}


def test_gate_energy_subset_without_signal_is_refused():
    rows, inputs = generate_homes(900, sources=["facade", "form"])
    shuffled = inputs.tables["facade"].sample(frac=1, random_state=0)
    inputs.tables["aerial"] = shuffled.reset_index(drop=True)
    model = EnergyModel(EnergySettings(device="cpu", estimator="network", max_epochs=1))
    _, verdict, _ = cross_validate(model, rows, inputs, 0.6)
    assert verdict.subsets["facade"].passed
    assert not verdict.subsets["aerial"].passed
    scores = {name: subset.metrics["macro_f1"] for name, subset in verdict.subsets.items()}
    assert scores["facade"] < scores["facade,aerial,form"] - 0.05


def test_gate_wellbeing_subsets_with_more_views_have_lower_error():
    model = WellbeingModel(create_settings(max_epochs=1), "plain")
    _, verdict, _ = cross_validate(model, *generate_city(300), 2)
    errors = [verdict.subsets[name].metrics["mae"] for name in ("1 view", "4 views", "16 views")]
    assert errors[0] > 1.2 * errors[1] > 1.2 * errors[2]
    assert errors[2] == pytest.approx(verdict.metrics["mae"], abs=0.03)
