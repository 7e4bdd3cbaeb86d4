"""Map a classifier's logits to calibrated probabilities, and select a decision threshold."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.optimize import minimize
from scipy.special import expit

from urbanlens.arrays import FloatArray
from urbanlens.evaluation.metrics import MACRO_F1

_MIN_SLOPE = 0.01  # per standard deviation of the logits
_BIN_COUNT = 10


class Calibration(BaseModel):
    """The map p = sigmoid(slope · logit + intercept), with a decision threshold.

    Attributes:
        slope: The factor of the logit, which is positive.
        intercept: The offset of the logit.
        threshold: The minimum probability that is classified as high.
    """

    slope: float
    intercept: float
    threshold: float

    @classmethod
    def fit(cls, logits: FloatArray, y_true: FloatArray) -> Self:
        """Fit Platt scaling with a positive slope.

        On a few validation rows, an unconstrained fit can invert the classifier by fitting noise.
        scikit-learn's sigmoid calibration has no bound on the slope, so it is not used.

        Args:
            logits: The outputs for rows that the classifier was not trained on, shape (row_count,).
            y_true: 1 for high efficiency and 0 for low, shape (row_count,).
        """
        high_count = y_true.sum()
        low_count = len(y_true) - high_count
        targets = np.where(y_true == 1, (high_count + 1) / (high_count + 2), 1 / (low_count + 2))
        deviation = float(logits.std()) or 1.0
        design = np.column_stack([logits / deviation, np.ones(len(logits))])

        def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
            margins = design @ weights
            loss = float(np.sum(np.logaddexp(0, margins) - targets * margins))
            return loss, (expit(margins) - targets) @ design

        bounds = [(_MIN_SLOPE, None), (None, None)]
        weights = minimize(compute_loss_and_gradient, [1, 0], jac=True, bounds=bounds).x
        threshold = _select_threshold(expit(design @ weights))
        return cls(slope=weights[0] / deviation, intercept=weights[1], threshold=threshold)

    @classmethod
    def average(cls, calibrations: list[Self]) -> Self:
        """Return the field-wise mean of `calibrations`."""
        fields = pd.DataFrame([calibration.model_dump() for calibration in calibrations])
        return cls(**fields.mean())

    def compute_probabilities(self, logits: FloatArray) -> FloatArray:
        """Return the probability of high efficiency for each of `logits`."""
        return np.asarray(expit(self.slope * logits.astype(float) + self.intercept))


def compute_reliability_curve(y_true: FloatArray, probabilities: FloatArray) -> pd.DataFrame:
    """Compare predicted and observed frequencies in ten probability bins of equal width.

    scikit-learn's `calibration_curve` does not return the bin counts, which weight the calibration
    error, and it assigns a probability on a bin edge to the lower bin.

    Args:
        y_true: 1 for high efficiency and 0 for low, shape (row_count,).
        probabilities: The predicted probabilities of high, shape (row_count,).

    Returns:
        For each non-empty bin, the means `predicted` and `observed`, and the `row_count`.
    """
    bin_indices = np.minimum(np.floor(probabilities * _BIN_COUNT), _BIN_COUNT - 1)
    bins = pd.DataFrame({"predicted": probabilities, "observed": y_true}).groupby(bin_indices)
    return bins.mean().assign(row_count=bins.size())


def _select_threshold(probabilities: FloatArray) -> float:
    """Maximise the macro F1 that is expected if the probabilities are calibrated.

    The threshold that is optimal on the labels themselves overfits, and scores lower on new rows.
    """
    sorted_probabilities = np.sort(probabilities)
    # The expected confusion matrix for a threshold just above each probability.
    true_lows = np.cumsum(1 - sorted_probabilities)
    false_lows = np.cumsum(sorted_probabilities)
    false_highs = true_lows[-1] - true_lows
    true_highs = false_lows[-1] - false_lows
    totals = np.column_stack([true_lows, false_highs, false_lows, true_highs])[:-1]
    best_index = int(np.argmax(MACRO_F1.score_totals(totals)))
    return float(sorted_probabilities[best_index : best_index + 2].mean())
