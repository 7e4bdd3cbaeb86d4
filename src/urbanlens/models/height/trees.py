"""Gradient-boosted regression of height, with a seeded random search of hyperparameters."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xgboost as xgb

from urbanlens.arrays import FloatArray
from urbanlens.modeling.boosting import train_booster
from urbanlens.models.height.settings import HeightSettings

Parameters = dict[str, Any]

DEFAULT_PARAMETERS: Parameters = {
    "max_depth": 7,
    "eta": 0.06,
    "min_child_weight": 10,
    "subsample": 0.8,
    "colsample_bytree": 0.4,
    "lambda": 1,
    "gamma": 0,
}
_SEARCH_SPACE: dict[str, list[float]] = {
    "max_depth": [4, 5, 6, 7, 8, 10],
    "eta": [0.03, 0.045, 0.06, 0.1],
    "min_child_weight": [1, 3, 10, 30],
    "subsample": [0.6, 0.8, 1],
    "colsample_bytree": [0.25, 0.4, 0.6, 0.8],
    "lambda": [0.1, 1, 10, 30],
    "gamma": [0, 0, 0.01, 0.1],
}
_BIN_COUNT = 64
_MAX_SEARCH_ROWS = 20_000
_HUBER_DELTA = 0.04  # In log height: the loss is close to the absolute error beyond 4%.


class Examples(NamedTuple):
    """A weighted training or validation set.

    Attributes:
        inputs: The features, shape (row_count, feature_count).
        heights: The labels in metres, shape (row_count,).
        weights: The sample weights, shape (row_count,).
    """

    inputs: FloatArray
    heights: FloatArray
    weights: FloatArray

    def subsample(self, max_rows: int) -> "Examples":
        """Return at most `max_rows` evenly spaced examples."""
        stride = len(self.heights) // max_rows + 1
        return Examples(self.inputs[::stride], self.heights[::stride], self.weights[::stride])


def train_height_booster(
    training_set: Examples,
    validation_set: Examples | None,
    settings: HeightSettings,
    parameters: Parameters,
) -> tuple[xgb.Booster, str]:
    """Train a booster on log height with a pseudo-Huber loss.

    With the paper preset, the target is the height in metres and the loss is the squared error.

    Args:
        training_set: The examples to fit.
        validation_set: The examples for early stopping, or None to train `settings.max_trees`.
        settings: Provides the preset, the device and the maximum number of trees.
        parameters: XGBoost's hyperparameters.

    Returns:
        The booster, and the name of the device that trained it.
    """
    log_target = not settings.preset
    heights = training_set.heights
    y_true = (np.log(heights) if log_target else heights).astype(np.float32)
    weights = training_set.weights.astype(np.float32)
    base_score = float(np.median(y_true))
    training_matrix = xgb.QuantileDMatrix(training_set.inputs, max_bin=_BIN_COUNT)
    # XGBoost predicts from a DMatrix several times faster than from a QuantileDMatrix.
    validation_matrix = xgb.DMatrix(validation_set.inputs) if validation_set else None

    def compute_gradients(y_pred: FloatArray, _: xgb.DMatrix) -> tuple[FloatArray, FloatArray]:
        """Return the gradient and Hessian of the loss as iteratively reweighted least squares.

        The exact Hessian of the pseudo-Huber loss vanishes on outliers. A log error is more metres
        on a tall building, and weighting by `y_pred` instead of `y_true` keeps the estimate a
        median.
        """
        residuals = y_pred - y_true
        hessian = weights
        if log_target:
            relative_heights = np.exp(y_pred - base_score)
            hessian = weights * np.sqrt(relative_heights / (1 + (residuals / _HUBER_DELTA) ** 2))
        return hessian * residuals, hessian

    def compute_validation_metric(y_pred: FloatArray, _: xgb.DMatrix) -> tuple[str, float]:
        assert validation_set is not None
        estimates = np.exp(y_pred) if log_target else y_pred
        return "mae", _compute_weighted_mae(estimates, validation_set)

    fixed_parameters = {
        "max_bin": _BIN_COUNT,
        "disable_default_eval_metric": True,
        "seed": 0,
        "base_score": base_score,
    }
    return train_booster(
        parameters | fixed_parameters,
        training_matrix,
        validation_matrix,
        settings.max_trees,
        settings.device,
        obj=compute_gradients,
        custom_metric=compute_validation_metric,
    )


def predict_heights(booster: xgb.Booster, inputs: FloatArray, log_target: bool) -> FloatArray:
    """Predict heights with a booster from `train_height_booster`.

    Args:
        booster: The trained booster.
        inputs: The features, shape (row_count, feature_count).
        log_target: Whether it was trained on log height. If not, estimates are at least 1 m.

    Returns:
        The heights in metres, shape (row_count,).
    """
    y_pred = booster.inplace_predict(inputs, validate_features=False).astype(float)
    return np.asarray(np.exp(y_pred) if log_target else y_pred.clip(1))


def search_hyperparameters(
    training_set: Examples, validation_set: Examples | None, settings: HeightSettings
) -> Parameters:
    """Select the best of the configured hyperparameters and `settings.search` random draws.

    Args:
        training_set: The examples, of which each candidate fits a subsample.
        validation_set: The examples that score each candidate, or None to skip the search.
        settings: Provides the number of draws, and the overrides of `DEFAULT_PARAMETERS`.

    Returns:
        The candidate with the lowest validation MAE. The configured one wins a tie.
    """
    configured = DEFAULT_PARAMETERS | dict[str, Any](settings.parameters.items())
    if validation_set is None or not settings.search:
        return configured
    search_set = training_set.subsample(_MAX_SEARCH_ROWS)

    def score_candidate(parameters: Parameters) -> float:
        booster, _ = train_height_booster(search_set, validation_set, settings, parameters)
        estimates = predict_heights(booster, validation_set.inputs, log_target=not settings.preset)
        return _compute_weighted_mae(estimates, validation_set)

    return min([configured, *_draw_parameters(settings.search)], key=score_candidate)


def _draw_parameters(draw_count: int) -> Iterator[Parameters]:
    rng = np.random.default_rng(0)
    for _ in range(draw_count):
        yield {name: values[rng.integers(len(values))] for name, values in _SEARCH_SPACE.items()}


def _compute_weighted_mae(estimates: FloatArray, examples: Examples) -> float:
    # This runs after every boosting round, so it avoids scikit-learn's input validation.
    return float(np.average(np.abs(estimates - examples.heights), weights=examples.weights))
