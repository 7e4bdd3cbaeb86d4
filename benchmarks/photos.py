"""Embeddings from JPEG files, beside timm in bfloat16 behind a DataLoader with Pillow's `draft`.

    python -m benchmarks.photos [--random-weights] [--count N] [12mp] [2048px] [panoramas]

It uses a GPU if there is one, prints a table, and exits with 1 if a target is missed. The files are
in the page cache. The peer's workers are started before it is timed, and it gets its best batch
size. Only urbanlens verifies each file's hash.
"""

import argparse
import hashlib
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import pil_to_tensor

from benchmarks.networks import create_networks, describe_device, embed_with_peer, measure_rate
from benchmarks.towns import get_data_directory
from urbanlens.features.imagery import photos
from urbanlens.features.imagery.decoding import decode_upright
from urbanlens.features.imagery.views import list_place_views, render_place_views
from urbanlens.parallel import WORKER_COUNT

TARGET_RATIO = 2
# The real photos to enlarge, and their new size.
CASES = {
    "12mp": ("new_york/images", (4032, 3024)),
    "2048px": ("new_york/images", (2048, 1536)),
    "panoramas": ("panoramas", (5376, 2688)),
}
_DISTINCT_COUNT = 64


def write_photos(directory, case):
    """Enlarge real street photos, and add a sensor's noise so that they compress like real ones."""
    source_directory, size = CASES[case]
    sources = sorted((get_data_directory() / "imagery" / source_directory).glob("*.jpg"))[
        :_DISTINCT_COUNT
    ]
    noise = np.random.default_rng(0).integers(-4, 5, (*size[::-1], 1), np.int16)

    def write_photo(source):
        pixels = np.asarray(Image.open(source).convert("RGB").resize(size)) + noise
        path = directory / source.name
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)
        return path

    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        return list(pool.map(write_photo, sources))


@cache
def compute_peer_grid(size):
    """Return `grid_sample`'s coordinates for four stacked 90° views of a panorama."""
    axis = (torch.arange(size) + 0.5) * 2 / size - 1
    down, right = torch.meshgrid(axis, axis, indexing="ij")
    latitude = torch.atan2(down, torch.sqrt(1 + right**2)) / (torch.pi / 2)
    longitudes = [(right.atan() / torch.pi + quarter / 2 + 1) % 2 - 1 for quarter in range(4)]
    return torch.cat([torch.stack([longitude, latitude], 2) for longitude in longitudes])[None]


class PeerDataset(Dataset):
    """uint8 views of each file, shape (view_count, 3, size, size). The device normalises them."""

    def __init__(self, paths, size, panorama):
        self.paths, self.size, self.panorama = paths, size, panorama

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image, size = Image.open(self.paths[index]), self.size
        image.draft("RGB", (4 * size, 2 * size) if self.panorama else (size, size))
        if not self.panorama:
            return pil_to_tensor(image.resize((size, size), Image.Resampling.BICUBIC))[None]
        pixels = pil_to_tensor(image)[None].float()
        grid = compute_peer_grid(size)
        views = functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
        return torch.stack(views[0].byte().split(size, 1))


def measure_peer(model, dataset, device):
    """Return the peer's best rate, in views a second."""
    rates = []
    for batch_size in (32, 64) if device.type == "cuda" else (4, 16):
        loader = DataLoader(
            dataset,
            batch_size,
            num_workers=WORKER_COUNT,
            pin_memory=device.type == "cuda",
            persistent_workers=True,
        )

        def run_peer(loader=loader):
            return embed_with_peer(model, (batch.flatten(0, 1) for batch in loader))

        run_peer()
        rates.append(measure_rate(run_peer)[0])
    return max(rates)


def embed_files(encoder, paths, panorama):
    """Embed `paths`, which may repeat, and return the embeddings in their order."""
    digests = {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in set(paths)}
    names = [UniqueDigest(digests[path]) for path in paths]
    table = {"digest": names, "panorama": [panorama] * len(names)}
    photo_views = [view for _, view in list_place_views(([name] for name in names), table)]
    files = dict(zip(names, paths, strict=True))
    batches = photos.load_photo_batches(photo_views, files, encoder.metadata.size, encoder.device)
    embeddings = {}
    for keys, values in encoder.embed_batches(batches):
        embeddings.update(zip(keys, values, strict=True))
    return torch.from_numpy(np.stack([embeddings[view] for view in photo_views]))


class UniqueDigest(str):
    """A digest that equals only itself, so that a repeated file is read and embedded each time."""

    __hash__ = object.__hash__

    def __eq__(self, other):
        return self is other


def compute_reference(model, paths, panorama):
    """Embed with timm in float32: photos decoded at full size, or the service's panorama views."""
    if panorama:
        views = [
            view
            for path in paths
            for view in render_place_views(decode_upright(Image.open(path), True), True)
        ]
        images = [Image.fromarray(np.moveaxis(view, 0, 2)) for view in views]
    else:
        images = [Image.open(path) for path in paths]
    config = timm.data.resolve_model_data_config(model) | {"crop_pct": 1, "crop_mode": "squash"}
    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        pixels = torch.stack(list(pool.map(timm.data.create_transform(**config), images)))
    with torch.inference_mode():
        return model(pixels.to(next(model.parameters()).device)).cpu()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--count", type=int, help="images to embed in each case")
    options = parser.parse_args()
    encoder, model = create_networks(options.random_weights)
    device, size = encoder.device, encoder.metadata.size
    image_count = options.count or (6144 if device.type == "cuda" else 128)

    print(f"{describe_device(device)}; images a second")
    print("| Files | MB each | urbanlens | Peer | Ratio | Least cosine |")
    print("|---" * 6 + "|")
    missed = False
    for case in options.cases:
        panorama = case == "panoramas"
        with tempfile.TemporaryDirectory() as directory:
            distinct = write_photos(Path(directory), case)
            megabytes = np.mean([path.stat().st_size for path in distinct]) / 1e6
            file_count = image_count // 4 if panorama else image_count
            paths = [distinct[index % len(distinct)] for index in range(file_count)]
            reference = compute_reference(model, distinct[:file_count], panorama)
            peer_rate = measure_peer(model, PeerDataset(paths, size, panorama), device)
            embed_files(encoder, paths[: file_count // 8], panorama)
            rate, embeddings = measure_rate(partial(embed_files, encoder, paths, panorama))
        cosine = torch.cosine_similarity(embeddings[: len(reference)], reference).min()
        is_missed = not panorama and rate < TARGET_RATIO * peer_rate
        missed |= is_missed
        print(
            f"| {case} | {megabytes:.1f} | {rate:,.0f} | {peer_rate:,.0f} | "
            f"{rate / peer_rate:.2f}{', MISSED' if is_missed else ''} | {cosine:.4f} |",
            flush=True,
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()
