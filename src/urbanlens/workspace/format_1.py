"""Migrations for what urbanlens 0.1.0 did not record: checksums, and the keys of feature views."""

import json
from pathlib import Path

VIEW_VERSIONS = dict.fromkeys(["census", "facade", "aerial", "thermal", "street", "overhead"], 1)
VIEW_VERSIONS["form"] = 2
"""The versions that determine the views of a record which does not name them."""

_REQUIRED_FILES = {
    "sources": ["kept.parquet"],
    "features": ["values.parquet"],
    "encoders": ["card.json", "weights.safetensors"],
    "embeddings": ["digests.bin", "embeddings.npy"],
    "predictions": [
        "predictions.parquet",
        "answers.json",
        "answers.npy",
        "keys.npy",
        "patches.npy",
    ],
}


def find_unreadable_file(directory: Path, read_content: bool) -> Path | None:
    """Return a missing or truncated file of an artifact that has no manifest, or None.

    Args:
        directory: The artifact's directory.
        read_content: Whether to open each file with its format's library. If false, only the
            presence of the required files is checked.
    """
    required = ["record.json", *_REQUIRED_FILES.get(directory.parent.name, [])]
    for name in required:
        if not (directory / name).is_file():
            return directory / name
    if not read_content:
        return None
    # Reverse order, because answers.json is checked against answers.npy.
    for path in sorted(directory.iterdir(), reverse=True):
        try:
            _open_file(path)
        except Exception:  # Each library has its own exception types.
            return path
    return None


def _open_file(path: Path) -> None:
    """Open a file with its format's library, which raises an error if it is truncated."""
    if path.name == "answers.json":
        import numpy as np

        end_offsets = np.load(path.with_suffix(".npy"), mmap_mode="r")["cuts"]
        if path.stat().st_size != end_offsets.max(initial=1):
            raise ValueError(f"The size of {path} differs from that in its index.")
    elif path.suffix == ".json" and path.name != "manifest.json":
        json.loads(path.read_bytes())
    elif path.suffix == ".npy":
        import numpy as np

        np.load(path, mmap_mode="r")
    elif path.suffix == ".parquet":
        import pyarrow.parquet as pq

        pq.read_metadata(path)
    elif path.suffix == ".safetensors":
        from safetensors import safe_open

        safe_open(path, "np")
    elif path.suffix == ".ubj":
        from xgboost import Booster

        Booster(model_file=path)
