import numpy as np
import pytest
import torch
from scipy import special, stats

from urbanlens.models.wellbeing.network import compute_binomial_loss

LOGITS = torch.tensor([[-2.0, 0.5, 80.0, 3.0]])


def test_binomial_loss_with_a_missing_label_equals_scipy_on_the_others():
    loss = compute_binomial_loss(LOGITS, torch.tensor([[1, 7, 10, np.nan]]))
    expected = -stats.binom.logpmf([0, 6, 9], 9, special.expit([-2, 0.5, 80])).mean()
    assert loss.item() == pytest.approx(expected)


def test_binomial_loss_with_a_saturated_wrong_logit_is_finite():
    assert compute_binomial_loss(LOGITS, torch.ones(1, 4)).isfinite()
