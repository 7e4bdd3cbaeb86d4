import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.tabular import evaluate_fold, generate_homes, select_training_fold
from urbanlens.evaluation.metrics import encode_confusion
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import TooFewLabelsError
from urbanlens.models.energy.model import EnergyModel
from urbanlens.models.energy.settings import EnergySettings

ROWS, INPUTS = generate_homes()
MODEL = EnergyModel(EnergySettings(device="cpu", max_epochs=2))


@pytest.fixture(scope="module")
def fitted():
    return MODEL.fit(*select_training_fold(ROWS, INPUTS))


@pytest.fixture
def two_sources():
    return ModelInputs({name: INPUTS.tables[name].copy() for name in ("aerial", "form")})


def test_verdict_metrics_of_a_fit_agree_with_scikit_learn(fitted):
    verdict, scored_rows = evaluate_fold(MODEL, fitted, ROWS, INPUTS, 0.6)
    y_true, y_pred, probabilities = scored_rows[["truth", "challenger", "p_high"]].T.to_numpy()
    expected = {
        "macro_f1": metrics.f1_score(y_true, y_pred, average="macro"),
        "precision_high": metrics.precision_score(y_true, y_pred),
        "auc": metrics.roc_auc_score(y_true, probabilities),
        "brier": metrics.brier_score_loss(y_true, probabilities),
    }
    assert {name: verdict.metrics[name] for name in expected} == pytest.approx(expected)
    np.testing.assert_array_equal(
        encode_confusion(y_true, y_pred).sum(0), metrics.confusion_matrix(y_true, y_pred).ravel()
    )


def test_predict_with_two_of_five_sources_beats_chance(fitted, two_sources):
    verdict, _ = evaluate_fold(MODEL, fitted, ROWS, two_sources, 0.6)
    assert verdict.metrics["macro_f1"] > 0.66


def test_predict_with_a_missing_source_lists_the_sources_used(fitted, two_sources):
    two_sources.tables["aerial"].iloc[0] = np.nan
    assert list(fitted.predict(ROWS, two_sources)["sources_used"][:2]) == ["form", "aerial,form"]


def test_predict_with_other_recorded_bands_is_unchanged(fitted):
    outputs = fitted.predict(ROWS.assign(band="G"), INPUTS)
    pd.testing.assert_frame_equal(outputs, fitted.predict(ROWS, INPUTS))


def test_predict_for_non_residential_buildings_is_null(fitted):
    is_residential = ROWS.index % 2 == 1
    outputs = fitted.predict(ROWS.assign(residential=pd.array(is_residential, "boolean")), INPUTS)
    expected = fitted.predict(ROWS, INPUTS)["p_high"].where(is_residential)
    pd.testing.assert_series_equal(outputs["p_high"], expected)


def test_fit_with_one_class_raises_too_few_labels():
    with pytest.raises(TooFewLabelsError, match="0 high"):
        MODEL.fit(*select_training_fold(ROWS.assign(band="E"), INPUTS))


@pytest.fixture(scope="module", params=["network", "trees"])
def tabular_fit(request):
    rows, inputs = generate_homes(1200, sources=["form"])
    model = EnergyModel(EnergySettings(estimator=request.param, max_epochs=2))
    return model, model.fit(*select_training_fold(rows, inputs)), rows, inputs


def test_fit_on_tables_alone_passes_the_gate(tabular_fit):
    verdict, _ = evaluate_fold(*tabular_fit, 0.8)
    assert verdict.passed


def test_load_after_save_predicts_the_same(tabular_fit, tmp_path):
    model, fitted, rows, inputs = tabular_fit
    fitted.save(tmp_path)
    outputs = model.load(tmp_path).predict(rows, inputs)
    pd.testing.assert_frame_equal(outputs, fitted.predict(rows, inputs))
