"""The linear model on zones' mean embeddings that is blended with the network."""

import torch
from torch import Tensor

from urbanlens.modeling.linear import fit_ridge

_MIN_ZONES = 3


def predict_linear(embeddings: Tensor, coefficients: Tensor) -> Tensor:
    """Apply a linear model.

    Args:
        embeddings: Shape (zone_count, width).
        coefficients: Shape (width + 1, outcome_count). The last row is the intercept.

    Returns:
        Shape (zone_count, outcome_count).
    """
    return embeddings @ coefficients[:-1] + coefficients[-1]


def fit_residuals(coefficients: Tensor, embeddings: Tensor, targets: Tensor) -> Tensor:
    """Add a ridge fit of a linear model's residuals to its coefficients.

    Outcomes that are labelled in the same zones are fitted together. An outcome with fewer than
    three labelled zones keeps its coefficients.

    Args:
        coefficients: Zeros or a base model's, shape (width + 1, outcome_count).
        embeddings: Shape (zone_count, width), with NaN for a zone without places.
        targets: Shape (zone_count, outcome_count), with NaN for a missing label.

    Returns:
        The new coefficients.
    """
    residuals = targets - predict_linear(embeddings, coefficients)
    coefficients = coefficients.clone()
    label_masks, mask_indices = torch.unique(~residuals.isnan(), dim=1, return_inverse=True)
    for mask_index, is_labelled in enumerate(label_masks.T):
        if is_labelled.sum() < _MIN_ZONES:
            continue
        outcome_mask = mask_indices == mask_index
        features = embeddings[is_labelled]
        group_residuals = residuals[is_labelled][:, outcome_mask]
        weights = fit_ridge(features - features.mean(0), group_residuals).weights
        intercept = group_residuals.mean(0) - features.mean(0) @ weights
        coefficients[:, outcome_mask] += torch.vstack([weights, intercept])
    return coefficients
