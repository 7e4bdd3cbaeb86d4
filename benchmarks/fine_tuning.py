"""End-to-end training on a GPU at the default batch size, beside a batch size of 16.

    python -m benchmarks.fine_tuning [--random-weights] [--count N] [--epochs N]

The chips are generated: faint stripes under noise, whose direction is the label. A whole fit is
timed, with its validation passes. It exits with 1 if the target is missed.
"""

import argparse
import copy
import sys
import time

import numpy as np
import torch

from benchmarks.networks import create_networks, describe_device
from urbanlens.modeling.inputs import ModelInputs, Pixels
from urbanlens.models.energy.settings import EnergySettings
from urbanlens.models.energy.training import train_fusion_network

TARGET_RATIO = 3


def generate_chips(count, size, device):
    """Return uint8 chips, and a label for each."""
    generator = torch.Generator(device).manual_seed(0)
    labels = torch.randint(2, (count,), generator=generator, device=device)
    stripes = 9 * torch.sin(torch.arange(size, device=device) * 1.3).expand(size, size)
    patterns = torch.stack([stripes, stripes.T])[:, None]
    chips = []
    for chunk in labels.split(256):
        noise = torch.randn((len(chunk), 3, size, size), generator=generator, device=device)
        chips.append((128 + 30 * noise + patterns[chunk]).clamp(0, 255).byte().cpu())
    return torch.cat(chips).numpy(), labels.cpu().numpy().astype(np.float32)


def measure_fit(encoder, chips, embeddings, labels, settings):
    """Return training rows a second, the accuracy on validation, and the fit's description."""
    is_validation = np.arange(len(labels)) % 10 == 0
    pixels = Pixels(copy.deepcopy(encoder), chips, np.arange(len(chips)))
    inputs = ModelInputs({}, {"aerial": pixels})
    start = time.perf_counter()
    _, logits, _, description = train_fusion_network(
        {"aerial": embeddings}, inputs, labels, is_validation, settings
    )
    rate = settings.max_epochs * (~is_validation).sum() / (time.perf_counter() - start)
    return rate, np.mean((logits > 0) == labels[is_validation]), description


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--count", type=int, default=8000, help="chips")
    parser.add_argument("--epochs", type=int, default=2, choices=range(1, 5))  # no early stop
    options = parser.parse_args()
    encoder, _ = create_networks(options.random_weights)
    chips, labels = generate_chips(options.count, encoder.metadata.size, encoder.device)
    embeddings = encoder.embed(list(chips))
    warm_up = EnergySettings(max_epochs=1)
    measure_fit(encoder, chips[:64], embeddings[:64], labels[:64], warm_up)

    print(describe_device(encoder.device))
    print("| Fit | Images a second | Accuracy on validation |\n|---|---|---|")
    rates = []
    for batch_size in 16, None:
        settings = EnergySettings(max_epochs=options.epochs, batch_size=batch_size)
        rate, accuracy, description = measure_fit(encoder, chips, embeddings, labels, settings)
        rates.append(rate)
        print(f"| {description} | {rate:,.0f} | {accuracy:.3f} |", flush=True)
    ratio = rates[1] / rates[0]
    print(f"Ratio {ratio:.2f}, target {TARGET_RATIO}{', MISSED' if ratio < TARGET_RATIO else ''}")
    sys.exit(bool(ratio < TARGET_RATIO))


if __name__ == "__main__":
    main()
