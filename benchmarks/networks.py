"""The default backbone as an encoder and as the peer's timm model, and how both are timed."""

import os
import time

import timm
import torch

from urbanlens.features.imagery.encoders import Encoder
from urbanlens.modeling.hardware import create_autocast, select_device
from urbanlens.models.energy.settings import EnergySettings


def create_networks(random_weights):
    """Return the encoder and the peer's model, with the same weights, on a GPU if there is one."""
    backbone = EnergySettings().backbone.with_default_pooling("head")
    encoder = Encoder.from_pretrained(
        backbone.model_copy(update={"pretrained": not random_weights})
    )
    model = timm.create_model(backbone.name, num_classes=0).eval()
    model.load_state_dict(encoder.backbone.state_dict())
    device = select_device("auto")
    return encoder.to(device), model.to(device, memory_format=torch.channels_last)


def embed_with_peer(model, batches):
    """Copy uint8 batches without blocking, normalise them on the device, and run in bfloat16."""
    device = next(model.parameters()).device
    config = timm.data.resolve_model_data_config(model)
    mean, std = (
        255 * torch.tensor(config[name], device=device).view(3, 1, 1) for name in ("mean", "std")
    )
    with torch.inference_mode(), create_autocast(device):
        outputs = [model((batch.to(device, non_blocking=True) - mean) / std) for batch in batches]
    return torch.cat(outputs).float().cpu()


def measure_rate(function):
    """Return the rows a second of the result of `function`, and that result."""
    start = time.perf_counter()
    result = function()
    return len(result) / (time.perf_counter() - start), result


def describe_device(device):
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "No GPU"
    return f"{name}, {os.cpu_count()} cores, torch {torch.__version__}"
