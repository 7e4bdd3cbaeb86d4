import numpy as np
import pytest
from scipy.special import expit

from urbanlens.models.energy.calibration import Calibration


def generate_labels(slope, intercept):
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, 20_000)
    return logits, random.binomial(1, expit(slope * logits + intercept)).astype(float)


def test_calibration_with_overconfident_logits_recovers_slope_and_intercept():
    calibration = Calibration.fit(*generate_labels(0.5, -1))
    assert (calibration.slope, calibration.intercept) == pytest.approx((0.5, -1), abs=0.05)


def test_calibration_with_inverted_logits_keeps_a_positive_slope():
    assert 0 < Calibration.fit(*generate_labels(-1, 0)).slope < 0.01
