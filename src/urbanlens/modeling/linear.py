"""Standardisation and ridge regression on torch tensors."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

_MAX_DEVIATIONS = 6  # Tables contain outliers, and a new region contains larger ones.


class Scaler(nn.Module):
    """Standardise each column, impute missing values with the mean, and clip outliers.

    Unlike scikit-learn's `StandardScaler`, it is a layer: it runs on the network's device for
    each batch, and its statistics are stored in the network's state dict.

    Args:
        width: Number of columns.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, values: Tensor) -> None:
        """Set the mean and the scale from `values`, of shape (row_count, width), ignoring NaN."""
        mean = values.nanmean(0)
        deviation = (values - mean).square_().nanmean(0).sqrt()
        # A column that is constant in training is ignored, even if it varies at prediction time.
        has_variance = deviation > 1e-5 * (mean.abs() + 1e-3)
        self.scale = torch.where(has_variance, 1 / deviation, 0)
        self.mean = mean.nan_to_num()

    def forward(self, values: Tensor) -> Tensor:
        """Standardise `values`, of shape (..., width)."""
        standardised = (values - self.mean) * self.scale
        return standardised.nan_to_num(0).clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)


class RidgeFit(NamedTuple):
    """The result of `fit_ridge`.

    Attributes:
        weights: Coefficients, shape (feature_count, target_count).
        error: The expected mean squared error on new rows, shape (target_count,).
    """

    weights: Tensor
    error: Tensor


def fit_ridge(features: Tensor, targets: Tensor) -> RidgeFit:
    """Fit ridge regression, choosing each target's penalty by generalised cross-validation.

    The penalty minimises n · RSS / (n − 1 − effective parameters)², over 21 values from 0.01 to
    1000 times the number of features. scikit-learn's `RidgeCV` minimises the exact leave-one-out
    error instead, so it selects other penalties and would change the predictions.

    Args:
        features: Centred values, shape (row_count, feature_count).
        targets: Shape (row_count, target_count). They are centred here.

    Returns:
        The coefficients, without an intercept, and the cross-validation error.
    """
    row_count, feature_count = features.shape
    targets = targets - targets.mean(0)
    eigenvalues, eigenvectors = torch.linalg.eigh((features.T @ features).double())
    eigenvalues = eigenvalues.clamp(0)
    projections = eigenvectors.T @ (features.T @ targets).double()

    # Each of the following has one row per penalty.
    penalty_grid = torch.logspace(-2, 3, 21, dtype=torch.float64)[:, None].to(features.device)
    inverses = 1 / (eigenvalues + feature_count * penalty_grid)
    shrinkage = eigenvalues * inverses
    residual_sums = targets.square().sum(0) - (inverses * (2 - shrinkage)) @ projections**2
    degrees_of_freedom = (row_count - 1 - shrinkage.sum(1, keepdim=True)).clamp(1e-3)
    errors = row_count * residual_sums.clamp(0) / degrees_of_freedom**2

    min_errors, best_indices = errors.min(0)
    weights = eigenvectors @ (projections * inverses[best_indices].T)
    return RidgeFit(weights.float(), min_errors.float())
