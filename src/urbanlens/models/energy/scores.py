"""The metrics that are reported for the energy model."""

import numpy as np

from urbanlens.arrays import FloatArray
from urbanlens.evaluation.metrics import compute_class_scores, encode_confusion
from urbanlens.models.energy.calibration import compute_reliability_curve
from urbanlens.models.energy.labels import CLASS_NAMES


def compute_classification_scores(y_true: FloatArray, y_pred: FloatArray) -> dict[str, float]:
    """Compute accuracy, and precision, recall and F1 per class and as macro averages.

    The scores use the gate's confusion totals rather than scikit-learn, so that they agree with
    the gate when a class is absent from `y_true`: its recall and F1 are NaN, and are not averaged.

    Args:
        y_true: 1 for high efficiency and 0 for low, shape (row_count,).
        y_pred: The predicted classes, in the same encoding.

    Returns:
        `accuracy`, and `MEASURE_low`, `MEASURE_high` and `macro_MEASURE` for each measure. The
        paper's F1 is `f1_low`.
    """
    totals = encode_confusion(y_true, y_pred).sum(axis=0)
    true_lows, _, _, true_highs = totals
    scores = {"accuracy": float((true_lows + true_highs) / totals.sum())}
    for measure, values in compute_class_scores(totals).items():
        for label, class_name in CLASS_NAMES.items():
            scores[f"{measure}_{class_name}"] = float(values[label])
        scores[f"macro_{measure}"] = float(np.nanmean(values))
    return scores


def compute_probability_scores(y_true: FloatArray, probabilities: FloatArray) -> dict[str, float]:
    """Compute the ROC AUC, the Brier score and the expected calibration error.

    Args:
        y_true: 1 for high efficiency and 0 for low, shape (row_count,).
        probabilities: The predicted probabilities of high, shape (row_count,).

    Returns:
        `auc`, `brier` and `calibration_error`. The AUC is NaN if only one class occurs. All are
        NaN if there are no rows or a probability is missing.
    """
    # The service and runs without training import this module, and never compute scores.
    from sklearn.metrics import brier_score_loss, roc_auc_score

    if not len(y_true) or np.isnan(probabilities).any():
        return dict.fromkeys(["auc", "brier", "calibration_error"], np.nan)
    has_both_classes = y_true.min() < y_true.max()
    curve = compute_reliability_curve(y_true, probabilities)
    bin_errors = (curve["predicted"] - curve["observed"]).abs()
    return {
        "auc": float(roc_auc_score(y_true, probabilities)) if has_both_classes else np.nan,
        "brier": float(brier_score_loss(y_true, probabilities, pos_label=1)),
        "calibration_error": float(np.average(bin_errors, weights=curve["row_count"])),
    }
