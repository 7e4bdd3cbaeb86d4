"""The accuracy of full-size height fits, on buildings that follow a known rule."""

import numpy as np
import pandas as pd
import pytest

from tests.tabular import (
    cross_validate,
    evaluate_fold,
    generate_buildings,
    replace_heights,
    select_training_fold,
)
from urbanlens.modeling import boosting
from urbanlens.models.height.model import HeightModel
from urbanlens.models.height.settings import HeightSettings

MODEL = HeightModel(HeightSettings(device="cpu"))


@pytest.fixture(scope="module")
def buildings():
    return generate_buildings()


@pytest.fixture(scope="module")
def fitted(buildings):
    return MODEL.fit(*select_training_fold(*buildings))


def compute_test_mae(fitted, buildings):
    verdict, _ = evaluate_fold(MODEL, fitted, *buildings, threshold=2.5)
    return verdict.metrics["mae"]


def test_fit_known_rule_reaches_noise_floor(fitted, buildings):
    # The mean absolute value of 15% noise on the mean height of 11 m.
    noise_mae = 11 * 0.15 * np.sqrt(2 / np.pi)
    assert compute_test_mae(fitted, buildings) < 1.12 * noise_mae


def test_importance_known_rule_ranks_its_features_first(fitted):
    importance = pd.Series(fitted.get_importance())
    assert list(importance.nlargest(2).index) == ["area", "buildings_50"]
    assert importance.sum() == pytest.approx(1)


def test_predict_without_known_heights_remains_accurate(fitted, buildings):
    rows, inputs = buildings
    outputs = fitted.predict(rows, inputs.hide_labels(rows))
    assert (outputs["height_m"] - rows["height_m"]).abs().mean() < 2.3
    assert outputs["label_distance_m"].isna().all()


def test_predict_gaps_in_spatial_pattern_beats_paper_preset():
    rows, inputs = generate_buildings(districts=0.6)
    is_gap = (rows.index % 10 == 0) & (rows["fold"] != 0)
    visible_inputs = inputs.select_rows(~is_gap).hide_labels(rows[is_gap])
    training_fold = select_training_fold(rows[~is_gap], visible_inputs)

    def compute_gap_mae(model):
        outputs = model.fit(*training_fold).predict(rows[is_gap], inputs.select_rows(is_gap))
        return (outputs["height_m"] - rows["height_m"][is_gap]).abs().mean()

    paper_model = HeightModel(HeightSettings(device="cpu", preset="paper"))
    assert compute_gap_mae(MODEL) < 0.85 * compute_gap_mae(paper_model)


def test_cross_validation_labels_changed_in_one_fold_leave_its_estimates_unchanged():
    model = HeightModel(HeightSettings(device="cpu", max_trees=5))
    rows, inputs = generate_buildings(400, districts=0.6)

    def predict_splits(factor):
        heights = rows["height_m"] * np.where(rows["fold"] == 2, factor, 1)
        _, _, scored = cross_validate(model, *replace_heights(rows, inputs, heights), threshold=9)
        return scored.groupby("split")["challenger"].agg(tuple)

    is_unchanged = predict_splits(factor=1) == predict_splits(factor=3)
    assert list(is_unchanged) == [False, False, True, False, False]


@pytest.mark.skipif(not boosting.has_gpu(), reason="requires a GPU")
def test_fit_default_device_with_gpu_matches_cpu_accuracy(fitted, buildings, tmp_path):
    gpu_fitted = HeightModel(HeightSettings()).fit(*select_training_fold(*buildings))
    assert gpu_fitted.describe().endswith("on the GPU")
    gpu_fitted.save(tmp_path)
    gpu_mae = compute_test_mae(MODEL.load(tmp_path), buildings)
    assert gpu_mae == pytest.approx(compute_test_mae(fitted, buildings), rel=0.03)
