import numpy as np
import pytest
from sklearn import metrics

from urbanlens.models.energy.scores import compute_classification_scores, compute_probability_scores


@pytest.mark.parametrize(
    ("recalls", "class_counts", "expected_f1_low", "expected_macro_f1"),
    [((0.55, 0.81), (28_159, 26_859), 0.635, 0.673), ((0.81, 0.44), (7_037, 6_631), 0.693, 0.615)],
)
def test_classification_scores_from_the_papers_table_1_equal_its_f1(
    recalls, class_counts, expected_f1_low, expected_macro_f1
):
    low_count, high_count = class_counts
    true_lows, true_highs = np.multiply(recalls, class_counts).round().astype(int)
    y_true = np.repeat([0.0, 1], class_counts)
    y_pred = np.repeat(
        [0.0, 1, 0, 1], [true_lows, low_count - true_lows, high_count - true_highs, true_highs]
    )
    scores = compute_classification_scores(y_true, y_pred)
    assert scores["f1_low"] == pytest.approx(expected_f1_low, abs=6e-4)
    assert scores["macro_f1"] == pytest.approx(expected_macro_f1, abs=6e-4)


def test_probability_scores_of_four_rows_equal_known_values():
    scores = compute_probability_scores(np.array([0.0, 1, 0, 1]), np.array([0.2, 0.2, 0.5, 1]))
    expected = {"auc": 2.5 / 4, "brier": 0.93 / 4, "calibration_error": (2 * 0.3 + 0.5) / 4}
    assert scores == pytest.approx(expected)


def test_probability_scores_of_one_class_have_no_auc():
    scores = compute_probability_scores(np.ones(2), np.array([0.5, 1]))
    assert np.isnan(scores["auc"])
    assert scores["brier"] == 0.125


def test_classification_scores_of_random_predictions_agree_with_scikit_learn():
    y_true, y_pred = np.random.default_rng(0).integers(2, size=(2, 200)).astype(float)
    scores = compute_classification_scores(y_true, y_pred)
    expected = {
        "accuracy": metrics.accuracy_score(y_true, y_pred),
        "precision_high": metrics.precision_score(y_true, y_pred),
        "recall_low": metrics.recall_score(y_true, y_pred, pos_label=0),
        "macro_f1": metrics.f1_score(y_true, y_pred, average="macro"),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
