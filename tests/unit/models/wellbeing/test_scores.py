import numpy as np
import pytest

from urbanlens.models.wellbeing.scores import compute_decile_scores


def test_decile_scores_with_known_errors_equal_their_definitions():
    y_true = np.arange(1.0, 11).repeat(4)
    y_pred = (y_true + np.tile([0, 0, 1, -3], 10)).clip(1, 10)
    y_score = np.r_[0, 0, 0, 9, np.zeros(32), 8, 8, 1, 2]
    scores = compute_decile_scores(y_true, y_pred, y_score)
    expected = {
        "kappa": (22 / 40 - 0.1) / (1 - 0.1),  # The true deciles are uniform, so chance is 0.1.
        "within_0": 22 / 40,
        "within_1": 32 / 40,
        "within_2": 33 / 40,
        "overlap_worst": 0.25,
        "overlap_best": 0.5,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_decile_scores_with_one_decile_have_undefined_agreement():
    deciles = np.full(3, 5.0)
    scores = compute_decile_scores(deciles, deciles, deciles)
    undefined = {name for name, value in scores.items() if np.isnan(value)}
    assert undefined == {"r", "tau", "kappa", "overlap_worst", "overlap_best"}
