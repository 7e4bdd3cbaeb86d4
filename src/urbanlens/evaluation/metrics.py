"""The gate's metrics, expressed as sums over rows so that they can be resampled by block.

The bootstrap scores thousands of resamples with one matrix product of per-block totals. That is
the hot path of evaluation, so these metrics do not call scikit-learn, which needs the rows of each
resample.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from urbanlens.arrays import FloatArray


@dataclass(frozen=True)
class Metric:
    """A score that is a function of additive per-row statistics.

    Attributes:
        name: The name for display, such as "MAE".
        unit: The unit of the score, or an empty string.
        lower_is_better: Whether the score is a loss.
        compute_row_totals: Maps `y_true` and `y_pred` to statistics of shape (row_count, k).
        score_totals: Maps sums of those statistics, shape (..., k), to scores of shape (...).
        find_best_constant: Maps `y_true` to the constant prediction with the best score.
        has_chance_baseline: Whether random predictions outscore every constant. If so,
            `compute_row_totals` must also accept probabilities as `y_pred`.
    """

    name: str
    unit: str
    lower_is_better: bool
    compute_row_totals: Callable[[FloatArray, FloatArray], FloatArray]
    score_totals: Callable[[FloatArray], FloatArray]
    find_best_constant: Callable[[FloatArray], float]
    has_chance_baseline: bool = False

    @property
    def key(self) -> str:
        """The name of the score in a verdict's metrics, such as "macro_f1"."""
        return self.name.lower().replace(" ", "_")

    def compute_score(self, y_true: FloatArray, y_pred: FloatArray) -> float:
        """Score predictions against labels.

        Args:
            y_true: The labels, shape (row_count,).
            y_pred: The predictions, shape (row_count,).

        Returns:
            The score, in `unit`.
        """
        return float(self.score_totals(self.compute_row_totals(y_true, y_pred).sum(axis=0)))

    def compute_gain(self, score: float | FloatArray, baseline: float | FloatArray) -> FloatArray:
        """Compute the improvement of a score over a baseline.

        Args:
            score: One or more scores.
            baseline: The scores to compare with, which broadcast to `score`.

        Returns:
            The differences, which are positive where `score` is better.
        """
        return np.asarray(baseline - score if self.lower_is_better else score - baseline)

    def format_value(self, value: float) -> str:
        """Format a score with its unit."""
        return f"{value:.2f} {self.unit}" if self.unit else f"{value:.3f}"


def create_mae_metric(unit: str) -> Metric:
    """Create the mean absolute error metric, for labels that are measured in `unit`."""
    return Metric(
        name="MAE",
        unit=unit,
        lower_is_better=True,
        compute_row_totals=_encode_absolute_errors,
        score_totals=lambda totals: totals[..., 0] / totals[..., 1],
        find_best_constant=lambda y_true: float(np.median(y_true)),
    )


def encode_confusion(y_true: FloatArray, y_pred: FloatArray) -> FloatArray:
    """Encode each row's contribution to a binary confusion matrix.

    Args:
        y_true: The classes, 0 or 1, shape (row_count,).
        y_pred: The predicted classes, or the probabilities of class 1, shape (row_count,).

    Returns:
        An array of shape (row_count, 4), whose columns are the true negatives, false positives,
        false negatives and true positives.
    """
    return np.column_stack(
        [
            (1 - y_true) * (1 - y_pred),
            (1 - y_true) * y_pred,
            y_true * (1 - y_pred),
            y_true * y_pred,
        ]
    )


def compute_class_scores(totals: FloatArray) -> dict[str, FloatArray]:
    """Compute the precision, recall and F1 score of both classes.

    Args:
        totals: Sums of the rows of `encode_confusion`, shape (..., 4).

    Returns:
        `precision`, `recall` and `f1`, each of shape (..., 2). A class that never occurs has NaN
        recall and F1, and a class that is never predicted has a precision of 0.
    """
    matrix = totals.reshape(*totals.shape[:-1], 2, 2)
    correct_counts = matrix.diagonal(axis1=-2, axis2=-1)
    predicted_counts = matrix.sum(axis=-2)
    support = matrix.sum(axis=-1)
    support = np.where(support > 0, support, np.nan)
    return {
        "precision": correct_counts / np.where(predicted_counts > 0, predicted_counts, 1),
        "recall": correct_counts / support,
        "f1": 2 * correct_counts / (support + predicted_counts),
    }


def _encode_absolute_errors(y_true: FloatArray, y_pred: FloatArray) -> FloatArray:
    return np.column_stack([np.abs(y_pred - y_true), np.ones(len(y_true))])


def _find_majority_class(y_true: FloatArray) -> float:
    return 1.0 if 2 * y_true.sum() > len(y_true) else 0.0


MACRO_F1 = Metric(
    name="Macro F1",
    unit="",
    lower_is_better=False,
    compute_row_totals=encode_confusion,
    score_totals=lambda totals: np.nanmean(compute_class_scores(totals)["f1"], axis=-1),
    find_best_constant=_find_majority_class,
    has_chance_baseline=True,
)
