import numpy as np
import pandas as pd
import pytest

from tests.tabular import evaluate_fold, select_training_fold
from tests.zones import create_settings, generate_city
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import TooFewLabelsError
from urbanlens.models.wellbeing.experiments.methods import compute_score_table
from urbanlens.models.wellbeing.model import WellbeingModel

ROWS, INPUTS = generate_city()
MODEL = WellbeingModel(create_settings(max_epochs=2), "plain")


@pytest.fixture(scope="module")
def fitted():
    return MODEL.fit(*select_training_fold(ROWS, INPUTS))


def test_fit_with_separate_networks_and_no_ridge_learns_both_outcomes():
    model = WellbeingModel(create_settings(shared=False, shortcut=False), "plain")
    fitted = model.fit(*select_training_fold(ROWS, INPUTS))
    scores = compute_score_table(fitted.predict(*generate_city(seed=1)))
    assert len(fitted.networks) == 2
    assert scores["mae"].max() < 1.1


def test_fit_with_constant_street_views_learns_from_aerial_imagery():
    constant_street = INPUTS.tables["street"] * 0 + 1
    overhead = INPUTS.tables["street"].iloc[:, :8].copy()
    overhead.iloc[::5] = np.nan
    inputs = ModelInputs({"street": constant_street, "overhead": overhead}, places=INPUTS.places)
    model = WellbeingModel(create_settings(aerial=True), "plain")
    fitted = model.fit(*select_training_fold(ROWS, inputs))
    verdict, _ = evaluate_fold(model, fitted, ROWS, inputs, 1.2)
    assert verdict.passed


def test_fit_with_twenty_zones_raises_too_few_labels():
    with pytest.raises(TooFewLabelsError, match="where 30 are needed"):
        MODEL.fit(*select_training_fold(*generate_city(20)))


def test_load_after_save_predicts_one_zone_as_in_the_full_batch(fitted, tmp_path):
    fitted.save(tmp_path)
    mask = ROWS.index == 7
    outputs = MODEL.load(tmp_path).predict(ROWS[mask], INPUTS.select_rows(mask))
    pd.testing.assert_frame_equal(outputs, fitted.predict(ROWS, INPUTS).loc[[7]], atol=2e-4)


def test_predict_for_a_zone_without_places_is_null(fitted):
    inputs = INPUTS.select_places(INPUTS.places["row"].to_numpy() != 0)
    outputs = MODEL.select_target_rows(fitted.predict(ROWS, inputs))
    assert list(outputs.index[outputs["decile"].isna()]) == [0]


def test_predict_without_any_places_is_null(fitted):
    outputs = fitted.predict(ROWS, ModelInputs({}, places=INPUTS.places[:0]))
    assert len(outputs) == 2 * len(ROWS)
    assert outputs["decile"].isna().all()
