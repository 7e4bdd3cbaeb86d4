"""The contract of a fitted height model. Its accuracy is tested in tests/integration."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.tabular import generate_buildings, replace_heights, select_training_fold
from urbanlens.errors import InputError
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.modeling import boosting
from urbanlens.modeling.protocols import TooFewLabelsError
from urbanlens.models.height.model import HeightModel
from urbanlens.models.height.settings import HeightSettings

ROWS, INPUTS = generate_buildings(600, districts=0.6)
MODEL = HeightModel(HeightSettings(device="cpu", max_trees=15))


@pytest.fixture(scope="module")
def fitted():
    return MODEL.fit(*select_training_fold(ROWS, INPUTS))


def test_predict_changed_label_affects_neighbours_but_not_its_row(fitted):
    heights = ROWS["height_m"].mask(ROWS.index == 7, 99)
    original_outputs = fitted.predict(ROWS, INPUTS)
    modified_outputs = fitted.predict(*replace_heights(ROWS, INPUTS, heights))
    changed_indices = original_outputs.compare(modified_outputs).index
    assert len(changed_indices) > 0
    assert 7 not in changed_indices


def test_predict_storey_height_determines_floors(fitted):
    outputs = fitted.predict(ROWS.assign(storey_height=4.0), INPUTS)
    assert (abs(outputs["floors"] * 4 - outputs["height_m"]) <= 2).all()


@pytest.mark.parametrize(
    ("columns", "value", "expected"),
    [
        (FEATURE_NAMES[-3:], 50, False),
        (["area"], 5, True),
        (FEATURE_NAMES[30:33], 50, True),
        (FEATURE_NAMES[30:33], np.nan, True),
    ],
    ids=["city totals", "small area", "three outliers", "three missing"],
)
def test_predict_unusual_local_features_sets_out_of_range(fitted, columns, value, expected):
    form = INPUTS.tables["form"][:1].copy()
    form[list(columns)] = np.float32(value)
    outputs = fitted.predict(ROWS[:1], replace(INPUTS, tables={"form": form}))
    assert list(outputs["out_of_range"]) == [expected]


@pytest.mark.parametrize("has_labels", [True, False], ids=["main booster", "transfer model"])
def test_load_saved_model_predicts_identically(fitted, tmp_path, has_labels):
    inputs = INPUTS if has_labels else INPUTS.hide_labels(ROWS)
    fitted.save(tmp_path)
    outputs = MODEL.load(tmp_path).predict(ROWS, inputs)
    pd.testing.assert_frame_equal(outputs, fitted.predict(ROWS, inputs))


def test_add_known_values_prefers_measurement_then_floors(fitted):
    rows = ROWS[:3].assign(height_m=[35, np.nan, np.nan], levels=[9, 4, np.nan], storey_height=3.6)
    outputs = fitted.predict(rows, INPUTS)
    table = MODEL.add_known_values(rows, outputs, "")
    assert list(table["height_best_m"]) == [35, 14.4, outputs["height_m"][2]]
    assert list(table["height_source"]) == ["measured", "floors", "estimated"]
    np.testing.assert_array_equal(table["floors_measured"], [9, 4, np.nan])


def test_fit_with_search_reproducibly_replaces_poor_parameters():
    model = HeightModel(HeightSettings(search=2, max_trees=10, parameters={"eta": 0.001}))
    rows, inputs = select_training_fold(*generate_buildings(400))
    metadata = model.fit(rows, inputs).metadata
    assert metadata == model.fit(rows, inputs).metadata
    assert metadata.parameters["eta"] > 0.001


def test_fit_too_few_labels_raises():
    with pytest.raises(TooFewLabelsError, match="Too few labelled rows"):
        MODEL.fit(*select_training_fold(*generate_buildings(15)))


@pytest.mark.skipif(boosting.has_gpu(), reason="requires a machine without a GPU")
def test_fit_cuda_device_without_gpu_raises():
    with pytest.raises(InputError, match="finds no GPU"):
        HeightModel(HeightSettings(device="cuda")).fit(*select_training_fold(ROWS, INPUTS))
