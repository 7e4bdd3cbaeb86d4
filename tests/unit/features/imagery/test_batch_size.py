from types import SimpleNamespace

import pytest
import torch

from tests.imagery import create_random_encoder
from urbanlens.features.imagery import batch_size


@pytest.mark.parametrize(("total_gb", "expected"), [(0.01, 2), (16, 32), (24, 64), (80, 128)])
def test_fit_batch_size_two_encoders_share_the_memory(monkeypatch, total_gb, expected):
    encoder = create_random_encoder("test_resnet", image_size=32)
    properties = SimpleNamespace(total_memory=total_gb * 1e9, major=8)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
    monkeypatch.setattr(batch_size, "_measure_activation_bytes", lambda encoder: 1e8)
    assert batch_size.fit_batch_size([encoder, encoder], 200) == expected
