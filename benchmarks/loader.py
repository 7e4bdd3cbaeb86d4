"""The host's share of the GPU's photo loader, beside the peer's DataLoader. It needs no GPU.

    python -m benchmarks.loader

Neither side runs a network. urbanlens reads, verifies, decodes and stacks, and a stand-in replaces
the resizing that its GPU would do. The peer resizes on its workers, as it does before a GPU. It
exits with 1 if urbanlens is slower.
"""

import hashlib
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import torch
from torch.utils.data import DataLoader

from benchmarks.networks import describe_device, measure_rate
from benchmarks.photos import PeerDataset, write_photos
from urbanlens.features.imagery import photos
from urbanlens.features.imagery.batches import prefetch_batches
from urbanlens.features.imagery.views import FullView
from urbanlens.parallel import WORKER_COUNT, split_chunks

_SIZE, _BATCH_SIZE, _ROUND_COUNT = 224, 8, 7
_CPU = torch.device("cpu")


def load_with_urbanlens(requests):
    load_batch = partial(photos._load_on_device, size=_SIZE, device=_CPU)
    with patch.object(photos, "render_batch", lambda pixels, views, size: pixels[..., :1, :1]):
        batches = prefetch_batches(load_batch, split_chunks(requests, _BATCH_SIZE), _CPU)
        return [key for batch in batches for key in batch.keys]


def load_with_peer(loader):
    return [image.shape for batch in loader for image in batch]


def main():
    print(f"{describe_device(_CPU)}; photos a second, the median of {_ROUND_COUNT} rounds")
    print("| Files | urbanlens | Peer | Ratio |\n|---|---|---|---|")
    missed = False
    for case in "12mp", "2048px":
        with tempfile.TemporaryDirectory() as directory:
            paths = write_photos(Path(directory), case) * WORKER_COUNT
            requests = [
                photos._Request(path, hashlib.sha256(path.read_bytes()).hexdigest(), (FullView(),))
                for path in paths
            ]
            dataset = PeerDataset(paths, _SIZE, panorama=False)
            loader = DataLoader(
                dataset, _BATCH_SIZE, num_workers=WORKER_COUNT, persistent_workers=True
            )
            sides = partial(load_with_urbanlens, requests), partial(load_with_peer, loader)
            rounds = [[measure_rate(side)[0] for side in sides] for _ in range(_ROUND_COUNT)]
        rate, peer_rate = map(median, zip(*rounds, strict=True))
        missed |= rate < peer_rate
        verdict = f"{rate / peer_rate:.2f}{', MISSED' if rate < peer_rate else ''}"
        print(f"| {case} | {rate:,.0f} | {peer_rate:,.0f} | {verdict} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
