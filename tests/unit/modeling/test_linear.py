import numpy as np
import torch
from sklearn.linear_model import RidgeCV

from urbanlens.modeling.linear import Scaler, fit_ridge


def test_scaler_with_missing_constant_and_extreme_values_imputes_ignores_and_clips():
    scaler = Scaler(2)
    scaler.fit(torch.tensor([[1.0, 7], [5, 7], [np.nan, 7]]))
    scaled = scaler(torch.tensor([[5.0, 9], [np.nan, 7], [1000, 7]]))
    assert scaled.tolist() == [[1, 0], [0, 0], [6, 0]]


def test_fit_ridge_with_many_rows_agrees_with_leave_one_out_ridge():
    random = np.random.default_rng(0)
    features = random.normal(size=(500, 10))
    features -= features.mean(0)
    targets = features[:, :2] + random.normal(0, 0.5, (500, 2))
    expected = RidgeCV(10 * np.logspace(-2, 3, 21), alpha_per_target=True).fit(features, targets)
    ridge = fit_ridge(torch.tensor(features), torch.tensor(targets))
    np.testing.assert_allclose(ridge.weights.T, expected.coef_, atol=0.005)
    np.testing.assert_allclose(ridge.error, -expected.best_score_, rtol=0.01)
