"""The residual statistics of the height experiments."""

import numpy as np

from urbanlens.models.height.experiments.scores import compute_morans_i

SAMPLES = np.random.default_rng(0).random((3000, 3))
XY = SAMPLES[:, :2]


def test_morans_i_spatial_gradient_is_near_one():
    assert compute_morans_i(XY, XY[:, 0]) > 0.99


def test_morans_i_independent_noise_is_near_zero():
    assert abs(compute_morans_i(XY, SAMPLES[:, 2])) < 0.03
