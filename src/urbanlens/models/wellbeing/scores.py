"""The paper's metrics of agreement between predicted and observed deciles."""

import warnings

import numpy as np
from scipy.stats import kendalltau

from urbanlens.arrays import FloatArray


def compute_decile_scores(
    y_true: FloatArray, y_pred: FloatArray, y_score: FloatArray
) -> dict[str, float]:
    """Compute the metrics of the paper's Table 1.

    Args:
        y_true: Observed deciles from 1 to 10, shape (zone_count,).
        y_pred: Predicted deciles, shape (zone_count,).
        y_score: The continuous scores from which `y_pred` was binned, shape (zone_count,).

    Returns:
        `mae`, Pearson's `r`, Kendall's `tau`, Cohen's `kappa`, and `within_N`, the share of zones
        with an error of at most N deciles. `overlap_worst` and `overlap_best` are the shares of
        deciles 1 and 10 whose score is on the wrong side of the midpoint between their median
        scores. A metric that is undefined for these zones is NaN.
    """
    errors = np.abs(y_pred - y_true)
    worst_scores = y_score[y_true == 1]
    best_scores = y_score[y_true == 10]
    with warnings.catch_warnings(action="ignore"):  # Each undefined metric warns.
        midpoint = (np.median(worst_scores) + np.median(best_scores)) / 2
        scores = {
            "mae": errors.mean(),
            "r": np.corrcoef(y_true, y_pred)[0, 1],
            "tau": kendalltau(y_true, y_pred).statistic,
            "kappa": _compute_kappa(y_true, y_pred),
            **{f"within_{tolerance}": np.mean(errors <= tolerance) for tolerance in range(3)},
            "overlap_worst": np.mean(np.heaviside(worst_scores - midpoint, 0.5)),
            "overlap_best": np.mean(np.heaviside(midpoint - best_scores, 0.5)),
        }
    return {name: float(value) for name, value in scores.items()}


def _compute_kappa(y_true: FloatArray, y_pred: FloatArray) -> float:
    # Runs without training import this module, and never compute scores.
    from sklearn.metrics import cohen_kappa_score

    if not len(y_true) or np.isnan(y_pred).any():
        return np.nan
    return float(cohen_kappa_score(y_true, y_pred))
