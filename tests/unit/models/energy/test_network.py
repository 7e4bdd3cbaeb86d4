import numpy as np
import pytest
import torch

from urbanlens.models.energy.network import FusionOutput, compute_loss


def test_compute_loss_with_a_missing_stream_adds_the_fused_and_the_present_streams():
    output = FusionOutput(
        logits=torch.zeros(1),
        stream_logits=torch.tensor([[0, -99, np.log(3)]]).float(),
        has_input=torch.tensor([[True, False, True]]),
    )
    assert compute_loss(output, torch.ones(1)).item() == pytest.approx(-np.log(0.5 * 0.5 * 0.75))
