"""The methods that the height experiments compare: two XGBoost presets and three baselines."""

import numpy as np
import xgboost as xgb

from urbanlens.arrays import BoolArray, FloatArray
from urbanlens.context import StepContext
from urbanlens.models.height.experiments.sample import ExperimentSample
from urbanlens.models.height.settings import HeightSettings

PAPER_METHOD = "XGBoost, as in the paper"
DEFAULT_METHOD = "XGBoost, the default"

_MIN_STANDARD_DEVIATION = 1e-9
_SINGULAR_VALUE_CUTOFF = 1e-4  # Relative to the largest. Many features are collinear.
_FOREST_PARAMETERS = {
    "num_parallel_tree": 60,
    "eta": 1,
    "max_depth": 12,
    "subsample": 0.63,
    "lambda": 0,
    "colsample_bynode": 0.33,
    "min_child_weight": 5,
    "max_bin": 64,
}


def create_preset_settings(step: StepContext) -> dict[str, HeightSettings]:
    """Return the step's height settings with each preset, by the name of the method."""
    settings = step.get_settings("height")
    assert isinstance(settings, HeightSettings)
    return {
        PAPER_METHOD: settings.model_copy(update={"preset": "paper"}),
        DEFAULT_METHOD: settings.model_copy(update={"preset": None}),
    }


def predict_median(
    sample: ExperimentSample, is_training: BoolArray, is_test: BoolArray
) -> FloatArray:
    """Predict the median training height for every test row.

    Args:
        sample: The labelled buildings.
        is_training: The rows to fit.
        is_test: The rows to predict.

    Returns:
        The estimates of the test rows in metres.
    """
    return np.full(is_test.sum(), sample.rows["truth"][is_training].median())


def predict_linear(
    sample: ExperimentSample, is_training: BoolArray, is_test: BoolArray
) -> FloatArray:
    """Predict by least squares on standardised features. A missing value counts as the mean.

    Args:
        sample: The labelled buildings.
        is_training: The rows to fit.
        is_test: The rows to predict.

    Returns:
        The estimates of the test rows in metres.
    """
    from sklearn.linear_model import LinearRegression

    form = sample.inputs.tables["form"].astype(float)
    # StandardScaler divides by another estimate of the deviation, which changes the truncated fit.
    deviations = form[is_training].std()
    deviations = deviations.where(deviations > _MIN_STANDARD_DEVIATION)
    features = ((form - form[is_training].mean()) / deviations).fillna(0).to_numpy()
    regression = LinearRegression(tol=_SINGULAR_VALUE_CUTOFF)
    regression.fit(features[is_training], sample.rows["truth"][is_training])
    return np.asarray(regression.predict(features[is_test]))


def predict_random_forest(
    sample: ExperimentSample, is_training: BoolArray, is_test: BoolArray
) -> FloatArray:
    """Predict with XGBoost's random forest, fitted on a subsample of the training rows.

    Args:
        sample: The labelled buildings.
        is_training: The rows to draw the subsample from.
        is_test: The rows to predict.

    Returns:
        The estimates of the test rows in metres.
    """
    form = sample.inputs.tables["form"].to_numpy()
    is_fitted = sample.subsample(is_training)
    training_matrix = xgb.DMatrix(form[is_fitted], sample.rows["truth"][is_fitted])
    forest = xgb.train(_FOREST_PARAMETERS, training_matrix, num_boost_round=1)
    return np.asarray(forest.inplace_predict(form[is_test]))
