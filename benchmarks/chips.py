"""Chips from a raster to their embeddings, beside the network alone and a peer.

    python -m benchmarks.chips [--random-weights] [--count N]

The peer reads windows in spatial order on a DataLoader's workers, and runs timm in bfloat16. Only
urbanlens hashes each chip and writes the cache. On a GPU, the compiled network is timed too. It
exits with 1 if a GPU embeds chips at under 80% of the rate of the network alone.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import pil_to_tensor

from benchmarks.networks import create_networks, describe_device, embed_with_peer, measure_rate
from benchmarks.rasters import generate_footprints, list_windows, open_mosaic, write_orthophoto
from urbanlens.features.imagery.chips import extract_chips
from urbanlens.features.imagery.embedder import CachingEmbedder
from urbanlens.features.imagery.embedding_cache import EmbeddingCache
from urbanlens.parallel import WORKER_COUNT
from urbanlens.workspace.store import Workspace

TARGET_SHARE = 0.8
_SPACING_M = 10


class PeerDataset(Dataset):
    def __init__(self, path, windows, size):
        self.path, self.windows, self.size = path, windows, size
        self.raster = None  # Each worker opens its own.

    def __len__(self):
        return len(self.windows)

    def __getitem__(self, index):
        self.raster = self.raster or rasterio.open(self.path)
        image = Image.fromarray(np.moveaxis(self.raster.read(window=self.windows[index]), 0, 2))
        return pil_to_tensor(image.resize((self.size, self.size), Image.Resampling.BICUBIC))


def measure_peer(model, dataset, device):
    on_gpu = device.type == "cuda"
    loader = DataLoader(
        dataset,
        256 if on_gpu else 4,
        num_workers=WORKER_COUNT,
        pin_memory=on_gpu,
        persistent_workers=True,
    )
    embed_with_peer(model, [next(iter(loader))])
    return measure_rate(partial(embed_with_peer, model, loader))[0]


def measure_network(encoder, image_count):
    """Return the rate of the network on a batch that is already on its device."""
    batch_size = encoder.gpu_batch_size if encoder.device.type == "cuda" else image_count
    shape = batch_size, 3, encoder.metadata.size, encoder.metadata.size
    pixels = torch.randint(0, 256, shape, dtype=torch.uint8, device=encoder.device)

    def embed_repeatedly(batch_count):
        if pixels.is_cuda:
            return torch.cat([encoder.infer(pixels) for _ in range(batch_count)]).cpu()
        return encoder.embed(list(pixels.numpy()))

    embed_repeatedly(2)
    return measure_rate(partial(embed_repeatedly, 40))[0]


def measure_pipeline(encoder, mosaic, shapes):
    """Return the rate of images through the network, from the raster to an empty cache."""
    with tempfile.TemporaryDirectory() as directory:
        cache = EmbeddingCache(Workspace.create(directory), "encoder")
        embedder = CachingEmbedder(cache, lambda: encoder)
        start = time.perf_counter()
        embedder.embed_chips(extract_chips(mosaic, shapes), len(shapes))
        return embedder.embedded_count / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--count", type=int, help="footprints, at most 80,000")
    options = parser.parse_args()
    encoder, model = create_networks(options.random_weights)
    on_gpu = encoder.device.type == "cuda"
    buildings = generate_footprints(options.count or (80_000 if on_gpu else 256), _SPACING_M)
    shapes = buildings.geometry.to_numpy()

    print(f"{describe_device(encoder.device)}; images a second")
    print("| Network | urbanlens | Network alone | Share | Peer, eager | Ratio |")
    print("|---" * 6 + "|")
    missed = False
    with tempfile.TemporaryDirectory() as directory:
        path = write_orthophoto(Path(directory))
        mosaic = open_mosaic(path, buildings)
        dataset = PeerDataset(path, list_windows(path, buildings), encoder.metadata.size)
        peer_rate = measure_peer(model, dataset, encoder.device)
        for mode in ("eager", "compiled") if on_gpu else ("eager",):
            if mode == "compiled":
                encoder.compile_after(0)
                start = time.perf_counter()
                measure_network(encoder, len(shapes))
                mode = f"compiled in {time.perf_counter() - start:.0f} s"
            network_rate = measure_network(encoder, len(shapes))
            rate = measure_pipeline(encoder, mosaic, shapes)
            is_missed = on_gpu and rate < TARGET_SHARE * network_rate
            missed |= is_missed
            print(
                f"| {mode} | {rate:,.0f} | {network_rate:,.0f} | {rate / network_rate:.0%}"
                f"{', MISSED' if is_missed else ''} | {peer_rate:,.0f} | {rate / peer_rate:.2f} |",
                flush=True,
            )
    sys.exit(missed)


if __name__ == "__main__":
    main()
